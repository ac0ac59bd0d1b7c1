//! Timestamps, with and without a time zone.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};

use super::calendar::{Cursor, DAY_SECONDS, days, write_clock, write_days};
use super::{quoted, refuse};
use crate::time::zone_offset;
use crate::types::UTC;
use crate::{Error, Result};

/// Reads and writes the values of one timestamp type.
#[derive(Clone, Copy, Debug)]
pub struct TimestampText {
    unit: TimeUnit,
    /// Absent for `TIMESTAMP`, and where the zone is UTC.
    zone: Option<Tz>,
}

impl TimestampText {
    /// For the values of `data_type`, which is a timestamp.
    pub fn new(data_type: &DataType) -> Result<Self> {
        let DataType::Timestamp(unit, zone) = data_type else {
            return Err(Error::internal(format!("{data_type} is not a timestamp")));
        };
        let zone = zone.as_deref().filter(|zone| !matches!(*zone, UTC | "UTC"));
        let parse = |zone: &str| zone.parse().map_err(|_| Error::invalid(format!("{} is no time zone", quoted(zone))));
        Ok(Self { unit: *unit, zone: zone.map(parse).transpose()? })
    }

    /// The same unit, written in UTC.
    pub fn in_utc(self) -> Self {
        Self { zone: None, ..self }
    }

    /// Reads `2026-03-01`, `2026-03-01 23:00:05.25`, `2026-03-01T23:00+01:00` and the like.
    ///
    /// A text with no offset is in the type's zone. A `TIMESTAMP` takes a text with an offset as its
    /// time in UTC. Digits finer than the unit are dropped.
    #[inline(always)]
    pub fn parse(&self, text: &str) -> Result<i64> {
        if self.zone.is_none()
            && let Some((seconds, nanos)) = parse_usual(text.as_bytes())
            && let Some(value) = self.join(seconds, nanos)
        {
            return Ok(value);
        }
        self.parse_any(text)
    }

    /// Writes `2026-03-01 23:00:05.25` in the type's zone, with `digits` digits of the fraction or,
    /// for `None`, as many as the value needs.
    pub fn write(&self, out: &mut String, value: i64, digits: Option<usize>) {
        self.write_separated(out, value, ' ', digits);
    }

    /// As [`write`](Self::write), with `separator` between the date and the time.
    pub fn write_separated(&self, out: &mut String, value: i64, separator: char, digits: Option<usize>) {
        let split = |per_second: i64| {
            (value.div_euclid(per_second), (value.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32)
        };
        let (seconds, nanos) = match self.unit {
            TimeUnit::Second => (value, 0),
            TimeUnit::Millisecond => split(1000),
            TimeUnit::Microsecond => split(1_000_000),
            TimeUnit::Nanosecond => split(1_000_000_000),
        };
        let seconds = seconds + self.offset_at(seconds);
        write_days(out, seconds.div_euclid(DAY_SECONDS));
        out.push(separator);
        write_clock(out, seconds.rem_euclid(DAY_SECONDS) as u32, nanos, digits);
    }

    fn parse_any(&self, text: &str) -> Result<i64> {
        let (seconds, nanos) = self
            .read(Cursor::new(text))
            .ok_or_else(|| refuse(text, "is not a TIMESTAMP such as 2026-03-01 23:00:05.250"))?;
        self.join(seconds, nanos)
            .ok_or_else(|| refuse(text, "is outside the years 1678 to 2261 that a precision above 6 can hold"))
    }

    fn read(&self, mut cursor: Cursor<'_>) -> Option<(i64, u32)> {
        let midnight = cursor.date()? * DAY_SECONDS;
        let (seconds, nanos) =
            if cursor.take(b" Tt").is_some() { cursor.time()? } else { cursor.is_done().then_some((0, 0))? };
        let local = midnight + seconds;
        let offset = if cursor.is_done() { self.offset_of_local(local) } else { cursor.offset()? };
        cursor.is_done().then_some((local - offset, nanos))
    }

    #[inline]
    fn join(&self, seconds: i64, nanos: u32) -> Option<i64> {
        match self.unit {
            TimeUnit::Second => Some(seconds),
            TimeUnit::Millisecond => Some(seconds * 1000 + i64::from(nanos / 1_000_000)),
            TimeUnit::Microsecond => Some(seconds * 1_000_000 + i64::from(nanos / 1000)),
            TimeUnit::Nanosecond => (i128::from(seconds) * 1_000_000_000 + i128::from(nanos)).try_into().ok(),
        }
    }

    /// The zone's seconds east of UTC, this many seconds after the start of 1970.
    pub fn offset_at(&self, seconds: i64) -> i64 {
        self.zone.map_or(0, |zone| zone_offset(zone, seconds))
    }

    /// A local time that the clocks skip or repeat takes the offset from before they change, as in Java.
    pub fn offset_of_local(&self, local: i64) -> i64 {
        let (before, after) = (self.offset_at(local - DAY_SECONDS), self.offset_at(local + DAY_SECONDS));
        let fits = |offset: i64| self.offset_at(local - offset) == offset;
        if before != after && !fits(before) && fits(after) { after } else { before }
    }
}

/// Reads `2026-03-01 23:00:05` or its ISO form, with any fraction and perhaps a `Z`, eight bytes at a time.
#[inline(always)]
fn parse_usual(text: &[u8]) -> Option<(i64, u32)> {
    let (head, rest) = text.split_first_chunk::<19>()?;
    let date = digit_pairs(*head.first_chunk()?, *b"0000-00-")?;
    let clock = digit_pairs(*head.last_chunk()?, *b"00:00:00")?;
    let day = u32::from(digit(head[8])? * 10 + digit(head[9])?);
    let [hour, minute, second] = [clock[0], clock[3], clock[6]].map(u32::from);
    if !matches!(head[10], b' ' | b'T') || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let nanos = match *rest.strip_suffix(b"Z").unwrap_or(rest) {
        [] => 0,
        [b'.', a, b, c] => (u32::from(digit(a)?) * 100 + u32::from(digit(b)? * 10 + digit(c)?)) * 1_000_000,
        [b'.', ref digits @ ..] if (1..=9).contains(&digits.len()) => {
            let fraction = digits.iter().try_fold(0, |sum, &byte| Some(sum * 10 + u32::from(digit(byte)?)))?;
            fraction * 10u32.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let days = days(u32::from(date[0]) * 100 + u32::from(date[2]), date[5].into(), day)?;
    Some((days * DAY_SECONDS + i64::from(hour * 3600 + minute * 60 + second), nanos))
}

/// For each byte, the number that it spells with the next, if `text` has digits where `shape` has
/// zeros and is equal to it elsewhere.
#[inline(always)]
fn digit_pairs(text: [u8; 8], shape: [u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(text) ^ u64::from_le_bytes(shape);
    let to_overflow = u64::from_le_bytes(shape.map(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f }));
    let fits = (digits | digits.wrapping_add(to_overflow)) & 0x8080_8080_8080_8080 == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

#[inline(always)]
fn digit(byte: u8) -> Option<u8> {
    byte.is_ascii_digit().then(|| byte - b'0')
}
