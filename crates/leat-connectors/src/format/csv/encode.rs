//! Writes rows as CSV that reads back as the same rows.

use leat_core::arrow::array::{Array, AsArray};
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::text::quoted;
use leat_core::{Batch, Context, Error, Result};

use super::decode::CsvDecoder;
use super::{Csv, Header};
use crate::format::json::Json;
use crate::format::render::{Writer, items};
use crate::format::scan::find_special;
use crate::format::{BYTE_ORDER_MARK, Decoder, Encoder, Opening, Style, changes, scalar_writer};

/// Appends the value of a row that is not NULL.
type FieldWriter<'a> = Box<dyn Fn(&mut String, usize) -> Result<()> + 'a>;

pub struct CsvEncoder {
    csv: Csv,
    fields: Fields,
    /// Absent if the dialect cannot spell the names.
    header: Option<String>,
    /// Tells how the rows would read back.
    reader: CsvDecoder,
    nests_as_json: bool,
}

impl CsvEncoder {
    pub(super) fn new(csv: Csv, fields: &Fields) -> Self {
        let mut header = String::from(if csv.is_for_spreadsheets { BYTE_ORDER_MARK } else { "" });
        let names = fields.iter().map(|field| {
            let start = header.len();
            header.push_str(field.name());
            csv.defuse(&mut header, start);
            csv.end_field(&mut header, start)
        });
        let is_spelt = names.collect::<Result<()>>().is_ok();
        csv.end_record(&mut header);
        let reader = CsvDecoder::new(csv.clone(), fields.clone(), Fields::empty());
        Self { csv, fields: fields.clone(), header: is_spelt.then_some(header), reader, nests_as_json: false }
    }

    /// Takes columns of any type, and writes the nested ones as JSON.
    pub fn for_results(fields: &Fields) -> Self {
        Self { nests_as_json: true, ..Self::new(Csv::default(), fields) }
    }

    pub fn header(&self) -> &str {
        self.header.as_deref().unwrap_or_default()
    }

    fn field_writer<'a>(&'a self, array: &'a dyn Array) -> Result<FieldWriter<'a>> {
        let write = self.value_writer(array)?;
        if !self.csv.is_for_spreadsheets || array.data_type().is_numeric() {
            return Ok(write);
        }
        Ok(Box::new(move |out, row| {
            let start = out.len();
            write(out, row).map(|()| self.csv.defuse(out, start))
        }))
    }

    fn scalar_writer<'a>(&self, array: &'a dyn Array) -> Result<Writer<'a>> {
        let write = scalar_writer(array, Style::Sql)?;
        if self.csv.notation.decimal_separator != Some(',') || !array.data_type().is_numeric() {
            return Ok(write);
        }
        Ok(Box::new(move |out, row| {
            let start = out.len();
            write(out, row);
            if let Some(point) = out[start..].find('.') {
                out.replace_range(start + point..=start + point, ",");
            }
        }))
    }

    fn value_writer<'a>(&'a self, array: &'a dyn Array) -> Result<FieldWriter<'a>> {
        let whole = |write: Writer<'a>| -> FieldWriter<'a> {
            Box::new(move |out, row| {
                write(out, row);
                Ok(())
            })
        };
        Ok(match array.data_type() {
            nested if nested.is_nested() && self.nests_as_json => whole(Json::default().value_writer(array)?),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let item = self.item_writer(list.values())?;
                Box::new(move |out, row| {
                    let (start, items) = (out.len(), items(list.offsets(), row));
                    self.join(out, items.clone(), &item)?;
                    // With no text at all it would read back as an empty array.
                    if out.len() == start && !items.is_empty() { Err(ambiguous("")) } else { Ok(()) }
                })
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter().map(|field| self.item_writer(field));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                Box::new(move |out, row| self.join(out, &fields, |out, field| field(out, row)))
            }
            _ => whole(self.scalar_writer(array)?),
        })
    }

    /// Items have no quotes of their own, so some cannot be written.
    fn item_writer<'a>(&'a self, array: &'a dyn Array) -> Result<FieldWriter<'a>> {
        let (write, nulls) = (self.scalar_writer(array)?, array.logical_nulls());
        Ok(Box::new(move |out, index| {
            let (start, is_null) = (out.len(), nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)));
            if is_null {
                out.push_str(&self.csv.null)
            } else {
                write(out, index)
            }
            let item = &out[start..];
            if item.contains(|character| self.csv.item_delimiter.contains(character)) {
                return Err(Error::data(format!("the item {} holds 'csv.array-element-delimiter'", quoted(item))));
            }
            if !is_null && item == self.csv.null { Err(ambiguous(item)) } else { Ok(()) }
        }))
    }

    fn join<T>(
        &self,
        out: &mut String,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut String, T) -> Result<()>,
    ) -> Result<()> {
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            out.push_str(if index > 0 { &self.csv.item_delimiter } else { "" });
            write(out, item)
        })
    }
}

