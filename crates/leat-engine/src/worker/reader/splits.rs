//! The splits of the reader tasks that a worker runs for one source.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::task::Waker;

use leat_core::time::{END, START};
use leat_core::{Next, Result, Source, Split, SplitReader};
use leat_protocol::SourcePlan;
use parking_lot::Mutex;

use super::dealing::reader_of;
use super::positions::Saved;
use crate::worker::TaskState;
use crate::worker::tally::Intake;

pub(super) struct Splits {
    plan: SourcePlan,
    /// The tasks, by their places in the stage.
    pub shares: BTreeMap<usize, Share>,
    all: Vec<Open>,
    known: HashMap<String, usize>,
    /// The splits that have not yet been read as far as they reached at the start.
    backlog: BTreeSet<usize>,
    /// The splits that have moved since the last cut.
    moved: BTreeSet<usize>,
    tickets: u64,
    last_stamp: i64,
    intake: Arc<Intake>,
}

/// One reader task.
pub(super) struct Share {
    pub state: Arc<Mutex<TaskState>>,
    /// A watermark that it has sent on. The reader's own falls below that when it takes on a slower task.
    pub floor: i64,
}

struct Open {
    split: Split,
    /// Its task, until the worker gives that up.
    share: Option<usize>,
    saved: Saved,
    /// The largest that it has been seen to be.
    extent: u64,
    reader: Option<Box<dyn SplitReader>>,
}

/// A split that is new to this worker.
pub(super) struct Added {
    pub watermark: i64,
    pub floor: i64,
    pub unread: u64,
    pub has_ended: bool,
}

impl Open {
    fn grow(&mut self, size: u64, intake: &Intake) {
        intake.advance(size.saturating_sub(self.extent), 0);
        self.extent = self.extent.max(size);
    }
}

impl Splits {
    pub fn new(plan: SourcePlan, intake: Arc<Intake>) -> Self {
        let (shares, all, known, moved, backlog) = Default::default();
        Self { plan, shares, all, known, backlog, moved, tickets: 0, last_stamp: START, intake }
    }

    /// Forgets a task, just after a cut, and returns the splits that it had, with their readers.
    pub fn give_up(&mut self, share: usize) -> Vec<(usize, Option<Box<dyn SplitReader>>)> {
        self.shares.remove(&share);
        let own: Vec<_> = (0..self.all.len()).filter(|&split| self.all[split].share == Some(share)).collect();
        for split in &own {
            let open = &mut self.all[*split];
            open.share = None;
            self.known.remove(&open.split.id);
            self.backlog.remove(split);
            self.intake.forget(open.extent, open.saved.progress);
        }
        own.into_iter().map(|split| (split, self.all[split].reader.take())).collect()
    }

    pub fn is_in_backlog(&self, split: usize) -> bool {
        self.backlog.contains(&split)
    }

    pub fn mark_backlog(&mut self) {
        let is_behind =
            |open: &Open| open.share.is_some() && !open.saved.has_ended && open.saved.progress < open.split.size;
        self.backlog = (0..self.all.len()).filter(|&split| is_behind(&self.all[split])).collect();
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Adds a split under the next index, unless it is known, or belongs to a task that is finished or elsewhere.
    pub fn add(&mut self, split: Split) -> Result<Option<Added>> {
        if let Some(&known) = self.known.get(&split.id) {
            self.all[known].grow(split.size, &self.intake);
            return Ok(None);
        }
        let index = reader_of(&self.plan, &split);
        let Some(Share { state, floor }) = self.shares.get(&index).filter(|share| share.floor != END) else {
            return Ok(None);
        };
        self.known.insert(split.id.clone(), self.all.len());
        let saved = state.lock().position(&split)?;
        self.intake.advance(split.size, saved.progress);
        let unread = split.size.saturating_sub(saved.progress);
        let added = Added { watermark: saved.watermark, floor: *floor, unread, has_ended: saved.has_ended };
        self.all.push(Open { extent: split.size, split, share: Some(index), saved, reader: None });
        Ok(Some(added))
    }

    /// The task that has a split.
    pub fn share(&self, split: usize) -> Option<usize> {
        self.all[split].share
    }

    pub fn id(&self, split: usize) -> &str {
        &self.all[split].split.id
    }

    pub fn next(&mut self, split: usize, source: &dyn Source, waker: impl FnOnce() -> Waker) -> Result<Next> {
        let open = &mut self.all[split];
        if open.saved.has_ended {
            return Ok(Next::Ended);
        }
        let reader = match &mut open.reader {
            Some(reader) => reader,
            closed => {
                let reader = closed.insert(source.open(&open.split, open.saved.position.as_deref())?);
                reader.wake_with(waker());
                reader
            }
        };
        let next = reader.next()?;
        if matches!(next, Next::Chunk(_)) {
            let (saved, progress, size) = (&mut open.saved, reader.progress(), reader.size());
            self.intake.advance(0, progress.saturating_sub(saved.progress));
            (saved.progress, saved.size) = (progress, saved.size.max(progress));
            open.grow(progress.max(size.unwrap_or(0)), &self.intake);
            self.moved.insert(split);
        }
        if matches!(next, Next::Quiet | Next::Ended) || open.saved.progress >= open.split.size {
            self.backlog.remove(&split);
        }
        Ok(next)
    }

    pub fn end(&mut self, split: usize) {
        let open = &mut self.all[split];
        (open.reader, open.saved.position, open.saved.has_ended) = (None, None, true);
        self.moved.insert(split);
    }

    pub fn ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets - 1
    }

    /// `now`, or the last stamp if the clock has been set back.
    pub fn stamp(&mut self, now: i64) -> i64 {
        self.last_stamp = self.last_stamp.max(now);
        self.last_stamp
    }

    /// Brings the tables of positions up to date.
    pub fn save(&mut self, watermark_of: impl Fn(usize) -> i64) -> Result<()> {
        for split in std::mem::take(&mut self.moved) {
            let Open { split: Split { id, .. }, share, saved, reader, .. } = &mut self.all[split];
            (saved.position, saved.watermark) = (reader.as_ref().map(|reader| reader.position()), watermark_of(split));
            share.iter().try_for_each(|share| self.shares[share].state.lock().set_position(id, saved))?;
        }
        Ok(())
    }
}
