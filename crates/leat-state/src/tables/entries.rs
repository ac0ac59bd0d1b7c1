//! Key → ordered entries: a B+ tree for each key.
//!
//! A key with few entries is one record. A larger one spreads over pages that are read and written
//! one by one, so the cost of a change does not grow with the key. Pages are freed when they are
//! empty, and never merged.

use leat_core::{Error, Result};
use smallvec::SmallVec;

use super::page::{self, Page};
use super::{Slot, Tables, ValueTable};
use crate::codec::word;

/// The key, among the pages, of the last number given out.
const SEQUENCE: &[u8] = b"";

/// For each key, entries of a name and a value, in the order of their names.
#[derive(Default)]
pub struct EntryTable {
    roots: ValueTable,
    pages: ValueTable,
}

/// A place in a page. It holds until that key's entries are added to or removed from.
#[derive(Clone, Copy)]
pub struct Position {
    slot: Slot,
    index: u16,
    is_root: bool,
}

/// A place among a key's entries, with the way to it from the root.
pub struct Cursor {
    above: SmallVec<[Position; 4]>,
    leaf: Position,
    found: bool,
}

/// Which entry to go down to.
#[derive(Clone, Copy)]
enum Toward<'a> {
    First,
    Last,
    Name(&'a [u8]),
}

impl EntryTable {
    /// The root of `key`, if it has entries.
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Result<Option<Slot>> {
        self.roots.find(key)
    }

    /// The root of `key`. Call [`release`](Self::release) if it may be left without entries.
    #[inline]
    pub fn root(&mut self, key: &[u8]) -> Result<Slot> {
        self.roots.slot(key)
    }

    /// The root of a key that never has more than one entry, with that entry removed unread.
    #[inline]
    pub fn vacated_root(&mut self, key: &[u8]) -> Slot {
        self.roots.blank(key)
    }

    /// Frees a root if it has no entries.
    pub fn release(&mut self, root: Slot) {
        if self.roots.value(root).is_empty() {
            self.roots.remove(root);
        }
    }

    /// The key of a root.
    pub fn key(&self, root: Slot) -> &[u8] {
        self.roots.key(root)
    }

    /// The number of entries under a root.
    #[inline]
    pub fn count(&self, root: Slot) -> u64 {
        Page::new(self.roots.value(root)).total()
    }

    /// Keeps a root's slot valid until the next cut.
    pub fn pin(&mut self, root: Slot) {
        self.roots.write(root);
    }

    /// The first of `count` numbers that this table has never given out.
    pub fn sequence(&mut self, count: usize) -> Result<u64> {
        let slot = self.pages.slot(SEQUENCE)?;
        let record = self.pages.write(slot);
        record.resize(8, 0);
        let first = u64::from_le_bytes(word(record, 0));
        record.copy_from_slice(&(first + count as u64).to_le_bytes());
        Ok(first)
    }

    /// Where the entry called `name` is, or where it would be inserted.
    #[inline]
    pub fn seek(&mut self, root: Slot, name: &[u8]) -> Result<Cursor> {
        self.start(root, Toward::Name(name))
    }

    /// At the first entry.
    #[inline]
    pub fn first(&mut self, root: Slot) -> Result<Cursor> {
        self.start(root, Toward::First)
    }

    /// At the last entry.
    #[inline]
    pub fn last(&mut self, root: Slot) -> Result<Cursor> {
        self.start(root, Toward::Last)
    }

    /// The entry at the cursor, or the next one if it is between two; `None` after the last.
    #[inline]
    pub fn peek(&mut self, cursor: &mut Cursor) -> Result<Option<Position>> {
        if usize::from(cursor.leaf.index) < self.page(cursor.leaf).len {
            return Ok(Some(cursor.leaf));
        }
        let has_more = |above: &Position| usize::from(above.index) + 1 < self.page(*above).len;
        let Some(level) = cursor.above.iter().rposition(has_more) else { return Ok(None) };
        cursor.above.truncate(level + 1);
        cursor.above[level].index += 1;
        cursor.leaf = self.child(cursor.above[level])?;
        self.descend(cursor, Toward::First)?;
        Ok(Some(cursor.leaf))
    }

    /// Like [`peek`](Self::peek), and moves the cursor past that entry.
    #[inline]
    pub fn next(&mut self, cursor: &mut Cursor) -> Result<Option<Position>> {
        Ok(self.peek(cursor)?.inspect(|_| cursor.leaf.index += 1))
    }

    /// Lets a long scan free the pages that it has read. Only `cursor` stays valid, and no position.
    pub fn shed(&mut self, cursor: &Cursor) {
        let path = || cursor.above.iter().chain([&cursor.leaf]);
        self.pages.shed(|slot| path().any(|at| !at.is_root && at.slot == slot));
    }

    /// The same for a scan that keeps no cursor or root.
    pub fn shed_all(&mut self) {
        self.roots.shed(|_| false);
        self.pages.shed(|_| false);
    }

    /// Whether it has been written since the last cut.
    pub fn has_changes(&self) -> bool {
        self.roots.has_changes() || self.pages.has_changes()
    }

    /// An entry's name and value.
    #[inline]
    pub fn entry(&self, at: Position) -> (&[u8], &[u8]) {
        let page = self.page(at);
        (page.name(at.index.into()), page.value(at.index.into()))
    }

    /// An entry's value, to change in place.
    #[inline]
    pub fn value_mut(&mut self, at: Position) -> &mut [u8] {
        let bytes = self.write(at);
        let range = Page::new(bytes).value_range(at.index.into());
        &mut bytes[range]
    }

