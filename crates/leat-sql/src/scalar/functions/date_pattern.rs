//! Java's date patterns, such as `yyyy-MM-dd HH:mm`, in English.

use std::iter::repeat_n;

use chrono::{Datelike, NaiveDate};
use leat_core::text::quoted;
use leat_core::{Error, Result};

use crate::scalar::clock::{DAY_SECONDS, date, days};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Copy)]
enum Item {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Item {
    fn is_number(self) -> bool {
        matches!(self, Self::Field(letter, width) if !"EaXZ".contains(letter) && (letter != 'M' || width <= 2))
    }
}

/// A time as some zone's clocks show it.
#[derive(Clone, Copy)]
pub(super) struct LocalTime {
    /// Since 1970.
    pub seconds: i64,
    pub nanos: i64,
    /// Seconds east of UTC.
    pub offset: Option<i64>,
}

#[derive(Clone)]
pub(super) struct DatePattern {
    items: Vec<Item>,
    /// The text stays the same for this many seconds at a time. `None` if it has a fraction.
    pub steady_seconds: Option<i64>,
    pub has_offset: bool,
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let refuse =
            |cause: String| Error::invalid(format!("cannot use the date pattern {}: {cause}", quoted(pattern)));
        let (mut items, mut rest, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(ch) = rest.next() {
            if ch == '\'' && rest.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !(ch.is_ascii_alphabetic() || "[]{}#".contains(ch)) {
                items.push(Item::Literal(ch));
            } else {
                let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&ch)).count();
                if width > max_width(ch) {
                    let hint = if ch == 'Y' { "; the year is yyyy" } else { "" };
                    return Err(refuse(format!("{} is not supported{hint}", ch.to_string().repeat(width))));
                }
                items.push(Item::Field(ch, width));
            }
        }
        if is_quoted {
            return Err(refuse("a quote is not closed".into()));
        }
        let has = |letters: &str| items.iter().any(|item| matches!(item, Item::Field(ch, _) if letters.contains(*ch)));
        let finest = [("S", None), ("s", Some(1)), ("m", Some(60)), ("HhKka", Some(3600))]
            .into_iter()
            .find(|(letters, _)| has(letters));
        let steady_seconds = finest.map_or(Some(DAY_SECONDS), |(_, seconds)| seconds);
        Ok(Self { steady_seconds, has_offset: has("XZ"), items })
    }

    /// `None` if the year is far out of range.
    pub fn write(&self, out: &mut String, time: LocalTime) -> Option<()> {
        let day = date(time.seconds.div_euclid(DAY_SECONDS))?;
        let second = time.seconds.rem_euclid(DAY_SECONDS);
        let hour = second / 3600;
        for item in &self.items {
            match *item {
                Item::Literal(ch) => out.push(ch),
                Item::Field('M', width @ 3..) => out.push_str(name(MONTHS[day.month0() as usize], width)),
                Item::Field('E', width) => out.push_str(name(WEEKDAYS[day.weekday() as usize], width)),
                Item::Field('a', _) => out.push_str(if hour < 12 { "AM" } else { "PM" }),
                Item::Field(letter @ ('X' | 'Z'), width) => write_offset(out, time.offset?, letter, width),
                Item::Field(letter, width) => {
                    let number = match letter {
                        'y' | 'u' if width == 2 => i64::from(day.year()).rem_euclid(100),
                        'y' | 'u' => day.year().into(),
                        'Q' => day.quarter().into(),
                        'M' => day.month().into(),
                        'D' => day.ordinal().into(),
                        'd' => day.day().into(),
                        'H' => hour,
                        'k' => (hour + 23) % 24 + 1,
                        'K' => hour % 12,
                        'h' => (hour + 11) % 12 + 1,
                        'm' => second / 60 % 60,
                        's' => second % 60,
                        _ => time.nanos / 10i64.pow(9 - width as u32),
                    };
                    write_number(out, number, width);
                }
            }
        }
        Some(())
    }

    /// Parts that the pattern lacks are those of the start of 1970. Also gives the text that is left.
    pub fn read<'a>(&self, mut text: &'a str) -> Option<(LocalTime, &'a str)> {
        let (mut year, mut month, mut day, mut day_of_year) = (1970, 1, 1, None);
        let (mut hour, mut minute, mut second, mut nanos, mut offset) = (0, 0, 0, 0, None);
        let mut is_afternoon = false;
        for (index, item) in self.items.iter().enumerate() {
            match *item {
                Item::Literal(ch) => text = text.strip_prefix(ch)?,
                Item::Field('M', width @ 3..) => month = read_name(&mut text, &MONTHS, width)? + 1,
                Item::Field('E', width) => _ = read_name(&mut text, &WEEKDAYS, width)?,
                Item::Field('a', _) => is_afternoon = read_name(&mut text, &["AM", "PM"], 4)? == 1,
                Item::Field('X' | 'Z', _) => offset = Some(read_offset(&mut text)?),
                Item::Field(letter, width) => {
                    // Only their widths tell adjacent numbers apart.
                    let is_packed = self.items.get(index + 1).is_some_and(|next| next.is_number());
                    let most = if is_packed && width > 1 { width } else { max_width(letter) };
                    let (number, digits) = read_number(&mut text, most)?;
                    match (letter, number) {
                        ('y' | 'u', _) if width == 2 => year = (digits == 2).then_some(2000 + number)?,
                        ('y' | 'u', _) => year = (digits >= width).then_some(number)?,
                        ('M', _) => month = number,
                        ('D', _) => day_of_year = Some(number),
                        ('d', _) => day = number,
                        ('H', 0..24) | ('k', 1..=24) => hour = number % 24,
                        ('K', 0..12) | ('h', 1..=12) => hour = number % 12,
                        ('m', 0..60) => minute = number,
                        ('s', 0..60) => second = number,
                        ('S', _) => nanos = i64::from(number) * 10i64.pow(9 - digits as u32),
                        ('Q', 1..=4) => {}
                        _ => return None,
                    }
                }
            }
        }
        let day = match day_of_year {
            Some(ordinal) => NaiveDate::from_yo_opt(year as i32, ordinal),
            None => NaiveDate::from_ymd_opt(year as i32, month, day),
        }?;
        let hour = if is_afternoon { hour % 12 + 12 } else { hour };
        let seconds = days(day) * DAY_SECONDS + i64::from(hour * 3600 + minute * 60 + second);
        Some((LocalTime { seconds, nanos, offset }, text))
    }
}

