//! Entries that stand for several copies of a row. Their values start with the count, in 8 bytes.

use leat_core::Result;
use leat_state::codec::word;
use leat_state::tables::{EntryTable, Slot};
use smallvec::SmallVec;

#[inline]
pub(super) fn copies(value: &[u8]) -> i64 {
    i64::from_le_bytes(word(value, 0))
}

/// Adds or retracts copies of the entry `name`, the rest of whose value is `parts`. Retracting a
/// row that is not there, as a changelog that starts midway does, changes nothing.
#[inline]
pub(super) fn add(table: &mut EntryTable, root: Slot, name: &[u8], parts: &[&[u8]], weight: i64) -> Result<()> {
    let cursor = table.seek(root, name)?;
    let count = cursor.hit().map_or(0, |at| copies(table.entry(at).1)) + weight;
    let bytes = count.to_le_bytes();
    match cursor.hit() {
        Some(at) if count > 0 => table.value_mut(at)[..8].copy_from_slice(&bytes),
        Some(_) => table.delete(cursor),
        None if count > 0 => table.insert(
            cursor,
            name,
            &std::iter::once(&bytes[..]).chain(parts.iter().copied()).collect::<SmallVec<[_; 4]>>(),
        )?,
        None => {}
    }
    Ok(())
}
