//! Key → value: the records that are in memory, and what has changed about them.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use leat_core::Result;
use smallvec::SmallVec;

use crate::codec::equal;
use crate::disk::Layers;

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
    /// The slots written since the last cut, and since the table was last measured.
    changed: Vec<Slot>,
    open: Vec<Slot>,
    /// The memory of the records' keys, and of the values of those that are not open.
    heap: usize,
    /// Where the records that are not in memory are, and this table's place there. `None` if all are here.
    cold: Option<(Arc<Layers>, u16)>,
    /// The slots that were read from there since the table last shed, and their size.
    loaded: Vec<Slot>,
    loaded_bytes: usize,
}

#[derive(Default)]
struct Record {
    key: SmallVec<[u8; 24]>,
    value: Vec<u8>,
    hash: u32,
    flags: u8,
}

/// It has been written since the table was last measured.
const OPEN: u8 = 1;
/// It has been written since the last cut.
const DIRTY: u8 = 2;
/// Its slot is in `changed`, perhaps for a record that had the slot before.
const LISTED: u8 = 4;
/// The disk does not have its present value.
const UNFLUSHED: u8 = 8;
/// A commit holds a value for its key, so a removal must be committed.
const COMMITTED: u8 = 16;
/// The disk holds a value for its key, so a removal must be flushed.
const ON_DISK: u8 = 32;

/// Spreads a short hash over the high bits, which the index uses too.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Record {
    #[inline]
    fn is(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    /// With the eighth that an allocator loses to rounding.
    fn value_memory(&self) -> usize {
        self.value.capacity() + self.value.capacity() / 8
    }

    fn key_memory(&self) -> usize {
        if self.key.spilled() { self.key.len() + self.key.len() / 8 } else { 0 }
    }

    fn belongs_in_commit(&self) -> bool {
        self.is(DIRTY) && (self.is(COMMITTED | ON_DISK) || !self.value.is_empty())
    }
}

impl ValueTable {
    /// The slot of `key`, if it has a value.
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Result<Option<Slot>> {
        Ok(self.lookup(key, self.hash(key))?.filter(|&slot| !self.value(slot).is_empty()))
    }

    /// The slot of `key`, whose value is empty if it is new. A new slot must be written or removed.
    #[inline]
    pub fn slot(&mut self, key: &[u8]) -> Result<Slot> {
        let hash = self.hash(key);
        Ok(self.lookup(key, hash)?.unwrap_or_else(|| self.insert(key, hash)))
    }

    /// The slot of `key`, with its value emptied. What it held is not read from disk.
    #[inline]
    pub fn blank(&mut self, key: &[u8]) -> Slot {
        let slot = self.unread(key);
        self.write(slot).clear();
        slot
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
        if !record.is(OPEN) {
            self.heap -= record.value_memory();
            self.open.push(slot);
            self.changed.extend((!record.is(LISTED)).then_some(slot));
            record.flags |= OPEN | DIRTY | LISTED | UNFLUSHED;
        }
        &mut record.value
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let slot = self.blank(key);
        self.write(slot).extend_from_slice(value);
    }

    /// Removes a record. Its slot may then be given to another key.
    pub fn remove(&mut self, slot: Slot) {
        let record = &self.records[slot as usize];
        if record.is(COMMITTED | ON_DISK) {
            *self.write(slot) = Vec::new();
        } else {
            self.forget(slot);
        }
    }

