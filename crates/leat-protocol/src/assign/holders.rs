//! The workers' reports, turned round: for each task, who has what of it.

use super::{Task, Worker};

/// How soon a worker could run a task. Less is sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readiness {
    CaughtUp,
    Behind(u64),
    Cold,
}

/// The workers that have to do with one task. Each list is in ascending order.
pub(super) struct Holders {
    pub is_stateful: bool,
    pub active: Vec<usize>,
    pub standby: Vec<usize>,
    pub intended: Vec<usize>,
    states: Vec<(usize, Readiness)>,
    without_state: Readiness,
    readiest: Readiness,
}

impl Holders {
    pub fn of_each(tasks: &[Task], workers: &[Worker], acceptable_lag: Option<u64>) -> Vec<Self> {
        let mut all: Vec<Self> = tasks.iter().map(|task| Self::nobody(task, acceptable_lag)).collect();
        let known = ..tasks.len();
        for (index, worker) in workers.iter().enumerate() {
            for &task in worker.active.range(known) {
                all[task].active.push(index);
            }
            for &task in worker.intended.range(known) {
                all[task].intended.push(index);
            }
            for &task in worker.standby.range(known).filter(|&&task| tasks[task].is_stateful) {
                all[task].standby.push(index);
            }
            for (&task, &lag) in worker.lags.range(known).filter(|&(&task, _)| tasks[task].is_stateful) {
                let is_behind = acceptable_lag.is_some_and(|limit| lag > limit);
                let readiness = if is_behind { Readiness::Behind(lag) } else { Readiness::CaughtUp };
                all[task].states.push((index, readiness));
                all[task].readiest = all[task].readiest.min(readiness);
            }
        }
        all
    }

    fn nobody(task: &Task, acceptable_lag: Option<u64>) -> Self {
        let needs_state = task.is_stateful && acceptable_lag.is_some();
        let without_state = if needs_state { Readiness::Cold } else { Readiness::CaughtUp };
        Self {
            is_stateful: task.is_stateful,
            active: Vec::new(),
            standby: Vec::new(),
            intended: Vec::new(),
            states: Vec::new(),
            without_state,
            readiest: without_state,
        }
    }

    /// The workers that have state of the task, however old.
    pub fn with_state(&self) -> impl Iterator<Item = usize> {
        self.states.iter().map(|&(worker, _)| worker)
    }

    pub fn has_state(&self, worker: usize) -> bool {
        self.state(worker).is_some()
    }

    pub fn readiness(&self, worker: usize) -> Readiness {
        self.state(worker).unwrap_or(self.without_state)
    }

    pub fn is_caught_up(&self, worker: usize) -> bool {
        self.readiness(worker) == Readiness::CaughtUp
    }

    /// Whether even a worker without state counts as caught up.
    pub fn is_anyone_caught_up(&self) -> bool {
        self.without_state == Readiness::CaughtUp
    }

    /// Whether `worker` may run the task now: no other is readier.
    pub fn can_run(&self, worker: usize) -> bool {
        self.readiness(worker) == self.readiest
    }

    fn state(&self, worker: usize) -> Option<Readiness> {
        let index = self.states.binary_search_by_key(&worker, |&(worker, _)| worker).ok()?;
        Some(self.states[index].1)
    }
}
