//! Decimals, which never pass through a float.

use super::refuse;
use crate::Result;

/// Reads a number, perhaps with an exponent, as units of `10^-scale`. Halves round away from zero.
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Result<i128> {
    parse(text, precision, scale).map(|(value, _)| value)
}

/// As [`parse_decimal`], but a number that would have to be rounded is an error.
pub fn parse_decimal_exactly(text: &str, precision: u8, scale: i8) -> Result<i128> {
    match parse(text, precision, scale)? {
        (value, true) => Ok(value),
        _ => Err(refuse(text, format_args!("has more decimal places than DECIMAL({precision}, {scale}) keeps"))),
    }
}

/// Writes `value` units of `10^-scale` with all `scale` decimal places.
pub fn write_decimal(out: &mut String, value: i128, scale: i8) {
    let mut buffer = itoa::Buffer::new();
    let magnitude = value.unsigned_abs();
    let digits = match u64::try_from(magnitude) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(magnitude),
    };
    if value < 0 {
        out.push('-');
    }
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        out.push_str(digits);
        out.extend(std::iter::repeat_n('0', if value == 0 { 0 } else { places }));
        return;
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.push_str(if whole.is_empty() { "0" } else { whole });
    out.push('.');
    out.extend(std::iter::repeat_n('0', places - fraction.len()));
    out.push_str(fraction);
}

/// The rounded value, and whether it is exact.
fn parse(text: &str, precision: u8, scale: i8) -> Result<(i128, bool)> {
    let number = Number::read(text.as_bytes().trim_ascii()).ok_or_else(|| refuse(text, "is not a number"))?;
    number
        .scaled(scale)
        .filter(|(magnitude, _)| magnitude.checked_ilog10().is_none_or(|log| log < precision.into()))
        .map(|(magnitude, exact)| (if number.negative { -magnitude } else { magnitude }, exact))
        .ok_or_else(|| refuse(text, format_args!("is out of range for DECIMAL({precision}, {scale})")))
}

struct Number<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Number<'a> {
    fn read(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = split_sign(rest);
                let (digits @ [_, ..], []) = split_digits(rest) else { return None };
                let size = digits.iter().fold(0, |size, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 40));
                if negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    fn scaled(&self, scale: i8) -> Option<(i128, bool)> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let (mut magnitude, mut rounds_up, mut exact) = (0i128, false, true);
        for (place, digit) in (0..).zip(self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')) {
            if place >= kept {
                rounds_up |= place == kept && digit >= 5;
                exact &= digit == 0;
            } else if magnitude < i128::MAX / 10 {
                magnitude = magnitude * 10 + i128::from(digit);
            } else {
                return None;
            }
        }
        let zeros = kept - (self.whole.len() + self.fraction.len()) as i64;
        if zeros > 0 && magnitude != 0 {
            magnitude = magnitude.checked_mul(10i128.checked_pow(zeros.try_into().ok()?)?)?;
        }
        Some((magnitude + i128::from(rounds_up), exact))
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
