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
    /// What its workers have been asked to do.
    pub request: Option<Request>,
    /// The job and its data, as last seen.
    pub job: JobShape,
    /// For each source, by the name of its state, what was settled when the run first had it.
    #[serde(default)]
    pub sources: BTreeMap<String, SourcePlan>,
    /// The number of tasks in each keyed stage.
    pub parallelism: usize,
    /// How many logs it and the runs before it have opened, so that a later log has a greater id.
    pub starts: u32,
}

/// How a source is read. By default one reader task has all its splits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourcePlan {
    /// Where it starts and ends, in its own words, if it decides that.
    pub range: Option<String>,
    /// The number of reader tasks beyond the first.
    pub more_readers: usize,
    /// The reader of each split that was dealt out by size, by the hash of its id.
    pub dealt: BTreeMap<u64, usize>,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    /// Some worker has started on it, and has not said that it stopped.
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
        let (status, job, sources) = (RunStatus::Suspended, JobShape::default(), BTreeMap::new());
        Self { id, key, status, reason: None, request: None, job, sources, parallelism, starts: 0 }
    }

    /// The id of the next log, made unique by `nonce`.
    pub fn next_log(&self, nonce: &str) -> String {
        format!("{:06x}{nonce}", self.starts + 1)
    }

    /// Asks its workers for something. Input that was ended stays ended.
    pub fn ask(&mut self, request: Request) {
        self.request = self.request.filter(|&earlier| earlier == Request::Drain).or(Some(request));
    }

    /// Ends it, for now or for good.
    pub fn stop(&mut self, status: RunStatus, reason: Option<String>) {
        (self.status, self.reason, self.request) = (status, reason, self.request.filter(|_| !status.is_final()));
    }
}

impl SourcePlan {
    /// The reader of the split whose id has this hash.
    pub fn reader_of(&self, hash: u64) -> usize {
        self.dealt.get(&hash).copied().unwrap_or((hash % (self.more_readers as u64 + 1)) as usize)
    }
}
