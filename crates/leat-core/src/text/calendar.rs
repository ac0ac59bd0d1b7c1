//! Dates and times of day.

use std::fmt::Write;

use super::refuse;
use crate::Result;

pub(super) const DAY_SECONDS: i64 = 86_400;

/// The days from 0000-03-01 to 1970-01-01. Years that start in March end with their leap day.
const EPOCH_FROM_MARCH: i64 = 719_468;
const DAYS_IN_400_YEARS: i64 = 146_097;

/// Reads `2026-03-01` as days since 1970.
pub fn parse_date(text: &str) -> Result<i32> {
    let mut cursor = Cursor::new(text);
    match cursor.date() {
        Some(days) if cursor.is_done() => Ok(days as i32),
        _ => Err(refuse(text, "is not a DATE such as 2026-03-01")),
    }
}

/// Reads `23:00`, `23:00:05` or `23:00:05.25` as microseconds since midnight.
pub fn parse_time(text: &str) -> Result<i64> {
    let mut cursor = Cursor::new(text);
    match cursor.time() {
        Some((seconds, nanos)) if cursor.is_done() => Ok(seconds * 1_000_000 + i64::from(nanos / 1000)),
        _ => Err(refuse(text, "is not a TIME such as 23:00:05")),
    }
}

/// Writes days since 1970 as `2026-03-01`.
pub fn write_date(out: &mut String, days: i32) {
    write_days(out, days.into());
}

/// Writes microseconds since midnight as `23:00:05.25`, with `digits` digits of the fraction or,
/// for `None`, as many as the value needs.
pub fn write_time(out: &mut String, micros: i64, digits: Option<usize>) {
    let seconds = micros.div_euclid(1_000_000).rem_euclid(DAY_SECONDS);
    write_clock(out, seconds as u32, micros.rem_euclid(1_000_000) as u32 * 1000, digits);
}

pub(super) fn write_days(out: &mut String, days: i64) {
    let (year, month, day) = civil(days);
    match u32::try_from(year) {
        Ok(year @ ..=9999) => {
            write_pair(out, year / 100);
            write_pair(out, year % 100);
        }
        _ => _ = write!(out, "{year:+05}"),
    }
    out.push('-');
    write_pair(out, month);
    out.push('-');
    write_pair(out, day);
}

pub(super) fn write_clock(out: &mut String, seconds: u32, mut nanos: u32, digits: Option<usize>) {
    write_pair(out, seconds / 3600);
    out.push(':');
    write_pair(out, seconds / 60 % 60);
    out.push(':');
    write_pair(out, seconds % 60);
    for place in 0..9 {
        if digits.map_or(nanos == 0, |digits| place >= digits) {
            break;
        }
        if place == 0 {
            out.push('.');
        }
        write_digit(out, nanos / 100_000_000);
        nanos = nanos % 100_000_000 * 10;
    }
}

fn write_pair(out: &mut String, number: u32) {
    write_digit(out, number / 10);
    write_digit(out, number % 10);
}

fn write_digit(out: &mut String, digit: u32) {
    out.push(char::from(b'0' | (digit as u8 & 0xf)));
}

/// Days since 1970, if the date exists.
#[inline(always)]
pub(super) fn days(year: u32, month: u32, day: u32) -> Option<i64> {
    const LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let length = *LENGTHS.get((month as usize).wrapping_sub(1))?;
    let is_leap_day =
        || (month, day) == (2, 29) && year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if day.wrapping_sub(1) >= length && !is_leap_day() {
        return None;
    }
    // One whole cycle is added so that January of year 0 stays unsigned.
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
    Some(i64::from(days) - DAYS_IN_400_YEARS - EPOCH_FROM_MARCH)
}

fn civil(days: i64) -> (i64, u32, u32) {
    let days = days + EPOCH_FROM_MARCH;
    let in_cycle = days.rem_euclid(DAYS_IN_400_YEARS) as u32;
    let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
    let in_year = in_cycle - (year * 365 + year / 4 - year / 100);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - (153 * month + 2) / 5 + 1;
    let year = days.div_euclid(DAYS_IN_400_YEARS) * 400 + i64::from(year);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// The unread part of a date or time.
pub(super) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.as_bytes().trim_ascii())
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next byte if it is one of `choices`.
    pub fn take(&mut self, choices: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| choices.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// Days since 1970.
    pub fn date(&mut self) -> Option<i64> {
        let year = self.number(4, 4)?;
        self.take(b"-")?;
        let month = self.number(1, 2)?;
        self.take(b"-")?;
        days(year, month, self.number(1, 2)?)
    }

    /// Seconds since midnight, and nanoseconds.
    pub fn time(&mut self) -> Option<(i64, u32)> {
        let hour = self.number(1, 2)?;
        self.take(b":")?;
        let minute = self.number(1, 2)?;
        let (mut second, mut nanos) = (0, 0);
        if self.take(b":").is_some() {
            second = self.number(1, 2)?;
            if self.take(b".").is_some() {
                let before = self.0.len();
                nanos = self.number(1, 9)? * 10u32.pow((9 + self.0.len() - before) as u32);
            }
        }
        (hour < 24 && minute < 60 && second < 60).then(|| (i64::from(hour * 3600 + minute * 60 + second), nanos))
    }

    /// Seconds east of UTC.
    pub fn offset(&mut self) -> Option<i64> {
        self.take(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            self.0 = &[];
            return Some(0);
        }
        let sign = if self.take(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let minutes = if self.take(b":").is_none() && self.is_done() { 0 } else { self.number(2, 2)? };
        (hours <= 18 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<u32> {
        let len = self.0.iter().take(max_digits).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(len);
        self.0 = rest;
        (len >= min_digits).then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }
}
