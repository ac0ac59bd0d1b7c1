//! One task's named state. All states share the tables, so that a later job can declare more.

use std::ops::Bound;

use leat_core::Result;
use leat_state::codec::word;
use leat_state::tables::{EntryTable, Expiry, Slot, Tables, ValueTable};
use smallvec::SmallVec;

/// One named state.
#[derive(Clone, Copy, Debug)]
pub struct StateId {
    /// Stands for its name.
    pub number: u32,
    /// How many milliseconds a key is kept after it was last written.
    pub time_to_live: Option<i64>,
}

/// For each state and key, either a value or ordered entries.
pub struct KeyedStore {
    /// These two are keyed by a state's number and then the key.
    values: ValueTable,
    entries: EntryTable,
    /// For each state, its keys in order.
    keys: EntryTable,
    expiry: Option<Expiry>,
    now: i64,
}

impl StateId {
    #[inline]
    fn record(self, key: &[u8]) -> SmallVec<[u8; 64]> {
        let mut record = SmallVec::from_slice(&self.number.to_be_bytes());
        record.extend_from_slice(key);
        record
    }
}

/// Returns whether that left `key` without entries.
pub(super) fn remove_entry(table: &mut EntryTable, key: &[u8], name: &[u8]) -> Result<bool> {
    let Some(root) = table.find(key)? else { return Ok(false) };
    table.remove(root, name)?;
    let is_empty = table.count(root) == 0;
    table.release(root);
    Ok(is_empty)
}

impl KeyedStore {
    pub(super) fn new() -> Self {
        let (values, entries, keys) = Default::default();
        Self { values, entries, keys, expiry: Some(Expiry::new(0)), now: 0 }
    }

    /// A key's value.
    #[inline]
    pub fn value(&mut self, state: StateId, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.values.find(&state.record(key))?.map(|slot| self.values.value(slot)))
    }

    /// Replaces a key's value with what `change` leaves in `room`, which must not be empty.
    #[inline]
    pub fn update<T>(
        &mut self,
        state: StateId,
        key: &[u8],
        room: &mut Vec<u8>,
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        let record = state.record(key);
        let found = self.values.find(&record)?;
        room.clear();
        let result = change(found.map(|slot| self.values.value(slot)), room)?;
        let slot = found.map_or_else(|| self.values.slot(&record), Ok)?;
        room.clone_into(self.values.write(slot));
        self.written(state, &record, found.is_none())?;
        Ok(result)
    }

    /// Removes a key's value or entries.
    pub fn clear(&mut self, state: StateId, key: &[u8]) -> Result<()> {
        let record = state.record(key);
        if let Some(slot) = self.values.find(&record)? {
            self.values.remove(slot);
        }
        self.entries.clear_key(&record)?;
        self.unlist(state, key)
    }

    /// The value of one of a key's entries.
    pub fn entry(&mut self, state: StateId, key: &[u8], name: &[u8]) -> Result<Option<&[u8]>> {
        let Some(root) = self.entries.find(&state.record(key))? else { return Ok(None) };
        Ok(self.entries.seek(root, name)?.hit().map(|at| self.entries.entry(at).1))
    }

    /// Adds or replaces an entry.
    pub fn put_entry(&mut self, state: StateId, key: &[u8], name: &[u8], value: &[u8]) -> Result<()> {
        let root = self.root(state, key)?;
        self.entries.remove(root, name)?;
        self.entries.add(root, name, &[value])
    }

    /// Adds an entry after all that were added this way.
    pub fn push_entry(&mut self, state: StateId, key: &[u8], value: &[u8]) -> Result<()> {
        let (name, root) = (self.entries.sequence(1)?.to_be_bytes(), self.root(state, key)?);
        self.entries.add(root, &name, &[value])
    }

    /// Removes an entry, if it is there.
    pub fn remove_entry(&mut self, state: StateId, key: &[u8], name: &[u8]) -> Result<()> {
        if remove_entry(&mut self.entries, &state.record(key), name)? { self.unlist(state, key) } else { Ok(()) }
    }

    /// The number of a key's entries.
    pub fn count(&mut self, state: StateId, key: &[u8]) -> Result<u64> {
        Ok(self.entries.find(&state.record(key))?.map_or(0, |root| self.entries.count(root)))
    }

    /// The name and value of a key's first entry from a name on.
    pub fn next_entry(&mut self, state: StateId, key: &[u8], from: Bound<&[u8]>) -> Result<Option<(&[u8], &[u8])>> {
        self.entries.shed_all();
        first_from(&mut self.entries, &state.record(key), from)
    }

    /// The state's first key from a key on. A walk by this holds little of the disk in memory.
    pub fn next_key(&mut self, state: StateId, from: Bound<&[u8]>) -> Result<Option<&[u8]>> {
        self.values.shed(|_| false);
        self.keys.shed_all();
        Ok(first_from(&mut self.keys, &state.number.to_be_bytes(), from)?.map(|(key, _)| key))
    }

    /// Whether it differs from what the last cut saw.
    pub(crate) fn has_changes(&self) -> bool {
        self.values.has_changes() || self.entries.has_changes()
    }

    pub(super) fn now(&self) -> i64 {
        self.now
    }

    /// Sets the clock, and drops about a batch of the keys that have expired. Returns whether more have.
    pub(super) fn expire(&mut self, now: i64) -> Result<bool> {
        self.now = now;
        let Some((records, more)) = Expiry::expired(&mut self.expiry, now)? else { return Ok(false) };
        for record in records.iter() {
            self.clear(StateId { number: u32::from_be_bytes(word(record, 0)), time_to_live: None }, &record[4..])?;
        }
        Ok(more)
    }

    pub(super) fn seal(&mut self) -> Result<()> {
        self.expiry.iter_mut().try_for_each(Expiry::seal)
    }

    /// The root of a key that is about to get an entry.
    fn root(&mut self, state: StateId, key: &[u8]) -> Result<Slot> {
        let record = state.record(key);
        let root = self.entries.root(&record)?;
        self.written(state, &record, self.entries.count(root) == 0)?;
        Ok(root)
    }

    #[inline]
    fn written(&mut self, state: StateId, record: &[u8], is_new: bool) -> Result<()> {
        if is_new {
            let root = self.keys.root(&record[..4])?;
            self.keys.add(root, &record[4..], &[])?;
        }
        match (&mut self.expiry, state.time_to_live) {
            (Some(expiry), Some(time_to_live)) => expiry.touch_until(record, Expiry::deadline(self.now, time_to_live)),
            _ => Ok(()),
        }
    }

    fn unlist(&mut self, state: StateId, key: &[u8]) -> Result<()> {
        remove_entry(&mut self.keys, &state.number.to_be_bytes(), key).map(drop)
    }
}

fn first_from<'a>(table: &'a mut EntryTable, key: &[u8], from: Bound<&[u8]>) -> Result<Option<(&'a [u8], &'a [u8])>> {
    let Some(root) = table.find(key)? else { return Ok(None) };
    let mut cursor = match from {
        Bound::Included(name) | Bound::Excluded(name) => table.seek(root, name)?,
        Bound::Unbounded => table.first(root)?,
    };
    if matches!(from, Bound::Excluded(_)) && cursor.hit().is_some() {
        table.next(&mut cursor)?;
    }
    Ok(table.peek(&mut cursor)?.map(|at| table.entry(at)))
}

impl Tables for KeyedStore {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.push(&mut self.values);
        self.entries.tables(all);
        self.keys.tables(all);
        self.expiry.tables(all);
    }
}
