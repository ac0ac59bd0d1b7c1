//! Hopping and cumulating windows. A row is added to one slice, and a window is merged from its slices.
//!
//! A slice is stored under its opening, and a window under its closing. Both are instants.

use leat_core::{Batch, Result};
use leat_state::codec::{time_bytes, time_of};
use leat_state::tables::{EntryTable, Slot, Tables, TimeIndex, ValueTable};

use super::Partials;
use super::groups::Groups;
use super::intake::{Intake, SLICE_BYTES};
use super::results::Results;
use crate::graph::Windows;
use crate::operators::{Keyed, Out};

/// The name of the entry, before all slices, that holds the end of the key's next window.
const NEXT_END: &[u8] = b"";

pub(super) struct Sliced {
    intake: Intake,
    windows: Windows,
    /// A group for each key and slice.
    groups: Groups,
    /// For each key, the slices that have groups, as those groups' keys end.
    slices: EntryTable,
    /// Keys, under the deadline of a window. Only the note for the key's next window counts.
    timers: TimeIndex,
    results: Results,
}

impl Sliced {
    pub fn new(intake: Intake, groups: Groups, results: Results, windows: Windows) -> Self {
        Self { intake, windows, groups, slices: EntryTable::default(), timers: TimeIndex::default(), results }
    }

    #[inline]
    fn open(&mut self, group: &[u8], slice: i64) -> Result<Slot> {
        let (slot, is_new) = self.groups.open(group)?;
        if is_new {
            let (key, name) = group.split_at(group.len() - SLICE_BYTES);
            let end = self.windows.closing(self.windows.grid.end_after(self.windows.local(slice)));
            let root = self.slices.root(key)?;
            self.slices.add(root, name, &[])?;
            if self.next_end(root)?.is_none_or(|next| end < next) {
                self.await_window(root, key, end)?;
            }
        }
        Ok(slot)
    }

    fn next_end(&mut self, root: Slot) -> Result<Option<i64>> {
        Ok(self.slices.seek(root, NEXT_END)?.hit().map(|at| time_of(self.slices.entry(at).1)))
    }

    fn await_window(&mut self, root: Slot, key: &[u8], end: i64) -> Result<()> {
        let cursor = self.slices.seek(root, NEXT_END)?;
        match cursor.hit() {
            Some(at) => self.slices.value_mut(at).copy_from_slice(&time_bytes(end)),
            None => self.slices.insert(cursor, NEXT_END, &[&time_bytes(end)])?,
        }
        self.timers.schedule(end - 1, &[key])
    }

    /// Emits a key's next window, and drops what no later window needs.
    fn close(&mut self, root: Slot, key: &[u8], closing: i64) -> Result<()> {
        let (grid, end) = (self.windows.grid, self.windows.end_of(closing));
        let (start, next_end) = (grid.start_of(end), grid.end_after(end));
        let (mut group, mut parts, mut beyond) = (key.to_vec(), Vec::new(), None);
        let mut cursor = self.slices.seek(root, &[0])?;
        while let Some(at) = self.slices.next(&mut cursor)? {
            let name = self.slices.entry(at).0;
            let slice = self.windows.local(time_of(&name[1..]));
            if slice >= end {
                beyond = Some(slice);
                break;
            }
            group.splice(key.len().., name.iter().copied());
            parts.push((slice, self.groups.cells.slot(&group)?));
        }
        // The first slice can take the others if no later window needs it without them.
        let next_start = grid.start_of(next_end);
        let in_place = parts.len() == 1 || parts[0].0 < next_start || next_start == start;
        let whole = if in_place { parts[0].1 } else { self.groups.open(key)?.0 };
        for &(_, slot) in parts.iter().filter(|(_, slot)| *slot != whole) {
            self.groups.merge(whole, slot)?;
        }
        self.results.push_window(key, self.groups.cells.value(whole), self.windows.opening(start), closing);
        if !in_place {
            self.groups.remove(whole)?;
        }
        let mut goes_on = false;
        for (slice, slot) in parts {
            if slice < next_start || (next_start == start && slot != whole) {
                let cursor = self.slices.seek(root, &self.groups.cells.key(slot)[key.len()..])?;
                self.slices.delete(cursor);
                self.groups.remove(slot)?;
            } else {
                goes_on = true;
            }
        }
        match if goes_on { Some(next_end) } else { beyond.map(|slice| grid.end_after(slice)) } {
            Some(end) => self.await_window(root, key, self.windows.closing(end)),
            None => self.slices.clear(root),
        }
    }
}

impl Keyed for Sliced {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], _: Out<'_>) -> Result<()> {
        let arrivals = self.intake.admit(&batch)?;
        let groups = arrivals.keys.iter().zip(&arrivals.times);
        let slots = groups.map(|(group, &slice)| self.open(group, slice)).collect::<Result<Vec<_>>>()?;
        self.groups.update(&arrivals.batch, &slots)?;
        self.timers.seal()
    }

    fn merge(&mut self, partials: Partials, _: Out<'_>) -> Result<()> {
        for (row, group) in partials.keys.iter().enumerate() {
            let slot = self.open(group, partials.times[row])?;
            self.groups.merge_cell(slot, partials.cells.get(row))?;
        }
        self.timers.seal()
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        while !self.results.is_full()
            && let Some(due) = self.timers.pop(watermarks[0])?
        {
            for key in due.notes() {
                if let Some(root) = self.slices.find(key)?
                    && self.next_end(root)? == Some(due.time + 1)
                {
                    self.close(root, key, due.time + 1)?;
                }
            }
        }
        self.timers.seal()?;
        self.results.emit(&self.groups.calls, out)?;
        self.timers.is_due(watermarks[0])
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest()
    }
}

impl Tables for Sliced {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.groups.tables(all);
        self.slices.tables(all);
        self.timers.tables(all);
    }
}
