//! The operators that run Rust code. Its values are opaque here: keys and values are columns of bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use leat_core::{Batch, Error, Reject, Result};

use super::Grouping;
use crate::Scope;

/// Stateless steps, fused into one.
pub trait Transform: Send + Sync {
    /// Turns a batch into another, keeping each row's origin and watermark. A row that cannot be
    /// decoded goes to `rejects`, if there are any. `watermark` is the last that the task sent.
    fn apply(&self, batch: &Batch, watermark: i64, rejects: Option<&mut Vec<Reject>>) -> Result<Batch>;
}

/// Merges accumulators over windows. Its input starts with a key and an accumulator, and it emits
/// the key, the window's start and end, and the accumulator.
#[derive(Clone)]
pub struct Fold {
    /// `Sliced` or `Session`.
    pub grouping: Grouping,
    /// How accumulators are merged.
    pub merge: Merge,
}

/// Appends to its last argument the merger of an earlier and a later accumulator. None is empty.
pub type Merge = Arc<dyn Fn(&[u8], &[u8], &mut Vec<u8>) -> Result<()> + Send + Sync>;

/// Runs code with keyed state and timers, on an append-only input whose first column is the key.
///
/// Any further inputs are [`SideTable`](super::SideTable)s of a key and a value.
#[derive(Clone)]
pub struct Process {
    /// The code.
    pub processor: Arc<dyn Processor>,
    /// The column of event time. Late rows are processed like any others.
    pub time: Option<usize>,
    /// Whether the code mostly waits for other systems. It then gets one task, and a short inbox.
    pub waits: bool,
}

/// The code of a [`Process`]. All its tasks share it, and a cut may fall between any two calls.
pub trait Processor: Send + Sync {
    /// Takes rows.
    fn process(&self, batch: &Batch, scope: Scope<'_>) -> Result<()>;

    /// Takes timers from [`Scope::next_timer`], until it has no more.
    fn on_timers(&self, _scope: Scope<'_>) -> Result<()> {
        Ok(())
    }

    /// Called once, after the last row and timer. Its effects commit with the task's finished mark.
    fn on_end(&self, _scope: Scope<'_>) -> Result<()> {
        Ok(())
    }
}

/// The types of what Rust code stores, which a later version of the job must still be able to read.
#[derive(Clone)]
pub struct StoredTypes {
    /// For each node's name, the description of each thing that it stores.
    pub descriptions: BTreeMap<String, BTreeMap<String, String>>,
    /// Fails unless what was stored under the first description can be read under the second.
    pub check: fn(&str, &str) -> Result<()>,
}

impl StoredTypes {
    /// Fails if a node that is still there cannot read all that it stored.
    pub(crate) fn check_against(&self, stored: &BTreeMap<String, BTreeMap<String, String>>) -> Result<()> {
        for (node, now) in &self.descriptions {
            for (part, before) in stored.get(node).into_iter().flatten() {
                let gone = || Err(Error::invalid("it is no longer declared"));
                now.get(part).map_or_else(gone, |now| (self.check)(before, now)).map_err(|cause| {
                    Error::invalid(format!(
                        "{part} of {node} does not fit what this run has stored: {cause}; change it back, \
                         rename {node} and use --upgrade with --drop-state, or start again with --new-run"
                    ))
                })?;
            }
        }
        Ok(())
    }
}
