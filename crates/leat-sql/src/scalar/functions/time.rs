//! Arithmetic on dates and times, and their parts.

use arrow::datatypes::{DataType, IntervalMonthDayNano as Interval, TimeUnit};
use chrono::{Datelike, NaiveDate};
use datafusion_common::ScalarValue;
use leat_core::text::quoted;
use leat_core::types::fraction_digits;
use leat_core::{Error, Result};

use super::Table;
use crate::scalar::clock::{Clock, DAY_NANOS, DAY_SECONDS, Period, SECOND_NANOS, TIMESTAMP, date, days};
use crate::scalar::decimal::overflow;
use crate::scalar::function::{Bound, Call};
use crate::scalar::implicit::common_type;
use crate::scalar::parameter::{As, Int, Optional, Text};
use crate::scalar::rowwise::{Native, Outcome, Shareable};

pub(super) const FUNCTIONS: Table = &[
    ("$extract", |call| extract(call, call.literal_text(1)?)),
    ("year quarter month week dayofyear dayofmonth dayofweek hour minute second", |call| {
        call.arguments::<1>("a date or time").and_then(|_| extract(call, call.name))
    }),
    ("$floor", |call| round_to_unit(call, false)),
    ("$ceil", |call| round_to_unit(call, true)),
    ("timestampadd", timestamp_add),
    ("timestampdiff", timestamp_diff),
    ("$keep_digits", |call| {
        let [given, _] = call.arguments("a time and a precision")?;
        let kept = call.literal_integer(1)?.unwrap_or(0) as u32;
        let step = 10i64.pow((fraction_digits(Clock::of(given)?.unit) as u32).saturating_sub(kept));
        call.map_as(given, (As::<i64>::of(given), Int), move |(ticks, _)| ticks.saturating_sub(ticks.rem_euclid(step)))
    }),
];

const DAY_MILLIS: i64 = DAY_SECONDS * 1000;

/// The type with ticks in which a date or time is computed.
fn with_ticks(call: &Call<'_>, given: Option<&DataType>) -> Result<DataType> {
    match given {
        Some(DataType::Date32 | DataType::Null) => Ok(TIMESTAMP),
        Some(given @ (DataType::Timestamp(..) | DataType::Time64(_))) => Ok(given.clone()),
        _ => Err(call.mismatch("a date or time")),
    }
}

fn extract(call: &Call<'_>, part: &str) -> Result<Bound> {
    fn of<O: Outcome<Value = i64>>(
        call: &Call<'_>,
        as_type: &DataType,
        get: impl Fn(i64) -> O + Shareable,
    ) -> Result<Bound> {
        call.map((As::<i64>::of(as_type), Optional(Text)), move |(ticks, _)| get(ticks))
    }
    let given = with_ticks(call, call.types.first())?;
    let clock = Clock::of(&given)?;
    let of_date = |get: fn(NaiveDate) -> i64| match given {
        DataType::Time64(_) => Err(call.mismatch("a date or timestamp")),
        _ => of(call, &TIMESTAMP, move |millis| date(millis.div_euclid(DAY_MILLIS)).map(get)),
    };
    match part.to_uppercase().as_str() {
        "MILLENNIUM" => of_date(|date| (i64::from(date.year()) + 999) / 1000),
        "CENTURY" => of_date(|date| (i64::from(date.year()) + 99) / 100),
        "DECADE" => of_date(|date| i64::from(date.year()) / 10),
        "YEAR" => of_date(|date| date.year().into()),
        "ISOYEAR" => of_date(|date| date.iso_week().year().into()),
        "QUARTER" => of_date(|date| date.quarter().into()),
        "MONTH" => of_date(|date| date.month().into()),
        "WEEK" => of_date(|date| date.iso_week().week().into()),
        "DOY" | "DAYOFYEAR" => of_date(|date| date.ordinal().into()),
        "DAY" | "DAYOFMONTH" => of_date(|date| date.day().into()),
        "DOW" | "DAYOFWEEK" => of_date(|date| date.weekday().number_from_sunday().into()),
        "ISODOW" => of_date(|date| date.weekday().number_from_monday().into()),
        "HOUR" => of(call, &TIMESTAMP, |millis| millis.rem_euclid(DAY_MILLIS) / 3_600_000),
        "MINUTE" => of(call, &TIMESTAMP, |millis| millis.rem_euclid(3_600_000) / 60_000),
        "SECOND" => of(call, &TIMESTAMP, |millis| millis.rem_euclid(60_000) / 1000),
        "MILLISECOND" => of(call, &given, move |ticks| clock.split(ticks).1 / 1_000_000),
        "MICROSECOND" => of(call, &given, move |ticks| clock.split(ticks).1 / 1000),
        "NANOSECOND" => of(call, &given, move |ticks| clock.split(ticks).1),
        "EPOCH" => of(call, &given, move |ticks| ticks.div_euclid(clock.per_second)),
        _ => Err(Error::invalid(format!("{} is no part of a date or time", quoted(part)))),
    }
}