fn max_width(letter: char) -> usize {
    match letter {
        'a' => 1,
        'Q' | 'd' | 'H' | 'k' | 'K' | 'h' | 'm' | 's' => 2,
        'D' | 'X' | 'Z' => 3,
        'y' | 'u' | 'M' | 'E' => 4,
        'S' => 9,
        _ => 0,
    }
}

fn name(full: &str, width: usize) -> &str {
    if width < 4 { &full[..3] } else { full }
}

fn write_number(out: &mut String, number: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.extend(repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn write_offset(out: &mut String, seconds: i64, letter: char, width: usize) {
    if letter == 'X' && seconds == 0 {
        return out.push('Z');
    }
    let minutes = seconds.abs() / 60;
    out.push(if seconds < 0 { '-' } else { '+' });
    write_number(out, minutes / 60, 2);
    out.extend(((letter, width) == ('X', 3)).then_some(':'));
    if (letter, width, minutes % 60) != ('X', 1, 0) {
        write_number(out, minutes % 60, 2);
    }
}

/// A number of up to `most` digits, and how many it has.
fn read_number(text: &mut &str, most: usize) -> Option<(u32, usize)> {
    let count = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(count);
    *text = rest;
    Some((digits.parse().ok()?, count))
}

fn read_name(text: &mut &str, names: &[&str], width: usize) -> Option<u32> {
    let starts_with = |name: &str| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let index = names.iter().position(|full| starts_with(name(full, width)))?;
    *text = &text[name(names[index], width).len()..];
    Some(index as u32)
}

fn read_offset(text: &mut &str) -> Option<i64> {
    let sign = [0, 1, -1][read_name(text, &["Z", "+", "-"], 4)? as usize];
    if sign == 0 {
        return Some(0);
    }
    let hours = read_number(text, 2)?.0;
    *text = text.strip_prefix(':').unwrap_or(text);
    let minutes = read_number(text, 2).map_or(0, |(minutes, _)| minutes);
    (hours <= 18 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
}
