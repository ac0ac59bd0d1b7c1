//! Runs: choosing one, committing it, stopping it, and looking at it from outside.

mod admin;
mod commit_loop;
mod control;
mod journal;
mod kill_points;
mod launch;
mod ledger;
mod outbox;

use std::path::PathBuf;
use std::time::Duration;

use leat_core::{Reject, Result};

pub use admin::{Admin, RunSummary, Status, TaskStatus};
pub use control::{Control, Notice};
pub use launch::run;

use crate::Totals;

/// Publishes a receipt of a sink of some kind that the job at hand does not have.
pub type Publisher = fn(kind: &str, receipt: &[u8]) -> Result<()>;

/// How to run a job.
#[derive(Clone, Debug)]
pub struct RunOptions {
    /// The job's name. Sinks use it to know their own earlier output.
    pub name: String,
    /// The folder for durable state. Without one, nothing is kept and every start is a new run.
    pub state: Option<PathBuf>,
    /// The key of the run to start or go on with.
    pub key: Option<String>,
    /// Starts a new run, whatever the current one is.
    pub new_run: bool,
    /// Lets a changed job take over the current run's positions and state.
    pub upgrade: bool,
    /// Reads what is there now, commits, and stops with windows open.
    pub catch_up: bool,
    /// The number of threads that process rows.
    pub threads: usize,
    /// The time between commits.
    pub commit_interval: Duration,
    /// Finishes publishing for sinks that an earlier version of the job had.
    pub publisher: Publisher,
}

/// How a worker's part in a run ended, other than by an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All input ended, and all output is published.
    Finished,
    /// The run had finished before this worker could start on it.
    AlreadyFinished,
    /// All input that was there is committed.
    CaughtUp,
    /// It stopped at a commit because it was asked to.
    Suspended,
}

/// The result of [`run`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The run's id.
    pub run: String,
    /// What became of the run's rows, over all of its starts.
    pub totals: Totals,
    /// The first few rejects of this start.
    pub first_rejects: Vec<Reject>,
}

/// A random id of 12 hexadecimal digits.
fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