/// `FLOOR` or `CEIL` on the session zone's clocks. A week starts on Sunday.
fn round_to_unit(call: &Call<'_>, goes_up: bool) -> Result<Bound> {
    let [given, _] = call.arguments("a date or time, and a unit")?;
    let (ticking, period) = (with_ticks(call, Some(given))?, Period::of_unit(call.literal_text(1)?)?);
    let (clock, is_time) = (Clock::of(&ticking)?, matches!(given, DataType::Time64(_)));
    let first_sunday = 3 * clock.per_day();
    let round = move |local: i64| match period {
        Period::Nanos(nanos) => {
            let step = nanos / (SECOND_NANOS / clock.per_second);
            let excess = local.checked_sub(first_sunday)?.rem_euclid(step);
            local.checked_add(if goes_up && excess > 0 { step - excess } else { -excess })
        }
        Period::Months(months) => {
            let day = date(local.div_euclid(clock.per_day()))?;
            let first = NaiveDate::from_ymd_opt(day.year(), day.month() - day.month0() % months as u32, 1)?;
            let start = days(first).checked_mul(clock.per_day())?;
            if goes_up && start < local { clock.add_months(start, months) } else { Some(start) }
        }
    };
    let bound = call.map_as(&ticking, (As::<i64>::of(&ticking), Text), move |(ticks, _)| {
        let local = clock.local(ticks);
        let rounded = clock.checked(round(local))?;
        // In an hour that the clocks repeat, the result stays on the same side of the change.
        let nearby = ticks.saturating_add(rounded - local);
        Ok(match clock.local(nearby) == rounded {
            _ if is_time => rounded.rem_euclid(clock.per_day()),
            true if period.is_shorter_than_a_day() => nearby,
            _ => clock.instant(rounded),
        })
    });
    Ok(bound?.narrowed(if given.is_null() { &ticking } else { given }))
}

/// Moves values of one type by months and by a fixed length.
#[derive(Clone, Copy)]
struct Shifter {
    clock: Clock,
    /// The nanoseconds in a tick.
    tick_nanos: i64,
    wraps_at_midnight: bool,
}

impl Shifter {
    fn new(ticking: &DataType) -> Result<Self> {
        let clock = Clock::of(ticking)?;
        let wraps_at_midnight = matches!(ticking, DataType::Time64(_));
        Ok(Self { clock, tick_nanos: SECOND_NANOS / clock.per_second, wraps_at_midnight })
    }

    #[inline]
    fn shift(&self, ticks: i64, months: Option<i64>, length_ticks: Option<i64>) -> Result<i64> {
        let in_month =
            months.and_then(|months| if months == 0 { Some(ticks) } else { self.clock.add_months(ticks, months) });
        let moved =
            self.clock.checked(in_month.zip(length_ticks).and_then(|(ticks, length)| ticks.checked_add(length)))?;
        Ok(if self.wraps_at_midnight { moved.rem_euclid(self.clock.per_day()) } else { moved })
    }
}

fn interval_nanos(interval: Interval) -> Option<i64> {
    i64::from(interval.days).checked_mul(DAY_NANOS)?.checked_add(interval.nanoseconds)
}

fn scale_interval(interval: Interval, factor: i64) -> Result<Interval> {
    let months = i64::from(interval.months).checked_mul(factor).and_then(|months| months.try_into().ok());
    let scaled = months.zip(interval_nanos(interval).and_then(|nanos| nanos.checked_mul(factor)));
    scaled.map(|(months, nanos)| Interval::new(months, 0, nanos)).ok_or_else(|| overflow("the result", &Interval::TYPE))
}

fn an_interval() -> As<Interval> {
    As::of(&Interval::TYPE)
}

pub(super) fn negate_interval(call: &Call<'_>) -> Result<Bound> {
    call.map(an_interval(), |interval| scale_interval(interval, -1))
}

