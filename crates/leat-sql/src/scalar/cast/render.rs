//! Values as text: for `CAST`, and as JSON.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leat_core::types::{UTC, fraction_digits};
use leat_core::{Error, Result, text};

use super::{Converter, impossible};
use crate::scalar::clock::Clock;
use crate::scalar::function::{Bound, Call, SessionZone};
use crate::scalar::nested::{Lists, field_of};
use crate::scalar::parameter::{As, Int};
use crate::scalar::types::is_binary;

pub(super) fn bind(call: &Call<'_>, from: &DataType) -> Result<Bound> {
    match *from {
        DataType::Boolean => {
            call.text(As::<i64>::of(&DataType::Int64), |value, _| Ok(Some(if value == 0 { "FALSE" } else { "TRUE" })))
        }
        DataType::Float32 => call.write(As::<f32>::of(from), |value, out| text::write_float(out, value)),
        DataType::Float64 => call.write(As::<f64>::of(from), |value, out| text::write_float(out, value)),
        DataType::Decimal128(_, scale) => {
            call.write(As::<i128>::of(from), move |units, out| text::write_decimal(out, units, scale))
        }
        DataType::Date32 => call.write(As::<i32>::of(from), |days, out| text::write_date(out, days)),
        DataType::Time64(_) => call.write(As::<i64>::of(from), |micros, out| text::write_time(out, micros, None)),
        DataType::Timestamp(unit, _) => {
            let (clock, digits) = (Clock::of(from)?, Some(fraction_digits(unit)));
            call.write(As::<i64>::of(from), move |ticks, out| clock.text.write(out, ticks, digits))
        }
        DataType::List(_) | DataType::Struct(_) | DataType::Map(..) => Ok(Style::Plain.bind(from, call.zone)),
        _ if from.is_integer() => call.write(Int, |value, out| out.push_str(itoa::Buffer::new().format(value))),
        _ => Err(impossible(from, &DataType::Utf8View)),
    }
}

/// `JSON_STRING`.
pub(in crate::scalar) fn json_text(call: &Call<'_>) -> Result<Bound> {
    match call.arguments("one value")? {
        [DataType::Interval(_)] => Err(call.mismatch("a value that a table can hold")),
        [from] => Ok(Style::Json.bind(from, call.zone)),
    }
}

pub(in crate::scalar) fn write_json_string(out: &mut String, text: &str) {
    // Writing to a string cannot fail.
    let _ = write!(out, "{}", serde_json::Value::from(text));
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Json,
}

impl Style {
    fn bind(self, from: &DataType, zone: &SessionZone) -> Bound {
        let zone = zone.clone();
        Bound::columns(vec![from.clone()], DataType::Utf8View, move |value, _| {
            Ok(Arc::new(self.render(&value[0].array, &zone)?))
        })
    }

    fn render(self, column: &ArrayRef, zone: &SessionZone) -> Result<StringViewArray> {
        let is_json = self == Self::Json;
        match column.data_type() {
            DataType::Struct(fields) => {
                let mut members = Vec::new();
                for (index, field) in fields.iter().enumerate() {
                    let mut name = String::new();
                    write_json_string(&mut name, field.name());
                    members.push((name, self.render(&field_of(column.as_struct(), index)?, zone)?));
                }
                each_row(column, |row, out| {
                    let members = members.iter().map(|(name, texts)| (is_json.then_some(&**name), self.at(texts, row)));
                    self.join(out, if is_json { ['{', '}'] } else { ['(', ')'] }, members);
                })
            }
            DataType::List(_) => {
                let lists = Lists::of(column)?;
                let texts = self.render(&lists.elements, zone)?;
                each_row(column, |row, out| {
                    self.join(
                        out,
                        ['[', ']'],
                        lists.range(row).unwrap_or_default().map(|at| (None, self.at(&texts, at))),
                    );
                })
            }
            DataType::Map(..) => {
                let maps = Lists::of(column)?;
                let keys: ArrayRef = Arc::new(Self::Plain.render(maps.entry_part(0), zone)?);
                let (keys, values) = (self.render(&keys, zone)?, self.render(maps.entry_part(1), zone)?);
                each_row(column, |row, out| {
                    let entries = maps.range(row).unwrap_or_default();
                    self.join(out, ['{', '}'], entries.map(|at| (Some(keys.value(at)), self.at(&values, at))));
                })
            }
            _ if is_json => json_leaves(column, zone),
            from => Ok(Converter::new(from, &DataType::Utf8View, zone)?.apply(column)?.as_string_view().clone()),
        }
    }

    fn at(self, texts: &StringViewArray, index: usize) -> &str {
        match (texts.is_valid(index), self) {
            (true, _) => texts.value(index),
            (false, Self::Plain) => "NULL",
            (false, Self::Json) => "null",
        }
    }

    /// Writes members between brackets. In JSON those with names are in order of name.
    fn join<'a>(
        self,
        out: &mut String,
        brackets: [char; 2],
        members: impl Iterator<Item = (Option<&'a str>, &'a str)>,
    ) {
        let mut members: Vec<_> = members.collect();
        let (between, after_name) = if self == Self::Json { (",", ":") } else { (", ", "=") };
        if self == Self::Json {
            members.sort_by_key(|(name, _)| name.and_then(|name| name.strip_suffix('"')));
        }
        out.push(brackets[0]);
        for (index, (name, text)) in members.into_iter().enumerate() {
            out.extend((index > 0).then_some(between));
            out.extend(name.into_iter().flat_map(|name| [name, after_name]));
            out.push_str(text);
        }
        out.push(brackets[1]);
    }
}

fn json_leaves(column: &ArrayRef, zone: &SessionZone) -> Result<StringViewArray> {
    let from = column.data_type();
    if is_binary(from) {
        let bytes = Converter::new(from, &DataType::BinaryView, zone)?.apply(column)?;
        let encoded = |row| BASE64_STANDARD.encode(bytes.as_binary_view().value(row));
        return each_row(column, |row, out| write_json_string(out, &encoded(row)));
    }
    let in_utc = match from {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(UTC.into())),
        other => other.clone(),
    };
    let texts = Style::Plain.render(&Converter::new(from, &in_utc, zone)?.apply(column)?, zone)?;
    if from.is_floating() && texts.iter().flatten().any(|text| text.ends_with(['N', 'y'])) {
        return Err(Error::data("JSON cannot hold NaN or Infinity"));
    }
    each_row(&texts, |row, out| match (from, texts.value(row)) {
        (DataType::Boolean, text) => out.push_str(&text.to_ascii_lowercase()),
        (DataType::Timestamp(_, zone), text) => {
            let text = text.trim_end_matches('0').trim_end_matches('.');
            write_json_string(out, &(text.replace(' ', "T") + if zone.is_some() { "Z" } else { "" }));
        }
        (_, text) if from.is_numeric() => out.push_str(text),
        (_, text) => write_json_string(out, text),
    })
}

/// The text that `write` makes for each row of `column` that is not NULL.
fn each_row(column: &dyn Array, write: impl Fn(usize, &mut String)) -> Result<StringViewArray> {
    let (mut texts, mut out) = (StringViewBuilder::with_capacity(column.len()), String::new());
    for row in 0..column.len() {
        if column.is_null(row) {
            texts.append_null();
        } else {
            out.clear();
            write(row, &mut out);
            texts.try_append_value(&out)?;
        }
    }
    Ok(texts.finish())
}
