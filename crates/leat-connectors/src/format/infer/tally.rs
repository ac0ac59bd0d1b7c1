//! Counts what the values of one column could be.

use std::borrow::Cow;
use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, TimeUnit};
use leat_core::text::{TimestampText, parse_time, quoted};
use leat_core::types::time_unit;

use crate::format::notation::{Clock, DateOrder, Digits, Notation, in_iso_order, is_code, with_decimal_point};

/// Numbers with more places are measurements rather than money.
const MAX_EXACT_PLACES: usize = 9;
/// The product of two decimals of this precision is exact.
const SHORT_PRECISION: usize = 18;
const MAX_PRECISION: usize = 38;
/// Room for larger values further down.
const SPARE_DIGITS: usize = 3;

#[derive(Clone, Default)]
pub struct Tally {
    values: u64,
    booleans: u64,
    /// The values that are PostgreSQL's `t`, and its `f`.
    letters: [u64; 2],
    /// Digits with a leading zero or plus.
    codes: u64,
    /// `NaN` and the infinities.
    non_finite: u64,
    /// The values that are numbers as SQL spells them, with a decimal point and groups, and with a decimal comma.
    numbers: [(u64, Digits); 3],
    /// The first number that has a comma or groups, or else the first with a point.
    marked: Option<String>,
    has_local_number: bool,
    times: u64,
    /// The values that are dates or timestamps in SQL's form, and in each [`DateOrder`] as well.
    dates: [u64; 4],
    local_date: Option<String>,
    clocks: u64,
    zones: u64,
    second_digits: usize,
    /// The values that are none of these, and the first of them.
    texts: u64,
    first_text: Option<String>,
    /// Those among them that a person would read as an amount or a date.
    near_misses: u64,
}

/// Whether a cell looks like a value, and not like a name.
pub fn is_typed(text: &str) -> bool {
    let mut tally = Tally::default();
    tally.add(text);
    tally.texts + tally.non_finite == tally.near_misses
}

