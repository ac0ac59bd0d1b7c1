//! The head of a log: the one record whose change is a commit.

use serde::{Deserialize, Serialize};

/// Names a commit and its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitId {
    /// The run.
    pub run: String,
    /// The log, which is one start of one worker.
    pub log: String,
    /// The commit's place in the log, from 1.
    pub sequence: u64,
}

/// How far a log has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The run.
    pub run: String,
    /// The log. Ids sort in the order in which a run's logs were opened.
    pub log: String,
    /// The last commit; 0 before the first.
    pub committed: u64,
    /// The last commit that is known to be published. It trails `committed` by at most one.
    pub published: u64,
    /// Whether the log can commit nothing more.
    pub sealed: bool,
}

impl Head {
    /// The head of a new log.
    pub fn open(run: &str, log: &str) -> Self {
        Self { run: run.to_owned(), log: log.to_owned(), committed: 0, published: 0, sealed: false }
    }

    /// The commit at this place in the log.
    pub fn commit(&self, sequence: u64) -> CommitId {
        CommitId { run: self.run.clone(), log: self.log.clone(), sequence }
    }

    /// The log's commits, in order.
    pub fn commits(&self) -> impl Iterator<Item = CommitId> {
        (1..=self.committed).map(|sequence| self.commit(sequence))
    }

    /// Whether `id` is one of the log's commits. A file beyond the head never was one.
    pub fn holds(&self, id: &CommitId) -> bool {
        self.owns(id) && id.sequence <= self.committed
    }

    /// Whether `id` is one of the log's commits, or may yet become one.
    pub fn may_hold(&self, id: &CommitId) -> bool {
        self.holds(id) || (self.owns(id) && !self.sealed)
    }

    /// The commit whose output may not be visible yet.
    pub fn unpublished(&self) -> Option<CommitId> {
        (self.published < self.committed).then(|| self.commit(self.committed))
    }

    fn owns(&self, id: &CommitId) -> bool {
        id.run == self.run && id.log == self.log
    }
}
