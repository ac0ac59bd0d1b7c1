//! The columns of JSON objects, from samples of them.

use hashbrown::HashMap;
use leat_core::arrow::datatypes::{DataType, Field};
use leat_core::types::map_type;
use leat_core::{Error, Result};

use super::syntax::{Parsed, Step, next_item, next_member, peek, skip_space, skip_value, string};
use crate::format::infer::{Findings, Tally};
use crate::format::notation::Notation;

const MAX_COLUMNS: usize = 1000;
/// A nested object with more keys than this has data for keys, and is a map.
const MAX_FIELDS: usize = 200;
/// What is nested deeper is kept as JSON text.
const MAX_DEPTH: usize = 16;

/// All the values that were seen in one place.
#[derive(Default)]
pub struct JsonSample {
    scalars: Option<Tally>,
    items: Option<Box<JsonSample>>,
    object: Option<Object>,
}

#[derive(Default)]
struct Object {
    /// In the order in which they first appear.
    fields: Vec<(String, JsonSample)>,
    positions: HashMap<String, usize>,
    has_too_many: bool,
}

impl JsonSample {
    /// Takes an object that the decoder has accepted.
    pub fn add(&mut self, record: &str) -> Result<()> {
        let line = record.replace('\n', " ");
        self.read(&line, skip_space(&line, 0), 0).map(drop).map_err(|flaw| Error::data(flaw.cause))
    }

    fn read(&mut self, text: &str, start: usize, depth: usize) -> Parsed<usize> {
        let mut at = start;
        match peek(text, start) {
            b'{' if depth < MAX_DEPTH => loop {
                let object = self.object.get_or_insert_default();
                at = match next_member(text, at, at == start)? {
                    Step::Close(end) => return Ok(end),
                    Step::Value(key, value) => match object.field(&key, depth) {
                        Some(field) => field.read(text, value, depth + 1)?,
                        None => skip_value(text, value)?,
                    },
                };
            },
            b'[' if depth < MAX_DEPTH => loop {
                let items = self.items.get_or_insert_default();
                at = match next_item(text, at, at == start)? {
                    Step::Close(end) => return Ok(end),
                    Step::Value((), item) => items.read(text, item, depth + 1)?,
                };
            },
            b'"' => {
                let (value, end) = string(text, start)?;
                self.scalars.get_or_insert_default().add_string(&value);
                Ok(end)
            }
            b'n' => skip_value(text, start),
            _ => skip_value(text, start).inspect(|&end| self.scalars.get_or_insert_default().add(&text[start..end])),
        }
    }

    pub fn fields(self, mut notation: Notation, findings: &mut Findings) -> Result<Vec<Field>> {
        let object = self.object.unwrap_or_default();
        if object.has_too_many {
            return Err(Error::data(format!(
                "its objects have over {MAX_COLUMNS} keys; declare the columns that you need"
            )));
        }
        let mut scalars = Vec::new();
        object.fields.iter().for_each(|(name, field)| field.gather_scalars(name, &mut scalars));
        findings.settle_dates(&scalars, &mut notation, "json")?;
        Ok(object.typed_fields(&notation, findings))
    }

    fn gather_scalars<'a>(&'a self, name: &'a str, scalars: &mut Vec<(&'a str, &'a Tally)>) {
        scalars.extend(self.scalars.iter().map(|tally| (name, tally)));
        self.items.iter().for_each(|items| items.gather_scalars(name, scalars));
        let fields = self.object.iter().flat_map(|object| &object.fields);
        fields.for_each(|(name, field)| field.gather_scalars(name, scalars));
    }

    /// A string takes any value, so it is the type of a mixture.
    fn data_type(&self, name: &str, notation: &Notation, findings: &mut Findings) -> DataType {
        match (&self.scalars, &self.items, &self.object) {
            (Some(tally), None, None) => findings.data_type(name, tally, notation),
            (None, Some(items), None) => DataType::new_list(items.data_type(name, notation, findings), true),
            (None, None, Some(object)) if object.has_too_many => map_type(DataType::Utf8View, DataType::Utf8View),
            (None, None, Some(object)) if !object.fields.is_empty() => {
                DataType::Struct(object.typed_fields(notation, findings).into())
            }
            _ => DataType::Utf8View,
        }
    }
}

impl Object {
    fn field(&mut self, key: &str, depth: usize) -> Option<&mut JsonSample> {
        if !self.positions.contains_key(key) {
            self.has_too_many |= self.fields.len() == if depth == 0 { MAX_COLUMNS } else { MAX_FIELDS };
            if self.has_too_many {
                return None;
            }
            self.positions.insert(key.to_owned(), self.fields.len());
            self.fields.push((key.to_owned(), JsonSample::default()));
        }
        Some(&mut self.fields[self.positions[key]].1)
    }

    fn typed_fields(&self, notation: &Notation, findings: &mut Findings) -> Vec<Field> {
        self.fields
            .iter()
            .map(|(name, field)| Field::new(name, field.data_type(name, notation, findings), true))
            .collect()
    }
}
