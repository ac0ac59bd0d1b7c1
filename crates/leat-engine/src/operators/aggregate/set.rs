//! Each group's set of values, for `DISTINCT` and for a minimum that can be retracted.
//!
//! An entry's name is a value. It holds, for each call that shares the set, how often that call has
//! seen the value: in 8 bytes if rows can be retracted, and else as 0 or 1 in one byte.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};
use leat_core::{Batch, Result};
use leat_state::codec::{Codec, Rows, equal, word};
use leat_state::tables::{EntryTable, Slot, ValueTable};
use smallvec::SmallVec;

use super::accumulators::{Events, Selection};
use super::calls::{Feed, Member};
use super::cell::Blob;

/// One bit for each member.
type Members = u32;
pub(super) const MAX_MEMBERS: usize = Members::BITS as usize;

pub(super) struct Set {
    pub argument: usize,
    pub codec: Codec,
    /// The calls that it feeds.
    pub members: Vec<usize>,
    pub retracts: bool,
    /// Where to keep its first value, in place of feeding its one member.
    pub least: Option<Blob>,
}

/// What a set takes from a batch.
pub(super) struct SetFeed {
    values: Rows,
    members: Vec<Feed>,
}

/// The state that a set changes.
pub(super) struct Target<'a> {
    pub calls: &'a [Member],
    pub cells: &'a mut ValueTable,
    pub entries: &'a mut EntryTable,
}

impl Set {
    pub fn feed(&self, calls: &[Member], batch: &Batch) -> Result<SetFeed> {
        let values = self.codec.encode(&batch.columns(&[self.argument]), batch.len())?;
        let members = self.members.iter().map(|&member| calls[member].feed(batch)).collect::<Result<_>>()?;
        Ok(SetFeed { values, members })
    }

    /// The values of the group with `key`, as rows to add to another group. Not for a set that retracts.
    pub fn contents(&self, calls: &[Member], entries: &mut EntryTable, key: &[u8]) -> Result<Option<SetFeed>> {
        let Some(root) = entries.find(key)? else { return Ok(None) };
        let (mut cursor, mut values, mut seen) = (entries.first(root)?, Rows::default(), Rows::default());
        while let Some(at) = entries.next(&mut cursor)? {
            let (value, counts) = entries.entry(at);
            values.push(value);
            seen.push(counts);
        }
        let column = self.codec.decode_column(values.clone())?;
        let feed = |(lane, &member): (usize, &usize)| {
            let live = Some(seen.iter().map(|counts| counts[lane] > 0).collect());
            Ok(Feed { argument: calls[member].accumulator.argument(&column)?, live })
        };
        let members = self.members.iter().enumerate().map(feed).collect::<Result<_>>()?;
        Ok(Some(SetFeed { values, members }))
    }

    /// Counts the rows, and passes on to the members those that make a value appear or disappear.
    pub fn update(
        &self,
        target: Target<'_>,
        feed: &SetFeed,
        slots: &[Slot],
        rows: Range<usize>,
        weights: Option<&[i64]>,
    ) -> Result<()> {
        let Target { calls, cells, entries } = target;
        let mut changes: SmallVec<[Vec<(usize, i64)>; 4]> = self.members.iter().map(|_| Vec::new()).collect();
        let mut repeats = (!self.retracts && rows.len() > 1).then(|| Repeats::new(rows.len()));
        let mut wanted = Vec::with_capacity(rows.len());
        for row in rows {
            let is_live = |feed: &Feed| feed.live.as_ref().is_none_or(|live| live.value(row));
            let members =
                feed.members.iter().rev().fold(0, |members, feed| members << 1 | Members::from(is_live(feed)));
            if members != 0
                && !repeats.as_mut().is_some_and(|repeats| repeats.covers(&feed.values, slots, row, members))
            {
                wanted.push((u64::from(slots[row]) << 32 | row as u64, members));
            }
        }
        // A group's pages are in the processor's cache while its rows come one after another.
        wanted.sort_unstable_by_key(|&(order, _)| order);
        for (row, members) in wanted.into_iter().map(|(order, members)| (order as u32 as usize, members)) {
            let (root, weight) = (entries.root(cells.key(slots[row]))?, weights.map_or(1, |weights| weights[row]));
            let changed = self.count(entries, root, feed.values.get(row), members, weight)?;
            if let (Some(least), true) = (self.least, changed != 0) {
                let mut cursor = entries.first(root)?;
                let first = entries.peek(&mut cursor)?;
                least.set(cells.write(slots[row]), first.map_or(&[], |at| entries.entry(at).0));
            } else {
                lanes(changed).for_each(|lane| changes[lane].push((row, weight.signum())));
            }
            entries.release(root);
        }
        for ((&member, feed), rows) in self.members.iter().zip(&feed.members).zip(&changes) {
            calls[member].accumulator.update(&feed.argument, Events { cells, slots, rows: Selection::List(rows) })?;
        }
        Ok(())
    }

    /// Adds `weight` to a value's count for `members`. Returns those for which it appeared or disappeared.
    #[inline]
    fn count(
        &self,
        entries: &mut EntryTable,
        root: Slot,
        value: &[u8],
        members: Members,
        weight: i64,
    ) -> Result<Members> {
        let cursor = entries.seek(root, value)?;
        let mut counts: SmallVec<[u8; 32]> = match cursor.hit() {
            Some(at) => SmallVec::from_slice(entries.entry(at).1),
            None => SmallVec::from_elem(0, self.members.len() * if self.retracts { 8 } else { 1 }),
        };
        let mut changed = 0;
        for lane in lanes(members) {
            let (before, after) = if self.retracts {
                let before = i64::from_le_bytes(word(&counts, 8 * lane));
                let after = (before + weight).max(0);
                counts[8 * lane..][..8].copy_from_slice(&after.to_le_bytes());
                (before, after)
            } else {
                (std::mem::replace(&mut counts[lane], 1).into(), 1)
            };
            changed |= Members::from((before > 0) != (after > 0)) << lane;
        }
        match (cursor.hit(), counts.iter().any(|&byte| byte != 0)) {
            (Some(_), false) => entries.delete(cursor),
            (Some(at), true) if self.retracts || changed != 0 => entries.value_mut(at).copy_from_slice(&counts),
            (None, true) => entries.insert(cursor, value, &[&counts])?,
            _ => {}
        }
        Ok(changed)
    }
}

impl SetFeed {
    pub fn len(&self) -> usize {
        self.values.len()
    }
}

fn lanes(mut members: Members) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (members != 0).then(|| members.trailing_zeros() as usize);
        members &= members.wrapping_sub(1);
        lane
    })
}

/// The values that a batch has already added to each group. Looking here is cheaper than in the tree.
struct Repeats {
    seen: HashTable<(u32, Members)>,
    hasher: DefaultHashBuilder,
}

impl Repeats {
    fn new(rows: usize) -> Self {
        Self { seen: HashTable::with_capacity(rows), hasher: DefaultHashBuilder::default() }
    }

    /// Whether earlier rows gave this row's value to all of `members`.
    #[inline]
    fn covers(&mut self, values: &Rows, slots: &[Slot], row: usize, members: Members) -> bool {
        let identity = |row: usize| (slots[row], values.get(row));
        let hash = |row: usize| self.hasher.hash_one(identity(row));
        let entry = self.seen.entry(
            hash(row),
            |&(other, _)| slots[other as usize] == slots[row] && equal(values.get(other as usize), values.get(row)),
            |&(other, _)| hash(other as usize),
        );
        let (_, given) = entry.or_insert((row as u32, 0)).into_mut();
        std::mem::replace(given, *given | members) & members == members
    }
}
