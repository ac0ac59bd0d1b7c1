//! Exact numbers, held as whole units of a power of ten.

use std::fmt::{Display, LowerExp};

use arrow::datatypes::{DataType, i256};
use leat_core::{Error, text};

use super::types::type_name;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A double holds every power of ten up to this one, and every integer below `2^53`, exactly.
pub(super) const MAX_EXACT_DOUBLE_EXPONENT: i32 = 22;

#[inline]
pub(super) fn power_of_ten(exponent: i32) -> Option<i128> {
    POWERS_OF_TEN.get(exponent as usize).copied()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    /// To the nearest, and away from zero from halfway.
    HalfUp,
    TowardZero,
    Floor,
    Ceiling,
}

/// `divisor` is not zero.
#[inline]
pub(super) fn divide(dividend: i128, divisor: i128, rounding: Rounding) -> i128 {
    // A 128-bit division is a slow library call.
    let (quotient, remainder) = match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) if divisor != -1 => ((dividend / divisor).into(), (dividend % divisor).into()),
        _ => (dividend / divisor, dividend % divisor),
    };
    let sign = remainder.signum() * divisor.signum();
    quotient
        + match rounding {
            Rounding::HalfUp if remainder.unsigned_abs() * 2 >= divisor.unsigned_abs() => sign,
            Rounding::HalfUp | Rounding::TowardZero => 0,
            Rounding::Floor => sign.min(0),
            Rounding::Ceiling => sign.max(0),
        }
}

#[inline]
pub(super) fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// Adds `places` decimal places to `units`, or takes them away if negative. `None` on overflow.
#[inline]
pub(super) fn rescale(units: i128, places: i32, rounding: Rounding) -> Option<i128> {
    match (places, power_of_ten(places.abs())) {
        (0, _) => Some(units),
        (1.., factor) => factor.map_or((units == 0).then_some(0), |factor| multiply(units, factor)),
        (_, divisor) => Some(divisor.map_or(0, |divisor| divide(units, divisor, rounding))),
    }
}

/// `units` with up to 76 more decimal places, for the results that pass through more than 38 digits.
pub(super) fn widen(units: i128, places: i32) -> Option<i256> {
    i256::from_i128(10).checked_pow(places as u32)?.checked_mul(i256::from_i128(units))
}

#[inline]
pub(super) fn has_precision(units: i128, precision: i32) -> bool {
    power_of_ten(precision).is_some_and(|limit| units.unsigned_abs() < limit.unsigned_abs())
}

/// The units and scale of the shortest decimal that reads back as `value`. `None` unless it is finite.
pub(super) fn from_float(value: impl LowerExp) -> Option<(i128, i32)> {
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    Some((format!("{whole}{fraction}").parse().ok()?, fraction.len() as i32 - exponent.parse::<i32>().ok()?))
}

/// The nearest double.
#[inline]
pub(super) fn to_double(units: i128, scale: i32) -> f64 {
    if units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && (0..=MAX_EXACT_DOUBLE_EXPONENT).contains(&scale) {
        return units as i64 as f64 / 10f64.powi(scale);
    }
    format!("{units}e{}", -scale).parse().unwrap_or(f64::NAN)
}

pub(super) fn decimal_text(units: i128, scale: i32) -> String {
    let mut out = String::new();
    text::write_decimal(&mut out, units, scale as i8);
    out
}

pub(super) fn double_text(value: f64) -> String {
    let mut out = String::new();
    text::write_float(&mut out, value);
    out
}

#[cold]
pub(super) fn overflow(value: impl Display, data_type: &DataType) -> Error {
    Error::data(format!("overflow: {value} does not fit in {}", type_name(data_type)))
}
