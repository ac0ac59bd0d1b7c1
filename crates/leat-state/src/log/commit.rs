//! A commit file: a framed table of contents, and then each task's changes.

use bytes::Bytes;
use leat_core::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::frame::{Format, cut_short, verify};

/// The version also covers the row codec, the key hash, and the layout of every operator's records.
const FORMAT: Format = Format { kind: *b"cmit", version: 1 };

/// All that one epoch of one worker changed.
#[derive(Debug, Default, PartialEq)]
pub struct Commit {
    /// Each task of the worker.
    pub tasks: Vec<TaskCut>,
    /// The output to publish.
    pub outbox: Vec<Receipt>,
}

/// One task at the end of an epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskCut {
    /// The name of its stage's state.
    pub state: String,
    /// Its place in the stage.
    pub index: usize,
    /// The watermark that it has sent on. [`END`](leat_core::time::END) marks it finished.
    pub watermark: i64,
    /// The records that changed.
    #[serde(skip)]
    pub changes: Bytes,
}

/// Staged output, in the words of its sink.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The sink's name in the job.
    pub sink: String,
    /// The sink's connector.
    pub kind: String,
    /// What it needs to publish.
    pub bytes: Vec<u8>,
}

/// The length and checksum of a task's changes.
type Section = (usize, u64);

impl Commit {
    /// The file, in pieces, so that the changes are not copied.
    pub(super) fn encode(&self) -> Result<Vec<Bytes>> {
        let sections: Vec<Section> =
            self.tasks.iter().map(|task| (task.changes.len(), xxh3_64(&task.changes))).collect();
        let contents = FORMAT.encode(&(&self.tasks, &self.outbox, sections))?;
        Ok(std::iter::once(contents.into()).chain(self.tasks.iter().map(|task| task.changes.clone())).collect())
    }

    pub(super) fn decode(mut file: Bytes) -> Result<Self> {
        let ((mut tasks, outbox, sections), size): ((Vec<TaskCut>, _, Vec<Section>), _) = FORMAT.decode(&file)?;
        file = file.slice(size..);
        for (task, (len, checksum)) in tasks.iter_mut().zip(sections) {
            verify(file.get(..len).ok_or_else(cut_short)?, checksum)?;
            task.changes = file.split_to(len);
        }
        Ok(Self { tasks, outbox })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_or_missing_byte_is_noticed() {
        let task = TaskCut { state: "count".into(), index: 1, watermark: -5, changes: Bytes::from_static(b"changes") };
        let receipt = Receipt { sink: "out".into(), kind: "filesystem".into(), bytes: vec![1, 2] };
        let commit = Commit { tasks: vec![task], outbox: vec![receipt] };
        let file = commit.encode().unwrap().concat();
        assert_eq!(Commit::decode(file.clone().into()).unwrap(), commit);
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 0x10;
            assert!(Commit::decode(flipped.into()).is_err(), "byte {at} flipped");
            assert!(Commit::decode(file[..at].to_vec().into()).is_err(), "cut at {at}");
        }
    }
}
