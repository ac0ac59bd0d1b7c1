//! Changed records, as they are written in a commit.
//!
//! Each is its table's place (2 bytes), its key's and its value's lengths (4 bytes each), its key
//! and its value. Numbers are little-endian, and an empty value is a removal.

use leat_core::{Error, Result};

use crate::codec::word;

const HEADER: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub place: u16,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Change<'a> {
    pub fn size(self) -> usize {
        HEADER + self.key.len() + self.value.len()
    }

    pub fn write(self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.place.to_le_bytes());
        bytes.extend_from_slice(&(self.key.len() as u32).to_le_bytes());
        bytes.extend_from_slice(&(self.value.len() as u32).to_le_bytes());
        bytes.extend_from_slice(self.key);
        bytes.extend_from_slice(self.value);
    }

    /// The change that `bytes` starts with.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(HEADER)?;
        let length = |offset| u32::from_le_bytes(word(header, offset)) as usize;
        let (key, rest) = rest.split_at_checked(length(2))?;
        Some(Self { place: u16::from_le_bytes(word(header, 0)), key, value: rest.get(..length(6))? })
    }

    /// Visits each change in `bytes`.
    pub fn for_each(bytes: &'a [u8], mut visit: impl FnMut(Self) -> Result<()>) -> Result<()> {
        let mut offset = 0;
        while offset < bytes.len() {
            let change = Self::read(&bytes[offset..]).ok_or_else(|| Error::corrupt("a changed record is cut short"))?;
            visit(change)?;
            offset += change.size();
        }
        Ok(())
    }
}
