//! Interval literals.

use leat_core::text::quoted;
use leat_core::{Error, Result};
use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, Interval, Spanned, Value};

use super::clock::{Period, SECOND_NANOS};

/// The fields of `DAY TO SECOND` and `YEAR TO MONTH`: the name, what is written before it, and its limit.
const FIELDS: [&[(&str, char, i64)]; 2] = [
    &[("DAY", ' ', 0), ("HOUR", ' ', 24), ("MINUTE", ':', 60), ("SECOND", ':', 60)],
    &[("YEAR", '-', 0), ("MONTH", '-', 12)],
];

/// The same interval as a number of seconds or of months, which DataFusion reads as we do.
pub(super) fn simplified(interval: &Interval) -> Result<Expr> {
    let Some(first) = interval.leading_field.as_ref().map(ToString::to_string) else {
        return Err(Error::invalid("an interval needs a unit after its value, as in INTERVAL '10' SECOND"));
    };
    let last = interval.last_field.as_ref().map_or(first.clone(), ToString::to_string);
    let unit = Period::of_unit(&first)?;
    let literal = |length: i64| {
        let (text, field) = match unit {
            Period::Months(_) => (length.to_string(), DateTimeField::Month),
            Period::Nanos(_) => (super::decimal::decimal_text(length.into(), 9), DateTimeField::Second),
        };
        Expr::Interval(Interval {
            value: Box::new(Expr::Value(Value::SingleQuotedString(text).with_span(interval.value.span()))),
            leading_field: Some(field),
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        })
    };
    match &*interval.value {
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => {
            let length = length(text.trim(), &first, &last).filter(|length| match unit {
                Period::Months(_) => i32::try_from(*length).is_ok(),
                Period::Nanos(_) => length % 1_000_000 == 0,
            });
            let fields = if first == last { first } else { format!("{first} TO {last}") };
            let limits = "one counts whole months, or whole milliseconds up to 292 years";
            length
                .map(literal)
                .ok_or_else(|| Error::invalid(format!("{} is no {fields} interval; {limits}", quoted(text))))
        }
        count if first == last => {
            let (left, right) = (Box::new(count.clone()), Box::new(literal(size(&first).unwrap_or(1))));
            Ok(Expr::BinaryOp { left, op: BinaryOperator::Multiply, right })
        }
        _ => Err(Error::invalid(format!("the value of a {first} TO {last} interval must be a string literal"))),
    }
}

/// One of `unit`, in months or nanoseconds.
fn size(unit: &str) -> Option<i64> {
    Period::of_unit(unit).ok().map(|(Period::Months(size) | Period::Nanos(size))| size)
}

/// In months or nanoseconds.
fn length(text: &str, first: &str, last: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut total = 0;
    if size(last)? == SECOND_NANOS
        && let Some((whole, fraction)) = rest.split_once('.')
    {
        total = digits(fraction)? * 10i64.pow(9u32.checked_sub(fraction.len() as u32)?);
        rest = whole;
    }
    if first != last {
        let later_fields = FIELDS.iter().find_map(|fields| {
            let place = |unit| fields.iter().position(|(name, ..)| size(name) == size(unit));
            fields.get(place(first)? + 1..=place(last)?).filter(|fields| !fields.is_empty())
        })?;
        for (name, separator, limit) in later_fields.iter().rev() {
            let (before, count) = rest.rsplit_once(*separator)?;
            total += digits(count).filter(|count| count < limit)? * size(name)?;
            rest = before;
        }
    }
    digits(rest)?.checked_mul(size(first)?)?.checked_add(total)?.checked_mul(sign)
}

fn digits(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}
