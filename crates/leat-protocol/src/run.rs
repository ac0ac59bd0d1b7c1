//! The durable record of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One execution of a job, from start positions to an end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Made by whichever worker created the record.
    pub id: String,
    /// The name that it was asked for by.
    pub key: Option<String>,
    /// Where it stands.
    pub status: RunStatus,
    /// Why it failed.
    pub reason: Option<String>,
    /// What its worker has been asked to do.
    pub request: Option<Request>,
    /// The job and its data, as last seen.
    pub job: JobShape,
    /// For each state that an upgrade added, the log in which it began.
    pub additions: BTreeMap<String, String>,
    /// Where each source that decides so starts and ends, in its own words, by the name of its state.
    #[serde(default)]
    pub plans: BTreeMap<String, String>,
    /// The number of tasks in each keyed stage.
    pub parallelism: usize,
    /// How many logs it and the runs before it have opened, so that a later log has a greater id.
    pub starts: u32,
    /// The log of the worker that owns its tasks, which may be dead.
    pub owner: Option<String>,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    /// A worker has started on it, and has not said that it stopped.
    Running,
    /// Stopped at a commit, with its windows open.
    Suspended,
    /// All its input has ended and all its output is published.
    Finished,
    /// Stopped by an error. It can be resumed.
    Failed,
    /// Stopped for good at its last commit.
    Cancelled,
}

/// What a worker can be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// Commit and exit, keeping windows open.
    Suspend,
    /// End the input now.
    Drain,
}

/// What tells whether a job, or its data, has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobShape {
    /// A hash of the graph.
    pub fingerprint: String,
    /// The names of its sources' positions and its operators' state.
    pub states: BTreeSet<String>,
    /// For each of those that Rust code keeps, a description of each thing that it stores.
    #[serde(default)]
    pub types: BTreeMap<String, BTreeMap<String, String>>,
    /// Whether it keeps tables that a later run could start from.
    pub has_side_tables: bool,
    /// A hash of the versions of its input.
    pub input: String,
    /// A hash of the output that the run published. It means something once the run is finished.
    pub output: String,
}

impl RunStatus {
    /// Whether the run can never go on.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Cancelled)
    }
}

impl Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

impl Run {
    /// A run that no worker has started on.
    pub fn new(id: String, key: Option<String>, parallelism: usize) -> Self {
        let (status, job) = (RunStatus::Suspended, JobShape::default());
        Self {
            id,
            key,
            status,
            reason: None,
            request: None,
            job,
            additions: BTreeMap::new(),
            plans: BTreeMap::new(),
            parallelism,
            starts: 0,
            owner: None,
        }
    }

    /// The id of the next log, made unique by `nonce`.
    pub fn next_log(&self, nonce: &str) -> String {
        format!("{:06x}{nonce}", self.starts + 1)
    }

    /// The run once the worker of `log` has taken it over.
    pub fn started(self, log: &str, job: JobShape) -> Self {
        // A drain outlives the worker that was asked for it; a suspend is over once that worker is gone.
        let request = self.request.filter(|&request| request == Request::Drain);
        let (status, starts, owner) = (RunStatus::Running, self.starts + 1, Some(log.to_owned()));
        let added = job
            .states
            .difference(&self.job.states)
            .filter(|_| !self.job.states.is_empty())
            .map(|state| (state.clone(), log.to_owned()));
        let additions =
            self.additions.clone().into_iter().filter(|(state, _)| job.states.contains(state)).chain(added).collect();
        Self { status, reason: None, request, job, additions, starts, owner, ..self }
    }

    /// Whether what `log` stored for a state still counts. It does not if an upgrade has dropped
    /// that state since, even if a later one added it again.
    pub fn still_has(&self, state: &str, log: &str) -> bool {
        self.job.states.contains(state) && self.additions.get(state).is_none_or(|began| began.as_str() <= log)
    }

    /// The run once it has no worker.
    pub fn stopped(self, status: RunStatus, reason: Option<String>) -> Self {
        let request = self.request.filter(|_| !status.is_final());
        Self { status, reason, request, owner: None, ..self }
    }
}
