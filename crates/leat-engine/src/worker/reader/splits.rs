//! A reader's splits and their positions.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use leat_core::time::START;
use leat_core::{Error, Next, Result, Source, Split, SplitReader};
use leat_state::tables::{ValueTable, apply_changes};
use serde::{Deserialize, Serialize};

use crate::worker::Tally;

pub(super) struct Splits {
    all: Vec<Open>,
    known: HashSet<String>,
    /// A [`Saved`] for each split that has been read from, by its id.
    saved: ValueTable,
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
    pub fn new(tally: Arc<Tally>) -> Self {
        let (all, known, saved, moved) = Default::default();
        Self { all, known, saved, moved, tickets: 0, last_stamp: START, tally }
    }

    pub fn restore(&mut self, changes: &[u8]) -> Result<()> {
        apply_changes(&mut self.saved, changes)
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
            None => Saved { position: None, progress: 0, size: split.size, watermark: START, has_ended: false },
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

    pub fn next(&mut self, split: usize, source: &dyn Source) -> Result<Next> {
        let open = &mut self.all[split];
        if open.saved.has_ended {
            return Ok(Next::Ended);
        }
        let reader = match &mut open.reader {
            Some(reader) => reader,
            closed => closed.insert(source.open(&open.split, open.saved.position.as_deref())?),
        };
        let next = reader.next()?;
        if matches!(next, Next::Chunk(_)) {
            let (saved, progress) = (&mut open.saved, reader.progress());
            self.tally.advance(progress.saturating_sub(saved.size), progress.saturating_sub(saved.progress));
            (saved.progress, saved.size) = (progress, saved.size.max(progress));
            self.moved.insert(split);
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

    /// The table of positions, brought up to date.
    pub fn save(&mut self, watermark_of: impl Fn(usize) -> i64) -> Result<&mut ValueTable> {
        for split in std::mem::take(&mut self.moved) {
            let Open { split: Split { id, .. }, saved, reader } = &mut self.all[split];
            (saved.position, saved.watermark) = (reader.as_ref().map(|reader| reader.position()), watermark_of(split));
            self.saved.put(id.as_bytes(), &postcard::to_stdvec(saved).map_err(Error::internal)?)?;
        }
        Ok(&mut self.saved)
    }
}
