//! Decodes JSON Lines straight into columns, in one pass that checks every byte.

use std::sync::Arc;

use leat_core::Result;
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::text::quoted;

use super::keys::{Keys, START};
use super::shortcuts::{plain_string, short_integer};
use super::syntax::{Flaw, Parsed, Step, compact, next_item, next_member, peek, skip_space, skip_value, string};
use super::{Json, documents};
use crate::format::builder::Values;
use crate::format::{Builder, Decoder, Fault, Opening, Rows};

#[derive(Clone)]
pub struct JsonDecoder {
    pub fields: Fields,
    pub json: Json,
}

impl Decoder for JsonDecoder {
    fn decode(&self, block: &Buffer) -> Result<Rows> {
        let mut columns = Builder::in_notation(&self.fields, block, self.json.notation)?;
        let mut rows = Rows::from_text(block, self, |rows, text, offset| {
            Object::new(&self.fields, self.json.fails_on_missing_field).read_lines(&mut columns, rows, text, offset);
        });
        rows.columns = Builder::finish_each(columns)?;
        Ok(rows)
    }

    fn opening(&self, bytes: &[u8], is_all: bool) -> Result<Option<Opening>> {
        Ok(documents::opening(bytes, is_all, || Arc::new(self.clone())))
    }
}

/// Reads the objects of one row type.
struct Object<'a> {
    keys: Keys<'a>,
    /// For each field, the reader of the rows in it, whether directly or in arrays and maps.
    nested: Vec<Option<Object<'a>>>,
    fails_on_missing_field: bool,
}

impl<'a> Object<'a> {
    fn new(fields: &'a Fields, fails_on_missing_field: bool) -> Self {
        let reader = |data_type| Some(Self::new(outermost_row(data_type)?, fails_on_missing_field));
        let nested = fields.iter().map(|field| reader(field.data_type())).collect();
        Self { keys: Keys::new(fields), nested, fails_on_missing_field }
    }

    /// Reads all of `text`, which is at `offset` in its block.
    fn read_lines(&mut self, columns: &mut [Builder], rows: &mut Rows, text: &'a str, offset: usize) {
        let mut line = 0;
        while line < text.len() {
            let start = skip_space(text, line);
            if peek(text, start) == b'\n' {
                line = start + 1;
                continue;
            }
            let row = rows.offsets.len();
            match self.read_line(columns, row, text, start) {
                Ok(newline) => {
                    rows.offsets.push((offset + line) as u32);
                    line = newline + 1;
                }
                Err(flaw) => {
                    columns.iter_mut().for_each(|column| column.resize(row));
                    let reason = match flaw.path.strip_prefix('.') {
                        Some(path) => format!("field {path}: {}", flaw.cause),
                        None => flaw.cause,
                    };
                    rows.faults.push(Fault { record: offset + line, at: Some(offset + flaw.at), reason });
                    line = text[line..].find('\n').map_or(text.len(), |newline| line + newline + 1);
                }
            }
        }
    }

    #[inline(always)]
    fn read_line(&mut self, columns: &mut [Builder], row: usize, text: &'a str, at: usize) -> Parsed<usize> {
        if peek(text, at) != b'{' {
            return Err(Flaw::expected("one JSON object on each line", text, at));
        }
        match skip_space(text, self.read(columns, row, text, at)?) {
            end if peek(text, end) == b'\n' => Ok(end),
            end => Err(Flaw::expected("the end of the line", text, end)),
        }
    }

    /// Adds the object at `start` to `columns`, which have `row` values so far.
    #[inline(always)]
    fn read(&mut self, columns: &mut [Builder], row: usize, text: &'a str, start: usize) -> Parsed<usize> {
        let (mut key, mut at, mut filled) = (START, start, 0);
        let end = loop {
            at = match self.keys.advance(&mut key, text, at)? {
                Step::Close(end) => break end,
                Step::Value(None, value) => skip_value(text, value)?,
                Step::Value(Some(index), value) => {
                    let column = &mut columns[index];
                    if column.len == row {
                        filled += 1;
                    } else {
                        // Of a repeated key, the last value counts.
                        column.resize(row);
                    }
                    match read_plain(column, text, value) {
                        Some(end) => end,
                        None => read_any(column, &mut self.nested[index], text, value)
                            .map_err(|flaw| within_field(flaw, column))?,
                    }
                }
            };
        };
        if filled < columns.len() {
            self.fill_missing(columns, row, start)?;
        }
        Ok(end)
    }

    fn fill_missing(&self, columns: &mut [Builder], row: usize, at: usize) -> Parsed<()> {
        for column in columns.iter_mut().filter(|column| column.len == row) {
            if self.fails_on_missing_field {
                return Err(within_field(
                    Flaw::new(at, "it is missing, and 'json.fail-on-missing-field' is set"),
                    column,
                ));
            }
            column.push_null().map_err(|error| within_field(Flaw::new(at, error), column))?;
        }
        Ok(())
    }
}

