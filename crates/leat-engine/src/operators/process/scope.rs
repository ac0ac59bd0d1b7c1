//! What Rust code can do during one call.

use leat_core::time::{END, START};
use leat_core::{BATCH_ROWS, Batch, Reject, Result};

use super::timers::{Sequel, Timers};
use super::{Clock, Host, KeyedStore, Timer};
use crate::operators::Out;

/// One task's state, timers, side inputs and output.
pub struct Scope<'a> {
    /// The task's state.
    pub store: &'a mut KeyedStore,
    timers: &'a mut Timers,
    host: &'a dyn Host,
    watermark: i64,
    out: Out<'a>,
    timers_taken: usize,
    /// What becomes of the timers that are set now.
    sequel: Sequel,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        store: &'a mut KeyedStore,
        timers: &'a mut Timers,
        host: &'a dyn Host,
        watermark: i64,
        out: Out<'a>,
    ) -> Self {
        Self { store, timers, host, watermark, out, timers_taken: 0, sequel: Sequel::Free }
    }

    /// The same scope, for a shorter lifetime.
    pub fn shorten<'b>(self) -> Scope<'b>
    where
        'a: 'b,
    {
        let Self { store, timers, host, watermark, out, timers_taken, sequel } = self;
        Scope { store, timers, host, watermark, out, timers_taken, sequel }
    }

    /// The watermark of the input.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// The wall clock, as of the start of this step.
    pub fn now(&self) -> i64 {
        self.store.now()
    }

    /// An event time that is not late, for output that no row or event-time timer caused.
    pub fn latest_time(&mut self) -> Result<i64> {
        Ok(Some(self.timers.horizon()?).filter(|&time| time != START).unwrap_or(self.now()))
    }

    /// The task's place in its stage, and the number of tasks there.
    pub fn partition(&self) -> (usize, usize) {
        self.host.partition()
    }

    /// The id of the run.
    pub fn run_id(&self) -> String {
        self.host.signals().run.lock().clone().unwrap_or_default()
    }

    /// Sends rows on.
    pub fn emit(&mut self, batch: Batch) -> Result<()> {
        (self.out)(batch)
    }

    /// Sets a row aside.
    pub fn reject(&mut self, reject: Reject) {
        self.host.reject(reject);
    }

    /// The value of `key` in the side table on the node's input `side + 1`.
    pub fn look_up(&self, side: usize, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.host.look_up(side, key)
    }

    /// Sets a timer, unless the key has one for that time.
    pub fn set_timer(&mut self, clock: Clock, time: i64, key: &[u8]) -> Result<()> {
        self.timers.set(clock, time, key, self.sequel)
    }

    /// Withdraws a timer, if it is set.
    pub fn cancel_timer(&mut self, clock: Clock, time: i64, key: &[u8]) -> Result<()> {
        self.timers.cancel(clock, time, key)
    }

    /// Takes the earliest timer that is due, unless this call has had its share.
    pub fn next_timer(&mut self) -> Result<Option<Timer>> {
        let clock = self.timers.due(self.watermark, self.now())?.filter(|_| self.timers_taken < BATCH_ROWS);
        let Some((timer, is_last)) = clock.map(|clock| self.timers.pop(clock)).transpose()?.flatten() else {
            return Ok(None);
        };
        let horizon = if timer.clock == Clock::Event { self.timers.horizon()? } else { self.now() };
        self.timers_taken += 1;
        self.sequel = match (is_last, self.watermark == END && timer.time > horizon) {
            (true, _) => Sequel::Dropped,
            (false, true) => Sequel::Last,
            (false, false) => Sequel::Free,
        };
        Ok(Some(timer))
    }

    /// Asks for a commit soon.
    pub fn request_commit(&self) {
        self.host.signals().request_commit();
    }

    /// Says, from the hook, whether what has happened since the last commit is to be committed.
    pub fn decide_tail(&self, commits: bool) -> Result<()> {
        self.host.signals().decide_tail(commits)
    }
}
