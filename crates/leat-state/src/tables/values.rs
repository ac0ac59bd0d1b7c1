//! Key → value, with a note of what has changed since the last cut.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use leat_core::Result;
use smallvec::SmallVec;

/// Names a record until the operator's call returns or, once written, until the next cut.
pub type Slot = u32;

/// Records of bytes. A record whose value is empty does not exist.
#[derive(Default)]
pub struct ValueTable {
    /// Each slot with its key's hash, so that growing touches no record.
    index: HashTable<(Slot, u32)>,
    hasher: DefaultHashBuilder,
    records: Vec<Record>,
    free: Vec<Slot>,
    changed: Vec<Slot>,
}

#[derive(Default)]
struct Record {
    key: SmallVec<[u8; 24]>,
    value: Vec<u8>,
    hash: u32,
    /// It has been written since the last cut.
    dirty: bool,
    /// Its slot is in `changed`, perhaps for a record that had the slot before.
    listed: bool,
    /// A commit holds a value for this key, so removing it must be recorded.
    stored: bool,
}

/// Spreads a short hash over the high bits, which the index uses too.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl ValueTable {
    /// The slot of `key`, if it has a value.
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Result<Option<Slot>> {
        Ok(self.lookup(key, self.hash(key)).filter(|&slot| !self.value(slot).is_empty()))
    }

    /// The slot of `key`, whose value is empty if it is new. A new slot must be written or removed.
    #[inline]
    pub fn slot(&mut self, key: &[u8]) -> Result<Slot> {
        let hash = self.hash(key);
        Ok(self.lookup(key, hash).unwrap_or_else(|| self.insert(key, hash)))
    }

    /// A record's key.
    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        &self.records[slot as usize].key
    }

    /// A record's value.
    #[inline]
    pub fn value(&self, slot: Slot) -> &[u8] {
        &self.records[slot as usize].value
    }

    /// A record's value, which the next commit will hold.
    #[inline]
    pub fn write(&mut self, slot: Slot) -> &mut Vec<u8> {
        let record = &mut self.records[slot as usize];
        if !record.dirty {
            record.dirty = true;
            if !std::mem::replace(&mut record.listed, true) {
                self.changed.push(slot);
            }
        }
        &mut record.value
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let slot = self.slot(key)?;
        value.clone_into(self.write(slot));
        Ok(())
    }

    /// Removes a record. Its slot may then be given to another key.
    pub fn remove(&mut self, slot: Slot) {
        if self.records[slot as usize].stored {
            *self.write(slot) = Vec::new();
        } else {
            self.forget(slot);
        }
    }

    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.records.iter().filter(|record| !record.value.is_empty()).map(|record| (&*record.key, &*record.value))
    }

    /// The number of slots in use.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether no slot is in use.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// The key and value of each record that changed. An empty value is a removal.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let records = self.changed.iter().map(|&slot| &self.records[slot as usize]);
        records
            .filter(|record| record.dirty && (record.stored || !record.value.is_empty()))
            .map(|record| (&*record.key, &*record.value))
    }

    /// Starts a new epoch. `stored` says whether a commit holds the last one's changes.
    pub(super) fn settle(&mut self, stored: bool) {
        for slot in std::mem::take(&mut self.changed) {
            let record = &mut self.records[slot as usize];
            record.listed = false;
            if std::mem::take(&mut record.dirty) {
                record.stored = stored;
                if record.value.is_empty() {
                    self.forget(slot);
                }
            }
        }
    }

    /// Applies one change of an earlier commit.
    pub(super) fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let slot = self.slot(key)?;
        let record = &mut self.records[slot as usize];
        (record.value, record.stored) = (value.to_vec(), true);
        if value.is_empty() {
            self.forget(slot);
        }
        Ok(())
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn lookup(&self, key: &[u8], hash: u32) -> Option<Slot> {
        let same = |&(slot, other): &(Slot, u32)| other == hash && self.key(slot) == key;
        self.index.find(spread(hash), same).map(|&(slot, _)| slot)
    }

    fn insert(&mut self, key: &[u8], hash: u32) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.records.push(Record::default());
            (self.records.len() - 1) as Slot
        });
        let record = &mut self.records[slot as usize];
        (record.key, record.hash) = (SmallVec::from_slice(key), hash);
        self.index.insert_unique(spread(hash), (slot, hash), |&(_, hash)| spread(hash));
        slot
    }

    fn forget(&mut self, slot: Slot) {
        let record = &mut self.records[slot as usize];
        if let Ok(entry) = self.index.find_entry(spread(record.hash), |&(other, _)| other == slot) {
            entry.remove();
            *record = Record { listed: record.listed, ..Record::default() };
            self.free.push(slot);
        }
    }
}