impl Tally {
    pub fn add(&mut self, text: &str) {
        self.values += 1;
        // Nothing is left to learn about a column of words.
        if self.texts - self.letters[0] - self.letters[1] > 1000 && 2 * self.texts > self.values {
            self.near_misses += u64::from(2 * self.near_misses > self.texts);
            self.texts += 1;
            return;
        }
        let trimmed = text.trim_ascii();
        let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(trimmed));
        let is_numeric = matches!(trimmed.as_bytes(), [b'0'..=b'9' | b'-' | b'+' | b'.' | b',', ..]);
        if is_numeric && (self.add_number(trimmed) || self.add_time(trimmed)) {
        } else if is_among(&["true", "false"]) {
            self.booleans += 1;
        } else if is_among(&["nan", "inf", "-inf", "infinity", "-infinity"]) {
            self.non_finite += 1;
        } else {
            self.add_text(text);
            self.letters = [self.letters[0] + u64::from(text == "t"), self.letters[1] + u64::from(text == "f")];
            self.near_misses += u64::from(is_near_miss(trimmed));
        }
    }

    fn add_text(&mut self, text: &str) {
        self.texts += 1;
        self.first_text.get_or_insert_with(|| quoted(text));
    }

    /// Adds a value that its syntax shows to be text, unless it is a date or a time.
    pub fn add_string(&mut self, text: &str) {
        self.values += 1;
        if self.texts > 0 || !self.add_time(text) {
            self.add_text(text);
        }
    }

    fn add_number(&mut self, text: &str) -> bool {
        let plain = Digits::of(text);
        let with = |separator| match with_decimal_point(text, separator)? {
            Cow::Borrowed(_) => plain,
            Cow::Owned(respelt) => Digits::of(&respelt),
        };
        let is_integer = plain.is_some() && !text.contains('.');
        let readings = if is_integer { [plain; 3] } else { [plain, with('.'), with(',')] };
        if readings.iter().all(Option::is_none) {
            return false;
        }
        if is_code(text) {
            self.codes += 1;
            return true;
        }
        for ((count, widest), digits) in self.numbers.iter_mut().zip(readings) {
            *count += u64::from(digits.inspect(|digits| widest.widen(*digits)).is_some());
        }
        if !is_integer && !self.has_local_number && (plain.is_none() || self.marked.is_none()) {
            (self.marked, self.has_local_number) = (Some(quoted(text)), plain.is_none());
        }
        true
    }

    fn add_time(&mut self, text: &str) -> bool {
        if !text.starts_with(|first: char| first.is_ascii_digit()) {
            return false;
        }
        if text.bytes().take(3).any(|byte| byte == b':') {
            let is_time = parse_time(text).is_ok() && Clock::of(text).digits <= 6;
            self.times += u64::from(is_time);
            return is_time;
        }
        let form = TimestampText::new(&DataType::Timestamp(TimeUnit::Millisecond, None));
        let is_moment = |text: &str| form.as_ref().is_ok_and(|form| form.parse(text).is_ok());
        let mut clock = None;
        if text.as_bytes().get(4) == Some(&b'-') && is_moment(text) {
            self.dates.iter_mut().for_each(|count| *count += 1);
            clock = Some(Clock::of(text));
        } else {
            for (count, (_, order)) in self.dates[1..].iter_mut().zip(DateOrder::NAMES) {
                let Some(iso) = in_iso_order(text, order).filter(|iso| is_moment(iso)) else { continue };
                *count += 1;
                clock = Some(Clock::of(&iso));
                self.local_date.get_or_insert_with(|| quoted(text));
            }
        }
        let Some(Clock { digits, has_zone }) = clock else { return false };
        self.clocks += u64::from(text.contains(':'));
        self.zones += u64::from(has_zone);
        self.second_digits = self.second_digits.max(digits);
        true
    }

    /// If all values are dates and some are not in SQL's form, one of those, and the orders that they all fit.
    pub fn local_dates(&self) -> Option<(&str, Vec<DateOrder>)> {
        let counts = DateOrder::NAMES.into_iter().zip(&self.dates[1..]);
        let orders: Vec<_> = counts.filter(|(_, count)| **count == self.values).map(|((_, order), _)| order).collect();
        Some((self.local_date.as_deref()?, orders)).filter(|(_, orders)| !orders.is_empty())
    }

    /// If all values are numbers and some have a point or a comma, one of those, and the decimal
    /// separators that they all fit. `None` stands for SQL's form.
    pub fn marked_numbers(&self) -> Option<(&str, Vec<Option<char>>)> {
        let separators = [None, Some('.'), Some(',')].into_iter().filter(|&separator| self.digits(separator).is_some());
        Some((self.marked.as_deref()?, separators.collect::<Vec<_>>())).filter(|(_, fitting)| !fitting.is_empty())
    }

    pub fn has_comma(&self) -> bool {
        self.marked.as_ref().is_some_and(|number| number.contains(','))
    }

    fn digits(&self, separator: Option<char>) -> Option<Digits> {
        let (count, digits) = self.numbers[separator.map_or(0, |separator| 1 + usize::from(separator == ','))];
        (count > 0 && count + self.non_finite == self.values).then_some(digits)
    }

    /// The type that keeps every value, unless that is a string.
    pub fn data_type(&self, notation: &Notation, zone: &Arc<str>) -> Option<DataType> {
        let is_all = |count: u64| count > 0 && count == self.values;
        if let Some(digits) = self.digits(notation.decimal_separator) {
            return number_type(Digits { has_exponent: digits.has_exponent || self.non_finite > 0, ..digits });
        }
        if is_all(self.dates[notation.date_order.map_or(0, |order| 1 + order as usize)]) {
            let unit = time_unit(self.second_digits);
            // An offset on any value makes instants of all.
            let zone = (self.zones > 0).then(|| zone.clone());
            return Some(if self.clocks == 0 { DataType::Date32 } else { DataType::Timestamp(unit, zone) });
        }
        // An `f` alone could stand for anything.
        let booleans = if self.letters[0] > 0 { self.letters[0] + self.letters[1] } else { self.booleans };
        let others = [(booleans, DataType::Boolean), (self.times, DataType::Time64(TimeUnit::Microsecond))];
        others.into_iter().find(|(count, _)| is_all(*count)).map(|(_, data_type)| data_type)
    }

    /// A value that keeps the column from having the type that most of its values have.
    pub fn stray(&self) -> Option<&str> {
        let most = self.numbers.iter().map(|(count, _)| count).chain(&self.dates).max().copied().unwrap_or(0);
        let example = self.first_text.as_ref().or(self.marked.as_ref().filter(|_| self.has_local_number));
        let is_mostly_typed = self.codes == 0 && 2 * (most.max(self.booleans) + self.near_misses) > self.values;
        example.or(self.local_date.as_ref()).filter(|_| is_mostly_typed).map(String::as_str)
    }
}

/// Such as `$12.50`, `7 %`, `01.03.26` and `1 Mar 2026`.
fn is_near_miss(text: &str) -> bool {
    const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
    let bare = text.trim_matches(|character: char| "$€£¥%".contains(character) || character.is_whitespace());
    let is_number = |separator| with_decimal_point(bare, separator).is_some_and(|number| Digits::of(&number).is_some());
    let is_digits = |part: &str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_month = |part: &str| MONTHS.split(' ').any(|month| month.eq_ignore_ascii_case(part));
    let mut parts = text.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty());
    let is_date = match [parts.next(), parts.next(), parts.next()] {
        [Some(first), Some(second), Some(year)] if is_digits(year) && year.len() % 2 == 0 => {
            let is_part = |part: &str| (is_digits(part) && part.len() <= 2) || is_month(part);
            is_part(first) && is_part(second) && parts.next().is_none_or(|time| time.contains(':'))
        }
        _ => false,
    };
    is_date || ['.', ','].into_iter().any(is_number)
}

fn number_type(Digits { whole, fraction, has_exponent, exceeds_bigint, exceeds_double }: Digits) -> Option<DataType> {
    if !has_exponent && fraction == 0 && !exceeds_bigint {
        return Some(DataType::Int64);
    }
    if (has_exponent || fraction > MAX_EXACT_PLACES) && !exceeds_double {
        return Some(DataType::Float64);
    }
    let precision = if whole + fraction + SPARE_DIGITS <= SHORT_PRECISION { SHORT_PRECISION } else { MAX_PRECISION };
    (!has_exponent && whole + fraction <= precision).then_some(DataType::Decimal128(precision as u8, fraction as i8))
}
