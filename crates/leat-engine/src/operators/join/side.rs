//! The rows that one input of a join keeps.
//!
//! An entry's name is the row's time, if the side has one, and then its arrival number or, on
//! updating input, its fingerprint. Its value is the number of copies (on updating input), the
//! number of partners (if rows are emitted alone), and the row.

use leat_core::time::AT_END;
use leat_core::{BATCH_ROWS, Result};
use leat_state::codec::{fingerprint, time_bytes, time_of, word};
use leat_state::tables::{Cursor, EntryTable, Expiry, Position, Tables, TimeIndex, ValueTable};
use smallvec::SmallVec;

use super::output::Singles;
use crate::graph::{Join, JoinKind, JoinSide, Stream};
use crate::operators::{Columns, counted};

/// Where nothing is emitted on expiry, deadlines are rounded up by these bits so that rows share them.
const COARSE: i64 = 1023;

pub(super) struct Side {
    pub spec: JoinSide,
    pub keys: Columns,
    /// The columns that the output or the condition needs.
    pub kept: Columns,
    /// See [`strict_columns`](super::strict_columns).
    pub strict: Vec<usize>,
    /// Whether the other side's watermark frees its rows.
    pub expires: bool,
    /// Whether a row without a partner is held back until it can get none.
    pub defers: bool,
    /// Each row's name and then its key. Only for a side whose rows no timer frees.
    expiry: Option<Expiry>,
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
    pub fn new(
        join: &Join,
        side: usize,
        inputs: [&Stream; 2],
        kept: &[usize],
        defers: bool,
        expiry: Option<Expiry>,
    ) -> Self {
        let shown = match (join.kind, side) {
            (JoinKind::Full, _) | (JoinKind::Left | JoinKind::Anti, 0) | (JoinKind::Right, 1) => [true, false],
            (JoinKind::Semi, 0) => [false, true],
            (JoinKind::Mark, 0) => [true, true],
            _ => [false, false],
        };
        let expires = super::expires(join, side, inputs);
        Self {
            spec: join.sides[side].clone(),
            keys: Columns::key(inputs[side], &join.sides[side].keys),
            kept: Columns::plain(inputs[side], kept),
            strict: super::strict_columns(join, side),
            expires,
            defers,
            expiry: expiry.filter(|_| !(expires || (defers && shown[0]))),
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
    pub fn add_partner(&mut self, at: Position, weight: i64, changed: &mut Singles) {
        if !self.emits_alone() {
            return;
        }
        let (start, before) = (self.row_start(), self.partners(self.rows.entry(at).1));
        // Where partners are never lost, only the first matters, and the page need not be written again.
        if self.defers && before > 0 {
            return;
        }
        self.rows.value_mut(at)[start - 8..start].copy_from_slice(&(before + weight).to_le_bytes());
        let (had, has, value) = (before > 0, before + weight > 0, self.rows.entry(at).1);
        if had != has && self.shows(had) && !self.defers {
            changed.push(&value[start..], -self.copies(value), had);
        }
        if had != has && self.shows(has) {
            changed.push(&value[start..], self.copies(value), has);
        }
    }

    /// Keeps a row, or takes back one that was kept.
    #[inline]
    pub fn keep(&mut self, key: &[u8], row: &[u8], arrival: &Arrival, deadline: i64) -> Result<()> {
        let mut name: SmallVec<[u8; 24]> = SmallVec::new();
        name.extend_from_slice(arrival.time.map(time_bytes).as_ref().map_or(&[], |time| time));
        let partners = arrival.partners.to_le_bytes();
        let partners = if self.emits_alone() { &partners[..] } else { &[] };
        let root = self.rows.root(key)?;
        if self.append_only {
            name.extend_from_slice(&arrival.number.to_be_bytes());
            let emits_on_expiry = self.defers && self.shows(false) && arrival.partners == 0;
            if emits_on_expiry || self.expires {
                self.timers.schedule(
                    if emits_on_expiry { deadline } else { (deadline | COARSE).min(AT_END) },
                    &[&name, key],
                )?;
            }
            self.rows.add(root, &name, &[partners, row])?;
        } else {
            name.extend_from_slice(&fingerprint(row));
            counted::add(&mut self.rows, root, &name, &[partners, row], arrival.weight)?;
            self.rows.release(root);
        }
        self.expiry.iter_mut().try_for_each(|expiry| expiry.touch(&[&name, key].concat()))
    }

    /// Moves new timers into the state.
    pub fn seal(&mut self) -> Result<()> {
        self.expiry.iter_mut().try_for_each(Expiry::seal)?;
        self.timers.seal()
    }

    /// Lets a scan of a large key free what it has read.
    pub fn shed(&mut self, cursor: &Cursor) {
        self.rows.shed(cursor);
    }

    /// Frees about a batch of the rows that `watermark` has passed, and returns whether more are left.
    pub fn pass(&mut self, watermark: i64, unmatched: &mut Singles) -> Result<bool> {
        let mut freed = 0;
        while freed < BATCH_ROWS
            && let Some(due) = self.timers.pop(watermark)?
        {
            due.notes().inspect(|_| freed += 1).try_for_each(|note| self.free(note, unmatched))?;
        }
        self.timers.is_due(watermark)
    }

    /// The same for the rows that have outlived their time to live, of which none is held back.
    pub fn expire(&mut self, now: i64) -> Result<bool> {
        let Some((notes, more)) = Expiry::expired(&mut self.expiry, now)? else { return Ok(false) };
        notes.iter().try_for_each(|note| self.free(note, &mut Singles::default())).map(|()| more)
    }

    /// Frees the row whose name and key `note` holds.
    #[inline]
    fn free(&mut self, note: &[u8], unmatched: &mut Singles) -> Result<()> {
        let (name, key) =
            note.split_at(if self.spec.time.is_some() { 8 } else { 0 } + if self.append_only { 8 } else { 16 });
        let root = self.rows.root(key)?;
        let cursor = self.rows.seek(root, name)?;
        if let Some(value) = cursor.hit().map(|at| self.rows.entry(at).1) {
            if self.defers && self.shows(false) && self.partners(value) == 0 {
                unmatched.push(&value[self.row_start()..], 1, false);
            }
            self.rows.delete(cursor);
        }
        self.rows.release(root);
        Ok(())
    }

    #[inline]
    fn row_start(&self) -> usize {
        8 * (usize::from(!self.append_only) + usize::from(self.emits_alone()))
    }

    #[inline]
    fn copies(&self, value: &[u8]) -> i64 {
        if self.append_only { 1 } else { counted::copies(value) }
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
        self.expiry.tables(all);
    }
}