    /// Adds an entry where [`seek`](Self::seek) did not find its name. Its value is `parts`, joined.
    pub fn insert(&mut self, mut cursor: Cursor, name: &[u8], parts: &[&[u8]]) -> Result<()> {
        let mut at = cursor.leaf;
        page::insert(self.write(at), at.index.into(), name, parts);
        if let Some(&root) = cursor.above.first() {
            page::add_to_total(self.write(root), 1);
        }
        while self.page(at).is_overfull() {
            at = self.split(at, cursor.above.pop())?;
        }
        Ok(())
    }

    /// Adds an entry whose name is new.
    #[inline]
    pub fn add(&mut self, root: Slot, name: &[u8], parts: &[&[u8]]) -> Result<()> {
        let cursor = self.seek(root, name)?;
        self.insert(cursor, name, parts)
    }

    /// Removes the entry that the cursor is at.
    pub fn delete(&mut self, mut cursor: Cursor) {
        if let Some(&root) = cursor.above.first() {
            page::add_to_total(self.write(root), -1);
        }
        let mut at = cursor.leaf;
        loop {
            let bytes = self.write(at);
            page::remove(bytes, at.index.into());
            let (true, Some(parent)) = (bytes.is_empty(), cursor.above.pop()) else { return };
            self.pages.remove(at.slot);
            at = parent;
        }
    }

    /// Removes the entry called `name`, if there is one.
    #[inline]
    pub fn remove(&mut self, root: Slot, name: &[u8]) -> Result<()> {
        let cursor = self.seek(root, name)?;
        if cursor.hit().is_some() {
            self.delete(cursor);
        }
        Ok(())
    }

    /// Removes all of a key's entries, and frees its root.
    pub fn clear(&mut self, root: Slot) -> Result<()> {
        self.free(Position { slot: root, index: 0, is_root: true })
    }

    /// Removes all entries of `key`, if it has any.
    pub fn clear_key(&mut self, key: &[u8]) -> Result<()> {
        self.find(key)?.map_or(Ok(()), |root| self.clear(root))
    }

    fn free(&mut self, at: Position) -> Result<()> {
        let page = self.page(at);
        for index in 0..if page.is_leaf { 0 } else { page.len as u16 } {
            let child = self.child(Position { index, ..at })?;
            self.free(child)?;
        }
        if at.is_root { &mut self.roots } else { &mut self.pages }.remove(at.slot);
        Ok(())
    }

    #[inline]
    fn page(&self, at: Position) -> Page<'_> {
        Page::new(if at.is_root { &self.roots } else { &self.pages }.value(at.slot))
    }

    #[inline]
    fn write(&mut self, at: Position) -> &mut Vec<u8> {
        if at.is_root { &mut self.roots } else { &mut self.pages }.write(at.slot)
    }

    fn child(&mut self, at: Position) -> Result<Position> {
        let id: [u8; 8] = word(self.entry(at).1, 0);
        let slot = self.pages.find(&id)?.ok_or_else(|| Error::corrupt("a page of state is missing"))?;
        Ok(Position { slot, index: 0, is_root: false })
    }

    #[inline]
    fn start(&mut self, root: Slot, toward: Toward<'_>) -> Result<Cursor> {
        let mut cursor =
            Cursor { above: SmallVec::new(), leaf: Position { slot: root, index: 0, is_root: true }, found: false };
        self.descend(&mut cursor, toward)?;
        Ok(cursor)
    }

    /// Goes down from the page in `cursor.leaf` to a leaf.
    #[inline]
    fn descend(&mut self, cursor: &mut Cursor, toward: Toward<'_>) -> Result<()> {
        loop {
            let page = self.page(cursor.leaf);
            cursor.leaf.index = match toward {
                Toward::First => 0,
                Toward::Last => page.len.saturating_sub(1),
                Toward::Name(name) if page.is_leaf => {
                    let place = page.search(0, name);
                    cursor.found = place.is_ok();
                    place.unwrap_or_else(|before| before)
                }
                // The first child takes every name below the second's, whatever its own is.
                Toward::Name(name) => page.search(1, name).unwrap_or_else(|after| after - 1),
            } as u16;
            if page.is_leaf {
                return Ok(());
            }
            cursor.above.push(cursor.leaf);
            cursor.leaf = self.child(cursor.leaf)?;
        }
    }

    /// Splits the page in which an entry was just put `at`, and returns its parent's new entry.
    fn split(&mut self, at: Position, parent: Option<Position>) -> Result<Position> {
        let page = self.page(at);
        // Entries that arrive in order leave full pages behind them.
        let middle = if usize::from(at.index) + 1 == page.len { page.len - 1 } else { page.len / 2 };
        let (low, high, total) = (page.part(0..middle), page.part(middle..page.len), page.total());
        let separator = page.name(middle).to_vec();
        let parent = match parent {
            Some(parent) => {
                *self.write(at) = low;
                parent
            }
            None => {
                let mut root = page::inner(total);
                page::insert(&mut root, 0, &[], &[&self.new_page(low)?]);
                *self.write(at) = root;
                Position { index: 0, ..at }
            }
        };
        let (id, added) = (self.new_page(high)?, Position { index: parent.index + 1, ..parent });
        page::insert(self.write(added), added.index.into(), &separator, &[&id]);
        Ok(added)
    }

    fn new_page(&mut self, bytes: Vec<u8>) -> Result<[u8; 8]> {
        let id = self.sequence(1)?.to_be_bytes();
        let slot = self.pages.slot(&id)?;
        *self.pages.write(slot) = bytes;
        Ok(id)
    }
}

impl Cursor {
    /// The entry that [`EntryTable::seek`] found.
    #[inline]
    pub fn hit(&self) -> Option<Position> {
        self.found.then_some(self.leaf)
    }
}

impl Tables for EntryTable {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.extend([&mut self.roots, &mut self.pages]);
    }
}
