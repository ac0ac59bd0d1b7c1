//! The design's promises. The services call these as things happen, and a broken promise panics.
//!
//! They judge by what commits hold, and not by the protocol's own cursors and horizons.

mod endings;
mod files;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use leat_protocol::{CommitId, View};

pub use endings::{admission, answers, exit, is_converged, leftovers};
pub use files::deletion;
pub use writes::write;

use crate::job::{Job, Name, Output, State, Value};
use crate::sim::Sim;

/// What has been committed.
#[derive(Default)]
pub struct History {
    /// Each commit of any run, with its place among them all.
    commits: BTreeMap<CommitId, usize>,
    /// The current run's tasks, each with the number of commits that were made before it began.
    tasks: BTreeMap<Name, (State, usize)>,
    /// The current run's rows read, written and rejected.
    totals: [u64; 3],
    keys: BTreeSet<String>,
    finished: BTreeSet<String>,
    /// Whether any run has been replaced, upgraded, cancelled or failed.
    is_disrupted: bool,
    pub runs: usize,
    pub may_be_drained: bool,
}

fn job_of(sim: &Sim, view: &View) -> Job {
    Job::new(&sim.settings, view.roster.fingerprint.parse().unwrap())
}

/// A row is about to be published, after those of its task that have been `seen`.
pub fn publication(sim: &Sim, id: &CommitId, output: &Output, seen: &[Value]) {
    let history = sim.history.borrow();
    assert!(history.commits.contains_key(id), "{id:?} was published, and is not committed");
    assert!(!history.finished.contains(&id.run), "{id:?} was published after its run had finished");
    assert_eq!(output.number as usize, seen.len(), "{output:?} was published out of turn");
}
