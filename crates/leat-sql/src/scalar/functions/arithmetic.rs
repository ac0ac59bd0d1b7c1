//! `+`, `-`, `*`, `/` and `%`. Overflow and division by zero are errors.

use arrow::datatypes::{DataType, i256};
use leat_core::decimal::divide_wide;
use leat_core::{Error, Result};

use super::{Table, time};
use crate::scalar::decimal::{
    Rounding, decimal_text, divide, double_text, has_precision, multiply, overflow, power_of_ten, rescale, widen,
};
use crate::scalar::function::{Bound, Call};
use crate::scalar::implicit::common_type;
use crate::scalar::parameter::{As, Double, Int};
use crate::scalar::rowwise::Shareable;
use crate::scalar::types::{MAX_PRECISION, decimal_type, exact_digits};

pub(super) const FUNCTIONS: Table = &[
    ("+", |call| binary(call, '+')),
    ("-", |call| binary(call, '-')),
    ("*", |call| binary(call, '*')),
    ("/", |call| binary(call, '/')),
    ("% mod", |call| binary(call, '%')),
    ("$negate", |call| match call.types.as_slice() {
        [DataType::Interval(_)] => time::negate_interval(call),
        _ => unary(call, i64::checked_neg, |units, _| -units, |value| -value),
    }),
    ("abs", |call| unary(call, i64::checked_abs, |units, _| units.abs(), f64::abs)),
    ("sign", |call| {
        let of_double = |value: f64| if value == 0.0 { value } else { value.signum() };
        unary(call, |value| Some(value.signum()), |units, one| units.signum() * one, of_double)
    }),
];

/// A function that keeps its argument's type. A decimal's is given its units and those of one.
fn unary(
    call: &Call<'_>,
    of_integer: fn(i64) -> Option<i64>,
    of_decimal: fn(i128, i128) -> i128,
    of_double: fn(f64) -> f64,
) -> Result<Bound> {
    let [given] = call.arguments("a number")?;
    let bound = match *given {
        DataType::Decimal128(precision, scale) => {
            let one = power_of_ten(scale.into()).unwrap_or(1);
            return call.map_as(given, As::<i128>::of(given), move |units| match of_decimal(units, one) {
                result if has_precision(result, precision.into()) => Ok(result),
                result => Err(overflow(decimal_text(result, scale.into()), &DataType::Decimal128(precision, scale))),
            });
        }
        DataType::Float32 | DataType::Float64 => call.map(Double, of_double),
        _ if given.is_integer() => call
            .map(Int, move |value| of_integer(value).ok_or_else(|| overflow(value.unsigned_abs(), &DataType::Int64))),
        _ => Err(call.mismatch("a number")),
    };
    Ok(bound?.narrowed(given))
}

fn binary(call: &Call<'_>, symbol: char) -> Result<Bound> {
    let (left, right) = match call.arguments("two numbers")? {
        [DataType::Null, other] | [other, DataType::Null] if other.is_numeric() => (other, other),
        [DataType::Interval(_), _] | [_, DataType::Interval(_)] => return time::interval_arithmetic(call, symbol),
        [left, right] if left.is_numeric() && right.is_numeric() => (left, right),
        [left, right] if symbol == '-' && left.is_temporal() && right.is_temporal() => {
            return Err(Error::invalid("one time cannot be subtracted from another; use TIMESTAMPDIFF"));
        }
        _ => return Err(call.mismatch("two numbers")),
    };
    let common = common_type("arithmetic", [left, right])?;
    match (exact_digits(left), exact_digits(right)) {
        // A remainder is smaller than the divisor, and has its type.
        _ if common.is_integer() => Ok(integers(call, symbol)?.narrowed(if symbol == '%' { right } else { &common })),
        (Some(dividend @ (_, 0)), Some(divisor @ (_, 0))) if symbol == '%' => {
            Ok(decimals(call, symbol, dividend, divisor)?.narrowed(right))
        }
        (Some(left), Some(right)) => decimals(call, symbol, left, right),
        _ => Ok(doubles(call, symbol, &common)?.narrowed(&common)),
    }
}

#[cold]
fn division_by_zero() -> Error {
    Error::data("division by zero")
}

fn integers(call: &Call<'_>, symbol: char) -> Result<Bound> {
    fn with(call: &Call<'_>, symbol: char, compute: impl Fn(i64, i64) -> Option<i64> + Shareable) -> Result<Bound> {
        let fault = move |a, b| match b {
            0 => division_by_zero(),
            _ => overflow(format_args!("{a} {symbol} {b}"), &DataType::Int64),
        };
        call.map((Int, Int), move |(a, b)| compute(a, b).ok_or_else(|| fault(a, b)))
    }
    match symbol {
        '+' => with(call, symbol, i64::checked_add),
        '-' => with(call, symbol, i64::checked_sub),
        '*' => with(call, symbol, i64::checked_mul),
        '/' => with(call, symbol, i64::checked_div),
        _ => with(call, symbol, |a, b| (b != 0).then(|| a.wrapping_rem(b))),
    }
}

