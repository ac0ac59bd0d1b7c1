//! The `raw` format: a message, or a line of a file, is the value of one column.

use std::sync::Arc;

use leat_core::arrow::array::{Array, AsArray};
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::text::quoted;
use leat_core::types::bare_type_name;
use leat_core::{Batch, Error, Result};

use super::builder::Values;
use super::message::{MessageDecoder, MessageEncoder, Messages, MessagesBuilder};
use super::{Builder, Decoder, Encoder, Fault, NOT_UTF8, Rows, changes};
use crate::options::{Checked, Options};

#[derive(Clone, Copy)]
pub struct Raw {
    is_little_endian: bool,
}

impl Raw {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        options.allow("raw.charset", &["UTF-8"])?;
        let orders = [("big-endian", false), ("little-endian", true)];
        Ok(Self { is_little_endian: options.choice("raw.endianness", &orders)?.unwrap_or(false) })
    }

    /// `wanted` is the one field of `stored`, or nothing.
    pub fn codec(self, stored: &Fields, wanted: Fields) -> Result<RawCodec> {
        let [field] = &stored[..] else {
            return Err(Error::invalid(format!("the raw format holds one column, not {}", stored.len())));
        };
        let width = match field.data_type() {
            DataType::Utf8View | DataType::BinaryView => None,
            DataType::Boolean => Some(1),
            number if number.is_signed_integer() || number.is_floating() => number.primitive_width(),
            other => {
                let (name, other) = (field.name(), bare_type_name(other));
                return Err(Error::invalid(format!("the raw format cannot hold column {name}, of type {other}")));
            }
        };
        Ok(RawCodec { wanted, width, is_little_endian: self.is_little_endian })
    }

    pub fn decoder(self, stored: &Fields, wanted: Fields) -> Result<Arc<dyn Decoder>> {
        let codec = self.codec(stored, wanted)?;
        match codec.width {
            None => Ok(Arc::new(codec)),
            Some(_) => Err(Error::invalid("raw files are read as a column of type STRING or BYTES")),
        }
    }

    pub fn encoder(self, fields: &Fields) -> Result<Arc<dyn Encoder>> {
        let codec = self.codec(fields, fields.clone())?;
        match fields[0].data_type() {
            DataType::Utf8View => Ok(Arc::new(codec)),
            _ => Err(Error::invalid("raw files are written from a column of type STRING")),
        }
    }
}

pub struct RawCodec {
    wanted: Fields,
    /// The bytes of a number or a boolean.
    width: Option<usize>,
    is_little_endian: bool,
}

impl RawCodec {
    /// Each value comes with what [`Rows::offsets`] should call it.
    fn rows<'a>(&self, block: &Buffer, values: impl Iterator<Item = (usize, Option<&'a [u8]>)>) -> Result<Rows> {
        let (mut columns, mut rows) = (Builder::for_each(&self.wanted, block)?, Rows::default());
        for (record, value) in values {
            let pushed = columns.iter_mut().try_for_each(|column| match value {
                Some(bytes) => self.push(column, bytes),
                None => column.push_null(),
            });
            match pushed {
                Ok(()) => rows.offsets.push(record as u32),
                Err(error) => rows.faults.push(Fault { record, at: None, reason: error.to_string() }),
            }
        }
        rows.columns = Builder::finish_each(columns)?;
        Ok(rows)
    }

    fn push(&self, column: &mut Builder, bytes: &[u8]) -> Result<()> {
        if let Some(width) = self.width.filter(|width| *width != bytes.len()) {
            let name = bare_type_name(column.field.data_type());
            return Err(Error::data(format!("a value of type {name} has {width} bytes, and this has {}", bytes.len())));
        }
        match &mut column.values {
            Values::Text(views) => {
                views.push(simdutf8::compat::from_utf8(bytes).map_err(|error| {
                    Error::data(format!("the byte 0x{:02X} {NOT_UTF8}", bytes[error.valid_up_to()]))
                })?)
            }
            Values::Bytes(views) => views.push(bytes),
            Values::Boolean(values) => values.push(bytes[0] != 0),
            Values::Integer(values, _) => values.push(self.number(bytes)),
            Values::Float(values) => values.push(f32::from_bits(self.number(bytes) as u32)),
            Values::Double(values) => values.push(f64::from_bits(self.number(bytes) as u64)),
            _ => unreachable!("the type of a raw column is checked"),
        }
        column.len += 1;
        Ok(())
    }

    /// The signed number in one to eight bytes.
    fn number(&self, bytes: &[u8]) -> i64 {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        if self.is_little_endian {
            word[..bytes.len()].reverse();
        }
        i64::from_be_bytes(word) >> (64 - 8 * bytes.len())
    }
}

impl MessageDecoder for RawCodec {
    /// As in Flink, a tombstone is a NULL.
    fn decode(&self, messages: &Messages) -> Result<Rows> {
        self.rows(messages.block(), messages.iter().enumerate())
    }
}

impl MessageEncoder for RawCodec {
    fn encode(&self, batch: &Batch) -> Result<Messages> {
        let (column, mut messages) = (batch.rows.column(0), MessagesBuilder::default());
        let data = column.to_data();
        for (row, _) in changes(batch) {
            match (column.data_type(), self.width) {
                _ if column.is_null(row) => messages.push(None),
                (DataType::Boolean, _) => messages.push(Some(&[column.as_boolean().value(row).into()])),
                (DataType::Utf8View, _) => messages.push(Some(column.as_string_view().value(row).as_bytes())),
                (_, None) => messages.push(Some(column.as_binary_view().value(row))),
                (_, Some(width)) => messages.push_with(|out| {
                    let native = &data.buffers()[0][(data.offset() + row) * width..][..width];
                    if self.is_little_endian == cfg!(target_endian = "little") {
                        out.extend(native);
                    } else {
                        out.extend(native.iter().rev());
                    }
                }),
            }
        }
        Ok(messages.finish())
    }
}

impl Decoder for RawCodec {
    fn decode(&self, block: &Buffer) -> Result<Rows> {
        let lines = block.split_inclusive(|&byte| byte == b'\n').map(|line| {
            let value = line.strip_suffix(b"\n").unwrap_or(line);
            (line.as_ptr().addr() - block.as_ptr().addr(), Some(value.strip_suffix(b"\r").unwrap_or(value)))
        });
        self.rows(block, lines)
    }
}

impl Encoder for RawCodec {
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()> {
        let column = batch.rows.column(0).as_string_view();
        for (row, _) in changes(batch) {
            let line = column.value(row);
            if column.is_null(row) || line.contains('\n') || line.ends_with('\r') {
                let value = if column.is_null(row) { "NULL".to_owned() } else { quoted(line) };
                return Err(Error::data(format!("{value} cannot be a line of a raw file; use csv or json")));
            }
            out.push_str(line);
            out.push('\n');
        }
        Ok(())
    }
}
