//! The text form of values, shared by the formats and by SQL's `CAST`.
//!
//! A text that is not a value of the type is an [`ErrorKind::Data`](crate::ErrorKind::Data) error
//! that quotes it. The `write` functions append to a string.

mod calendar;
mod decimal;
mod duration;
mod float;
mod printable;
#[cfg(test)]
mod tests;
mod timestamp;

use std::fmt::{Display, Write};

pub use calendar::{parse_date, parse_time, write_date, write_time};
pub use decimal::{parse_decimal, parse_decimal_exactly, write_decimal};
pub use duration::parse_duration;
pub use float::write_float;
pub use printable::{printable, printable_lines, quoted};
pub use timestamp::TimestampText;

use crate::Error;

/// The truth that a word such as `true`, `N` or `1` stands for.
pub fn boolean_word(word: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// Bytes as text, with those that are not UTF-8 written `\xNN`.
pub fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
    }
    text
}

/// The error for a text that is not a value: the text in quotes, and then `cause`.
#[cold]
pub fn refuse(text: &str, cause: impl Display) -> Error {
    Error::data(format!("{} {cause}", quoted(text)))
}
