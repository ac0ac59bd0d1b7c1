//! What makes an assignment right, written without regard to how it is found.

use std::collections::{BTreeMap, BTreeSet};

use leat_protocol::assign::{Assignment, Placement};

use crate::cluster::Cluster;

pub type Verdict = Result<(), String>;

pub fn require(holds: bool, fault: &str) -> Verdict {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

pub fn copies(placement: &Placement) -> impl Iterator<Item = usize> {
    placement.standbys.iter().copied().chain([placement.active])
}

impl Cluster {
    /// What holds in every round.
    pub fn check_invariants(&self, assignment: &Assignment) -> Verdict {
        require(assignment.placements.len() == self.tasks.len(), "not one owner for each task")?;
        let wanted = self.settings.standbys.min(self.workers.len() - 1);
        let mut least_lags = vec![u64::MAX; self.tasks.len()];
        for (&task, &lag) in self.workers.iter().flat_map(|worker| &worker.lags) {
            least_lags[task] = least_lags[task].min(lag);
        }
        let mut warmups = 0;
        for (task, placement) in assignment.placements.iter().enumerate() {
            let distinct: BTreeSet<usize> = copies(placement).collect();
            require(distinct.len() == placement.standbys.len() + 1, "two copies on one worker")?;
            require(distinct.iter().all(|&worker| worker < self.workers.len()), "an unknown worker")?;
            if !self.tasks[task].is_stateful {
                require(placement.standbys.is_empty(), "a standby of a stateless task")?;
                continue;
            }
            require(placement.standbys.len() >= wanted, "too few standbys")?;
            warmups += placement.standbys.len() - wanted;
            let lag = self.workers[placement.active].lags.get(&task).copied().unwrap_or(u64::MAX);
            let is_caught_up = self.settings.acceptable_lag.is_none_or(|limit| lag <= limit);
            require(is_caught_up || lag == least_lags[task], "a readier worker was passed over")?;
        }
        require(warmups <= self.settings.max_warmups, "too many warm-ups")?;
        require(assignment.followup || warmups == 0, "a warm-up without a follow-up")
    }

    /// Whether each worker is within one task of its share of each group, of the stateful tasks and of all.
    pub fn is_balanced(&self, owners: &[usize]) -> bool {
        let mut sets = BTreeMap::<(&str, usize), Vec<usize>>::new();
        for (task, &owner) in self.tasks.iter().zip(owners) {
            let stateful = task.is_stateful.then_some(("stateful", 0));
            for set in [("all", 0), ("group", task.group)].into_iter().chain(stateful) {
                sets.entry(set).or_insert_with(|| vec![0; self.workers.len()])[owner] += 1;
            }
        }
        let shares = self.shares();
        sets.values().all(|counts| {
            let size = counts.iter().sum::<usize>() as f64;
            counts.iter().zip(&shares).all(|(&count, share)| (count as f64 - share * size).abs() < 1.0 - 1e-9)
        })
    }

    /// In proportion to capacity, but at least one task each if there are enough. Found by bisection.
    fn shares(&self) -> Vec<f64> {
        let tasks = self.tasks.len() as f64;
        let least = if self.tasks.len() >= self.workers.len() { 1.0 } else { 0.0 };
        let due = |each: f64| self.workers.iter().map(move |worker| (worker.capacity as f64 * each).max(least));
        let (mut low, mut high) = (0.0, tasks);
        for _ in 0..60 {
            let middle = (low + high) / 2.0;
            *(if due(middle).sum::<f64>() > tasks { &mut high } else { &mut low }) = middle;
        }
        due(low).map(|due| due / tasks).collect()
    }

    /// The fewest values of `tag` that the copies of a stateful task cover.
    pub fn least_spread(&self, assignment: &Assignment, tag: &str) -> Option<usize> {
        let values =
            |placement| copies(placement).map(|worker| self.workers[worker].tags.get(tag)).collect::<BTreeSet<_>>();
        self.stateful(assignment).map(|placement| values(placement).len()).min()
    }

    pub fn stateful<'a>(&self, assignment: &'a Assignment) -> impl Iterator<Item = &'a Placement> {
        assignment
            .placements
            .iter()
            .zip(&self.tasks)
            .filter(|(_, task)| task.is_stateful)
            .map(|(placement, _)| placement)
    }

    /// How often `held` names each worker.
    pub fn counts(&self, held: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut counts = vec![0; self.workers.len()];
        held.into_iter().for_each(|worker| counts[worker] += 1);
        counts
    }
}
