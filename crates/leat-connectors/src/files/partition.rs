//! Columns whose values are in the names of folders, as in `day=2026-03-01/`.

use std::fmt::Write;
use std::path::Path;

use hashbrown::HashMap;
use leat_core::arrow::array::{Array, ArrayRef, UInt32Array};
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::{FieldRef, Fields};
use leat_core::text::quoted;
use leat_core::{Batch, Context, Error, Result};
use percent_encoding::percent_decode_str;

use crate::format::{Builder, Style, scalar_writer};
use crate::options::{Checked, Options};
use crate::{OptionError, Table};

const FLINK_NULL: &str = "__DEFAULT_PARTITION__";
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone)]
pub struct Partitioning {
    /// The partition columns with their indices in the table, from the outermost folder in.
    columns: Vec<(usize, FieldRef)>,
    /// The indices of the other columns, which the files hold.
    stored: Vec<usize>,
    null_name: String,
}

impl Partitioning {
    pub fn parse(table: &Table, options: &mut Options<'_>) -> Checked<Self> {
        let null_name = options.parsed("partition.default-name", |name| match name {
            _ if name.is_empty() || name.contains(is_escaped) => Err(format!("{} cannot name a folder", quoted(name))),
            _ => Ok(name.to_owned()),
        })?;
        let fields = table.schema.fields();
        let columns: Vec<_> = table.partitioned_by.iter().map(|&index| (index, fields[index].clone())).collect();
        let stored: Vec<_> = (0..fields.len()).filter(|index| !table.partitioned_by.contains(index)).collect();
        let message = match columns.iter().find(|(_, field)| field.data_type().is_nested()) {
            Some((_, field)) => format!("a table cannot be partitioned by {}, which is nested", field.name()),
            None if stored.is_empty() && !columns.is_empty() => {
                "a table cannot be partitioned by all its columns".into()
            }
            None => return Ok(Self { columns, stored, null_name: null_name.unwrap_or_else(|| FLINK_NULL.into()) }),
        };
        Err(OptionError { key: None, message })
    }

    pub fn stored_fields(&self, table: &Table) -> Fields {
        self.stored.iter().map(|&index| table.schema.fields()[index].clone()).collect()
    }

    /// The one value that `field` has in `file`.
    pub fn value(&self, field: &FieldRef, file: &Path) -> Result<ArrayRef> {
        let name = field.name();
        let mut pairs = file.iter().rev().skip(1).filter_map(|folder| folder.to_str()?.split_once('='));
        let (_, value) = pairs
            .find(|(key, _)| percent_decode_str(key).eq(name.bytes()))
            .ok_or_else(|| Error::data(format!("it is in no folder named {name}=…, as PARTITIONED BY requires")))?;
        let mut builder = Builder::new(field, &Buffer::default())?;
        let pushed = if self.means_null(value) {
            builder.push_null()
        } else {
            percent_decode_str(value).decode_utf8().map_err(Error::data).and_then(|value| builder.push_text(&value))
        };
        pushed.context(|| format!("partition column {name}"))?;
        builder.finish()
    }

    /// The stored columns of the rows of each partition, with its folder.
    pub fn split(&self, batch: Batch) -> Result<Vec<(String, Batch)>> {
        if self.columns.is_empty() {
            return Ok(vec![(String::new(), batch)]);
        }
        let stored = Batch { weights: batch.weights.clone(), ..batch.rows.project(&self.stored)?.into() };
        let groups = self.group(&batch)?.into_iter();
        groups.map(|(folder, rows)| Ok((folder, stored.take(&UInt32Array::from(rows))?))).collect()
    }

    /// The rows for each folder, in the order in which the folders first occur.
    fn group(&self, batch: &Batch) -> Result<Vec<(String, Vec<u32>)>> {
        let mut columns = Vec::new();
        for (index, field) in &self.columns {
            let mut key = String::new();
            escape(&mut key, field.name(), field.name().starts_with(['.', '_']));
            let array = batch.rows.column(*index);
            columns.push((key + "=", array.logical_nulls(), scalar_writer(array, Style::Sql)?));
        }
        let mut groups: HashMap<String, Vec<u32>> = HashMap::new();
        let (mut folder, mut value) = (String::new(), String::new());
        for row in 0..batch.len() {
            folder.clear();
            for (key, nulls, write) in &columns {
                let start = folder.len();
                folder.push_str(key);
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    folder.push_str(&self.null_name);
                } else {
                    value.clear();
                    write(&mut value, row);
                    escape(&mut folder, &value, self.means_null(&value));
                }
                if folder.len() - start > MAX_NAME_BYTES {
                    let name = quoted(&folder[start..]);
                    return Err(Error::data(format!(
                        "the partition folder {name} is over {MAX_NAME_BYTES} bytes long"
                    )));
                }
                folder.push('/');
            }
            groups.entry_ref(folder.as_str()).or_default().push(row as u32);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(_, rows)| rows[0]);
        Ok(groups)
    }

    pub fn means_null(&self, value: &str) -> bool {
        value == self.null_name || value == HIVE_NULL
    }
}

/// The characters that Hive escapes.
fn is_escaped(character: char) -> bool {
    character.is_control() || "\"#%'*/:=?\\[]^{}".contains(character)
}

/// Escaping the first character too keeps a text from being taken for a hidden name or for NULL.
fn escape(out: &mut String, text: &str, escapes_first: bool) {
    for (index, character) in text.char_indices() {
        if is_escaped(character) || (escapes_first && index == 0) {
            character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(out, "%{byte:02X}"));
        } else {
            out.push(character);
        }
    }
}
