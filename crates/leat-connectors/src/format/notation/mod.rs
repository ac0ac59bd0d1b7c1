//! How a table spells its numbers and times, where that is not how SQL does.

mod dates;
mod numbers;

use std::borrow::Cow;

use leat_core::arrow::datatypes::{DataType, TimeUnit};
use leat_core::text::{TimestampText, parse_decimal, refuse};
use leat_core::types::bare_type_name;
use leat_core::types::fraction_digits;
use leat_core::{Error, Result};

pub use dates::{Clock, DateOrder, in_iso_order};
pub use numbers::{Digits, is_code, with_decimal_point};

use crate::options::{Checked, Options};

/// For each unit, the digits of a second that it counts.
const EPOCH_UNITS: [(&str, i8); 4] = [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)];

#[derive(Clone, Copy, Default)]
pub struct Notation {
    /// The prefix of its options.
    format: &'static str,
    /// If it is given, digits may be grouped too.
    pub decimal_separator: Option<char>,
    /// Whether `1.000` may well be a thousand, so that it is refused.
    pub doubts_points: bool,
    pub date_order: Option<DateOrder>,
    epoch_digits: Option<i8>,
    /// Whether a value is refused if its type would drop a part of how it is written.
    pub is_strict: bool,
}

impl Notation {
    pub fn parse(options: &mut Options<'_>, format: &'static str) -> Checked<Self> {
        Ok(Self {
            format,
            date_order: options.choice(&format!("{format}.date-order"), &DateOrder::NAMES)?,
            epoch_digits: options.choice(&format!("{format}.epoch-unit"), &EPOCH_UNITS)?,
            is_strict: options.flag(&format!("{format}.strict-types"))?,
            ..Self::default()
        })
    }

    /// Whether [`respell`](Self::respell) can do anything to a value of this type.
    pub fn affects(&self, data_type: &DataType) -> bool {
        match data_type {
            DataType::Date32 => self.date_order.is_some(),
            DataType::Time64(_) => self.is_strict,
            DataType::Timestamp(..) => self.is_strict || self.date_order.is_some() || self.epoch_digits.is_some(),
            other => other.is_numeric() && (self.is_strict || self.doubts_points || self.decimal_separator.is_some()),
        }
    }

    /// The value as SQL spells it. A text that is in no known form stays as it is.
    pub fn respell<'a>(&self, text: &'a str, data_type: &DataType) -> Result<Cow<'a, str>> {
        if !self.affects(data_type) {
            return Ok(text.into());
        }
        let plain = if data_type.is_numeric() { self.number(text)? } else { self.time(text, data_type)? };
        match self.is_strict.then(|| loss(&plain, data_type)).flatten() {
            Some(part) => Err(refuse(text, format_args!("has {part}, which {} would lose", bare_type_name(data_type)))),
            None => Ok(plain),
        }
    }

    fn number<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        let may_be_grouped = || text.contains('.') && with_decimal_point(text, ',').is_some();
        match self.decimal_separator {
            Some(separator) => with_decimal_point(text, separator)
                .ok_or_else(|| refuse(text, format_args!("is not a number with the decimal separator '{separator}'"))),
            None if self.doubts_points && may_be_grouped() => Err(refuse(text, "is ambiguous")),
            None => Ok(text.into()),
        }
    }

    fn time<'a>(&self, text: &'a str, data_type: &DataType) -> Result<Cow<'a, str>> {
        if let Some(iso) = self.date_order.and_then(|order| in_iso_order(text, order)) {
            return Ok(iso.into());
        }
        let (Some(digits), DataType::Timestamp(unit, _), true) = (self.epoch_digits, data_type, is_number(text)) else {
            return Ok(text.into());
        };
        let per_unit = 10i128.pow(9 - fraction_digits(*unit) as u32);
        let value = parse_decimal(text, 30, 9 - digits).ok().map(|nanos| nanos.div_euclid(per_unit));
        let (form, mut iso) = (TimestampText::new(data_type)?.in_utc(), String::new());
        value.and_then(|value| value.try_into().ok()).inspect(|&value| form.write(&mut iso, value, None));
        if !iso.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(refuse(
                text,
                format_args!("is outside the years 0 to 9999; check '{}.epoch-unit'", self.format),
            ));
        }
        Ok((iso + "Z").into())
    }

    /// Adds to the error about `text` the option that would make a value of it.
    #[cold]
    pub fn advise(&self, error: Error, text: &str, data_type: &DataType) -> Error {
        let (format, is_timestamp) = (self.format, matches!(data_type, DataType::Timestamp(..)));
        let reads_as = |order| in_iso_order(text, order).is_some();
        let is_localized =
            |separator| matches!(with_decimal_point(text, separator), Some(Cow::Owned(n)) if is_number(&n));
        let advice = if (is_timestamp || *data_type == DataType::Date32) && reads_as(DateOrder::DayFirst) {
            match self.date_order {
                None if reads_as(DateOrder::YearFirst) => format!("set '{format}.date-order' to 'YMD'"),
                None => format!("set '{format}.date-order' to 'DMY' or 'MDY'"),
                Some(order) => format!("'{format}.date-order' is '{}'", order.name()),
            }
        } else if is_timestamp && self.epoch_digits.is_none() && is_number(text) {
            format!("if it counts from 1970, set '{format}.epoch-unit' to 's', 'ms', 'us' or 'ns'")
        } else if format == "csv"
            && data_type.is_numeric()
            && self.decimal_separator.is_none()
            && (self.doubts_points || !is_number(text))
            && [',', '.'].into_iter().any(is_localized)
        {
            "set 'csv.decimal-separator' to ',' or '.', which also allows thousands separators".to_owned()
        } else if self.is_strict {
            "if the type was inferred, set 'scan.sample-size' to 'all', or declare the table".to_owned()
        } else {
            return error;
        };
        Error::new(error.kind(), format_args!("{error}; {advice}"))
    }
}

fn is_number(text: &str) -> bool {
    Digits::of(text).is_some()
}

/// The part of a value, spelt as in SQL, that its type does not keep.
fn loss(text: &str, data_type: &DataType) -> Option<&'static str> {
    let finer_than = |unit: TimeUnit| (Clock::of(text).digits > fraction_digits(unit)).then_some("digits of a second");
    match data_type {
        DataType::Timestamp(_, None) if Clock::of(text).has_zone => Some("a time zone"),
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => finer_than(*unit),
        DataType::Date32 => None,
        _ if is_code(text) => Some("a leading zero or plus"),
        DataType::Float64 if Digits::of(text).is_some_and(|digits| digits.exceeds_double) => Some("digits"),
        _ => None,
    }
}
