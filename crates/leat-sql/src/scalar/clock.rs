//! Timestamps as ticks of a unit, and the calendar that they fall on.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, Months, NaiveDate};
use leat_core::text::{TimestampText, quoted};
use leat_core::types::{UTC, fraction_digits};
use leat_core::{Error, Result};

use super::types::type_name;

pub(super) const DAY_SECONDS: i64 = 86_400;
pub(super) const SECOND_NANOS: i64 = 1_000_000_000;
pub(super) const DAY_NANOS: i64 = DAY_SECONDS * SECOND_NANOS;

pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);
pub(super) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

/// The years 0000 to 9999, in seconds since 1970.
const SECONDS: RangeInclusive<i64> = -62_167_219_200..=253_402_300_799;

/// The unit and zone of a timestamp type. A `TIME` is a timestamp on the first day of 1970.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub unit: TimeUnit,
    pub per_second: i64,
    pub text: TimestampText,
    is_zoned: bool,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Result<Self> {
        let (unit, zone) = match data_type {
            DataType::Timestamp(unit, zone) => (*unit, zone.clone()),
            DataType::Time64(unit) => (*unit, None),
            other => return Err(Error::invalid(format!("expected a timestamp, not {}", type_name(other)))),
        };
        let is_zoned = zone.as_deref().is_some_and(|zone| zone != UTC);
        let text = TimestampText::new(&DataType::Timestamp(unit, zone))?;
        Ok(Self { unit, per_second: 10i64.pow(fraction_digits(unit) as u32), text, is_zoned })
    }

    /// Milliseconds, in a zone such as `Europe/Paris` or `GMT+02:00`.
    pub fn in_zone(name: &str) -> Result<Self> {
        Self::of(&DataType::Timestamp(TimeUnit::Millisecond, Some(arrow_zone(name).into())))
            .map_err(|_| Error::invalid(format!("{} is no time zone; write Europe/Paris or GMT+02:00", quoted(name))))
    }

    /// Seconds east of UTC at this moment.
    #[inline]
    pub fn offset(&self, ticks: i64) -> i64 {
        if self.is_zoned { self.text.offset_at(ticks.div_euclid(self.per_second)) } else { 0 }
    }

    /// What the zone's clocks show at this moment.
    #[inline]
    pub fn local(&self, ticks: i64) -> i64 {
        ticks.saturating_add(self.offset(ticks) * self.per_second)
    }

    /// The moment at which the zone's clocks show `local`.
    #[inline]
    pub fn instant(&self, local: i64) -> i64 {
        let offset = if self.is_zoned { self.text.offset_of_local(local.div_euclid(self.per_second)) } else { 0 };
        local.saturating_sub(offset * self.per_second)
    }

    /// Seconds since 1970, and nanoseconds.
    #[inline]
    pub fn split(&self, ticks: i64) -> (i64, i64) {
        (ticks.div_euclid(self.per_second), ticks.rem_euclid(self.per_second) * (SECOND_NANOS / self.per_second))
    }

    pub fn per_day(&self) -> i64 {
        DAY_SECONDS * self.per_second
    }

    /// The result of checked arithmetic, if it is a timestamp that SQL has.
    #[inline]
    pub fn checked(&self, ticks: Option<i64>) -> Result<i64> {
        let first = SECONDS.start().saturating_mul(self.per_second);
        let last = (SECONDS.end() + 1).saturating_mul(self.per_second) - 1;
        ticks.filter(|ticks| (first..=last).contains(ticks)).ok_or_else(|| out_of_range(self.unit))
    }

    /// The same time of day, in a later month. A day that the month lacks becomes its last.
    pub fn add_months(&self, ticks: i64, months: i64) -> Option<i64> {
        let (day, step) =
            (date(ticks.div_euclid(self.per_day()))?, Months::new(months.unsigned_abs().try_into().ok()?));
        let day = if months < 0 { day.checked_sub_months(step) } else { day.checked_add_months(step) }?;
        days(day).checked_mul(self.per_day())?.checked_add(ticks.rem_euclid(self.per_day()))
    }
}

#[cold]
fn out_of_range(unit: TimeUnit) -> Error {
    let years = if unit == TimeUnit::Nanosecond { "1678 to 2261 of a precision above 6" } else { "0000 to 9999" };
    Error::data(format!("overflow: the result is outside the years {years}"))
}

/// A zone's name as Arrow spells it.
pub(super) fn arrow_zone(name: &str) -> String {
    let offset = ["GMT", "UTC"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    match offset.split_at_checked(1) {
        _ if ["GMT", "UTC", "Z"].contains(&name) => UTC.to_owned(),
        Some((sign @ ("+" | "-"), rest)) if rest.split(':').next().is_some_and(|hours| hours.len() <= 2) => {
            let (hours, minutes) = rest.split_once(':').unwrap_or((rest, "00"));
            format!("{sign}{hours:0>2}:{minutes}")
        }
        Some(("+" | "-", _)) => offset.to_owned(),
        _ => name.to_owned(),
    }
}

/// The days from the start of year 1, counted as day 1, to 1970.
const EPOCH_FROM_YEAR_ONE: i64 = 719_163;

/// The date that is `days` after the start of 1970.
#[inline]
pub(super) fn date(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt((days + EPOCH_FROM_YEAR_ONE).try_into().ok()?)
}

pub(super) fn days(date: NaiveDate) -> i64 {
    i64::from(date.num_days_from_ce()) - EPOCH_FROM_YEAR_ONE
}

/// A length of time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Period {
    Months(i64),
    Nanos(i64),
}

impl Period {
    /// One `SECOND`, `HOURS` or the like.
    pub fn of_unit(name: &str) -> Result<Self> {
        let upper = name.to_uppercase();
        Ok(match upper.trim_start_matches("SQL_TSI_").trim_end_matches('S') {
            "MILLISECOND" => Self::Nanos(1_000_000),
            "SECOND" => Self::Nanos(SECOND_NANOS),
            "MINUTE" => Self::Nanos(60 * SECOND_NANOS),
            "HOUR" => Self::Nanos(3600 * SECOND_NANOS),
            "DAY" => Self::Nanos(DAY_NANOS),
            "WEEK" => Self::Nanos(7 * DAY_NANOS),
            "MONTH" => Self::Months(1),
            "QUARTER" => Self::Months(3),
            "YEAR" => Self::Months(12),
            _ => {
                let units = "MILLISECOND, SECOND, MINUTE, HOUR, DAY, WEEK, MONTH, QUARTER or YEAR";
                return Err(Error::invalid(format!("{} is not one of the units {units}", quoted(name))));
            }
        })
    }

    pub fn is_shorter_than_a_day(self) -> bool {
        matches!(self, Self::Nanos(nanos) if nanos < DAY_NANOS)
    }
}
