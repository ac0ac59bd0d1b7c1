//! Runs: choosing one, committing it, stopping it, and looking at it from outside.

mod admin;
mod applicant;
mod cluster;
mod commit_loop;
mod control;
mod copies;
mod epoch;
mod errands;
mod format_1;
#[cfg(test)]
mod fuzz;
mod keeper;
mod launch;
mod ledger;
mod services;
mod shape;
mod snapshots;
mod status;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use leat_core::{Reject, Result};
use leat_state::Memory;
use leat_state::log::Store;

pub use admin::{Admin, Upgrade};
pub use control::{Control, Counters, Notice, Restored};
pub use errands::{Answer, Elsewhere, Errand, Pairs, Reply, StateRead, Visit};
pub use launch::run;
pub use status::{RunSummary, Status, TaskStatus};

use crate::Totals;

/// Publishes a receipt of a sink of some kind that the job at hand does not have.
pub type Publisher = fn(kind: &str, receipt: &[u8]) -> Result<()>;

/// Where a job's durable state is kept.
#[derive(Clone)]
pub struct State {
    /// The folder of whichever of the next two is not given.
    pub folder: PathBuf,
    /// Where commits and snapshots go. All of a run's workers must reach it.
    pub store: Option<Store>,
    /// The `zk://` or `postgres://` URL of the coordinator, in place of the embedded one.
    pub coordinator: Option<String>,
}

impl<P: Into<PathBuf>> From<P> for State {
    fn from(folder: P) -> Self {
        Self { folder: folder.into(), store: None, coordinator: None }
    }
}

/// Leaves out the coordinator's URL, which may hold a password.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("folder", &self.folder).field("store", &self.store).finish_non_exhaustive()
    }
}

/// How to run a job.
#[derive(Clone, Debug)]
pub struct RunOptions {
    /// The job's name. Sinks use it to know their own earlier output.
    pub name: String,
    /// Where durable state is kept. With none, nothing is, and every start is a new run.
    pub state: Option<State>,
    /// The folder for this worker's disposable copy of state, and its identity. By default it is `local` in the state folder.
    pub local_dir: Option<PathBuf>,
    /// The budget in bytes for state, caches and queues. By default it is half of what the machine or container has.
    pub memory: Option<usize>,
    /// The key of the run to start or go on with.
    pub key: Option<String>,
    /// Starts a new run, whatever the current one is.
    pub new_run: bool,
    /// Lets a changed job take over the current run's positions and state.
    pub upgrade: bool,
    /// The names of the state that an upgrade may lose.
    pub drop_states: Vec<String>,
    /// Reads what is there now, commits, and stops with windows open.
    pub catch_up: bool,
    /// The number of threads that process rows.
    pub threads: usize,
    /// The time between commits.
    pub commit_interval: Duration,
    /// The longest time between snapshots of state that is changing.
    pub snapshot_interval: Duration,
    /// How many workers beside its owner keep a warm copy of each task, as far as there are that many.
    pub standbys: usize,
    /// This worker's rack. A task's copies are kept in different ones where that is possible.
    pub rack: Option<String>,
    /// Where other workers can ask this one for the state of its tasks.
    pub address: Option<String>,
    /// How long this worker may be dead, frozen or cut off before others take its tasks.
    pub session_timeout: Duration,
    /// Finishes publishing for sinks that an earlier version of the job had.
    pub publisher: Publisher,
}

impl RunOptions {
    fn budget(&self) -> usize {
        self.memory.unwrap_or_else(Memory::default_budget)
    }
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
    /// All input ended, but automatic commits are off and the tail was not committed. A later start reads it again.
    Discarded,
}

/// The result of [`run`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The run's id.
    pub run: String,
    /// What became of the run's rows, over all its workers and their starts.
    pub totals: Totals,
    /// The first few rejects of this start.
    pub first_rejects: Vec<Reject>,
}

/// A random id of 12 hexadecimal digits.
fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
