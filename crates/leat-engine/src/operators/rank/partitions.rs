//! The rows of each partition, in order.
//!
//! An entry's name is the row's sort key and then a tiebreak. On append-only input the tiebreak is
//! the row's arrival number, and rows that can never lead again are dropped. On updating input it
//! is the row's fingerprint, every row is kept, and a count of its copies comes before it.

use leat_core::Result;
use leat_state::codec::{compare, fingerprint, word};
use leat_state::tables::{EntryTable, Position, Slot};

use super::leaders::Leaders;
use crate::graph::{Rank, Ranking};
use crate::operators::counted;

pub(super) struct Partitions {
    pub entries: EntryTable,
    append_only: bool,
    newest_first: bool,
    ranking: Ranking,
    last: u64,
}

/// How far a walk through a partition has got.
#[derive(Default)]
pub(super) struct Numbering {
    rows: u64,
    rank: u64,
    sort_key: Vec<u8>,
}

impl Numbering {
    /// The rank of the next row.
    #[inline]
    fn next(&mut self, ranking: Ranking, sort_key: &[u8]) -> u64 {
        self.rows += 1;
        if ranking == Ranking::RowNumber {
            self.rank = self.rows;
        } else if self.rows == 1 || sort_key != self.sort_key {
            self.rank = if ranking == Ranking::Rank { self.rows } else { self.rank + 1 };
            sort_key.clone_into(&mut self.sort_key);
        }
        self.rank
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.rows.to_le_bytes()[..], &self.rank.to_le_bytes(), &self.sort_key].concat()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        Self {
            rows: u64::from_le_bytes(word(bytes, 0)),
            rank: u64::from_le_bytes(word(bytes, 8)),
            sort_key: bytes[16..].to_vec(),
        }
    }
}

impl Partitions {
    pub fn new(spec: &Rank, append_only: bool) -> Self {
        let (newest_first, ranking, last) = (spec.newest_first, spec.ranking, spec.last.unwrap_or(u64::MAX));
        Self { entries: EntryTable::default(), append_only, newest_first, ranking, last }
    }

    #[inline]
    pub fn name(&self, sort_key: &[u8], row: &[u8], arrival: u64, name: &mut Vec<u8>) {
        sort_key.clone_into(name);
        match self.append_only {
            true => name.extend_from_slice(&if self.newest_first { !arrival } else { arrival }.to_be_bytes()),
            false => name.extend_from_slice(&fingerprint(row)),
        }
    }

    /// Whether a row with this name could ever be among the leaders.
    #[inline]
    pub fn admits(&mut self, root: Slot, name: &[u8]) -> Result<bool> {
        if !self.is_crowded(root) {
            return Ok(true);
        }
        let mut cursor = self.entries.last(root)?;
        let Some(at) = self.entries.peek(&mut cursor)? else { return Ok(false) };
        let last = self.entries.entry(at).0;
        Ok(match self.ranking {
            Ranking::RowNumber => compare(name, last).is_lt(),
            Ranking::Rank => self.sort_key(name) <= self.sort_key(last),
            Ranking::DenseRank => true,
        })
    }

    /// Adds a row that was admitted, or retracts one.
    #[inline]
    pub fn add(&mut self, root: Slot, name: &[u8], row: &[u8], weight: i64) -> Result<()> {
        if !self.append_only {
            return counted::add(&mut self.entries, root, name, &[row], weight);
        }
        if self.ranking == Ranking::RowNumber && self.is_crowded(root) {
            let cursor = self.entries.last(root)?;
            self.entries.delete(cursor);
        }
        // Only an upsert can be a retraction here, and the row that it deletes has just gone.
        if weight < 0 {
            return Ok(());
        }
        if !self.is_crowded(root) {
            return self.entries.add(root, name, &[row]);
        }
        self.entries.add(root, name, &[row])?;
        self.trim_ties(root)
    }

    /// Drops the rows beyond the last rank. Finding them takes a walk, so it is done only as often
    /// as the partition's size doubles, or while it is small.
    fn trim_ties(&mut self, root: Slot) -> Result<()> {
        let count = self.entries.count(root);
        if count > 32 && !count.is_power_of_two() {
            return Ok(());
        }
        let mut leaders = 0;
        self.walk(root, |_, _, _| leaders += 1)?;
        for _ in leaders..count {
            let cursor = self.entries.last(root)?;
            self.entries.delete(cursor);
        }
        Ok(())
    }

    /// Visits the name, row and rank of each leader, in order.
    #[inline]
    pub fn walk(&mut self, root: Slot, mut visit: impl FnMut(&[u8], &[u8], u64)) -> Result<()> {
        let (mut cursor, mut numbering) = (self.entries.first(root)?, Numbering::default());
        while let Some(at) = self.entries.next(&mut cursor)?
            && self.number(at, &mut numbering, &mut visit)
        {}
        Ok(())
    }

    pub fn leaders(&mut self, root: Slot, leaders: &mut Leaders) -> Result<()> {
        self.walk(root, |name, row, rank| leaders.push(name, row, rank))
    }

    /// Removes the first entry, and visits its row and rank. Returns whether more leaders may follow.
    pub fn pop(&mut self, root: Slot, numbering: &mut Numbering, mut visit: impl FnMut(&[u8], u64)) -> Result<bool> {
        let mut cursor = self.entries.first(root)?;
        let Some(at) = self.entries.peek(&mut cursor)? else { return Ok(false) };
        let goes_on = self.number(at, numbering, &mut |_, row, rank| visit(row, rank));
        self.entries.delete(cursor);
        Ok(goes_on)
    }

    /// Visits each copy of an entry's row that leads. Returns whether all did.
    #[inline]
    fn number(&self, at: Position, numbering: &mut Numbering, visit: &mut impl FnMut(&[u8], &[u8], u64)) -> bool {
        let (name, row, copies) = self.row(at);
        (0..copies).all(|_| {
            let rank = numbering.next(self.ranking, self.sort_key(name));
            (rank <= self.last).then(|| visit(name, row, rank)).is_some()
        })
    }

    /// Whether a new row must displace another, or be dropped.
    #[inline]
    fn is_crowded(&self, root: Slot) -> bool {
        self.append_only && self.entries.count(root) >= self.last
    }

    /// An entry's name, row and number of copies.
    #[inline]
    fn row(&self, at: Position) -> (&[u8], &[u8], u64) {
        let (name, value) = self.entries.entry(at);
        if self.append_only { (name, value, 1) } else { (name, &value[8..], counted::copies(value) as u64) }
    }

    #[inline]
    fn sort_key<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        &name[..name.len() - if self.append_only { 8 } else { 16 }]
    }
}
