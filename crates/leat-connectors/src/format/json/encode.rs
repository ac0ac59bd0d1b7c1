//! Writes rows as JSON objects.

use std::fmt::Write;

use leat_core::arrow::array::{Array, ArrayRef, AsArray};
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::{Batch, Result};

use super::Json;
use super::shortcuts::plain_text_end;
use crate::format::render::{Writer, items, or_null};
use crate::format::{Encoder, changes, scalar_writer, write_joined};

pub struct JsonEncoder {
    pub fields: Fields,
    pub json: Json,
}

impl Encoder for JsonEncoder {
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()> {
        let object = self.json.object_writer(&self.fields, batch.rows.columns())?;
        for (row, _) in changes(batch) {
            object(out, row);
            out.push('\n');
        }
        Ok(())
    }
}

impl Json {
    pub(super) fn object_writer<'a>(self, fields: &Fields, columns: &'a [ArrayRef]) -> Result<Writer<'a>> {
        let mut members = Vec::new();
        for (field, column) in fields.iter().zip(columns) {
            let mut key = String::new();
            write_string(&mut key, field.name());
            key.push(':');
            members.push((key, self.value_writer(column)?, column.logical_nulls().filter(|_| self.omits_nulls)));
        }
        Ok(Box::new(move |out, row| {
            let present =
                members.iter().filter(|(.., omitted)| omitted.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            write_joined(out, ["{", ",", "}"], present, |out, (key, value, _)| {
                out.push_str(key);
                value(out, row);
            });
        }))
    }

    pub fn value_writer(self, array: &dyn Array) -> Result<Writer<'_>> {
        let value: Writer<'_> = match array.data_type() {
            DataType::Struct(fields) => self.object_writer(fields, array.as_struct().columns())?,
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let item = self.value_writer(list.values())?;
                Box::new(move |out, row| write_joined(out, ["[", ",", "]"], items(list.offsets(), row), &item))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (key, value) = (self.string_writer(map.keys())?, self.value_writer(map.values())?);
                Box::new(move |out, row| {
                    write_joined(out, ["{", ",", "}"], items(map.offsets(), row), |out, entry| {
                        key(out, entry);
                        out.push(':');
                        value(out, entry);
                    });
                })
            }
            DataType::Float32 | DataType::Float64 => {
                let number = scalar_writer(array, self.style)?;
                Box::new(move |out, row| {
                    let start = out.len();
                    number(out, row);
                    // JSON has no number for NaN or Infinity.
                    if !out.ends_with(|last: char| last.is_ascii_digit()) {
                        out.insert(start, '"');
                        out.push('"');
                    }
                })
            }
            other if other.is_numeric() || *other == DataType::Boolean => scalar_writer(array, self.style)?,
            _ => self.string_writer(array)?,
        };
        Ok(or_null(array, "null", value))
    }

    fn string_writer(self, array: &dyn Array) -> Result<Writer<'_>> {
        if let Some(strings) = array.as_string_view_opt() {
            return Ok(Box::new(|out, row| write_string(out, strings.value(row))));
        }
        let text = scalar_writer(array, self.style)?;
        let is_plain = array.data_type().is_primitive();
        Ok(Box::new(move |out, row| {
            if is_plain {
                out.push('"');
                text(out, row);
                out.push('"');
            } else {
                let mut unescaped = String::new();
                text(&mut unescaped, row);
                write_string(out, &unescaped);
            }
        }))
    }
}

fn write_string(out: &mut String, mut text: &str) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(plain_text_end(text.as_bytes(), 0));
        out.push_str(plain);
        match rest.as_bytes().first() {
            None => break,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => _ = write!(out, "\\u{control:04x}"),
        }
        text = &rest[1..];
    }
    out.push('"');
}
