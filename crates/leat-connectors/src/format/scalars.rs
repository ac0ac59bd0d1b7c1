//! Reads the scalars whose text form only the formats need.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Result;
use leat_core::arrow::datatypes::DataType;
use leat_core::text::{boolean_word, parse_decimal, parse_decimal_exactly, refuse};
use leat_core::types::bare_type_name;

pub fn parse_boolean(text: &str) -> Result<bool> {
    boolean_word(text.trim_ascii()).ok_or_else(|| refuse(text, "is not true or false"))
}

/// Also takes whole numbers such as `1.0` and `1e3`.
#[inline]
pub fn parse_integer(text: &str, range: &RangeInclusive<i64>, data_type: &DataType) -> Result<i64> {
    match text.parse() {
        Ok(value) if range.contains(&value) => Ok(value),
        _ => parse_unusual_integer(text, range, data_type),
    }
}

#[cold]
fn parse_unusual_integer(text: &str, range: &RangeInclusive<i64>, data_type: &DataType) -> Result<i64> {
    let name = bare_type_name(data_type);
    let out_of_range = || refuse(text, format_args!("is out of range for {name}"));
    match parse_decimal_exactly(text, 38, 0) {
        Ok(value) => value.try_into().ok().filter(|value| range.contains(value)).ok_or_else(out_of_range),
        Err(_) if parse_decimal(text, 38, 0).is_ok() => {
            Err(refuse(text, format_args!("has a fraction, which {name} would lose")))
        }
        Err(_) if text.parse::<f64>().is_ok() => Err(out_of_range()),
        Err(_) => Err(refuse(text, "is not a number")),
    }
}

pub fn parse_float<F: fast_float2::FastFloat + Into<f64>>(text: &str, data_type: &DataType) -> Result<F> {
    let value: F = fast_float2::parse(text.trim_ascii()).map_err(|_| refuse(text, "is not a number"))?;
    if value.into().is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(refuse(text, format_args!("is out of range for {}", bare_type_name(data_type))));
    }
    Ok(value)
}

pub fn parse_bytes(text: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text).map_err(|_| refuse(text, "is not base64"))
}
