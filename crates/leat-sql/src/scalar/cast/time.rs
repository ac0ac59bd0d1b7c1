//! Casts to dates and times. A `TIMESTAMP_LTZ` meets the other types as the session zone's clocks show it.

use arrow::datatypes::DataType;
use leat_core::{Result, text};

use super::impossible;
use crate::scalar::clock::{Clock, TIMESTAMP};
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::{As, Text};

pub(super) fn bind(call: &Call<'_>, from: &DataType, to: &DataType) -> Result<Bound> {
    use DataType::*;
    match (from, to) {
        (_, Date32) if from.is_string() => {
            let clock = Clock::of(&TIMESTAMP)?;
            call.map_as(to, Text, move |text| {
                let day_of_timestamp = || clock.text.parse(text).map(|ticks| ticks.div_euclid(clock.per_day()) as i32);
                text::parse_date(text).or_else(|fault| day_of_timestamp().or(Err(fault)))
            })
        }
        (_, Time64(_)) if from.is_string() => call.map_as(to, Text, text::parse_time),
        (_, Timestamp(..)) if from.is_string() => {
            let clock = Clock::of(to)?;
            call.map_as(to, Text, move |text| clock.text.parse(text))
        }
        (Date32, Timestamp(..)) => {
            let clock = Clock::of(to)?;
            call.map_as(to, As::<i32>::of(from), move |days| {
                clock.checked(i64::from(days).checked_mul(clock.per_day())).map(|midnight| clock.instant(midnight))
            })
        }
        (Timestamp(..), Date32) => {
            let clock = Clock::of(from)?;
            call.map_as(to, As::<i64>::of(from), move |ticks| clock.local(ticks).div_euclid(clock.per_day()) as i32)
        }
        (Timestamp(..), Time64(_)) => {
            let (source, target) = (Clock::of(from)?, Clock::of(to)?);
            call.map_as(to, As::<i64>::of(from), move |ticks| {
                change_unit(source.local(ticks).rem_euclid(source.per_day()), &source, &target)
            })
        }
        (Timestamp(..) | Time64(_), Timestamp(_, zone)) => {
            let (source, target) = (Clock::of(from)?, Clock::of(to)?);
            let keeps_instant = zone.is_some() && matches!(from, Timestamp(_, Some(_)));
            call.map_as(to, As::<i64>::of(from), move |ticks| match keeps_instant {
                true => change_unit(ticks, &source, &target),
                false => change_unit(source.local(ticks), &source, &target).map(|local| target.instant(local)),
            })
        }
        _ => Err(impossible(from, to)),
    }
}

#[inline]
fn change_unit(ticks: i64, from: &Clock, to: &Clock) -> Result<i64> {
    match from.unit.cmp(&to.unit) {
        std::cmp::Ordering::Equal => Ok(ticks),
        std::cmp::Ordering::Less => to.checked(ticks.checked_mul(to.per_second / from.per_second)),
        std::cmp::Ordering::Greater => Ok(ticks.div_euclid(from.per_second / to.per_second)),
    }
}
