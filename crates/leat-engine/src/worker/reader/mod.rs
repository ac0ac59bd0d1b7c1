//! The reader tasks that a worker runs for one source. They share a schedule and a watermark, so on
//! one worker a source is read as if it had a single task.
//!
//! Threads claim chunks one at a time, each with a ticket, and then work on them side by side. They
//! take turns, in ticket order, for the two things whose order matters: moving the watermark, and
//! delivering the output. So a source read on many threads behaves as if it were read on one.

mod dealing;
mod positions;
mod schedule;
mod splits;
#[cfg(test)]
mod tests;
mod turn;
mod turnstile;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use leat_core::time::{END, START};
use leat_core::{Next, Result, Split, SplitReader};
use leat_protocol::{Progress, SourcePlan};
use leat_state::tables::Flush;
use parking_lot::Mutex;

pub(crate) use dealing::deal;

use super::{Mode, Signals, Tally, TaskReport, TaskState};
use crate::graph::{Read, SourceTime, Stream};
use schedule::{Chore, Pace, Schedule, Wish};
use splits::{Share, Splits};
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
        plan: SourcePlan,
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
        // With no task it has nothing to read, as if its input had ended.
        let mut schedule = Schedule::new(pace, Instant::now());
        schedule.restart(END);
        let (splits, schedule) =
            (Mutex::new(Splits::new(plan, tally.intake(&read.table, read.source.unit()))), Mutex::new(schedule));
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

    /// Starts tasks, with no turn in progress. Each is its place in the stage, its state and its watermark.
    /// Of the splits that the source has now, theirs begin where the run left them.
    pub fn take_on(&self, tasks: Vec<(usize, Arc<Mutex<TaskState>>, i64)>, found: Vec<Split>) -> Result<()> {
        let (mut splits, sent) = (self.splits.lock(), self.schedule.lock().watermark());
        splits.shares.values_mut().for_each(|share| share.floor = share.floor.max(sent));
        for (index, state, floor) in tasks {
            if floor != END {
                state.lock().check_none_gone(&found)?;
                splits.stamp(if matches!(self.read.time, Some(SourceTime::Processing)) { floor } else { START });
            }
            splits.shares.insert(index, Share { state, floor });
        }
        self.schedule.lock().restart(splits.shares.values().map(|share| share.floor).min().unwrap_or(END));
        self.add(&mut splits, found)?;
        splits.mark_backlog();
        self.has_caught_up.store(!splits.has_backlog(), Ordering::Relaxed);
        Ok(())
    }

    /// Stops a task, just after a cut. Returns its open splits, which may take a moment to close.
    pub fn give_up(&self, index: usize) -> Vec<Box<dyn SplitReader>> {
        let (mut splits, mut schedule) = (self.splits.lock(), self.schedule.lock());
        let given_up = splits.give_up(index);
        given_up.iter().for_each(|(split, _)| schedule.remove(*split));
        // The splits that are gone may have been all that held the others' watermark back.
        let watermark = if splits.shares.is_empty() { END } else { schedule.watermark() };
        schedule.restart(watermark);
        given_up.into_iter().filter_map(|(_, reader)| reader).collect()
    }

    /// Learns the greatest watermark that the rows of another worker's splits have made.
    pub fn hear(&self, reached: i64) {
        self.schedule.lock().hear(reached, Instant::now());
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
                // Like a quiet split, it notes its peers' watermark, confirms that it has no new split, and then adopts it.
                let heard = self.schedule.lock().heard();
                self.add(&mut splits, self.read.source.discover()?)?;
                self.schedule.lock().reach(heard);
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

    /// Brings its tasks' state up to date, with no turn in progress.
    pub fn save(&self) -> Result<()> {
        let (mut splits, schedule) = (self.splits.lock(), self.schedule.lock());
        splits.save(|split| schedule.own_watermark(split))
    }

    /// Ends the epoch of a task that has sent `watermark` on.
    pub fn cut(&self, index: usize, watermark: i64, commits: bool, flush: Flush) -> TaskReport {
        let (splits, schedule) = (self.splits.lock(), self.schedule.lock());
        let TaskState { tables, backing } = &mut *splits.shares[&index].state.lock();
        let laggard = schedule.laggard().filter(|&split| splits.share(split) == Some(index));
        let waiting_for = laggard.map(|split| format!("newer rows in {}", splits.id(split)));
        let progress = Progress { watermark, reached: schedule.highest(), waiting_for, ..Progress::default() };
        TaskReport { progress, changes: backing.cut(tables, commits, flush), layers: Some(backing.layers().clone()) }
    }

    fn add(&self, splits: &mut Splits, found: Vec<Split>) -> Result<()> {
        for split in found {
            if let Some(added) = splits.add(split)? {
                let mut schedule = self.schedule.lock();
                let split = schedule.add(added.watermark, added.unread, added.has_ended);
                schedule.adopt(split, added.floor);
            }
        }
        Ok(())
    }
}

fn idle_timeout(read: &Read) -> Option<Duration> {
    if let Some(SourceTime::Event { idle_timeout, .. }) = read.time { idle_timeout } else { None }
}
