//! A reader's splits and their positions.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::task::Waker;

use leat_core::time::START;
use leat_core::{Error, Next, Result, Source, Split, SplitReader};
use leat_state::tables::{Backing, ValueTable};
use serde::{Deserialize, Serialize};

use crate::worker::Tally;

pub(super) struct Splits {
    all: Vec<Open>,
    known: HashSet<String>,
    /// A [`Saved`] for each split that has been read from, by its id.
    pub saved: ValueTable,
    pub backing: Backing,
    /// The splits that have not yet been read as far as they reached at the start.
    backlog: BTreeSet<usize>,
    /// The splits that have moved since the last cut.
    moved: BTreeSet<usize>,
    tickets: u64,
    last_stamp: i64,
    tally: Arc<Tally>,
}

struct Open {
    split: Split,
    saved: Saved,
    reader: Option<Box<dyn SplitReader>>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    position: Option<Vec<u8>>,
    progress: u64,
    /// The split's size when it was last seen.
    size: u64,
    /// Its version when it was first seen.
    version: String,
    /// What its own rows made of its watermark.
    watermark: i64,
    has_ended: bool,
}

/// A split that is new to this worker.
pub(super) struct Added {
    pub watermark: i64,
    pub unread: u64,
    pub has_ended: bool,
}

fn decode(bytes: &[u8]) -> Result<Saved> {
    postcard::from_bytes(bytes).map_err(|error| Error::corrupt(format!("a stored position is unreadable: {error}")))
}

impl Splits {
    pub fn new(tally: Arc<Tally>, backing: Backing) -> Self {
        let (all, known, saved, moved, backlog) = Default::default();
        Self { all, known, saved, backing, backlog, moved, tickets: 0, last_stamp: START, tally }
    }

    /// Whether every saved split is among those `found`, and still holds what was read from it. A
    /// bounded source promises nothing about how it changes, so its splits must be the first
    /// ones, and untouched.
    pub fn can_continue(&self, found: &[Split], source: &dyn Source) -> Result<bool> {
        let is_bounded = source.poll_interval().is_none();
        let candidates = found.iter().take(if is_bounded { self.saved.iter().count() } else { usize::MAX });
        let candidates: HashMap<&[u8], &Split> = candidates.map(|split| (split.id.as_bytes(), split)).collect();
        for (id, saved) in self.saved.iter() {
            let (Some(split), saved) = (candidates.get(id), decode(saved)?) else { return Ok(false) };
            let may_grow = !is_bounded && !saved.has_ended;
            let has_only_grown =
                || source.open(split, saved.position.as_deref()).and_then(|mut reader| reader.next()).is_ok();
            if split.version != saved.version && !(may_grow && has_only_grown()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn has_lost(&self, source: &dyn Source) -> Result<bool> {
        for (id, saved) in self.saved.iter() {
            if let Some(position) = decode(saved)?.position
                && source.has_lost(&String::from_utf8_lossy(id), &position)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_in_backlog(&self, split: usize) -> bool {
        self.backlog.contains(&split)
    }

    pub fn mark_backlog(&mut self) {
        let is_behind = |open: &Open| !open.saved.has_ended && open.saved.progress < open.split.size;
        self.backlog = (0..self.all.len()).filter(|&split| is_behind(&self.all[split])).collect();
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Fails if a split that was only partly read is no longer among those `found`.
    pub fn check_none_lost(&self, found: &[Split]) -> Result<()> {
        let found: HashSet<&[u8]> = found.iter().map(|split| split.id.as_bytes()).collect();
        for (id, saved) in self.saved.iter().filter(|(id, _)| !found.contains(id)) {
            let saved = decode(saved)?;
            if !saved.has_ended && saved.progress < saved.size {
                let id = String::from_utf8_lossy(id);
                return Err(Error::io(format!(
                    "{id} is gone, and only part of it was read; put it back, or start again with --new-run"
                )));
            }
        }
        Ok(())
    }

    /// Adds a split under the next index, unless it is known.
    pub fn add(&mut self, split: Split) -> Result<Option<Added>> {
        if !self.known.insert(split.id.clone()) {
            return Ok(None);
        }
        let saved = match self.saved.find(split.id.as_bytes())? {
            Some(slot) => Saved { size: split.size, ..decode(self.saved.value(slot))? },
            None => Saved {
                position: None,
                progress: 0,
                size: split.size,
                version: split.version.clone(),
                watermark: START,
                has_ended: false,
            },
        };
        self.tally.advance(split.size, saved.progress);
        let added = Added {
            watermark: saved.watermark,
            unread: split.size.saturating_sub(saved.progress),
            has_ended: saved.has_ended,
        };
        self.all.push(Open { split, saved, reader: None });
        Ok(Some(added))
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
            let (saved, progress) = (&mut open.saved, reader.progress());
            self.tally.advance(progress.saturating_sub(saved.size), progress.saturating_sub(saved.progress));
            (saved.progress, saved.size) = (progress, saved.size.max(progress));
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

    /// Brings the table of positions up to date.
    pub fn save(&mut self, watermark_of: impl Fn(usize) -> i64) -> Result<()> {
        for split in std::mem::take(&mut self.moved) {
            let Open { split: Split { id, .. }, saved, reader } = &mut self.all[split];
            (saved.position, saved.watermark) = (reader.as_ref().map(|reader| reader.position()), watermark_of(split));
            self.saved.put(id.as_bytes(), &postcard::to_stdvec(saved).map_err(Error::internal)?);
        }
        Ok(())
    }
}
