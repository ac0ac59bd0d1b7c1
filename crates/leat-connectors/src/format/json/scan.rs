//! Finds the ends of plain strings and integers, many bytes at a time.
//!
//! These are shortcuts: for whatever they decline, the `syntax` module has the last word.

const WINDOW: usize = 32;
const ONES: u64 = 0x0101_0101_0101_0101;

/// The index of the first quote, backslash or control character from `at` on, or the length.
#[inline(always)]
pub fn plain_text_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(window) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let found = specials(window);
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += WINDOW;
    }
    at + bytes[at..].iter().take_while(|&&byte| !is_special(byte)).count()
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

#[inline(always)]
fn is_special(byte: u8) -> bool {
    byte == b'"' || byte == b'\\' || byte < b' '
}

/// A bit for each byte that [`is_special`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[expect(unsafe_code, reason = "the compiler does not find these instructions by itself")]
fn specials(window: &[u8; WINDOW]) -> u32 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };
    let half = |half: &[u8; 16]| {
        // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `half`.
        unsafe {
            let bytes = _mm_loadu_si128(half.as_ptr().cast());
            let quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'"' as i8));
            let backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
            let controls = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), controls)) as u32
        }
    };
    let (halves, _) = window.as_chunks();
    half(&halves[0]) | half(&halves[1]) << 16
}

#[cfg(not(target_arch = "x86_64"))]
use first_special as specials;

/// The bit of the first byte that [`is_special`], if any, with ordinary arithmetic.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn first_special(window: &[u8; WINDOW]) -> u32 {
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    for (index, word) in (0..).zip(window.as_chunks().0.iter().copied().map(u64::from_le_bytes)) {
        let found = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
        if found != 0 {
            return 1 << (index * 8 + found.trailing_zeros() / 8);
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_scans_find_every_special_byte_in_every_place() {
        for (byte, place) in (0..=255).flat_map(|byte| (0..WINDOW).map(move |place| (byte, place))) {
            let mut window = [b'x'; WINDOW];
            window[place] = byte;
            let expected = u32::from(is_special(byte)) << place;
            assert_eq!((specials(&window), first_special(&window)), (expected, expected));
        }
    }
}
