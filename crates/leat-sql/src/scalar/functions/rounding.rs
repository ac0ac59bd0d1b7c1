//! `ROUND`, `TRUNCATE`, `FLOOR` and `CEIL` of numbers.

use arrow::datatypes::DataType;
use leat_core::Result;

use super::Table;
use crate::scalar::decimal::{
    MAX_EXACT_DOUBLE_EXPONENT, Rounding, decimal_text, from_float, has_precision, overflow, rescale, to_double,
};
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::{As, Double, Int, Optional};
use crate::scalar::types::{MAX_PRECISION, decimal_type};

pub(super) const FUNCTIONS: Table = &[
    ("round", |call| to_places(call, Rounding::HalfUp)),
    ("truncate", |call| to_places(call, Rounding::TowardZero)),
    ("floor", |call| to_whole(call, Rounding::Floor, f64::floor)),
    ("ceil ceiling", |call| to_whole(call, Rounding::Ceiling, f64::ceil)),
];

/// More places than any number has, in either direction.
const MAX_PLACES: i64 = 400;

fn to_whole(call: &Call<'_>, rounding: Rounding, of_double: fn(f64) -> f64) -> Result<Bound> {
    let [given] = call.arguments("a number")?;
    match *given {
        DataType::Decimal128(precision, scale) => {
            call.map_as(&decimal_type(precision.into(), 0), As::<i128>::of(given), move |units| {
                rescale(units, -i32::from(scale), rounding)
            })
        }
        DataType::Float32 | DataType::Float64 => Ok(call.map(Double, of_double)?.narrowed(given)),
        _ if given.is_integer() => Ok(call.map(Int, |value| value)?.narrowed(given)),
        _ => Err(call.mismatch("a number, or a time and TO a unit")),
    }
}

fn to_places(call: &Call<'_>, rounding: Rounding) -> Result<Bound> {
    let bounded = |places: Option<i64>| places.unwrap_or(0).clamp(-MAX_PLACES, MAX_PLACES) as i32;
    match call.types.first() {
        Some(given @ &DataType::Decimal128(precision, scale)) => {
            let (precision, scale) = (i32::from(precision), i32::from(scale));
            let places = bounded(call.literal_integer(1)?).min(scale);
            let new_scale = places.max(0);
            let digits = if places == scale { precision } else { precision - scale + 1 + new_scale };
            let returns = decimal_type(digits, new_scale);
            call.map_as(&returns.clone(), (As::<i128>::of(given), Optional(Int)), move |(units, _)| {
                round_units(units, scale, places, rounding)
                    .filter(|units| has_precision(*units, MAX_PRECISION.into()))
                    .ok_or_else(|| overflow(format_args!("{}, rounded,", decimal_text(units, scale)), &returns))
            })
        }
        Some(given) if given.is_floating() => {
            let round = move |(value, places)| round_double(value, bounded(places), rounding);
            Ok(call.map((Double, Optional(Int)), round)?.narrowed(given))
        }
        Some(given) if given.is_integer() => {
            let round = move |(value, places): (i64, _)| {
                round_units(value.into(), 0, bounded(places).min(0), rounding)
                    .and_then(|rounded| i64::try_from(rounded).ok())
                    .ok_or_else(|| overflow(format_args!("{value}, rounded,"), &DataType::Int64))
            };
            Ok(call.map((Int, Optional(Int)), round)?.narrowed(given))
        }
        _ => Err(call.mismatch("a number, and perhaps a number of places")),
    }
}

/// The result has `places` places, or none if that is negative.
fn round_units(units: i128, scale: i32, places: i32, rounding: Rounding) -> Option<i128> {
    rescale(rescale(units, places - scale, rounding)?, (-places).max(0), rounding)
}

/// Rounds the double as it is written, so 2.675 goes to 2.68 although the double lies just below 2.675.
fn round_double(value: f64, places: i32, rounding: Rounding) -> f64 {
    if (0..=MAX_EXACT_DOUBLE_EXPONENT).contains(&places) {
        let factor = 10f64.powi(places);
        let scaled = value * factor;
        let (rounded, turning_point) = match rounding {
            Rounding::HalfUp => (scaled.round(), scaled.floor() + 0.5),
            _ => (scaled.trunc(), scaled.round()),
        };
        // This far from where the result changes, the error of the product cannot matter.
        if scaled.abs() < 1e12 && (scaled - turning_point).abs() > 1e-3 {
            return rounded / factor + 0.0;
        }
    }
    match from_float(value) {
        Some((units, scale)) if scale > places => {
            to_double(rescale(units, places - scale, rounding).unwrap_or(0), places)
        }
        _ => value,
    }
}
