//! The three shapes of state: key → value, key → ordered entries, and a time index.
//!
//! The last two are B+ trees whose pages are records of a [`ValueTable`]. So all state is records
//! of bytes, and one piece of code tracks what changed, commits it, spills it and restores it.

mod backing;
pub(crate) mod changes;
mod entries;
mod expiry;
mod page;
#[cfg(test)]
mod tests;
mod timers;
mod values;

pub use backing::{Backing, Flush};
pub use entries::{Cursor, EntryTable, Position};
pub use expiry::Expiry;
pub use timers::{Due, TimeIndex};
pub use values::{Slot, ValueTable};

/// Anything that is made of value tables.
pub trait Tables {
    /// Adds its tables to `all`, always in the same order: their places identify them in a commit.
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>);
}

impl Tables for ValueTable {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.push(self);
    }
}

impl Tables for Vec<ValueTable> {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.extend(self);
    }
}

impl<T: Tables> Tables for Option<T> {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.iter_mut().for_each(|state| state.tables(all));
    }
}
