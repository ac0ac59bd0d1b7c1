//! The time index.

use std::collections::BTreeMap;

use leat_core::Result;

use super::{EntryTable, Tables, ValueTable};
use crate::codec::{time_bytes, time_of, word};

/// The size at which a deadline's notes go on in another entry.
const ENTRY_BYTES: usize = 16 << 10;

/// Notes to hand back when the watermark passes their deadlines.
///
/// Notes with one deadline share an entry, so a note costs little more than its bytes. None can be
/// withdrawn: an operator checks each against its other state when it falls due.
#[derive(Default)]
pub struct TimeIndex {
    entries: EntryTable,
    /// Notes that are not yet in `entries`.
    open: BTreeMap<i64, Vec<u8>>,
}

/// Some of the notes of one deadline.
pub struct Due {
    /// The deadline.
    pub time: i64,
    notes: Vec<u8>,
}

impl TimeIndex {
    /// Adds the note that is `parts` joined. Call [`seal`](Self::seal) before the next cut.
    #[inline]
    pub fn schedule(&mut self, time: i64, parts: &[&[u8]]) -> Result<()> {
        let notes = self.open.entry(time).or_default();
        notes.extend_from_slice(&(parts.iter().map(|part| part.len() as u32).sum::<u32>()).to_le_bytes());
        parts.iter().for_each(|part| notes.extend_from_slice(part));
        if notes.len() >= ENTRY_BYTES { self.seal() } else { Ok(()) }
    }

    /// Moves new notes into the state.
    pub fn seal(&mut self) -> Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        let (root, first) = (self.entries.root(&[])?, self.entries.sequence(self.open.len())?);
        for (number, (time, notes)) in (first..).zip(std::mem::take(&mut self.open)) {
            self.entries.add(root, [time_bytes(time), number.to_be_bytes()].as_flattened(), &[&notes])?;
        }
        Ok(())
    }

    /// The earliest deadline.
    pub fn earliest(&mut self) -> Result<Option<i64>> {
        let open = self.open.keys().next().copied();
        let Some(root) = self.entries.find(&[])? else { return Ok(open) };
        let mut cursor = self.entries.first(root)?;
        let sealed = self.entries.peek(&mut cursor)?.map(|at| time_of(self.entries.entry(at).0));
        Ok(open.into_iter().chain(sealed).min())
    }

    /// Whether `watermark` has passed any deadline.
    pub fn is_due(&mut self, watermark: i64) -> Result<bool> {
        Ok(self.earliest()?.is_some_and(|time| time < watermark))
    }

    /// Removes and returns the earliest notes, if `watermark` has passed them.
    pub fn pop(&mut self, watermark: i64) -> Result<Option<Due>> {
        if !self.is_due(watermark)? {
            return Ok(None);
        }
        self.seal()?;
        let root = self.entries.root(&[])?;
        let mut cursor = self.entries.first(root)?;
        let due = self.entries.peek(&mut cursor)?.map(|at| {
            let (name, notes) = self.entries.entry(at);
            Due { time: time_of(name), notes: notes.to_vec() }
        });
        self.entries.delete(cursor);
        self.entries.release(root);
        Ok(due)
    }
}

impl Due {
    /// The notes, in the order in which they were scheduled.
    pub fn notes(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.notes[..];
        std::iter::from_fn(move || {
            let len = u32::from_le_bytes(word(rest.get(..4)?, 0)) as usize;
            let (note, later) = rest[4..].split_at(len);
            rest = later;
            Some(note)
        })
    }
}

impl Tables for TimeIndex {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        assert!(self.open.is_empty(), "a time index is sealed before a cut");
        self.entries.tables(all);
    }
}
