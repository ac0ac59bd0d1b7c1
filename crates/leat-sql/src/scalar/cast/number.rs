//! Casts to numbers. One that does not fit is an error.

use std::num::IntErrorKind;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Decimal128Type};
use leat_core::{Result, text};

use super::{by_arrow, impossible, unreadable};
use crate::scalar::decimal::{
    Rounding, decimal_text, double_text, from_float, has_precision, overflow, rescale, to_double,
};
use crate::scalar::function::{Bound, Call};
use crate::scalar::implicit::is_widening;
use crate::scalar::parameter::{As, Double, Text};
use crate::scalar::rowwise::{Native, Outcome};

pub(super) fn to_boolean(call: &Call<'_>) -> Result<Bound> {
    call.map(Double, |value| value != 0.0)
}

pub(super) fn bind(call: &Call<'_>, from: &DataType, to: &DataType) -> Result<Bound> {
    use DataType::*;
    match (from, to) {
        (Int8 | Int16 | Int32 | Int64 | Float32, Float32 | Float64) => Ok(by_arrow(from, to)),
        (Int8 | Int16 | Int32, Int16 | Int32 | Int64) if is_widening(from, to) => Ok(by_arrow(from, to)),
        (_, Int8) => to_integer::<i8>(call, from),
        (_, Int16) => to_integer::<i16>(call, from),
        (_, Int32) => to_integer::<i32>(call, from),
        (_, Int64) => to_integer::<i64>(call, from),
        (_, Decimal128(precision, scale)) => to_decimal(call, from, *precision, *scale),
        (Decimal128(_, scale), Float64) => {
            let scale = (*scale).into();
            call.map(As::<i128>::of(from), move |units| to_double(units, scale))
        }
        (_, Float32) if from.is_string() => call.map(Text, parse_float::<f32>),
        (_, Float64) if from.is_string() => call.map(Text, parse_float::<f64>),
        (_, Float64) => call.map(As::<i64>::of(&Int64), |value| value as f64),
        (_, Float32) => call.map(As::<f64>::of(&Float64), |value| match value as f32 {
            narrow if narrow.is_infinite() && value.is_finite() => Err(overflow(double_text(value), &Float32)),
            narrow => Ok(narrow),
        }),
        _ => Err(impossible(from, to)),
    }
}

/// A fraction is dropped.
fn to_integer<N>(call: &Call<'_>, from: &DataType) -> Result<Bound>
where
    N: Native + Outcome<Value = N> + TryFrom<i64> + TryFrom<i128>,
{
    match from {
        DataType::Float32 | DataType::Float64 => call.map(Double, |value| {
            let whole = (!value.is_nan()).then(|| N::try_from(value as i128).ok()).flatten();
            whole.ok_or_else(|| overflow(double_text(value), &N::TYPE))
        }),
        &DataType::Decimal128(_, scale) => call.map(As::<i128>::of(from), move |units| {
            let whole = rescale(units, -i32::from(scale), Rounding::TowardZero).and_then(|whole| whole.try_into().ok());
            Option::<N>::ok_or_else(whole, || overflow(decimal_text(units, scale.into()), &N::TYPE))
        }),
        _ if from.is_string() => call.map(Text, parse_integer::<N>),
        _ => {
            call.map(As::<i64>::of(&DataType::Int64), |value| N::try_from(value).map_err(|_| overflow(value, &N::TYPE)))
        }
    }
}

fn parse_integer<N: Native + TryFrom<i64>>(text: &str) -> Result<N> {
    let trimmed = text.trim_ascii();
    let whole = match trimmed.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => whole,
        _ => trimmed,
    };
    match whole.parse::<i64>() {
        Ok(value) => N::try_from(value).map_err(|_| overflow(value, &N::TYPE)),
        Err(error) if matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
            Err(overflow(text::quoted(text), &N::TYPE))
        }
        Err(_) => Err(unreadable(text, &N::TYPE)),
    }
}

fn parse_float<N: Native + FromStr + Into<f64>>(text: &str) -> Result<N> {
    let trimmed = text.trim_ascii();
    let is_named = || matches!(trimmed.trim_start_matches(['+', '-']), "NaN" | "Infinity");
    let value = trimmed.parse().ok().filter(|value| N::into(*value).is_finite() || is_named());
    value.ok_or_else(|| unreadable(text, &N::TYPE))
}

/// Places that the target lacks are rounded half up.
fn to_decimal(call: &Call<'_>, from: &DataType, precision: u8, scale: i8) -> Result<Bound> {
    let to = DataType::Decimal128(precision, scale);
    let fit = move |units, from_scale: i32| {
        rescale(units, i32::from(scale) - from_scale, Rounding::HalfUp)
            .filter(|units| has_precision(*units, precision.into()))
    };
    let too_large = move |value: String| overflow(value, &DataType::Decimal128(precision, scale));
    let bound = match *from {
        DataType::Decimal128(_, from_scale) if from_scale == scale && is_widening(from, &to) => {
            let target = to.clone();
            Ok(Bound::columns(vec![from.clone()], to.clone(), move |value, _| {
                Ok(Arc::new(value[0].array.as_primitive::<Decimal128Type>().clone().with_data_type(target.clone())))
            }))
        }
        DataType::Decimal128(_, from_scale) => call.map_as(&to, As::<i128>::of(from), move |units| {
            fit(units, from_scale.into()).ok_or_else(|| too_large(decimal_text(units, from_scale.into())))
        }),
        DataType::Float32 => call.map_as(&to, As::<f32>::of(from), move |value| {
            from_float(value).and_then(|(units, scale)| fit(units, scale)).ok_or_else(|| too_large(value.to_string()))
        }),
        DataType::Float64 => call.map_as(&to, Double, move |value| {
            from_float(value).and_then(|(units, scale)| fit(units, scale)).ok_or_else(|| too_large(double_text(value)))
        }),
        _ if from.is_string() => call.map_as(&to, Text, move |text| text::parse_decimal(text, precision, scale)),
        _ => call.map_as(&to, As::<i64>::of(&DataType::Int64), move |value| {
            fit(value.into(), 0).ok_or_else(|| too_large(value.to_string()))
        }),
    }?;
    Ok(if is_widening(from, &to) { bound.cheap() } else { bound })
}
