//! Finds the balanced layout that is nearest to the present one.
//!
//! A layout is balanced if every worker has its share, rounded up or down, of each group, of the
//! stateful groups together, and of all tasks. These sets nest, so the layouts are the flows of a network:
//!
//! ```text
//! task ─────────────────> worker's part of the group ─> its stateful part ─> worker ─> done
//!   └─> pool of the group ─┘
//! ```
//!
//! A task has an arc to each worker that has to do with it. The pool stands for all the others,
//! which cost the same. Exact shares are a fractional flow, so a whole one always exists.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::Task;
use super::flow::{ArcId, Network, Node};
use super::holders::Holders;

// Each cost outweighs those below it.
const NEW_INTENT: i64 = 1 << 36;
const MOVE: i64 = 1 << 18;
const RESTORE: i64 = 2 * CATCH_UP;
const CATCH_UP: i64 = 2;
const ROUNDING_UP: i64 = 1;

/// Returns the intended owner of each task.
pub(super) fn choose(tasks: &[Task], holders: &[Holders], capacities: &[u64]) -> Vec<usize> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (index, task) in tasks.iter().enumerate() {
        members.entry(task.group).or_default().push(index);
    }
    let is_stateful = |group: &[usize]| group.iter().any(|&task| tasks[task].is_stateful);
    let stateful_count = members.values().filter(|group| is_stateful(group)).map(Vec::len).sum();
    let shares = Shares::new(tasks.len(), capacities);

    let mut network = Network::new();
    let done = network.node(-(tasks.len() as i64));
    let (mut totals, mut stateful_parts) = (Vec::new(), Vec::new());
    for worker in 0..capacities.len() {
        let (total, stateful) = (network.node(0), network.node(0));
        let cost = if shares.is_nearer_up(worker, tasks.len()) { 0 } else { ROUNDING_UP };
        network.arc(total, done, shares.bounds(worker, tasks.len()), cost);
        network.arc(stateful, total, shares.bounds(worker, stateful_count), 0);
        totals.push(total);
        stateful_parts.push(stateful);
    }
    let add = |group: &Vec<usize>| {
        let outlets = if is_stateful(group) { &stateful_parts } else { &totals };
        Group::add(&mut network, group, holders, outlets, &shares)
    };
    let groups: Vec<Group> = members.values().map(add).collect();
    network.solve();

    let mut intended = vec![0; tasks.len()];
    for (task, worker) in groups.iter().flat_map(|group| group.owners(&network)) {
        intended[task] = worker;
    }
    intended
}

/// The arcs by which the tasks of one group reach workers.
struct Group {
    /// Each task, with its own arcs and their workers.
    direct: Vec<(usize, Vec<(ArcId, usize)>)>,
    /// The arc from the pool to each worker.
    pooled: Vec<ArcId>,
}

impl Group {
    fn add(network: &mut Network, tasks: &[usize], holders: &[Holders], outlets: &[Node], shares: &Shares) -> Self {
        let pool = network.node(0);
        let (mut parts, mut pooled) = (Vec::new(), Vec::new());
        for (worker, &outlet) in outlets.iter().enumerate() {
            let part = network.node(0);
            network.arc(part, outlet, shares.bounds(worker, tasks.len()), 0);
            pooled.push(network.arc(pool, part, 0..=tasks.len() as i64, 0));
            parts.push(part);
        }
        let add_task = |&task: &usize| {
            let node = network.node(1);
            let (costs, elsewhere) = costs(&holders[task]);
            network.arc(node, pool, 0..=1, elsewhere);
            let add_arc = |(worker, cost): (usize, i64)| (network.arc(node, parts[worker], 0..=1, cost), worker);
            (task, costs.into_iter().map(add_arc).collect())
        };
        Self { direct: tasks.iter().map(add_task).collect(), pooled }
    }

    /// Each task with the worker that the solved network sends it to.
    fn owners(&self, network: &Network) -> impl Iterator<Item = (usize, usize)> {
        let places = |(worker, &arc)| std::iter::repeat_n(worker, network.flow(arc) as usize);
        let mut from_pool = self.pooled.iter().enumerate().flat_map(places);
        self.direct.iter().map(move |(task, arcs)| {
            let direct = arcs.iter().find(|&&(arc, _)| network.flow(arc) > 0).map(|&(_, worker)| worker);
            (*task, direct.or_else(|| from_pool.next()).expect("what enters a pool leaves it"))
        })
    }
}

/// What it costs to intend a task for each worker that has to do with it, and for any other.
fn costs(holders: &Holders) -> (BTreeMap<usize, i64>, i64) {
    let elsewhere = NEW_INTENT + MOVE + if holders.is_stateful { RESTORE } else { 0 };
    let mut costs = BTreeMap::new();
    for &worker in &holders.standby {
        costs.insert(worker, NEW_INTENT + MOVE + CATCH_UP);
    }
    for worker in holders.with_state() {
        costs.insert(worker, NEW_INTENT + MOVE + if holders.can_run(worker) { 0 } else { CATCH_UP });
    }
    for (workers, saving) in [(&holders.active, MOVE), (&holders.intended, NEW_INTENT)] {
        for &worker in workers {
            *costs.entry(worker).or_insert(elsewhere) -= saving;
        }
    }
    // Only differences matter. With every first choice free, one phase places most tasks.
    let least = costs.values().copied().min().unwrap_or(elsewhere);
    costs.values_mut().for_each(|cost| *cost -= least);
    (costs, elsewhere - least)
}

/// The fraction of any set of tasks that is due to each worker.
struct Shares {
    weights: Vec<u128>,
    total: u128,
}

impl Shares {
    /// Shares follow capacity, but if there are tasks enough, nobody is due less than one of them.
    fn new(tasks: usize, capacities: &[u64]) -> Self {
        let mut weights: Vec<u128> = capacities.iter().map(|&capacity| capacity.into()).collect();
        if tasks >= weights.len() {
            let mut ascending = weights.clone();
            ascending.sort_unstable();
            let (mut tasks_left, mut capacity_left) = (tasks as u128, weights.iter().sum());
            for capacity in ascending {
                if capacity * tasks_left < capacity_left {
                    tasks_left -= 1;
                    capacity_left -= capacity;
                }
            }
            // In these units, one task weighs `capacity_left`.
            weights.iter_mut().for_each(|weight| *weight = (*weight * tasks_left).max(capacity_left));
        }
        Self { total: weights.iter().sum(), weights }
    }

    fn bounds(&self, worker: usize, tasks: usize) -> RangeInclusive<i64> {
        let due = self.weights[worker] * tasks as u128;
        (due / self.total) as i64..=due.div_ceil(self.total) as i64
    }

    fn is_nearer_up(&self, worker: usize, tasks: usize) -> bool {
        2 * (self.weights[worker] * tasks as u128 % self.total) >= self.total
    }
}
