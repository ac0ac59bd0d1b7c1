//! Dates as people write them.

use super::numbers::split_digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "the part that comes first is what tells them apart")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    pub const NAMES: [(&str, Self); 3] = [("DMY", Self::DayFirst), ("MDY", Self::MonthFirst), ("YMD", Self::YearFirst)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// `31.01.2026` or `1/31/2026 1:05 PM` in SQL's form, whether or not there is such a day.
///
/// A year has four digits. If it comes first, the month follows in any `order`.
pub fn in_iso_order(text: &str, order: DateOrder) -> Option<String> {
    let (first, rest) = split_digits(text.trim_ascii());
    let mark = rest.chars().next().filter(|mark| "/.-".contains(*mark))?;
    let (second, rest) = split_digits(&rest[1..]);
    let (third, time) = split_digits(rest.strip_prefix(mark)?);
    let (year, month, day) = match (first.len(), second.len(), third.len(), order) {
        (4, 1..=2, 1..=2, _) if mark != '-' => (first, second, third),
        (1..=2, 1..=2, 4, DateOrder::DayFirst) => (third, second, first),
        (1..=2, 1..=2, 4, DateOrder::MonthFirst) => (third, first, second),
        _ => return None,
    };
    let time = time.strip_prefix(',').unwrap_or(time);
    Some(format!("{year}-{month}-{day}{}", on_24_hour_clock(time).as_deref().unwrap_or(time)))
}

/// ` 1:05 PM` as ` 13:05`.
fn on_24_hour_clock(time: &str) -> Option<String> {
    let (clock, half) = time.split_at_checked(time.len().checked_sub(2)?)?;
    let noon = [("AM", 0), ("PM", 12)].into_iter().find(|(name, _)| name.eq_ignore_ascii_case(half))?.1;
    let (hour, rest) = split_digits(clock.trim());
    let hour = hour.parse::<u8>().ok().filter(|hour| (1..=12).contains(hour))?;
    Some(format!(" {}{rest}", hour % 12 + noon))
}

/// What a time or a timestamp in SQL's form has after its seconds.
pub struct Clock {
    /// Those of the fraction, without zeros at its end.
    pub digits: usize,
    pub has_zone: bool,
}

impl Clock {
    pub fn of(text: &str) -> Self {
        let rest = text.split_once(':').map_or("", |(_, rest)| rest.trim_ascii_end());
        let rest = rest.trim_start_matches(|character: char| character.is_ascii_digit() || character == ':');
        let (fraction, zone) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        Self { digits: fraction.trim_end_matches('0').len(), has_zone: !zone.is_empty() }
    }
}
