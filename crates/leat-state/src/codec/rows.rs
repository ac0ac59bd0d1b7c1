//! Byte strings, side by side in one buffer.

use leat_core::BATCH_ROWS;

/// The size at which a batch of wide rows is full.
const BATCH_BYTES: usize = 4 << 20;

/// A list of byte strings.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub(super) fn from_parts(bytes: Vec<u8>, ends: Vec<usize>) -> Self {
        Self { bytes, ends }
    }

    /// The buffer, and where each row starts in it.
    pub(super) fn into_starts(mut self) -> (Vec<u8>, Vec<usize>) {
        if self.ends.pop().is_some() {
            self.ends.insert(0, 0);
        }
        (self.bytes, self.ends)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The size of all rows together.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the rows are enough for a batch.
    pub fn is_full(&self) -> bool {
        self.len() >= BATCH_ROWS || self.size() >= BATCH_BYTES
    }

    /// One row.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    /// Appends them to `out`: their number and each one's length, in 4 bytes each, and then their bytes.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend((self.len() as u32).to_le_bytes());
        out.extend(self.iter().flat_map(|row| (row.len() as u32).to_le_bytes()));
        out.extend_from_slice(&self.bytes);
    }

    /// Takes what [`write`](Self::write) wrote off the front of `bytes`.
    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let number = |word: &[u8; 4]| u32::from_le_bytes(*word) as usize;
        let count = number(bytes.split_off(..4)?.first_chunk()?);
        let lengths = bytes.split_off(..count * 4)?.as_chunks().0.iter().map(number);
        let ends: Vec<usize> = lengths
            .scan(0, |end, length| {
                *end += length;
                Some(*end)
            })
            .collect();
        Some(Self { bytes: bytes.split_off(..ends.last().copied().unwrap_or(0))?.to_vec(), ends })
    }

    /// Removes all rows, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// Moves the rows out. If they filled a batch, room for another such batch is left behind.
    pub fn take(&mut self) -> Self {
        let (bytes, len) = if self.is_full() { (self.size() + self.size() / 8, self.len()) } else { (0, 0) };
        std::mem::replace(self, Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(len) })
    }
}

impl<'a> FromIterator<&'a [u8]> for Rows {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(rows: I) -> Self {
        let mut all = Self::default();
        rows.into_iter().for_each(|row| all.push(row));
        all
    }
}
