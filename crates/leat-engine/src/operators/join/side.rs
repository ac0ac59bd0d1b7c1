//! The rows that one input of a join keeps.
//!
//! An entry's name is the row's time, if the side has one, and then its arrival number or, on
//! updating input, its fingerprint. Its value is the number of copies (on updating input), the
//! number of partners (if rows are emitted alone), and the row.

use leat_core::time::AT_END;
use leat_core::{BATCH_ROWS, Result};
use leat_state::codec::{fingerprint, time_bytes, time_of, word};
use leat_state::tables::{Cursor, EntryTable, Position, Tables, TimeIndex, ValueTable};
use smallvec::SmallVec;

use super::output::Singles;
use crate::graph::{Join, JoinKind, JoinSide, Stream};
use crate::operators::Columns;

/// Where nothing is emitted on expiry, deadlines are rounded up by these bits so that rows share them.
const COARSE: i64 = 1023;

pub(super) struct Side {
    pub spec: JoinSide,
    pub keys: Columns,
    /// The columns that the output or the condition needs.
    pub kept: Columns,
    pub expires: bool,
    /// Each row's name and then its key, under the time at which it expires.
    pub timers: TimeIndex,
    rows: EntryTable,
    append_only: bool,
    /// Whether a row is emitted alone when it has no partner, and when it has one.
    shown: [bool; 2],
}

pub(super) struct Arrival {
    pub number: u64,
    pub time: Option<i64>,
    pub weight: i64,
    pub partners: i64,
}

impl Side {
    pub fn new(join: &Join, side: usize, inputs: [&Stream; 2], kept: &[usize]) -> Self {
        let shown = match (join.kind, side) {
            (JoinKind::Full, _) | (JoinKind::Left | JoinKind::Anti, 0) | (JoinKind::Right, 1) => [true, false],
            (JoinKind::Semi, 0) => [false, true],
            (JoinKind::Mark, 0) => [true, true],
            _ => [false, false],
        };
        Self {
            spec: join.sides[side].clone(),
            keys: Columns::key(inputs[side], &join.sides[side].keys),
            kept: Columns::plain(inputs[side], kept),
            expires: super::expires(join, side, inputs),
            timers: TimeIndex::default(),
            rows: EntryTable::default(),
            append_only: inputs[side].append_only,
            shown,
        }
    }

    pub fn shows(&self, has_partner: bool) -> bool {
        self.shown[usize::from(has_partner)]
    }

    pub fn emits_alone(&self) -> bool {
        self.shown != [false; 2]
    }

    /// The first of `count` arrival numbers.
    pub fn arrivals(&mut self, count: usize) -> Result<u64> {
        self.rows.sequence(count)
    }

    /// A cursor at a key's first row from `earliest` on.
    #[inline]
    pub fn seek(&mut self, key: &[u8], earliest: Option<i64>) -> Result<Option<Cursor>> {
        let Some(root) = self.rows.find(key)? else { return Ok(None) };
        match earliest.filter(|_| self.spec.time.is_some()) {
            Some(earliest) => self.rows.seek(root, &time_bytes(earliest)).map(Some),
            None => self.rows.first(root).map(Some),
        }
    }

    /// The next row up to `latest`, with its place and its number of copies.
    #[inline]
    pub fn next(&mut self, cursor: &mut Cursor, latest: Option<i64>) -> Result<Option<(Position, i64, &[u8])>> {
        let Some(at) = self.rows.next(cursor)? else { return Ok(None) };
        let (name, value) = self.rows.entry(at);
        let in_range = self.spec.time.is_none() || latest.is_none_or(|latest| time_of(name) <= latest);
        Ok(in_range.then(|| (at, self.copies(value), &value[self.row_start()..])))
    }

    /// Counts a new or lost partner of a kept row, and notes what that changes in the output.
    #[inline]
    pub fn add_partner(&mut self, at: Position, weight: i64, defers: bool, changed: &mut Singles) {
        if !self.emits_alone() {
            return;
        }
        let (start, before) = (self.row_start(), self.partners(self.rows.entry(at).1));
        self.rows.value_mut(at)[start - 8..start].copy_from_slice(&(before + weight).to_le_bytes());
        let (had, has, value) = (before > 0, before + weight > 0, self.rows.entry(at).1);
        if had != has && self.shows(had) && !defers {
            changed.push(&value[start..], -self.copies(value), had);
        }
        if had != has && self.shows(has) {
            changed.push(&value[start..], self.copies(value), has);
        }
    }

    /// Keeps a row, or takes back one that was kept.
    #[inline]
    pub fn keep(&mut self, key: &[u8], row: &[u8], arrival: &Arrival, expiry: i64, defers: bool) -> Result<()> {
        let mut name: SmallVec<[u8; 24]> = SmallVec::new();
        name.extend_from_slice(arrival.time.map(time_bytes).as_ref().map_or(&[], |time| time));
        let partners = arrival.partners.to_le_bytes();
        let partners = if self.emits_alone() { &partners[..] } else { &[] };
        let root = self.rows.root(key)?;
        if self.append_only {
            name.extend_from_slice(&arrival.number.to_be_bytes());
            let emits_on_expiry = defers && self.shows(false) && arrival.partners == 0;
            if emits_on_expiry || self.expires {
                self.timers
                    .schedule(if emits_on_expiry { expiry } else { (expiry | COARSE).min(AT_END) }, &[&name, key])?;
            }
            return self.rows.add(root, &name, &[partners, row]);
        }
        name.extend_from_slice(&fingerprint(row));
        let cursor = self.rows.seek(root, &name)?;
        let copies = cursor.hit().map_or(0, |at| self.copies(self.rows.entry(at).1)) + arrival.weight;
        match cursor.hit() {
            Some(_) if copies == 0 => self.rows.delete(cursor),
            Some(at) => self.rows.value_mut(at)[..8].copy_from_slice(&copies.to_le_bytes()),
            None => self.rows.insert(cursor, &name, &[&copies.to_le_bytes(), partners, row])?,
        }
        self.rows.release(root);
        Ok(())
    }

    /// Frees about a batch of the rows that `watermark` has passed, and returns whether more are left.
    pub fn expire(&mut self, watermark: i64, mut unmatched: Option<&mut Singles>) -> Result<bool> {
        let (name_len, mut freed) = (if self.spec.time.is_some() { 16 } else { 8 }, 0);
        while freed < BATCH_ROWS
            && let Some(due) = self.timers.pop(watermark)?
        {
            for (name, key) in due.notes().map(|note| note.split_at(name_len)) {
                let root = self.rows.root(key)?;
                let cursor = self.rows.seek(root, name)?;
                if let Some(value) = cursor.hit().map(|at| self.rows.entry(at).1) {
                    if let Some(unmatched) =
                        unmatched.as_mut().filter(|_| self.shows(false) && self.partners(value) == 0)
                    {
                        unmatched.push(&value[self.row_start()..], 1, false);
                    }
                    self.rows.delete(cursor);
                }
                self.rows.release(root);
                freed += 1;
            }
        }
        self.timers.is_due(watermark)
    }

    #[inline]
    fn row_start(&self) -> usize {
        8 * (usize::from(!self.append_only) + usize::from(self.emits_alone()))
    }

    #[inline]
    fn copies(&self, value: &[u8]) -> i64 {
        if self.append_only { 1 } else { i64::from_le_bytes(word(value, 0)) }
    }

    #[inline]
    fn partners(&self, value: &[u8]) -> i64 {
        i64::from_le_bytes(word(value, self.row_start() - 8))
    }
}

impl Tables for Side {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.rows.tables(all);
        self.timers.tables(all);
    }
}