    /// Whether it has been written since the last cut.
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Every key and value, of a table that is whole in memory.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        assert!(self.cold.is_none(), "a table that has spilled cannot be listed");
        self.records.iter().filter(|record| !record.value.is_empty()).map(|record| (&*record.key, &*record.value))
    }

    /// Drops the records that were only read from disk, if they have become many, except those in
    /// `keep`. It lets one call read more than fits in memory.
    pub fn shed(&mut self, keep: impl Fn(Slot) -> bool) {
        if self.cold.as_ref().is_none_or(|(layers, _)| self.loaded_bytes < layers.read_allowance()) {
            return;
        }
        for slot in std::mem::take(&mut self.loaded) {
            if self.records[slot as usize].flags & (ON_DISK | UNFLUSHED) == ON_DISK && !keep(slot) {
                self.forget(slot);
            }
        }
        self.loaded_bytes = 0;
    }

    /// The memory that it takes.
    pub(super) fn measure(&mut self) -> usize {
        for slot in self.open.drain(..) {
            let record = &mut self.records[slot as usize];
            self.heap += if record.is(OPEN) { record.value_memory() } else { 0 };
            record.flags &= !OPEN;
        }
        self.loaded.clear();
        self.loaded_bytes = 0;
        // Half of a vector's spare room is counted, since memory is only taken once it is touched.
        let records = (self.records.len() + self.records.capacity()) / 2 * size_of::<Record>();
        self.heap + records + self.index.allocation_size() + (self.changed.len() + self.free.len()) * size_of::<Slot>()
    }

    /// The key and value of each record that the next commit must hold. An empty value is a removal.
    pub(super) fn uncommitted(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let records = self.changed.iter().map(|&slot| &self.records[slot as usize]);
        records.filter(|record| record.belongs_in_commit()).map(|record| (&*record.key, &*record.value))
    }

    /// The same for the other records that the disk lacks.
    pub(super) fn committed_but_unflushed(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let records = self.records.iter().filter(|record| record.flags & (UNFLUSHED | DIRTY) == UNFLUSHED);
        records.map(|record| (&*record.key, &*record.value))
    }

    /// Starts a new epoch. `committed` says whether a commit holds the last one's changes.
    pub(super) fn settle(&mut self, committed: bool) {
        for slot in std::mem::take(&mut self.changed) {
            let record = &mut self.records[slot as usize];
            let was_dirty = record.is(DIRTY);
            record.flags &= !(LISTED | DIRTY);
            if was_dirty && record.value.is_empty() && !record.is(ON_DISK) {
                self.forget(slot);
            } else if was_dirty && committed {
                record.flags |= COMMITTED;
            }
        }
    }

    /// The number of records on disk that a flush would make garbage of.
    pub(super) fn superseded(&self) -> u64 {
        self.records.iter().filter(|record| record.flags & (UNFLUSHED | ON_DISK) == UNFLUSHED | ON_DISK).count() as u64
    }

    /// Notes, after [`settle`](Self::settle), that the disk has all records.
    pub(super) fn flushed(&mut self) {
        for slot in 0..self.records.len() {
            let record = &mut self.records[slot];
            if record.is(UNFLUSHED) && record.value.is_empty() {
                self.forget(slot as Slot);
            } else if record.is(UNFLUSHED) {
                record.flags = ON_DISK;
            }
        }
    }

    /// Drops all records, which `layers` has.
    pub(super) fn evict(&mut self, layers: &Arc<Layers>, place: u16) {
        *self = Self { cold: Some((layers.clone(), place)), ..Self::default() };
    }

    /// Applies a change of an earlier commit or, if `from_disk`, takes in a record that the disk has.
    pub(super) fn restore(&mut self, key: &[u8], value: &[u8], from_disk: bool) {
        let slot = self.unread(key);
        let record = &mut self.records[slot as usize];
        self.heap -= record.value_memory();
        record.value = value.to_vec();
        self.heap += record.value_memory();
        record.flags |= if from_disk { ON_DISK } else { COMMITTED | UNFLUSHED };
        if value.is_empty() && !record.is(ON_DISK) {
            self.forget(slot);
        }
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn in_memory(&self, key: &[u8], hash: u32) -> Option<Slot> {
        let same = |&(slot, other): &(Slot, u32)| other == hash && equal(self.key(slot), key);
        self.index.find(spread(hash), same).map(|&(slot, _)| slot)
    }

    #[inline]
    fn lookup(&mut self, key: &[u8], hash: u32) -> Result<Option<Slot>> {
        match self.in_memory(key, hash) {
            None if self.cold.is_some() => self.load(key, hash),
            found => Ok(found),
        }
    }

    /// The slot of a key whose value is about to be replaced.
    #[inline]
    fn unread(&mut self, key: &[u8]) -> Slot {
        let hash = self.hash(key);
        self.in_memory(key, hash).unwrap_or_else(|| {
            let (slot, cold) = (self.insert(key, hash), self.cold.as_ref());
            if cold.is_some_and(|(layers, place)| layers.may_have(*place, key)) {
                self.records[slot as usize].flags |= ON_DISK;
            }
            slot
        })
    }

    fn load(&mut self, key: &[u8], hash: u32) -> Result<Option<Slot>> {
        let found = self.cold.as_ref().map(|(layers, place)| layers.get(*place, key)).transpose()?;
        let Some(value) = found.flatten() else { return Ok(None) };
        let slot = self.insert(key, hash);
        let record = &mut self.records[slot as usize];
        (record.value, record.flags) = (value, record.flags | ON_DISK);
        self.heap += record.value_memory();
        self.loaded_bytes += record.value_memory();
        self.loaded.push(slot);
        Ok(Some(slot))
    }

    fn insert(&mut self, key: &[u8], hash: u32) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.records.push(Record::default());
            (self.records.len() - 1) as Slot
        });
        let record = &mut self.records[slot as usize];
        (record.key, record.hash) = (SmallVec::from_slice(key), hash);
        self.heap += record.key_memory();
        self.index.insert_unique(spread(hash), (slot, hash), |&(_, hash)| spread(hash));
        slot
    }

    fn forget(&mut self, slot: Slot) {
        let record = &mut self.records[slot as usize];
        if let Ok(entry) = self.index.find_entry(spread(record.hash), |&(other, _)| other == slot) {
            entry.remove();
            self.heap -= record.key_memory() + if record.is(OPEN) { 0 } else { record.value_memory() };
            *record = Record { flags: record.flags & LISTED, ..Record::default() };
            self.free.push(slot);
        }
    }
}
