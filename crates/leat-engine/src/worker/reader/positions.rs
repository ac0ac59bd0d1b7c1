//! What a reader task stores: a position for each split that it has read from, by the split's id.

use std::collections::{HashMap, HashSet};

use leat_core::time::START;
use leat_core::{Error, Result, Source, Split};
use serde::{Deserialize, Serialize};

use crate::worker::TaskState;

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub position: Option<Vec<u8>>,
    pub progress: u64,
    /// The split's size when it was last seen.
    pub size: u64,
    /// Its version when it was first seen.
    version: String,
    /// What its own rows made of its watermark.
    pub watermark: i64,
    pub has_ended: bool,
}

fn decode(bytes: &[u8]) -> Result<Saved> {
    postcard::from_bytes(bytes).map_err(|error| Error::corrupt(format!("a stored position is unreadable: {error}")))
}

impl TaskState {
    /// Where the run left a split, which may be at its start.
    pub(super) fn position(&mut self, split: &Split) -> Result<Saved> {
        let (table, size, version) = (&mut self.tables[0], split.size, split.version.clone());
        Ok(match table.find(split.id.as_bytes())? {
            Some(slot) => Saved { size, ..decode(table.value(slot))? },
            None => Saved { position: None, progress: 0, size, version, watermark: START, has_ended: false },
        })
    }

    pub(super) fn set_position(&mut self, split: &str, saved: &Saved) -> Result<()> {
        self.tables[0].put(split.as_bytes(), &postcard::to_stdvec(saved).map_err(Error::internal)?);
        Ok(())
    }

    /// Whether reading on from its positions gives what reading `found` from the start would: every saved
    /// split is among them, and still holds what was read from it. A bounded source promises nothing
    /// about how it changes, so its splits must be the first ones, and untouched.
    pub fn can_continue(&self, found: &[Split], source: &dyn Source) -> Result<bool> {
        if self.has_lost(source)? {
            return Ok(false);
        }
        let is_bounded = source.poll_interval().is_none();
        let candidates = found.iter().take(if is_bounded { self.tables[0].iter().count() } else { usize::MAX });
        let candidates: HashMap<&[u8], &Split> = candidates.map(|split| (split.id.as_bytes(), split)).collect();
        for (id, saved) in self.tables[0].iter() {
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

    /// Whether the source has removed records that lay after its positions.
    pub fn has_lost(&self, source: &dyn Source) -> Result<bool> {
        for (id, saved) in self.tables[0].iter() {
            if let Some(position) = decode(saved)?.position
                && source.has_lost(&String::from_utf8_lossy(id), &position)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if a split that was only partly read is no longer among those `found`.
    pub(super) fn check_none_gone(&self, found: &[Split]) -> Result<()> {
        let found: HashSet<&[u8]> = found.iter().map(|split| split.id.as_bytes()).collect();
        for (id, saved) in self.tables[0].iter().filter(|(id, _)| !found.contains(id)) {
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
}