/// A `FLOAT` is computed as a `DOUBLE` and rounded, which gives the same result for these operators.
fn doubles(call: &Call<'_>, symbol: char, common: &DataType) -> Result<Bound> {
    let is_single = common == &DataType::Float32;
    call.map((Double, Double), move |(a, b)| {
        let (a, b) = if is_single { (f64::from(a as f32), f64::from(b as f32)) } else { (a, b) };
        let result = match symbol {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            _ if b == 0.0 => return Err(division_by_zero()),
            '/' => a / b,
            _ => a % b,
        };
        if result.is_infinite() && a.is_finite() && b.is_finite() {
            return Err(overflow(format_args!("{} {symbol} {}", double_text(a), double_text(b)), &DataType::Float64));
        }
        Ok(result)
    })
}

/// Flink's precision and scale for a result. Past 38 digits it gives up places, but keeps six.
fn result_digits(symbol: char, (p1, s1): (i32, i32), (p2, s2): (i32, i32)) -> (i32, i32) {
    let (whole, scale) = match symbol {
        '+' | '-' => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        '*' => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        '/' => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        _ => ((p1 - s1).min(p2 - s2), s1.max(s2)),
    };
    let max = i32::from(MAX_PRECISION);
    let scale = scale.min((max - whole).max(6));
    ((whole + scale).min(max), scale)
}

/// Each operator has a way for operands that stay within 128 bits, and a slow one for the rest.
fn decimals(call: &Call<'_>, symbol: char, left: (i32, i32), right: (i32, i32)) -> Result<Bound> {
    let result = result_digits(symbol, left, right);
    let operator = DecimalOperator { symbol, left, right, result };
    let (s1, s2, scale) = (left.1, right.1, result.1);
    let aligned = s1.max(s2);
    let exact = |units, places| rescale(units, places, Rounding::HalfUp);
    let reduce = move |units: i256, from_scale: i32| divide_wide(units, widen(1, from_scale - scale)?);
    match symbol {
        '+' | '-' => {
            let sign = if symbol == '+' { 1 } else { -1 };
            operator.bind(
                call,
                move |a, b| {
                    exact(exact(a, aligned - s1)?.checked_add(exact(b * sign, aligned - s2)?)?, scale - aligned)
                },
                move |a, b| reduce(widen(a, aligned - s1)? + widen(b * sign, aligned - s2)?, aligned),
            )
        }
        '*' => operator.bind(
            call,
            move |a, b| exact(multiply(a, b)?, scale - s1 - s2),
            move |a, b| reduce(i256::from_i128(a) * i256::from_i128(b), s1 + s2),
        ),
        '/' => operator.bind(
            call,
            move |a, b| Some(divide(exact(a, scale - s1 + s2)?, b, Rounding::HalfUp)),
            move |a, b| divide_wide(widen(a, scale - s1 + s2)?, i256::from_i128(b)),
        ),
        _ => operator.bind(
            call,
            move |a, b| Some(exact(a, aligned - s1)? % exact(b, aligned - s2)?),
            move |a, b| (widen(a, aligned - s1)? % widen(b, aligned - s2)?).to_i128(),
        ),
    }
}

/// An operator, with the precision and scale of its operands and result.
#[derive(Clone, Copy)]
struct DecimalOperator {
    symbol: char,
    left: (i32, i32),
    right: (i32, i32),
    result: (i32, i32),
}

impl DecimalOperator {
    fn bind(
        self,
        call: &Call<'_>,
        narrow: impl Fn(i128, i128) -> Option<i128> + Shareable,
        wide: impl Fn(i128, i128) -> Option<i128> + Shareable,
    ) -> Result<Bound> {
        let [left, right, result] =
            [self.left, self.right, self.result].map(|(precision, scale)| decimal_type(precision, scale));
        let divides = matches!(self.symbol, '/' | '%');
        call.map_as(&result, (As::<i128>::of(&left), As::<i128>::of(&right)), move |(a, b)| {
            if divides && b == 0 {
                return Err(division_by_zero());
            }
            let units = narrow(a, b).or_else(|| wide(a, b));
            units.filter(|units| has_precision(*units, self.result.0)).ok_or_else(|| self.overflow(a, b))
        })
    }

    #[cold]
    fn overflow(&self, a: i128, b: i128) -> Error {
        let (a, b) = (decimal_text(a, self.left.1), decimal_text(b, self.right.1));
        overflow(format_args!("{a} {} {b}", self.symbol), &decimal_type(self.result.0, self.result.1))
    }
}
