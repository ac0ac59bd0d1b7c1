//! Finds the ends of plain strings and integers, many bytes at a time.
//!
//! For whatever these decline, the `syntax` module has the last word.

use crate::format::scan::{ONES, find_special};

/// The index of the first quote, backslash or control character from `at` on, or the length.
#[inline(always)]
pub fn plain_text_end(bytes: &[u8], at: usize) -> usize {
    find_special(bytes, at, [b'"', b'\\'])
}

/// The index of the closing quote, if a string with no escapes starts at `at`.
#[inline(always)]
pub fn plain_string(bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let end = plain_text_end(bytes, at + 1);
    (bytes.get(end) == Some(&b'"')).then_some(end)
}

/// The value and the end of an integer of under 16 digits, if one starts at `at`.
#[inline(always)]
pub fn short_integer(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    let negative = *bytes.get(at)? == b'-';
    let start = if negative {
        std::hint::cold_path();
        at + 1
    } else {
        at
    };
    let window: &[u8; 16] = bytes.get(start..)?.first_chunk()?;
    let (first, first_len) = digits(*window.first_chunk()?);
    let (mut value, mut len) = (number(first, first_len), first_len);
    if window[8].is_ascii_digit() & (first_len == 8) {
        const POWERS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];
        let (second, second_len) = digits(*window.last_chunk()?);
        value = value * POWERS.get(second_len)? + number(second, second_len);
        len += second_len;
    }
    let is_integer = (len > 0) & !matches!(window.get(len)?, b'.' | b'e' | b'E') & ((window[0] != b'0') | (len == 1));
    is_integer.then(|| (if negative { -(value as i64) } else { value as i64 }, start + len))
}

/// The bytes as digit values, and how many digits they start with.
#[inline(always)]
fn digits(bytes: [u8; 8]) -> (u64, usize) {
    let values = u64::from_le_bytes(bytes) ^ (ONES * u64::from(b'0'));
    let others = (values | values.wrapping_add(ONES * (0x7f - 9))) & (ONES * 0x80);
    (values, others.trailing_zeros() as usize / 8)
}

/// The number that the first `len` digit values spell, for `len` from 1 to 8.
#[inline(always)]
fn number(values: u64, len: usize) -> u64 {
    let values = values.wrapping_shl(64 - 8 * len as u32);
    let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}