/// An operator of which one operand is an interval.
pub(super) fn interval_arithmetic(call: &Call<'_>, symbol: char) -> Result<Bound> {
    let sign = if symbol == '-' { -1 } else { 1 };
    match (&call.types[0], symbol, &call.types[1]) {
        (DataType::Interval(_), '+' | '-', DataType::Interval(_)) => {
            call.map((an_interval(), an_interval()), move |(a, b)| {
                a.checked_add(scale_interval(b, sign)?).ok_or_else(|| overflow("the result", &Interval::TYPE))
            })
        }
        (DataType::Interval(_), '*', _) => call.map((an_interval(), Int), |(interval, n)| scale_interval(interval, n)),
        (_, '*', _) => call.map((Int, an_interval()), |(n, interval)| scale_interval(interval, n)),
        (DataType::Interval(_), '+', given) => add_interval(call, given, 0, sign),
        (given, '+' | '-', _) if !matches!(given, DataType::Interval(_)) => add_interval(call, given, 1, sign),
        _ => Err(call.mismatch("two numbers")),
    }
}

/// The interval is the operand at `index`. Only its whole days move a `DATE`.
fn add_interval(call: &Call<'_>, given: &DataType, index: usize, sign: i64) -> Result<Bound> {
    let ticking = with_ticks(call, Some(given))?;
    let (shifter, is_date) = (Shifter::new(&ticking)?, given == &DataType::Date32);
    let length = move |interval| {
        let nanos = interval_nanos(interval)?;
        (if is_date { nanos / DAY_NANOS * DAY_MILLIS } else { nanos / shifter.tick_nanos }).checked_mul(sign)
    };
    let constant_length = match call.constants[index] {
        Some(ScalarValue::IntervalMonthDayNano(Some(interval))) => length(interval),
        _ => None,
    };
    let add = move |ticks, interval: Interval| {
        shifter.shift(ticks, Some(i64::from(interval.months) * sign), constant_length.or_else(|| length(interval)))
    };
    let bound = match index {
        0 => call.map_as(&ticking, (an_interval(), As::of(&ticking)), move |(interval, ticks)| add(ticks, interval)),
        _ => call.map_as(&ticking, (As::of(&ticking), an_interval()), move |(ticks, interval)| add(ticks, interval)),
    };
    Ok(bound?.narrowed(if is_date { given } else { &ticking }))
}

fn timestamp_add(call: &Call<'_>) -> Result<Bound> {
    let [_, _, given] = call.arguments("a unit, a count, and a date or time")?;
    let period = Period::of_unit(call.literal_text(0)?)?;
    let gains_time = given == &DataType::Date32 && period.is_shorter_than_a_day();
    let ticking =
        if gains_time { DataType::Timestamp(TimeUnit::Microsecond, None) } else { with_ticks(call, Some(given))? };
    let shifter = Shifter::new(&ticking)?;
    let (months, length) = match period {
        Period::Months(months) => (months, 0),
        Period::Nanos(nanos) => (0, nanos / shifter.tick_nanos),
    };
    let bound = call.map_as(&ticking, (Text, Int, As::<i64>::of(&ticking)), move |(_, count, ticks)| {
        shifter.shift(ticks, months.checked_mul(count), length.checked_mul(count))
    });
    Ok(bound?.narrowed(if gains_time || given.is_null() { &ticking } else { given }))
}

/// The whole units from the first time to the second.
fn timestamp_diff(call: &Call<'_>) -> Result<Bound> {
    let [_, from, to] = call.arguments("a unit, and two dates or times")?;
    let period = Period::of_unit(call.literal_text(0)?)?;
    let common = common_type("TIMESTAMPDIFF", &[with_ticks(call, Some(from))?, with_ticks(call, Some(to))?])?;
    let Shifter { clock, tick_nanos, .. } = Shifter::new(&common)?;
    let bound = call.map((Text, As::<i64>::of(&common), As::<i64>::of(&common)), move |(_, from, to)| {
        let units = match period {
            Period::Nanos(nanos) => to.checked_sub(from).map(|length| length / (nanos / tick_nanos)),
            Period::Months(months) if from <= to => whole_months(&clock, from, to).map(|count| count / months),
            Period::Months(months) => whole_months(&clock, to, from).map(|count| -count / months),
        };
        units.ok_or_else(|| overflow("the difference", &DataType::Int64))
    });
    Ok(bound?.narrowed(&DataType::Int32))
}

fn whole_months(clock: &Clock, earlier: i64, later: i64) -> Option<i64> {
    let month = |ticks: i64| {
        date(ticks.div_euclid(clock.per_day())).map(|day| i64::from(day.year()) * 12 + i64::from(day.month()))
    };
    let count = month(later)? - month(earlier)?;
    Some(count - i64::from(clock.add_months(earlier, count)? > later))
}
