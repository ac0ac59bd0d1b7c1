//! Records that have left the tables, and are not yet in a file.

use std::sync::OnceLock;

use bytes::Bytes;
use leat_core::Result;

use super::file::{DiskKey, Item, disk_key};
use crate::tables::changes::Change;

pub(super) struct Frozen {
    /// Changes, no two to one key.
    changes: Bytes,
    /// Their offsets in the order of their keys on disk, worked out by whoever first needs it.
    order: OnceLock<Vec<usize>>,
    /// How many records on disk they replace.
    pub superseded: u64,
}

impl Frozen {
    pub fn new(changes: Bytes, superseded: u64) -> Self {
        Self { changes, order: OnceLock::new(), superseded }
    }

    pub fn changes(&self) -> impl Iterator<Item = (usize, Change<'_>)> {
        let at = |offset: usize| Some((offset, Change::read(&self.changes[offset..])?));
        std::iter::successors(at(0), move |(offset, change)| at(offset + change.size()))
    }

    /// The key's value, which is empty if it is removed.
    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let found = self.order().binary_search_by(|&offset| self.key(offset)[..].cmp(key)).ok()?;
        Some(self.change(self.order()[found]).value.to_vec())
    }

    pub fn items(&self) -> impl Iterator<Item = Result<Item>> {
        self.order().iter().map(|&offset| Ok((self.key(offset)[..].into(), self.change(offset).value.into())))
    }

    fn order(&self) -> &[usize] {
        self.order.get_or_init(|| {
            // Sorting by how keys begin, held beside the offsets, mostly spares a visit to the records.
            let beginning = |key: DiskKey| {
                let (mut bytes, len) = ([0; 24], key.len().min(24));
                bytes[..len].copy_from_slice(&key[..len]);
                [0, 8, 16].map(|at| u64::from_be_bytes(crate::codec::word(&bytes, at)))
            };
            let mut keyed: Vec<_> = self
                .changes()
                .map(|(offset, change)| (beginning(disk_key(change.place, change.key)), offset))
                .collect();
            keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.key(a.1).cmp(&self.key(b.1))));
            keyed.iter().map(|&(_, offset)| offset).collect()
        })
    }

    fn change(&self, offset: usize) -> Change<'_> {
        Change::read(&self.changes[offset..]).expect("offsets are those of whole changes")
    }

    fn key(&self, offset: usize) -> DiskKey {
        let change = self.change(offset);
        disk_key(change.place, change.key)
    }
}
