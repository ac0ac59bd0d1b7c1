//! The record of a log, which is one start of one worker. A change to its head is a commit.

use std::collections::BTreeMap;

use leat_core::time::START;
use serde::{Deserialize, Serialize};

use super::{TaskId, Totals};

/// Names a commit and its files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId {
    /// The run.
    pub run: String,
    /// The log.
    pub log: String,
    /// The commit's place in the log, from 1.
    pub sequence: u64,
}

/// How far a log has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The run.
    pub run: String,
    /// The log. Ids sort in the order in which logs were opened.
    pub log: String,
    /// The last commit; 0 before the first.
    pub committed: u64,
    /// The last commit that is known to be published. It trails `committed` by at most one.
    pub published: u64,
    /// Whether the log can commit nothing more.
    pub sealed: bool,
}

/// What a worker says of itself when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// Belongs to its local folder, and so outlives a restart.
    pub id: String,
    /// Its weight in the assignment.
    pub threads: usize,
    /// Copies of a task are kept in different racks where that is possible.
    pub rack: Option<String>,
    /// Where it answers reads of state.
    pub address: Option<String>,
    /// How many standbys it gives each task while it leads.
    pub standbys: usize,
    /// Whether it must have all tasks to itself.
    pub is_solo: bool,
}

/// For each log, the last commit whose mail has been taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(BTreeMap<String, u64>);

/// A task as of its last commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The watermark that it has sent on, behind all its mail. [`END`](leat_core::time::END) marks it finished.
    pub watermark: i64,
    /// For a reader, the greatest watermark that the rows of any of its worker's splits have made.
    pub reached: i64,
    /// What must come before it can emit more, in words.
    pub waiting_for: Option<String>,
    /// About how large its state is.
    pub state_bytes: u64,
    /// The mail that it has taken, if that is not its log's [`cursor`](Log::cursor).
    pub cursor: Option<Cursor>,
}

/// All that others know of a worker. Only that worker writes it, until somebody seals it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// How far it has got.
    pub head: Head,
    /// Counts the worker's writes, so that it can tell whether one whose reply was lost got through.
    pub revision: u64,
    /// Its worker.
    pub worker: Profile,
    /// The tasks that it owns.
    pub tasks: BTreeMap<TaskId, Progress>,
    /// For each task of which it keeps a copy, how many commits that is behind.
    pub lags: BTreeMap<TaskId, u64>,
    /// The mail that its tasks have taken.
    pub cursor: Cursor,
    /// Its last commit that holds mail, which is rows for the tasks of other workers.
    pub last_mail: u64,
    /// For each time that it took tasks: its last commit before that, and the roster's term.
    pub eras: Vec<(u64, u64)>,
    /// What has become of the rows that it has processed.
    pub totals: Totals,
    /// Whether any of its commits has rejects.
    pub has_rejects: bool,
    /// The commit with which its side inputs had caught up.
    pub loaded_at: Option<u64>,
    /// Whether so much of its mail is waiting that all sources must pause.
    pub is_congested: bool,
    /// Whether it wants to hand its tasks over and stop.
    pub is_leaving: bool,
}

impl Head {
    /// The commit at this place in the log.
    pub fn commit(&self, sequence: u64) -> CommitId {
        CommitId { run: self.run.clone(), log: self.log.clone(), sequence }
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

    /// Whether it has nothing more to commit or to publish.
    pub fn is_settled(&self) -> bool {
        self.sealed && self.unpublished().is_none()
    }

    fn owns(&self, id: &CommitId) -> bool {
        id.run == self.run && id.log == self.log
    }
}

impl Log {
    /// The term of the last time that it took tasks before a commit.
    ///
    /// A task's new owner takes it in a later term than any in which the old one committed for it. So
    /// commits in the order of their eras have each task's mail and changes in the order in which they were made.
    pub fn era(&self, sequence: u64) -> u64 {
        self.eras.iter().rev().find(|(after, _)| *after < sequence).map_or(0, |&(_, term)| term)
    }
}

impl Cursor {
    /// How far it is in a log.
    pub fn get(&self, log: &str) -> u64 {
        self.0.get(log).copied().unwrap_or(0)
    }

    /// Moves it in a log.
    pub fn set(&mut self, log: &str, sequence: u64) {
        self.0.insert(log.to_owned(), sequence);
    }
}

impl<'a> FromIterator<&'a Head> for Cursor {
    fn from_iter<I: IntoIterator<Item = &'a Head>>(heads: I) -> Self {
        Self(
            heads
                .into_iter()
                .filter(|head| head.committed > 0)
                .map(|head| (head.log.clone(), head.committed))
                .collect(),
        )
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self { watermark: START, reached: START, waiting_for: None, state_bytes: 0, cursor: None }
    }
}
