//! One node of a B+ tree, as the bytes that are stored.
//!
//! Entries lie in order, each a name and then a value. After them comes a directory with the end of
//! each name and value (4 bytes each), then the number of entries (1 byte) and a leaf flag (1 byte).
//! An inner page has, before those two, the number of entries in the whole tree (8 bytes), which is
//! kept true only in a root. No bytes at all are an empty leaf.

use std::cmp::Ordering;
use std::ops::Range;

use crate::codec::{compare, word};

/// Pages are small because a commit holds every page that changed, whole.
const MAX_BYTES: usize = 4096;
const MAX_LEAF_ENTRIES: usize = 48;
const MAX_INNER_ENTRIES: usize = 128;
const DIRECTORY_ENTRY: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    bytes: &'a [u8],
    directory: usize,
    pub len: usize,
    pub is_leaf: bool,
}

impl<'a> Page<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let &[.., len, is_leaf] = bytes else { return Self { bytes, directory: 0, len: 0, is_leaf: true } };
        let (len, is_leaf) = (usize::from(len), is_leaf == 1);
        let trailer = if is_leaf { 2 } else { 10 };
        Self { bytes, directory: bytes.len() - trailer - len * DIRECTORY_ENTRY, len, is_leaf }
    }

    /// The number of entries in the tree whose root this is.
    #[inline]
    pub fn total(self) -> u64 {
        if self.is_leaf { self.len as u64 } else { u64::from_le_bytes(word(self.bytes, self.bytes.len() - 10)) }
    }

    #[inline]
    pub fn name(self, index: usize) -> &'a [u8] {
        &self.bytes[self.start(index)..self.end(2 * index)]
    }

    #[inline]
    pub fn value(self, index: usize) -> &'a [u8] {
        &self.bytes[self.value_range(index)]
    }

    #[inline]
    pub fn value_range(self, index: usize) -> Range<usize> {
        self.end(2 * index)..self.end(2 * index + 1)
    }

    /// Where `name` is, or else where it belongs, among the entries from `first` on.
    #[inline]
    pub fn search(self, first: usize, name: &[u8]) -> Result<usize, usize> {
        let (mut low, mut high) = (first, self.len);
        // Names mostly arrive in rising order, so the last entry is tried first.
        let mut middle = high.wrapping_sub(1);
        while low < high {
            match compare(self.name(middle), name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
            middle = (low + high) / 2;
        }
        Err(low)
    }

    pub fn is_overfull(self) -> bool {
        match self.is_leaf {
            true => self.len > MAX_LEAF_ENTRIES || (self.len > 1 && self.directory > MAX_BYTES),
            false => self.len > MAX_INNER_ENTRIES,
        }
    }

    /// A page of these entries alone.
    pub fn part(self, entries: Range<usize>) -> Vec<u8> {
        let (start, end) = (self.start(entries.start), self.start(entries.end));
        let mut bytes = Vec::with_capacity(end - start + entries.len() * DIRECTORY_ENTRY + 10);
        bytes.extend_from_slice(&self.bytes[start..end]);
        for place in 2 * entries.start..2 * entries.end {
            bytes.extend_from_slice(&((self.end(place) - start) as u32).to_le_bytes());
        }
        bytes.extend_from_slice(&self.bytes[self.directory + self.len * DIRECTORY_ENTRY..]);
        set_len(&mut bytes, entries.len());
        bytes
    }

    #[inline]
    fn start(self, index: usize) -> usize {
        if index == 0 { 0 } else { self.end(2 * index - 1) }
    }

    #[inline]
    fn end(self, place: usize) -> usize {
        u32::from_le_bytes(word(self.bytes, self.directory + 4 * place)) as usize
    }
}

/// An inner page with no entries.
pub(super) fn inner(total: u64) -> Vec<u8> {
    [&total.to_le_bytes()[..], &[0, 0]].concat()
}

/// Changes an inner root's count of entries.
pub(super) fn add_to_total(bytes: &mut [u8], change: i64) {
    let (total, at) = (Page::new(bytes).total().wrapping_add_signed(change), bytes.len() - 10);
    bytes[at..at + 8].copy_from_slice(&total.to_le_bytes());
}

/// Makes room at `index`, and writes an entry whose value is the `parts` one after another.
pub(super) fn insert(bytes: &mut Vec<u8>, index: usize, name: &[u8], parts: &[&[u8]]) {
    let size = name.len() + parts.iter().map(|part| part.len()).sum::<usize>();
    let growth = size + DIRECTORY_ENTRY + if bytes.is_empty() { 2 } else { 0 };
    if bytes.capacity() - bytes.len() < growth {
        bytes.reserve_exact(growth.max(bytes.len() / 2));
    }
    if bytes.is_empty() {
        bytes.extend_from_slice(&[0, 1]);
    }
    let page = Page::new(bytes);
    let (start, listing, len, old_size) =
        (page.start(index), page.directory + index * DIRECTORY_ENTRY, page.len, bytes.len());
    bytes.resize(old_size + size + DIRECTORY_ENTRY, 0);
    bytes.copy_within(listing..old_size, listing + size + DIRECTORY_ENTRY);
    bytes.copy_within(start..listing, start + size);
    let mut at = start;
    for part in std::iter::once(&name).chain(parts) {
        bytes[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    let (own, later) = bytes[listing + size..].split_at_mut(DIRECTORY_ENTRY);
    own[..4].copy_from_slice(&((start + name.len()) as u32).to_le_bytes());
    own[4..].copy_from_slice(&(at as u32).to_le_bytes());
    shift(&mut later[..(len - index) * DIRECTORY_ENTRY], size as u32);
    set_len(bytes, len + 1);
}

/// Removes an entry. A page that has none left has no bytes.
pub(super) fn remove(bytes: &mut Vec<u8>, index: usize) {
    let page = Page::new(bytes);
    if page.len == 1 {
        return bytes.clear();
    }
    let (start, end, listing, len) =
        (page.start(index), page.start(index + 1), page.directory + index * DIRECTORY_ENTRY, page.len);
    let size = end - start;
    bytes.copy_within(end..listing, start);
    bytes.copy_within(listing + DIRECTORY_ENTRY.., listing - size);
    bytes.truncate(bytes.len() - size - DIRECTORY_ENTRY);
    shift(&mut bytes[listing - size..][..(len - 1 - index) * DIRECTORY_ENTRY], (size as u32).wrapping_neg());
    set_len(bytes, len - 1);
}

fn shift(ends: &mut [u8], distance: u32) {
    for end in ends.as_chunks_mut::<4>().0 {
        *end = u32::from_le_bytes(*end).wrapping_add(distance).to_le_bytes();
    }
}

fn set_len(bytes: &mut [u8], len: usize) {
    let at = bytes.len() - 2;
    bytes[at] = len as u8;
}
