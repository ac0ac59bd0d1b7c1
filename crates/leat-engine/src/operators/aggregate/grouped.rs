//! One row for each key: updated as the group changes, or emitted once when it is complete.

use leat_core::time::{AT_END, END};
use leat_core::{Batch, Result};
use leat_state::codec::Rows;
use leat_state::tables::{Expiry, Slot, Tables, TimeIndex, ValueTable};

use super::Partials;
use super::cell::ROWS;
use super::groups::Groups;
use super::intake::Intake;
use super::results::Results;
use crate::operators::{Keyed, Out, Touched};

pub(super) struct Grouped {
    intake: Intake,
    groups: Groups,
    results: Results,
    updating: bool,
    /// If not updating, each group's key under the time that closes it.
    timers: TimeIndex,
    /// If updating, the groups that changed since they were last emitted.
    touched: Touched,
    /// Their cells at that moment; empty for those that did not exist.
    before: Rows,
    expiry: Option<Expiry>,
}

impl Grouped {
    pub fn new(intake: Intake, groups: Groups, results: Results, updating: bool, expiry: Option<Expiry>) -> Self {
        Self {
            intake,
            groups,
            results,
            updating,
            timers: TimeIndex::default(),
            touched: Touched::default(),
            before: Rows::default(),
            expiry,
        }
    }

    #[inline]
    fn open(&mut self, key: &[u8], closes: i64) -> Result<Slot> {
        let (slot, is_new) = self.groups.open(key)?;
        self.expiry.iter_mut().try_for_each(|expiry| expiry.touch(key))?;
        if !self.updating && is_new {
            self.timers.schedule(closes, &[key])?;
        } else if self.updating && self.touched.insert(slot) {
            self.before.push(if is_new { &[] } else { self.groups.cells.value(slot) });
        }
        Ok(slot)
    }

    fn after_input(&mut self, out: Out<'_>) -> Result<()> {
        self.expiry.iter_mut().try_for_each(Expiry::seal)?;
        if self.touched.is_full(self.before.size()) { self.flush(out) } else { self.timers.seal() }
    }

    fn has_row(&self, cell: &[u8]) -> bool {
        !cell.is_empty() && (ROWS.get(cell) > 0 || self.intake.is_global())
    }
}

impl Keyed for Grouped {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], out: Out<'_>) -> Result<()> {
        let arrivals = self.intake.admit(&batch)?;
        let mut slots = Vec::with_capacity(batch.len());
        for (key, &closes) in arrivals.keys.iter().zip(&arrivals.times) {
            slots.push(self.open(key, closes)?);
        }
        self.groups.update(&arrivals.batch, &slots)?;
        self.after_input(out)
    }

    fn merge(&mut self, partials: Partials, out: Out<'_>) -> Result<()> {
        for (row, key) in partials.keys.iter().enumerate() {
            let slot = self.open(key, partials.times[row])?;
            self.groups.merge_cell(slot, partials.cells.get(row))?;
        }
        self.after_input(out)
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        if watermarks[0] == END && self.intake.is_global() {
            self.open(&[], AT_END)?;
            self.after_input(out)?;
        }
        while !self.results.is_full()
            && let Some(due) = self.timers.pop(watermarks[0])?
        {
            for key in due.notes() {
                let (slot, _) = self.groups.open(key)?;
                let cell = self.groups.cells.value(slot);
                if self.has_row(cell) {
                    self.results.push(key, cell, 1);
                }
                self.groups.remove(slot)?;
            }
        }
        self.results.emit(&self.groups.calls, out)?;
        self.timers.is_due(watermarks[0])
    }

    fn expire(&mut self, now: i64, out: Out<'_>) -> Result<bool> {
        let Some((keys, more)) = Expiry::expired(&mut self.expiry, now)? else { return Ok(false) };
        self.flush(out)?;
        for key in keys.iter() {
            self.groups.remove_key(key)?;
        }
        Ok(more)
    }

    fn flush(&mut self, out: Out<'_>) -> Result<()> {
        for (place, slot) in self.touched.take().into_iter().enumerate() {
            let (key, before, after) =
                (self.groups.cells.key(slot), self.before.get(place), self.groups.cells.value(slot));
            match (self.has_row(before), self.has_row(after)) {
                (true, true) => self.results.push_update(key, before, after),
                (true, false) => self.results.push(key, before, -1),
                (false, true) => self.results.push(key, after, 1),
                (false, false) => {}
            }
            if !self.has_row(after) {
                self.groups.remove(slot)?;
            }
            if self.results.is_full() {
                self.results.emit(&self.groups.calls, out)?;
            }
        }
        self.before = Rows::default();
        self.results.emit(&self.groups.calls, out)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest()
    }
}

impl Tables for Grouped {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.groups.tables(all);
        self.timers.tables(all);
        self.expiry.tables(all);
    }
}
