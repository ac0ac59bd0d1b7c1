//! Writes values as text.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Result;
use leat_core::arrow::array::{Array, AsArray, Int64Array};
use leat_core::arrow::compute::cast;
use leat_core::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimeUnit,
};
use leat_core::arrow::util::display::{ArrayFormatter, FormatOptions};
use leat_core::text::{TimestampText, write_date, write_decimal, write_float, write_time};
use leat_core::types::fraction_digits;

/// Appends the value at an index of the array that it was made for.
pub type Writer<'a> = Box<dyn Fn(&mut String, usize) + 'a>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// For programs: `2026-03-01 23:00:05.25`, instants in UTC with a `Z`, bytes in base64.
    #[default]
    Sql,
    /// The same, with a `T` in timestamps.
    Iso,
    /// For people: fractions that line up, instants in the session's zone, bytes in hexadecimal.
    Readable,
}

/// Writes the values of a column that is not nested, without quotes. The caller deals with nulls.
pub fn scalar_writer(array: &dyn Array, style: Style) -> Result<Writer<'_>> {
    Ok(match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|out, row| out.push_str(if array.value(row) { "true" } else { "false" }))
        }
        DataType::Int8 => primitive::<Int8Type>(array, write_integer),
        DataType::Int16 => primitive::<Int16Type>(array, write_integer),
        DataType::Int32 => primitive::<Int32Type>(array, write_integer),
        DataType::Int64 => primitive::<Int64Type>(array, write_integer),
        DataType::Float32 => primitive::<Float32Type>(array, write_float),
        DataType::Float64 => primitive::<Float64Type>(array, write_float),
        DataType::Decimal128(_, scale) => {
            primitive::<Decimal128Type>(array, |out, value| write_decimal(out, value, *scale))
        }
        DataType::Utf8View => {
            let array = array.as_string_view();
            Box::new(|out, row| out.push_str(array.value(row)))
        }
        DataType::BinaryView => {
            let array = array.as_binary_view();
            match style {
                Style::Readable => Box::new(|out, row| write_hexadecimal(out, array.value(row))),
                Style::Sql | Style::Iso => Box::new(|out, row| BASE64_STANDARD.encode_string(array.value(row), out)),
            }
        }
        DataType::Date32 => primitive::<Date32Type>(array, write_date),
        DataType::Time64(TimeUnit::Microsecond) => {
            primitive::<Time64MicrosecondType>(array, |out, micros| write_time(out, micros, None))
        }
        DataType::Timestamp(unit, zone) => {
            let form = TimestampText::new(array.data_type())?;
            let values: Int64Array = cast(array, &DataType::Int64)?.as_primitive().clone();
            if style == Style::Readable {
                let digits = Some(fraction_digits(*unit));
                return Ok(Box::new(move |out, row| form.write(out, values.value(row), digits)));
            }
            let (form, separator) = (form.in_utc(), if style == Style::Iso { 'T' } else { ' ' });
            Box::new(move |out, row| {
                form.write_separated(out, values.value(row), separator, None);
                out.extend(zone.as_ref().map(|_| 'Z'));
            })
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(true))?;
            Box::new(move |out, row| _ = formatter.value(row).write(out))
        }
    })
}

/// Writes values of any type for people to read: `[1, 2]`, `{a=1}`, `(1, x)`.
pub fn readable_writer<'a>(array: &'a dyn Array, null: &'a str) -> Result<Writer<'a>> {
    let value: Writer<'a> = match array.data_type() {
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| readable_writer(field, null));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |out, row| write_joined(out, ["(", ", ", ")"], &fields, |out, field| field(out, row)))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let item = readable_writer(list.values(), null)?;
            Box::new(move |out, row| write_joined(out, ["[", ", ", "]"], items(list.offsets(), row), &item))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) = (readable_writer(map.keys(), null)?, readable_writer(map.values(), null)?);
            Box::new(move |out, row| {
                write_joined(out, ["{", ", ", "}"], items(map.offsets(), row), |out, entry| {
                    key(out, entry);
                    out.push('=');
                    value(out, entry);
                });
            })
        }
        _ => scalar_writer(array, Style::Readable)?,
    };
    Ok(or_null(array, null, value))
}

/// Writes `null` for the nulls of `array`, and leaves the rest to `value`.
pub fn or_null<'a>(array: &dyn Array, null: &'a str, value: Writer<'a>) -> Writer<'a> {
    match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Box::new(move |out, row| if nulls.is_null(row) { out.push_str(null) } else { value(out, row) }),
        None => value,
    }
}

/// The indices of the items of one list or map.
pub fn items(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

#[inline]
pub fn write_joined<T>(
    out: &mut String,
    [open, separator, close]: [&str; 3],
    parts: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    out.push_str(open);
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        write(out, part);
    }
    out.push_str(close);
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut String, T::Native) + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |out, row| write(out, values[row]))
}

fn write_integer(out: &mut String, value: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(value));
}

fn write_hexadecimal(out: &mut String, bytes: &[u8]) {
    out.push_str("x'");
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    out.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
    out.push('\'');
}
