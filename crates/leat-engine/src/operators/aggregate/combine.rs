//! Aggregation before the shuffle, a batch at a time. It keeps no state.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use leat_core::{Batch, Result};
use leat_state::codec::Rows;

use super::calls::Calls;
use super::groups::Groups;
use super::intake::Intake;
use crate::graph::{Aggregate, Function, Grouping, Stream};

/// Combining pays only if a group stands for at least this many rows.
const LEAST_ROWS_PER_GROUP: usize = 3;
/// After a batch for which it did not, this many are sent as they are.
const BATCHES_TO_SKIP: u32 = 31;

pub(crate) struct Combiner {
    intake: Intake,
    calls: Arc<Calls>,
    skips_left: AtomicU32,
}

/// The groups of one batch, for one task.
#[derive(Default)]
pub(crate) struct Partials {
    pub keys: Rows,
    pub times: Vec<i64>,
    pub cells: Rows,
}

impl Partials {
    pub fn len(&self) -> usize {
        self.keys.len()
    }
}

impl Combiner {
    /// A combiner, unless the aggregate must see the rows themselves.
    pub(super) fn new(spec: &Aggregate, input: &Stream, output: &Stream) -> Result<Option<Self>> {
        let calls = Calls::new(&spec.calls, input, output, !input.append_only)?;
        let keeps_values = spec.calls.iter().any(|call| call.function == Function::Collect);
        let combines = calls.sets.is_empty() && !keeps_values && !matches!(spec.grouping, Grouping::Session { .. });
        Ok(combines.then(|| Self {
            intake: Intake::new(spec, input),
            calls: Arc::new(calls),
            skips_left: AtomicU32::new(0),
        }))
    }

    /// The batch's groups for each of `tasks`, or `None` if the rows had better be sent.
    pub fn combine(
        &self,
        batch: &Batch,
        tasks: usize,
        task_of: impl Fn(&[u8]) -> usize,
    ) -> Result<Option<Vec<Partials>>> {
        if self.skips_left.fetch_update(Relaxed, Relaxed, |skips| skips.checked_sub(1)).is_ok() {
            return Ok(None);
        }
        let arrivals = self.intake.admit(batch)?;
        let mut groups = Groups::new(self.calls.clone());
        let (mut slots, mut firsts) = (Vec::with_capacity(batch.len()), Vec::new());
        for (row, key) in arrivals.keys.iter().enumerate() {
            let (slot, is_new) = groups.open(key)?;
            slots.push(slot);
            firsts.extend(is_new.then_some(row));
        }
        if firsts.len() * LEAST_ROWS_PER_GROUP > slots.len() {
            self.skips_left.store(BATCHES_TO_SKIP, Relaxed);
            return Ok(None);
        }
        groups.update(&arrivals.batch, &slots)?;
        let mut all: Vec<Partials> = (0..tasks).map(|_| Partials::default()).collect();
        for row in firsts {
            let key = arrivals.keys.get(row);
            let partials = &mut all[task_of(self.intake.routing_key(key))];
            partials.keys.push(key);
            partials.times.push(arrivals.times[row]);
            partials.cells.push(groups.cells.value(slots[row]));
        }
        Ok(Some(all))
    }
}
