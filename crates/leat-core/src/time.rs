//! Time, as milliseconds since 1970.
//!
//! A watermark `w` promises that no later row has a time below `w`. So a deadline `t` is due when
//! `t < w`, and the window `[start, end)`, whose deadline is `end - 1`, closes when `w >= end`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::{
    DataType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use chrono::{DateTime, Offset, TimeZone};

use crate::{Error, Result};

/// The watermark of a stream that has promised nothing yet.
pub const START: i64 = i64::MIN;

/// The watermark of a stream that has ended.
pub const END: i64 = i64::MAX;

/// The deadline that only the end of input makes due.
pub const AT_END: i64 = END - 1;

/// The wall clock.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A duration in whole milliseconds, or the most that fit.
pub const fn whole_millis(duration: Duration) -> i64 {
    if duration.as_millis() > i64::MAX as u128 { i64::MAX } else { duration.as_millis() as i64 }
}

/// A zone's seconds east of UTC, this many seconds after the start of 1970. Zero beyond the calendar.
#[inline]
pub fn zone_offset(zone: Tz, seconds: i64) -> i64 {
    let offset = DateTime::from_timestamp(seconds, 0).map(|utc| zone.offset_from_utc_datetime(&utc.naive_utc()));
    offset.map_or(0, |offset| offset.fix().local_minus_utc().into())
}

/// Moves a watermark by `lead`, leaving [`START`] and [`END`] as they are.
pub fn shift(watermark: i64, lead: i64) -> i64 {
    match watermark {
        START | END => watermark,
        _ => watermark.saturating_add(lead).min(AT_END),
    }
}

/// A timestamp column of any precision, rounded down to milliseconds.
pub fn millis(column: &dyn Array) -> Result<Int64Array> {
    Ok(match column.data_type() {
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            column.as_primitive::<TimestampMillisecondType>().reinterpret_cast()
        }
        DataType::Timestamp(TimeUnit::Second, _) => {
            column.as_primitive::<TimestampSecondType>().unary(|t| t.saturating_mul(1000))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.as_primitive::<TimestampMicrosecondType>().unary(|t| t.div_euclid(1000))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            column.as_primitive::<TimestampNanosecondType>().unary(|t| t.div_euclid(1_000_000))
        }
        other => return Err(Error::internal(format!("a time column has type {other}"))),
    })
}

/// A time as `2026-03-01 23:00:00.000`, for messages.
pub fn display(time: i64) -> String {
    match (time, DateTime::from_timestamp_millis(time)) {
        (START, _) => "the start of input".to_owned(),
        (AT_END | END, _) => "the end of input".to_owned(),
        (_, Some(moment)) => moment.format("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        (_, None) => format!("{time} ms"),
    }
}
