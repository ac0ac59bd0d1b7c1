//! Skips over ordinary text, many bytes at a time.

const WINDOW: usize = 32;
pub const ONES: u64 = 0x0101_0101_0101_0101;

/// The index of the first control character or of one of `marks` from `at` on, or else the length.
#[inline(always)]
pub fn find_special(bytes: &[u8], mut at: usize, marks: [u8; 2]) -> usize {
    while let Some(window) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let found = specials(window, marks);
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += WINDOW;
    }
    at + bytes[at..].iter().take_while(|&&byte| !is_special(byte, marks)).count()
}

#[inline(always)]
fn is_special(byte: u8, marks: [u8; 2]) -> bool {
    byte == marks[0] || byte == marks[1] || byte < b' '
}

/// A bit for each byte that [`is_special`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[expect(unsafe_code, reason = "the compiler does not find these instructions by itself")]
fn specials(window: &[u8; WINDOW], marks: [u8; 2]) -> u32 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };
    let half = |half: &[u8; 16]| {
        // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `half`.
        unsafe {
            let bytes = _mm_loadu_si128(half.as_ptr().cast());
            let first = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(marks[0] as i8));
            let second = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(marks[1] as i8));
            let controls = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(first, second), controls)) as u32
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
fn first_special(window: &[u8; WINDOW], marks: [u8; 2]) -> u32 {
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    for (index, word) in (0..).zip(window.as_chunks().0.iter().copied().map(u64::from_le_bytes)) {
        let found = equal(word, marks[0]) | equal(word, marks[1]) | below(word, b' ');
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
            let expected = u32::from(is_special(byte, *b",;")) << place;
            assert_eq!((specials(&window, *b",;"), first_special(&window, *b",;")), (expected, expected));
        }
    }
}
