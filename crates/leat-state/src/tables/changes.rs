//! A task's part of a commit: the records that changed in its tables.
//!
//! Each record is its table's place (2 bytes), its key's and its value's lengths (4 bytes each),
//! its key and its value. Numbers are little-endian.

use leat_core::{Error, Result};

use super::{Tables, ValueTable};
use crate::codec::word;

const HEADER: usize = 10;

fn tables_of(state: &mut dyn Tables) -> Vec<&mut ValueTable> {
    let mut tables = Vec::new();
    state.tables(&mut tables);
    tables
}

/// Encodes what changed since the last cut, and starts a new epoch.
pub fn take_changes(state: &mut dyn Tables) -> Vec<u8> {
    let mut tables = tables_of(state);
    let size =
        tables.iter().flat_map(|table| table.changes()).map(|(key, value)| HEADER + key.len() + value.len()).sum();
    let mut bytes = Vec::with_capacity(size);
    for (place, table) in tables.iter_mut().enumerate() {
        for (key, value) in table.changes() {
            bytes.extend_from_slice(&(place as u16).to_le_bytes());
            bytes.extend_from_slice(&(key.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(value);
        }
        table.settle(true);
    }
    bytes
}

/// Starts a new epoch in a job that keeps no durable state.
pub fn discard_changes(state: &mut dyn Tables) {
    tables_of(state).into_iter().for_each(|table| table.settle(false));
}

/// Applies what [`take_changes`] returned to state of the same shape.
pub fn apply_changes(state: &mut dyn Tables, mut bytes: &[u8]) -> Result<()> {
    let mut tables = tables_of(state);
    let malformed = || Error::corrupt("its state does not fit this operator");
    while !bytes.is_empty() {
        let (header, rest) = bytes.split_at_checked(HEADER).ok_or_else(malformed)?;
        let length = |offset| u32::from_le_bytes(word(header, offset)) as usize;
        let (key, rest) = rest.split_at_checked(length(2)).ok_or_else(malformed)?;
        let (value, rest) = rest.split_at_checked(length(6)).ok_or_else(malformed)?;
        tables.get_mut(usize::from(u16::from_le_bytes(word(header, 0)))).ok_or_else(malformed)?.restore(key, value)?;
        bytes = rest;
    }
    Ok(())
}
