//! Counts what each worker holds, weighed by its capacity.

use std::collections::BTreeSet;

/// A count divided by a capacity, in fixed point.
pub(super) type Load = u64;

pub(super) struct Loads<'a> {
    capacities: &'a [u64],
    counts: Vec<u64>,
    ranking: BTreeSet<(Load, u64, usize)>,
}

impl<'a> Loads<'a> {
    /// Starts with one for each time that `held` names a worker.
    pub fn new(capacities: &'a [u64], held: impl Iterator<Item = usize>) -> Self {
        let mut loads = Self { capacities, counts: vec![0; capacities.len()], ranking: BTreeSet::new() };
        held.for_each(|worker| loads.counts[worker] += 1);
        loads.ranking = (0..capacities.len()).map(|worker| loads.rank(worker)).collect();
        loads
    }

    pub fn of(&self, worker: usize) -> Load {
        (self.counts[worker] << 32) / self.capacities[worker]
    }

    pub fn with_one_more(&self, worker: usize) -> Load {
        ((self.counts[worker] + 1) << 32) / self.capacities[worker]
    }

    /// Every worker with the load that one more would give it, least first.
    pub fn lightest_first(&self) -> impl Iterator<Item = (usize, Load)> {
        self.ranking.iter().map(|&(load, _, worker)| (worker, load))
    }

    pub fn add(&mut self, worker: usize) {
        self.set(worker, self.counts[worker] + 1);
    }

    pub fn remove(&mut self, worker: usize) {
        self.set(worker, self.counts[worker] - 1);
    }

    fn set(&mut self, worker: usize, count: u64) {
        self.ranking.remove(&self.rank(worker));
        self.counts[worker] = count;
        self.ranking.insert(self.rank(worker));
    }

    /// Ties fall in another order at each count. That scatters the standbys of one worker's tasks,
    /// so that many workers share the burden when it fails.
    fn rank(&self, worker: usize) -> (Load, u64, usize) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (self.counts[worker] << 32 | worker as u64).wrapping_mul(GOLDEN_RATIO);
        (self.with_one_more(worker), (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO), worker)
    }
}
