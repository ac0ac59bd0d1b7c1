//! Comparisons of encoded keys. They are short, and calling `memcmp` would cost more than comparing them.

use std::cmp::Ordering;

use super::word;

/// As `a.cmp(b)`.
#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let common = a.len().min(b.len());
    if common < 8 {
        return a.iter().zip(b).find(|(x, y)| x != y).map_or(a.len().cmp(&b.len()), |(x, y)| x.cmp(y));
    }
    let mut at = 0;
    loop {
        let (x, y) = (u64::from_be_bytes(word(a, at)), u64::from_be_bytes(word(b, at)));
        if x != y {
            return x.cmp(&y);
        }
        if at + 8 == common {
            return a.len().cmp(&b.len());
        }
        // The last word may overlap the one before it.
        at = (at + 8).min(common - 8);
    }
}

/// As `a == b`.
#[inline(always)]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && compare(a, b).is_eq()
}
