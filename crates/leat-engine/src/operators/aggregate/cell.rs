//! A group's running results, as the bytes that are stored.
//!
//! A cell starts with the group's number of rows. The accumulators' numbers follow, and then their
//! blobs, each after its length. All zeros is the cell of no rows, and numbers are little-endian.

use std::marker::PhantomData;
use std::ops::Range;

use leat_state::codec::word;

/// The sum of the weights of the group's rows.
pub(super) const ROWS: Number<i64> = Number { offset: 0, kind: PhantomData };

/// Gives out the parts of a cell.
pub(super) struct Layout {
    numbers: usize,
    blobs: usize,
    blobs_start: usize,
}

impl Layout {
    /// Calls `allocate` twice, since blobs start where the numbers turn out to end. Returns its
    /// result and the cell of no rows.
    pub fn settle<T>(allocate: impl Fn(&mut Self) -> T) -> (T, Vec<u8>) {
        let mut draft = Self { numbers: 8, blobs: 0, blobs_start: 0 };
        allocate(&mut draft);
        let result = allocate(&mut Self { numbers: 8, blobs: 0, blobs_start: draft.numbers });
        (result, vec![0; draft.numbers + 4 * draft.blobs])
    }

    pub fn number<T>(&mut self) -> Number<T> {
        self.numbers += size_of::<T>();
        Number { offset: self.numbers - size_of::<T>(), kind: PhantomData }
    }

    pub fn blob(&mut self) -> Blob {
        self.blobs += 1;
        Blob { first: self.blobs_start, index: self.blobs - 1 }
    }
}

/// The place of a number.
#[derive(Clone, Copy)]
pub(super) struct Number<T> {
    offset: usize,
    kind: PhantomData<T>,
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Number<$kind> {
            #[inline]
            pub fn get(self, cell: &[u8]) -> $kind {
                <$kind>::from_le_bytes(word(cell, self.offset))
            }

            #[inline]
            pub fn set(self, cell: &mut [u8], value: $kind) {
                cell[self.offset..self.offset + size_of::<$kind>()].copy_from_slice(&value.to_le_bytes());
            }
        }
    )*};
}
numbers!(i64, u64, i128, f64);

impl Number<i64> {
    #[inline]
    pub fn add(self, cell: &mut [u8], change: i64) {
        self.set(cell, self.get(cell) + change);
    }
}

/// The place of a string of bytes.
#[derive(Clone, Copy)]
pub(super) struct Blob {
    first: usize,
    index: usize,
}

impl Blob {
    #[inline]
    pub fn get(self, cell: &[u8]) -> &[u8] {
        &cell[self.range(cell)]
    }

    pub fn set(self, cell: &mut Vec<u8>, value: &[u8]) {
        self.splice(cell, 0..self.range(cell).len(), value);
    }

    /// Replaces `part` of the blob.
    pub fn splice(self, cell: &mut Vec<u8>, part: Range<usize>, value: &[u8]) {
        let whole = self.range(cell);
        let (len, part) = (whole.len() - part.len() + value.len(), whole.start + part.start..whole.start + part.end);
        if part.len() == value.len() {
            cell[part].copy_from_slice(value);
        } else {
            cell.splice(part, value.iter().copied());
            cell[whole.start - 4..whole.start].copy_from_slice(&(len as u32).to_le_bytes());
        }
    }

    #[inline]
    fn range(self, cell: &[u8]) -> Range<usize> {
        let at = |start: usize| start + 4..start + 4 + u32::from_le_bytes(word(cell, start)) as usize;
        (0..self.index).fold(at(self.first), |before, _| at(before.end))
    }
}
