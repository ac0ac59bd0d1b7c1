//! The roster: for each task, who has owned it, what it can be restored from, and where it should run.
//!
//! It changes when a task moves or is snapshotted, and not with each commit.

use serde::{Deserialize, Serialize};

use super::{Progress, Totals};

/// Numbers all tasks of a job, so that each follows those that send to it.
pub type TaskId = usize;

/// The tasks of the current run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The fingerprint of the job whose tasks these are.
    pub fingerprint: String,
    /// Counts the times that a worker has taken tasks, or has been sealed.
    pub term: u64,
    /// The tasks, indexed by [`TaskId`].
    pub tasks: Vec<Task>,
    /// What became of the rows of the run's sealed logs.
    pub totals: Totals,
    /// The number of their commits.
    pub commits: u64,
}

/// What a job says of one of its tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskKind {
    /// The name of its stage's state. With `index`, it identifies the task across upgrades.
    pub state: String,
    /// Its place in the stage.
    pub index: usize,
    /// Tasks of one group do like amounts of work, and are spread over the workers.
    pub group: usize,
    /// If it takes rows from other tasks, a hash of their columns. A reader has none.
    pub intake: Option<String>,
    /// Whether it fills a side input. All such tasks have one owner, and every worker keeps a copy of them.
    pub is_side: bool,
}

/// One task's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// What it is.
    pub kind: TaskKind,
    /// Its owners since its oldest restore point, in order. Only the last can be open.
    pub tenures: Vec<Tenure>,
    /// Its restore points, oldest first.
    pub snapshots: Vec<Snapshot>,
    /// Whether its history has been cut off behind the oldest snapshot. If not, it goes back to empty state.
    pub is_truncated: bool,
    /// Where its last closed tenure left it.
    pub progress: Progress,
    /// Why that tenure was closed.
    pub parting: Option<String>,
    /// Where the leader wants it.
    pub placement: Option<Placement>,
}

/// The stretch of one log in which it owned a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    /// The roster's term when it began.
    pub term: u64,
    /// The log.
    pub log: String,
    /// The log's last commit before it.
    pub after: u64,
    /// The log's last commit in it; `None` while it is open.
    pub until: Option<u64>,
}

/// A point in a task's history. The default is its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The term of a tenure.
    pub term: u64,
    /// A commit in that tenure's log.
    pub sequence: u64,
}

/// A task's files as of one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The last commit that it reflects.
    pub after: Place,
    /// Lists the files, and those of the tasks that were saved with it.
    pub manifest: FileId,
    /// The size of the task's files.
    pub size: u64,
    /// The size of the task's changes between the point before it and itself.
    pub log_bytes: u64,
}

/// An immutable file, on a disk or in a state location.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId {
    /// The log of the worker that made it, a dash, and a number.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// The XXH3-128 of its contents, high half first.
    pub checksum: [u64; 2],
}

/// The workers that a task is assigned to, by their ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The one that should run it now.
    pub active: String,
    /// Those that should keep a copy.
    pub standbys: Vec<String>,
    /// The one that should run it once that is warm.
    pub intended: String,
}

impl Task {
    /// A task that has never run.
    pub fn new(kind: TaskKind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Its open tenure.
    pub fn tenure(&self) -> Option<&Tenure> {
        self.tenures.last().filter(|tenure| tenure.until.is_none())
    }

    /// Whether nobody runs it, and the plan gives it to this worker.
    pub fn is_awaiting(&self, worker: &str) -> bool {
        self.tenure().is_none() && self.placement.as_ref().is_some_and(|placement| placement.active == worker)
    }

    /// Whether all that it has is a snapshot of an earlier run's.
    pub fn is_only_seeded(&self) -> bool {
        self.tenures.is_empty() && matches!(&self.snapshots[..], [seed] if seed.after == Place::default())
    }

    /// The earliest place from which all its commits are kept.
    pub fn horizon(&self) -> Place {
        self.snapshots.first().filter(|_| self.is_truncated).map_or_else(Place::default, |oldest| oldest.after)
    }

    /// Adds a restore point, and keeps the newest `count`. Its beginning is one, until snapshots displace it.
    pub(crate) fn add(&mut self, snapshot: Snapshot, count: usize) {
        self.snapshots.push(snapshot);
        self.is_truncated |= self.snapshots.len() >= count;
        self.snapshots.drain(..self.snapshots.len().saturating_sub(count));
        let horizon = self.horizon();
        self.tenures.retain(|tenure| tenure.term >= horizon.term);
    }

    /// Ends its open tenure with a log's commit `until`.
    pub(crate) fn close(&mut self, until: u64, progress: Progress, why: &str) {
        let Some(tenure) = self.tenures.pop_if(|tenure| tenure.until.is_none()) else { return };
        self.tenures.extend((until > tenure.after).then_some(Tenure { until: Some(until), ..tenure }));
        (self.progress, self.parting) = (progress, Some(why.to_owned()));
    }
}

impl Placement {
    /// Whether a worker should have the task's state.
    pub fn includes(&self, worker: &str) -> bool {
        self.active == worker || self.standbys.iter().any(|standby| standby == worker)
    }
}
