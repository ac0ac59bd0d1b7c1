//! Ties one task's tables to the memory budget, the commit log and the disk.

use std::sync::Arc;

use bytes::Bytes;
use leat_core::{Error, Result};

use super::changes::Change;
use super::{Tables, ValueTable};
use crate::disk::{Disk, Layers, Runs};

/// A restored task that is no larger than this on disk is read into memory whole, after which it
/// never has to ask the disk for a key.
const PRELOAD_BYTES: u64 = 4 << 20;

/// What a cut does beside committing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    /// Nothing.
    No,
    /// Hands the disk all that it lacks, so that a snapshot can be taken.
    Copy,
    /// Does that, and then frees the tables' memory.
    Spill,
}

/// What stands behind one task's tables.
pub struct Backing {
    layers: Arc<Layers>,
    /// Whether the tables stay whole in memory, outside the budget.
    resident: bool,
    /// What the budget has been charged for them.
    charged: usize,
}

fn tables_of(state: &mut dyn Tables) -> Vec<&mut ValueTable> {
    let mut tables = Vec::new();
    state.tables(&mut tables);
    tables
}

fn restore(tables: &mut [&mut ValueTable], change: Change<'_>, from_disk: bool) -> Result<()> {
    let table = tables
        .get_mut(usize::from(change.place))
        .ok_or_else(|| Error::corrupt("its state does not fit this operator"))?;
    table.restore(change.key, change.value, from_disk);
    Ok(())
}

impl Backing {
    /// For tables that are empty. `resident` ones never spill.
    pub fn new(disk: &Arc<Disk>, resident: bool) -> Self {
        Self { layers: Arc::new(Layers::new(disk.clone())), resident, charged: 0 }
    }

    /// The task's records on disk.
    pub fn layers(&self) -> &Arc<Layers> {
        &self.layers
    }

    /// Tells the budget how large the tables are now.
    pub fn measure(&mut self, state: &mut dyn Tables) {
        let size = tables_of(state).into_iter().map(ValueTable::measure).sum();
        self.charge(if self.resident { 0 } else { size });
    }

    /// About how large the task's state is: what is on disk, or what is in memory if that is more.
    pub fn size(&self) -> u64 {
        self.layers.runs().size().max(self.charged as u64)
    }

    /// Moves a copy's tables to the disk, and frees their memory.
    pub fn spill(&mut self, state: &mut dyn Tables) -> Result<()> {
        if self.charged == 0 {
            return Ok(());
        }
        self.cut(state, false, Flush::Spill);
        self.layers.flush()
    }

    /// Ends the epoch, and returns its changes if `commits`.
    pub fn cut(&mut self, state: &mut dyn Tables, commits: bool, flush: Flush) -> Bytes {
        self.measure(state);
        let mut tables = tables_of(state);
        let changes = |older: bool| {
            let wanted = flush != Flush::No || (commits && !older);
            tables.iter().zip(0..).filter(move |_| wanted).flat_map(move |(table, place)| {
                let records = (!older).then(|| table.uncommitted()).into_iter().flatten();
                let records = records.chain(older.then(|| table.committed_but_unflushed()).into_iter().flatten());
                records.map(move |(key, value)| Change { place, key, value })
            })
        };
        // One buffer serves both: the commit's changes, and after them the rest of what the disk lacks.
        let [own, older] = [false, true].map(|older| changes(older).map(Change::size).sum::<usize>());
        let mut bytes = Vec::with_capacity(own + older);
        changes(false).chain(changes(true)).for_each(|change| change.write(&mut bytes));
        let bytes = self.layers.memory().hold(bytes);
        if flush != Flush::No {
            self.layers.freeze(bytes.clone(), tables.iter().map(|table| table.superseded()).sum());
        }
        for (table, place) in tables.iter_mut().zip(0..) {
            if flush == Flush::Spill && !self.resident {
                table.evict(&self.layers, place);
                continue;
            }
            table.settle(commits);
            if flush != Flush::No {
                table.flushed();
            }
        }
        self.measure(state);
        if commits { bytes.slice(..own) } else { Bytes::new() }
    }

    /// Starts empty tables from a snapshot, whose files are on the disk.
    pub fn open(&mut self, state: &mut dyn Tables, runs: &Runs) -> Result<()> {
        self.layers.open(runs)?;
        let mut tables = tables_of(state);
        let is_small = runs.size() <= PRELOAD_BYTES.min(self.layers.memory().share(1) as u64);
        if !((self.resident || is_small) && self.layers.for_each(|change| restore(&mut tables, change, true))?) {
            tables.into_iter().zip(0..).for_each(|(table, place)| table.evict(&self.layers, place));
        }
        self.measure(state);
        Ok(())
    }

    /// Applies the changes of an earlier cut.
    pub fn apply(&mut self, state: &mut dyn Tables, changes: &[u8]) -> Result<()> {
        let mut tables = tables_of(state);
        Change::for_each(changes, |change| restore(&mut tables, change, false))?;
        self.measure(state);
        Ok(())
    }

    fn charge(&mut self, size: usize) {
        self.layers.memory().resize(std::mem::replace(&mut self.charged, size), size);
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.charge(0);
    }
}
