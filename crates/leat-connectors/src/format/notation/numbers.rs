//! Numbers as people write them.

use std::borrow::Cow;

/// These part groups of digits, as does the one of point and comma that is not the decimal separator.
const GROUP_MARKS: [char; 4] = ['\'', '’', '\u{a0}', '\u{202f}'];

/// `1.234,5` as `1234.5`; `None` if its marks are not where a number has them.
pub fn with_decimal_point(text: &str, separator: char) -> Option<Cow<'_, str>> {
    let other = if separator == ',' { '.' } else { ',' };
    let is_mark = |character: char| character == other || GROUP_MARKS.contains(&character);
    if !text.contains(|character| character == ',' || is_mark(character)) {
        return Some(text.into());
    }
    let text = text.trim_ascii();
    let (whole, fraction) = text.split_at(text.find(separator).unwrap_or(text.len()));
    let mut groups = whole.trim_start_matches('-').split(is_mark);
    let first = groups.next()?;
    let starts_well = !whole.contains(is_mark) || ((1..=3).contains(&first.len()) && !first.starts_with('0'));
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    (starts_well && groups.all(is_group) && !fraction.contains(is_mark))
        .then(|| (whole.replace(is_mark, "") + &fraction.replacen(separator, ".", 1)).into())
}

/// Whether it starts as a postcode or a telephone number does, and a quantity does not.
pub fn is_code(text: &str) -> bool {
    matches!(text.trim_ascii_start().as_bytes(), [b'0' | b'+', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
}

/// The size of a number, or of the largest of some.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    pub whole: usize,
    pub fraction: usize,
    pub has_exponent: bool,
    pub exceeds_bigint: bool,
    /// Whether a `DOUBLE` would give other digits back.
    pub exceeds_double: bool,
}

impl Digits {
    /// `None` if it is not a number as SQL spells one.
    pub fn of(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, exponent) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let has_exponent = !exponent.is_empty();
        if whole.len() + fraction.len() == 0 || (has_exponent && !text.parse().is_ok_and(f64::is_finite)) {
            return None;
        }
        let significant = || whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').count();
        // A double is printed with up to 17 digits, and holds every integer of 15.
        let most = if rest.is_empty() { 15 } else { 17 };
        Some(Self {
            whole: whole.len(),
            fraction: fraction.len(),
            has_exponent,
            exceeds_bigint: whole.len() > 18 && text.parse::<i64>().is_err(),
            // C's `%.18e`, which NumPy writes, shows more digits than its double had.
            exceeds_double: !has_exponent && whole.len() + fraction.len() > most && significant() > most,
        })
    }

    pub fn widen(&mut self, other: Self) {
        (self.whole, self.fraction) = (self.whole.max(other.whole), self.fraction.max(other.fraction));
        self.has_exponent |= other.has_exponent;
        self.exceeds_bigint |= other.exceeds_bigint;
        self.exceeds_double |= other.exceeds_double;
    }
}

pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
