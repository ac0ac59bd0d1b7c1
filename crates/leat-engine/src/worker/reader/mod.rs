//! A reader task: a source's splits, their positions and their watermarks.
//!
//! Threads claim chunks one at a time, each with a ticket, and then work on them side by side. They
//! take turns, in ticket order, for the two things whose order matters: moving the watermark, and
//! delivering the output. So a source read on many threads behaves as if it were read on one.

mod schedule;
mod splits;
#[cfg(test)]
mod tests;
mod turn;
mod turnstile;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use leat_core::time::END;
use leat_core::{Next, Result, Split};
use leat_state::disk::{Disk, Layers};
use leat_state::tables::{Backing, Flush, Tables};
use parking_lot::Mutex;

use super::{Mode, Signals, Tally};
use crate::graph::{Read, SourceTime, Stream};
use schedule::{Chore, Pace, Schedule, Wish};
use splits::Splits;
use turn::Turn;
use turnstile::Turnstile;

pub(super) struct Reader<'a> {
    read: &'a Read,
    output: &'a Stream,
    tally: Arc<Tally>,
    signals: Arc<Signals>,
    /// Held while a chunk is claimed, which may take I/O.
    splits: Mutex<Splits>,
    /// Never held for long.
    schedule: Mutex<Schedule>,
    /// The turns to move the watermark, and to deliver.
    turnstiles: [Turnstile; 2],
    catches_up: bool,
    /// Whether all that its splits held at the start has been claimed.
    has_caught_up: AtomicBool,
}

/// What a ticket stands for.
#[derive(Clone, Copy)]
enum Claim {
    Rows(usize),
    /// A split had nothing unread after its peers had reached this watermark.
    Quiet(usize, i64),
    Ended(usize),
    /// Only the clock has moved.
    Tick,
    Drain,
}

impl<'a> Reader<'a> {
    pub fn new(
        read: &'a Read,
        output: &'a Stream,
        mode: Mode,
        tally: Arc<Tally>,
        signals: Arc<Signals>,
        disk: &Arc<Disk>,
    ) -> Self {
        tally.read(&read.table, 0);
        read.source.rewind();
        let pace = Pace {
            poll_interval: read.source.poll_interval(),
            has_fixed_splits: read.source.has_fixed_splits(),
            catches_up: mode.catches_up,
            by_watermark: matches!(read.time, Some(SourceTime::Event { .. })),
            by_clock: matches!(read.time, Some(SourceTime::Processing)),
            idle_timeout: idle_timeout(read),
        };
        let (splits, schedule) = (
            Mutex::new(Splits::new(tally.clone(), Backing::new(disk, true))),
            Mutex::new(Schedule::new(pace, Instant::now())),
        );
        Self {
            read,
            output,
            tally,
            signals,
            splits,
            schedule,
            turnstiles: Default::default(),
            catches_up: mode.catches_up,
            has_caught_up: false.into(),
        }
    }

    pub fn restore<T>(&self, watermark: i64, work: impl FnOnce(&mut dyn Tables, &mut Backing) -> T) -> T {
        self.schedule.lock().raise(watermark);
        let splits = &mut *self.splits.lock();
        work(&mut splits.saved, &mut splits.backing)
    }

    /// Whether reading on from the restored positions gives what reading `found` from the start would.
    pub fn can_continue(&self, found: &[Split]) -> Result<bool> {
        Ok(!self.has_lost()? && self.splits.lock().can_continue(found, &*self.read.source)?)
    }

    /// Whether the source has removed records that lay after the restored positions.
    pub fn has_lost(&self) -> Result<bool> {
        self.splits.lock().has_lost(&*self.read.source)
    }

    /// Begins with the splits that the source has now, each where the run left it.
    pub fn start(&self, found: Vec<Split>) -> Result<()> {
        let mut splits = self.splits.lock();
        if self.schedule.lock().watermark() != END {
            splits.check_none_lost(&found)?;
            self.add(&mut splits, found)?;
        }
        splits.mark_backlog();
        self.has_caught_up.store(!splits.has_backlog(), Ordering::Relaxed);
        Ok(())
    }

    pub fn has_caught_up(&self) -> bool {
        self.has_caught_up.load(Ordering::Relaxed)
    }

    pub fn drain(&self) {
        self.schedule.lock().drain();
    }

    /// Has every split read again now, however lately it was quiet.
    pub fn rouse(&self) {
        self.schedule.lock().rouse();
    }

    pub fn follows_the_clock(&self) -> bool {
        matches!(self.read.time, Some(SourceTime::Processing)) || idle_timeout(self.read).is_some()
    }

    /// When it next has something to do; `None` for never, unless a turn in progress changes that.
    pub fn wants_turn(&self) -> Option<Wish> {
        self.schedule.lock().wish()
    }

    /// Takes the next piece of work, if there is one.
    pub fn claim(&self) -> Result<Option<Turn<'_, 'a>>> {
        let mut splits = self.splits.lock();
        let chore = self.schedule.lock().next_chore(Instant::now());
        let mut chunk = None;
        let claim = match chore {
            None => return Ok(None),
            Some(Chore::Drain) => Claim::Drain,
            Some(Chore::Tick) => Claim::Tick,
            Some(Chore::Discover) => {
                self.add(&mut splits, self.read.source.discover()?)?;
                Claim::Tick
            }
            Some(Chore::Read { split, peers }) => {
                let waker = || self.schedule.lock().woken.waker(split, &self.signals.doorbell);
                let claim = match splits.next(split, &*self.read.source, waker)? {
                    Next::Pending => {
                        self.schedule.lock().wait_for(split, peers);
                        return Ok(None);
                    }
                    Next::Chunk(records) => {
                        chunk = Some(records);
                        Claim::Rows(split)
                    }
                    Next::Ended if !self.catches_up => Claim::Ended(split),
                    Next::Quiet | Next::Ended => Claim::Quiet(split, peers),
                };
                if matches!(claim, Claim::Ended(_)) {
                    splits.end(split);
                }
                self.has_caught_up.store(!splits.has_backlog(), Ordering::Relaxed);
                self.schedule.lock().claimed(split, chunk.is_some(), Instant::now());
                if !splits.is_in_backlog(split) {
                    self.schedule.lock().is_past_backlog(split);
                }
                claim
            }
        };
        let stamp = splits.stamp(self.signals.now().max(self.schedule.lock().clock_floor()));
        Ok(Some(Turn::new(self, splits.ticket(), claim, chunk, stamp)))
    }

    /// Ends the epoch, with no turn in progress. Returns its changes, and its records on disk.
    pub fn cut(&self, commits: bool, flush: Flush) -> Result<(Bytes, Arc<Layers>)> {
        let (splits, schedule) = (&mut *self.splits.lock(), self.schedule.lock());
        splits.save(|split| schedule.own_watermark(split))?;
        Ok((splits.backing.cut(&mut splits.saved, commits, flush), splits.backing.layers().clone()))
    }

    /// What its watermark waits for, in words.
    pub fn waiting_for(&self) -> Option<String> {
        let (splits, schedule) = (self.splits.lock(), self.schedule.lock());
        schedule.laggard().map(|split| format!("newer rows in {}", splits.id(split)))
    }

    fn add(&self, splits: &mut Splits, found: Vec<Split>) -> Result<()> {
        for split in found {
            if let Some(added) = splits.add(split)? {
                self.schedule.lock().add(added.watermark, added.unread, added.has_ended);
            }
        }
        Ok(())
    }
}

fn idle_timeout(read: &Read) -> Option<Duration> {
    if let Some(SourceTime::Event { idle_timeout, .. }) = read.time { idle_timeout } else { None }
}