impl Encoder for CsvEncoder {
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()> {
        let columns = batch.rows.columns().iter().map(|array| Ok((array.logical_nulls(), self.field_writer(array)?)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for (row, _) in changes(batch) {
            for ((nulls, write), field) in columns.iter().zip(&self.fields) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    out.push_str(&self.csv.null);
                    out.push(self.csv.dialect.delimiter.into());
                } else {
                    let start = out.len();
                    write(out, row)
                        .and_then(|()| self.csv.end_field(out, start))
                        .context(|| format!("column {}", field.name()))?;
                }
            }
            self.csv.end_record(out);
        }
        Ok(())
    }

    /// Rows that would be taken for a header get a real one above them.
    fn preamble(&self, records: &str) -> &str {
        let needs_header = match self.csv.header {
            Header::Absent => false,
            Header::Present | Header::Ignored => true,
            Header::Auto if self.csv.is_for_spreadsheets => true,
            Header::Auto => {
                !matches!(self.reader.opening(records.as_bytes(), true), Ok(Some(Opening::Header { len: 0, .. })))
            }
        };
        match (needs_header, self.csv.is_for_spreadsheets) {
            (true, _) => self.header(),
            (false, true) => BYTE_ORDER_MARK,
            (false, false) => "",
        }
    }
}

impl Csv {
    /// Keeps a spreadsheet from taking the text from `start` on for a formula.
    ///
    /// One with another locale splits it at commas, semicolons or tabs, so each such part is guarded too.
    fn defuse(&self, out: &mut String, start: usize) {
        const FORMULA_SIGNS: [char; 4] = ['=', '+', '-', '@'];
        if !self.is_for_spreadsheets || !out[start..].contains(FORMULA_SIGNS) {
            return;
        }
        let text = out.split_off(start);
        let splits = |character: char| ",;\t".contains(character) && character != char::from(self.dialect.delimiter);
        for (index, part) in text.split_inclusive(splits).enumerate() {
            let sign = if index == 0 { part.trim_start() } else { part.trim_start_matches('"') };
            out.push_str(if sign.starts_with(FORMULA_SIGNS) { "'" } else { "" });
            out.push_str(part);
        }
    }

    /// Turns the last delimiter into the end of a line.
    fn end_record(&self, out: &mut String) {
        out.pop();
        if self.is_for_spreadsheets {
            out.push('\r');
        }
        out.push('\n');
    }

    /// Protects the value from `start` on if it needs that, and adds a delimiter.
    #[inline]
    fn end_field(&self, out: &mut String, start: usize) -> Result<()> {
        let (value, dialect) = (&out[start..], &self.dialect);
        let is_plain = !value.is_empty()
            && find_special(value.as_bytes(), 0, [dialect.delimiter, dialect.quote.unwrap_or(0)]) == value.len()
            && dialect.escape.is_none_or(|escape| !value.contains(char::from(escape)))
            && !value.starts_with(['#', '\u{feff}'])
            && !(self.leniency.trims_spaces == Some(true) && value != value.trim_ascii())
            && value != self.null;
        if !is_plain {
            let value = out.split_off(start);
            self.write_protected(out, &value)?;
        }
        out.push(dialect.delimiter.into());
        Ok(())
    }

    fn write_protected(&self, out: &mut String, value: &str) -> Result<()> {
        let (quote, escape) = (self.dialect.quote.map(char::from), self.dialect.escape.map(char::from));
        if quote.is_none() && value == self.null {
            return Err(ambiguous(value));
        }
        out.extend(quote);
        for (index, character) in value.char_indices() {
            let ends_field = character == char::from(self.dialect.delimiter) || matches!(character, '\n' | '\r');
            let hides_field = index == 0 && (character == '\u{feff}' || self.dialect.is_comment(value.as_bytes()));
            if Some(character) == quote || Some(character) == escape {
                out.push(character);
            } else if quote.is_none() && (ends_field || hides_field) {
                let value = quoted(value);
                out.push(escape.ok_or_else(|| Error::data(format!("{value} needs quotes or 'csv.escape-character'")))?);
            }
            out.push(character);
        }
        out.extend(quote);
        Ok(())
    }
}

fn ambiguous(text: &str) -> Error {
    Error::data(format!(
        "{} would read back as another value; set 'csv.null-literal' to a text that no value has",
        quoted(text)
    ))
}
