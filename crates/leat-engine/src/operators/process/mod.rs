//! Runs Rust code with keyed state and timers.

mod scope;
mod store;
mod timers;

use std::sync::Arc;

use leat_core::time::END;
use leat_core::{Batch, Reject, Result, time};
use leat_state::tables::{Tables, ValueTable};

pub use scope::Scope;
pub use store::{KeyedStore, StateId};
pub use timers::{Clock, Timer};

use super::{Keyed, Needs, Out};
use crate::graph::{Process, Processor};
use crate::worker::Signals;
use timers::Timers;

/// What one task's code can reach beyond its own state.
pub(crate) trait Host: Send {
    /// The task's place in its stage, and the number of tasks there.
    fn partition(&self) -> (usize, usize);
    fn look_up(&self, side: usize, key: &[u8]) -> Result<Option<Vec<u8>>>;
    fn reject(&self, reject: Reject);
    fn signals(&self) -> &Signals;
}

pub(crate) struct Runner {
    processor: Arc<dyn Processor>,
    time: Option<usize>,
    host: Box<dyn Host>,
    store: KeyedStore,
    timers: Timers,
    /// Whether the input has ended, and the hook has yet to run.
    awaits_hook: bool,
}

pub(super) fn needs(spec: &Process) -> Needs {
    let keys = if spec.waits { vec![] } else { vec![0] };
    Needs { keys, time: spec.time, takes_late_rows: true, keeps_origins: true, ..Needs::default() }
}

impl Runner {
    pub fn new(spec: &Process, host: Box<dyn Host>) -> Self {
        let (processor, store, timers) = (spec.processor.clone(), KeyedStore::new(), Timers::default());
        Self { processor, time: spec.time, host, store, timers, awaits_hook: false }
    }

    fn call(
        &mut self,
        watermark: i64,
        out: Out<'_>,
        code: impl FnOnce(&dyn Processor, Scope<'_>) -> Result<()>,
    ) -> Result<()> {
        code(&*self.processor, Scope::new(&mut self.store, &mut self.timers, &*self.host, watermark, out))?;
        self.store.seal()
    }
}

impl Keyed for Runner {
    fn process(&mut self, _: usize, batch: Batch, watermarks: &[i64], out: Out<'_>) -> Result<()> {
        if let Some(column) = self.time {
            let newest = arrow::compute::max(&time::millis(batch.rows.column(column))?);
            newest.map_or(Ok(()), |newest| self.timers.reach(newest))?;
        }
        self.call(watermarks[0], out, |processor, scope| processor.process(&batch, scope))
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let (watermark, now) = (watermarks[0], self.store.now());
        if watermark != END {
            self.timers.reach(watermark)?;
        }
        if self.timers.due(watermark, now)?.is_some() {
            self.call(watermark, out, |processor, scope| processor.on_timers(scope))?;
            if self.timers.due(watermark, now)?.is_some() {
                return Ok(true);
            }
        }
        self.awaits_hook = watermark == END && !self.host.signals().hooks_may_run();
        if watermark == END && !self.awaits_hook {
            // The task finishes in this same step, so no cut can fall between the hook and its mark.
            self.call(watermark, out, |processor, scope| processor.on_end(scope))?;
        }
        Ok(false)
    }

    fn holds_watermark(&self) -> bool {
        self.awaits_hook
    }

    fn expire(&mut self, now: i64, _: Out<'_>) -> Result<bool> {
        self.store.expire(now)
    }

    fn store(&mut self) -> Option<&mut KeyedStore> {
        Some(&mut self.store)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest(Clock::Event)
    }
}

impl Tables for Runner {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.store.tables(all);
        self.timers.tables(all);
    }
}
