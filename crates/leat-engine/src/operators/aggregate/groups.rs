//! The running results of a set of groups.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use leat_core::{Batch, Result};
use leat_state::tables::{EntryTable, Slot, Tables, ValueTable};

use super::accumulators::{Events, Selection};
use super::calls::{Calls, Feed};
use super::cell::ROWS;
use super::set::{SetFeed, Target};

pub(super) struct Groups {
    pub calls: Arc<Calls>,
    pub cells: ValueTable,
    /// One table for each of the calls' sets, under the same keys as the cells.
    sets: Vec<EntryTable>,
}

/// A batch, in the forms that the calls read.
pub(super) struct Input {
    direct: Vec<Feed>,
    sets: Vec<SetFeed>,
    weights: Option<ScalarBuffer<i64>>,
}

impl Groups {
    pub fn new(calls: impl Into<Arc<Calls>>) -> Self {
        let calls: Arc<Calls> = calls.into();
        Self { sets: calls.sets.iter().map(|_| EntryTable::default()).collect(), cells: ValueTable::default(), calls }
    }

    /// The group with `key`, and whether this call made it.
    #[inline]
    pub fn open(&mut self, key: &[u8]) -> Result<(Slot, bool)> {
        let slot = self.cells.slot(key)?;
        let cell = self.cells.write(slot);
        let is_new = cell.is_empty();
        if is_new {
            cell.clone_from(&self.calls.blank);
        }
        Ok((slot, is_new))
    }

    pub fn input(&self, batch: &Batch) -> Result<Input> {
        let Calls { members, direct, sets, .. } = &*self.calls;
        Ok(Input {
            direct: direct.iter().map(|&member| members[member].feed(batch)).collect::<Result<_>>()?,
            sets: sets.iter().map(|set| set.feed(members, batch)).collect::<Result<_>>()?,
            weights: batch.weights.clone(),
        })
    }

    /// Adds each row of the batch to the group in its slot.
    pub fn update(&mut self, batch: &Batch, slots: &[Slot]) -> Result<()> {
        self.update_rows(&self.input(batch)?, slots, 0..batch.len())
    }

    pub fn update_rows(&mut self, input: &Input, slots: &[Slot], rows: Range<usize>) -> Result<()> {
        let (calls, cells, weights) = (&self.calls.members[..], &mut self.cells, input.weights.as_deref());
        let select = |live| Selection::Range { rows: rows.clone(), live, weights };
        Events { cells, slots, rows: select(None) }.for_each(|cell, _, weight| ROWS.add(cell, weight));
        for (&member, feed) in self.calls.direct.iter().zip(&input.direct) {
            calls[member]
                .accumulator
                .update(&feed.argument, Events { cells, slots, rows: select(feed.live.as_ref()) })?;
        }
        for ((set, entries), feed) in self.calls.sets.iter().zip(&mut self.sets).zip(&input.sets) {
            set.update(Target { calls, cells, entries }, feed, slots, rows.clone(), weights)?;
        }
        Ok(())
    }

    /// Adds a cell to a group, apart from the calls that have sets.
    #[inline]
    pub fn merge_cell(&mut self, slot: Slot, later: &[u8]) -> Result<()> {
        let cell = self.cells.write(slot);
        ROWS.add(cell, ROWS.get(later));
        self.calls.direct.iter().try_for_each(|&member| self.calls.members[member].accumulator.merge(cell, later))
    }

    /// Adds all that the group `later` holds to the group in `slot`.
    pub fn merge(&mut self, slot: Slot, later: Slot) -> Result<()> {
        let cell = smallvec::SmallVec::<[u8; 128]>::from_slice(self.cells.value(later));
        self.merge_cell(slot, &cell)?;
        let (calls, cells) = (&self.calls.members[..], &mut self.cells);
        for (set, entries) in self.calls.sets.iter().zip(&mut self.sets) {
            if let Some(feed) = set.contents(calls, entries, cells.key(later))? {
                set.update(Target { calls, cells, entries }, &feed, &vec![slot; feed.len()], 0..feed.len(), None)?;
            }
        }
        Ok(())
    }

    pub fn remove_key(&mut self, key: &[u8]) -> Result<()> {
        self.cells.find(key)?.map_or(Ok(()), |slot| self.remove(slot))
    }

    pub fn remove(&mut self, slot: Slot) -> Result<()> {
        self.sets.iter_mut().try_for_each(|entries| entries.clear_key(self.cells.key(slot)))?;
        self.cells.remove(slot);
        Ok(())
    }
}

impl Tables for Groups {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.push(&mut self.cells);
        self.sets.iter_mut().for_each(|set| set.tables(all));
    }
}
