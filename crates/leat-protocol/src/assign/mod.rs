//! Decides which worker runs each task, and which workers keep copies of its state.
//!
//! [`assign`] works in three steps:
//!
//! 1. It finds each task's *intended* owner: the balanced layout that is nearest to the last one.
//! 2. It finds each task's *active* owner: the intended one if that is caught up, or else a stand-in.
//! 3. It places standbys, and a bounded number of warm-ups that bring the next moves nearer.
//!
//! Fed its own answer with the same lags, it gives that answer again, whether or not the workers
//! have started to run what it told them to.

mod active;
mod flow;
mod holders;
mod intended;
mod loads;
mod spread;
mod standbys;

use std::collections::{BTreeMap, BTreeSet};

use holders::Holders;

/// A unit of work that one worker runs at a time. Its index among the tasks is its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// The stage that it belongs to. Each group is spread over the workers.
    pub group: usize,
    /// Whether it has state to restore before it can run.
    pub is_stateful: bool,
}

/// What is known of a live worker. Ids of tasks that do not exist are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Worker {
    /// Its threads: a weight, not a limit. Zero counts as one.
    pub capacity: usize,
    /// Where it stands, such as its `rack`.
    pub tags: BTreeMap<String, String>,
    /// The tasks that it runs now.
    pub active: BTreeSet<usize>,
    /// The copies that the last round gave it.
    pub standby: BTreeSet<usize>,
    /// The tasks that the last round meant for it. May be empty for all workers.
    pub intended: BTreeSet<usize>,
    /// How far behind its state of each task is. No entry means no state.
    pub lags: BTreeMap<usize, u64>,
}

/// The policy of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The greatest lag that counts as caught up. With `None`, even a worker without state is.
    pub acceptable_lag: Option<u64>,
    /// How many copies beyond `standbys` the whole cluster may hold at a time.
    pub max_warmups: usize,
    /// How many standbys each stateful task gets, if there are workers enough.
    pub standbys: usize,
    /// The tags in which the copies of a task should differ.
    pub spread_by: Vec<String>,
}

/// Where one task goes, as indices into the workers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The worker that runs it.
    pub active: usize,
    /// The workers that follow its state, in ascending order. A warm-up is an extra standby.
    pub standbys: Vec<usize>,
    /// The worker that runs it once the cluster is balanced.
    pub intended: usize,
}

/// The answer of one round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// One for each task, in the same order.
    pub placements: Vec<Placement>,
    /// Whether a move waits for a copy to catch up, so that another round is wanted.
    pub followup: bool,
}

/// Places `tasks` on `workers`.
///
/// # Panics
///
/// If there are no workers.
pub fn assign(tasks: &[Task], workers: &[Worker], settings: &Settings) -> Assignment {
    assert!(!workers.is_empty(), "an assignment needs a worker");
    let capacities: Vec<u64> = workers.iter().map(|worker| worker.capacity.clamp(1, MAX_CAPACITY) as u64).collect();
    let holders = Holders::of_each(tasks, workers, settings.acceptable_lag);
    let intended = intended::choose(tasks, &holders, &capacities);
    let active = active::choose(&holders, &intended, &capacities);
    let spread = spread::Spread::new(workers, &settings.spread_by);
    standbys::place(&holders, &active, &intended, &capacities, &spread, settings)
}

/// Keeps the arithmetic of shares and loads within range.
const MAX_CAPACITY: usize = 1 << 20;