fn outermost_row(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::List(item) => outermost_row(item.data_type()),
        DataType::Map(entry, _) => outermost_row(outermost_row(entry.data_type())?.last()?.data_type()),
        _ => None,
    }
}

#[cold]
fn within_field(flaw: Box<Flaw>, column: &Builder) -> Box<Flaw> {
    flaw.within(format_args!(".{}", column.field.name()))
}

/// Adds the value at `at` if it has the usual form of one of the usual types.
#[inline(always)]
fn read_plain(column: &mut Builder, text: &str, at: usize) -> Option<usize> {
    let end = match &mut column.values {
        Values::Integer(values, range) => {
            let (value, end) = short_integer(text.as_bytes(), at).filter(|(value, _)| range.contains(value))?;
            values.push(value);
            end
        }
        Values::Text(views) => {
            let quote = plain_string(text.as_bytes(), at)?;
            views.push(text.get(at + 1..quote)?);
            quote + 1
        }
        Values::Timestamp(values, form) if column.is_plain => {
            let quote = plain_string(text.as_bytes(), at)?;
            values.push(form.parse(text.get(at + 1..quote)?).ok()?);
            quote + 1
        }
        _ => return None,
    };
    column.len += 1;
    Some(end)
}

fn read_item<'a>(column: &mut Builder, object: &mut Option<Object<'a>>, text: &'a str, at: usize) -> Parsed<usize> {
    read_plain(column, text, at).map_or_else(|| read_any(column, object, text, at), Ok)
}

/// Adds the value at `at`. As in Flink, a scalar may be quoted and a string takes any value.
#[inline(never)]
fn read_any<'a>(column: &mut Builder, object: &mut Option<Object<'a>>, text: &'a str, at: usize) -> Parsed<usize> {
    let at = skip_space(text, at);
    let is_map = matches!(column.field.data_type(), DataType::Map(..));
    let end = match (peek(text, at), &mut column.values, &mut *object) {
        (b'{', Values::Row(fields), Some(object)) => object.read(fields, column.len, text, at)?,
        (first @ (b'[' | b'{'), Values::List(offsets, items), _) if is_map == (first == b'{') => {
            let end = if is_map { read_map(items, object, text, at)? } else { read_array(items, object, text, at)? };
            offsets.push(items.len as i32);
            end
        }
        _ => return read_scalar(column, text, at),
    };
    column.len += 1;
    Ok(end)
}

fn read_scalar(column: &mut Builder, text: &str, at: usize) -> Parsed<usize> {
    let first = peek(text, at);
    let (value, end) = if first == b'"' {
        string(text, at)?
    } else {
        let end = skip_value(text, at)?;
        (text[at..end].into(), end)
    };
    let pushed = match (first, &column.values) {
        (b'n', _) => column.push_null(),
        (b'{' | b'[', Values::Text(_)) => column.push_text(&compact(&value)?),
        (b'"', _) => column.push_written(&value),
        (b'{' | b'[', _) | (_, Values::Bytes(_)) => Err(column.mismatch(&value)),
        _ => column.push_written(&value),
    };
    pushed.map(|()| end).map_err(|error| Flaw::new(at, error))
}

fn read_array<'a>(items: &mut Builder, object: &mut Option<Object<'a>>, text: &'a str, start: usize) -> Parsed<usize> {
    let (first, mut at) = (items.len, start);
    loop {
        let number = items.len - first + 1;
        at = match next_item(text, at, at == start)? {
            Step::Value((), item) => {
                read_item(items, object, text, item).map_err(|flaw| flaw.within(format_args!("[{number}]")))?
            }
            Step::Close(end) => return Ok(end),
        };
    }
}

fn read_map<'a>(entries: &mut Builder, object: &mut Option<Object<'a>>, text: &'a str, start: usize) -> Parsed<usize> {
    let Values::Row(fields) = &mut entries.values else { unreachable!("the entries of a map are rows") };
    let (mut keys, mut at) = (Vec::new(), start);
    let end = loop {
        let (key, value) = match next_member(text, at, at == start)? {
            Step::Value(key, value) => (key, value),
            Step::Close(end) => break end,
        };
        let within_entry = |flaw: Box<Flaw>| flaw.within(format_args!("[{}]", quoted(&key)));
        fields[0].push_text(&key).map_err(|error| within_entry(Flaw::new(value, error)))?;
        at = read_item(&mut fields[1], object, text, value).map_err(within_entry)?;
        entries.len += 1;
        keys.push(key);
    };
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Flaw::new(start, format_args!("the map has the key {} twice", quoted(&pair[0])))),
        None => Ok(end),
    }
}
