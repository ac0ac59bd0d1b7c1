//! Lengths of time in options.

use std::time::Duration;

use super::quoted;
use crate::{Error, Result};

/// Reads a whole number and a unit, such as `10 s`, `500ms` or `1 min`. With no unit it is milliseconds.
///
/// The error is of kind [`Invalid`](crate::ErrorKind::Invalid).
pub fn parse_duration(text: &str) -> Result<Duration> {
    read(text.trim()).ok_or_else(|| {
        Error::invalid(format!("{} is not a duration such as '500 ms', '10 s', '1 min', '2 h' or '7 d'", quoted(text)))
    })
}

fn read(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let count: u64 = count.parse().ok()?;
    let duration = match unit.trim_start().to_lowercase().as_str() {
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => Duration::from_nanos(count),
        "us" | "µs" | "micro" | "micros" | "microsecond" | "microseconds" => Duration::from_micros(count),
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Duration::from_millis(count),
        "s" | "sec" | "secs" | "second" | "seconds" => Duration::from_secs(count),
        "m" | "min" | "minute" | "minutes" => Duration::from_secs(count.checked_mul(60)?),
        "h" | "hour" | "hours" => Duration::from_secs(count.checked_mul(3600)?),
        "d" | "day" | "days" => Duration::from_secs(count.checked_mul(86_400)?),
        _ => return None,
    };
    // Callers count in signed milliseconds.
    i64::try_from(duration.as_millis()).is_ok().then_some(duration)
}
