//! State TTL: when each key was last written, by the wall clock.

use leat_core::{BATCH_ROWS, Result};

use super::{Tables, TimeIndex, ValueTable};
use crate::codec::{Rows, time_bytes, time_of};

/// Finds the keys that have not been written for a while.
///
/// Times are rounded up to a sixteenth of that while, so that a busy key is seldom noted again. A
/// key so lives for its time to live, and at most a sixteenth longer.
pub struct Expiry {
    time_to_live: i64,
    /// The time at which a key written now expires.
    deadline: i64,
    deadlines: ValueTable,
    /// Each key once, at or before its deadline.
    timers: TimeIndex,
}

impl Expiry {
    /// For a time to live in milliseconds.
    pub fn new(time_to_live: i64) -> Self {
        Self { time_to_live, deadline: 0, deadlines: ValueTable::default(), timers: TimeIndex::default() }
    }

    /// Notes that `key` is written at the time last given to [`expired`](Self::expired).
    #[inline]
    pub fn touch(&mut self, key: &[u8]) -> Result<()> {
        self.touch_until(key, self.deadline)
    }

    /// When a key that is written at `now` expires.
    pub fn deadline(now: i64, time_to_live: i64) -> i64 {
        let step = (time_to_live / 16).max(1);
        (now.saturating_add(time_to_live) / step * step).saturating_add(step - 1)
    }

    /// Keeps `key` until at least a [`deadline`](Self::deadline) of its own.
    #[inline]
    pub fn touch_until(&mut self, key: &[u8], time: i64) -> Result<()> {
        let (slot, deadline) = (self.deadlines.slot(key)?, time_bytes(time));
        if self.deadlines.value(slot).is_empty() {
            self.timers.schedule(time, &[key])?;
        }
        if self.deadlines.value(slot) < &deadline[..] {
            deadline[..].clone_into(self.deadlines.write(slot));
        }
        Ok(())
    }

    /// Moves new notes into the state. Call it before the next cut.
    pub fn seal(&mut self) -> Result<()> {
        self.timers.seal()
    }

    /// About a batch of the keys that have expired by `now`, and whether more have; `None` if there is nothing to do.
    pub fn expired(expiry: &mut Option<Self>, now: i64) -> Result<Option<(Rows, bool)>> {
        let found = expiry.as_mut().map(|expiry| expiry.advance(now)).transpose()?;
        Ok(found.filter(|(keys, more)| !keys.is_empty() || *more))
    }

    fn advance(&mut self, now: i64) -> Result<(Rows, bool)> {
        self.deadline = Self::deadline(now, self.time_to_live);
        let (mut keys, mut seen) = (Rows::default(), 0);
        while seen < BATCH_ROWS
            && let Some(due) = self.timers.pop(now)?
        {
            for key in due.notes().inspect(|_| seen += 1) {
                let Some(slot) = self.deadlines.find(key)? else { continue };
                match time_of(self.deadlines.value(slot)) {
                    deadline if deadline >= now => self.timers.schedule(deadline, &[key])?,
                    _ => {
                        self.deadlines.remove(slot);
                        keys.push(key);
                    }
                }
            }
        }
        self.timers.seal()?;
        Ok((keys, self.timers.is_due(now)?))
    }
}

impl Tables for Expiry {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        all.push(&mut self.deadlines);
        self.timers.tables(all);
    }
}
