//! Places standbys and warm-ups.
//!
//! A copy stays where the last round put it, unless another worker is strictly better: it spreads
//! the task over more tags or, failing that, evens out the load. A move to a worker that is not
//! caught up takes a warm-up, and the old copy goes only when that has finished.
//!
//! Starting a warm-up changes no load and no spread. That is why the next round, which finds the
//! warm-up under way, has nothing new to do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::holders::{Holders, Readiness};
use super::loads::{Load, Loads};
use super::spread::Spread;
use super::{Assignment, Placement, Settings};

/// Completes the assignment, given each task's active and intended owners.
pub(super) fn place(
    holders: &[Holders],
    active: &[usize],
    intended: &[usize],
    capacities: &[u64],
    spread: &Spread,
    settings: &Settings,
) -> Assignment {
    let wanted = settings.standbys.min(capacities.len() - 1);
    let mut tasks: Vec<Copies> =
        (0..holders.len()).map(|task| Copies::new(&holders[task], active[task], intended[task])).collect();
    let mut stateful: Vec<&mut Copies> = tasks.iter_mut().filter(|task| task.holders.is_stateful).collect();
    let are_owners_moving = stateful.iter().any(|task| task.active != task.intended);

    let mut budget = settings.max_warmups;
    for task in stateful.iter_mut().filter(|task| task.standbys.len() > wanted) {
        let warmup = task.take_warmup(are_owners_moving);
        task.warmup = warmup.filter(|_| budget > 0);
        budget -= usize::from(task.warmup.is_some());
    }

    let mut placer = Placer { loads: Loads::new(capacities, stateful.iter().flat_map(|task| task.counted())), spread };
    stateful.iter_mut().for_each(|task| placer.trim(task, wanted));
    stateful.iter_mut().for_each(|task| placer.fill(task, wanted));
    while stateful.iter_mut().map(|task| placer.make_free_moves(task)).sum::<usize>() > 0 {}

    let mut followup = false;
    if are_owners_moving {
        warm_up_owners(&mut stateful, capacities, budget);
    } else if budget == settings.max_warmups {
        followup = placer.warm_up_standbys(&mut stateful, budget);
    }
    followup |= tasks.iter().any(|task| task.warmup.is_some() || task.standbys.contains(&task.intended));
    Assignment { placements: tasks.into_iter().map(Copies::into_placement).collect(), followup }
}

/// Starts warm-ups on intended owners, which take turns.
fn warm_up_owners(tasks: &mut [&mut Copies], capacities: &[u64], budget: usize) {
    let mut warmups = Loads::new(capacities, tasks.iter().filter_map(|task| task.warmup));
    let mut waiting = Vec::new();
    for task in tasks {
        if task.active != task.intended && task.warmup.is_none() && !task.standbys.contains(&task.intended) {
            waiting.push((warmups.of(task.intended), task.holders.readiness(task.intended), task.intended, task));
            warmups.add(waiting[waiting.len() - 1].2);
        }
    }
    waiting.sort_by_key(|&(turn, readiness, ..)| (turn, readiness));
    for (_, _, owner, task) in waiting.into_iter().take(budget) {
        task.warmup = Some(owner);
    }
}

/// The copies of one task.
struct Copies<'a> {
    holders: &'a Holders,
    active: usize,
    intended: usize,
    standbys: Vec<usize>,
    warmup: Option<usize>,
}

impl<'a> Copies<'a> {
    fn new(holders: &'a Holders, active: usize, intended: usize) -> Self {
        let standbys = holders.standby.iter().copied().filter(|&worker| worker != active).collect();
        Self { holders, active, intended, standbys, warmup: None }
    }

    /// Takes the warm-up out from among too many standbys. Owners have the first claim to warm-ups.
    fn take_warmup(&mut self, are_owners_moving: bool) -> Option<usize> {
        let is_warmup = |&worker: &usize| {
            if are_owners_moving { worker == self.intended } else { !self.holders.is_caught_up(worker) }
        };
        let slot = self.standbys.iter().position(is_warmup)?;
        Some(self.standbys.remove(slot))
    }

    /// The workers whose load the task adds to. The intended owner is one even before it has a copy.
    fn counted(&self) -> impl Iterator<Item = usize> {
        let others = self.standbys.iter().copied().chain([self.active]);
        others.filter(|&worker| worker != self.intended).chain([self.intended])
    }

    /// The active owner and the standbys, but for `leaving`.
    fn staying(&self, leaving: Option<usize>) -> Vec<usize> {
        self.standbys.iter().copied().filter(|&worker| Some(worker) != leaving).chain([self.active]).collect()
    }

    fn is_outsider(&self, worker: usize) -> bool {
        worker != self.active && worker != self.intended && !self.standbys.contains(&worker)
    }

    fn into_placement(mut self) -> Placement {
        self.standbys.extend(self.warmup);
        self.standbys.sort_unstable();
        Placement { active: self.active, standbys: self.standbys, intended: self.intended }
    }
}

/// How well a worker suits a copy: the gain in spread, then its load with that copy. More is better.
type Fit = (usize, Reverse<Load>);

struct Placer<'a> {
    loads: Loads<'a>,
    spread: &'a Spread,
}

impl Placer<'_> {
    fn fit_of_standby(&self, task: &Copies, standby: usize) -> Fit {
        (self.spread.gain(standby, &task.staying(Some(standby))), Reverse(self.loads.of(standby)))
    }

    fn fit_of_outsider(&self, worker: usize, staying: &[usize]) -> Fit {
        (self.spread.gain(worker, staying), Reverse(self.loads.with_one_more(worker)))
    }

    /// The outsider that best joins `staying`, if its fit beats `to_beat`.
    fn best_outsider(&self, task: &Copies, staying: &[usize], mut to_beat: Option<Fit>) -> Option<usize> {
        let gain_limit = self.spread.gain_limit(staying);
        let mut best = None;
        for (worker, load) in self.loads.lightest_first() {
            if Some((gain_limit, Reverse(load))) <= to_beat {
                break;
            }
            let fit = Some((self.spread.gain(worker, staying), Reverse(load)));
            if fit > to_beat && task.is_outsider(worker) {
                (best, to_beat) = (Some(worker), fit);
            }
        }
        best
    }

    /// Drops the standbys beyond `wanted`: the least ready, and of those the worst placed.
    fn trim(&mut self, task: &mut Copies, wanted: usize) {
        while task.standbys.len() > wanted {
            let worth =
                |&standby: &usize| (Reverse(task.holders.readiness(standby)), self.fit_of_standby(task, standby));
            let worst = task.standbys.iter().copied().min_by_key(worth).expect("there are too many standbys");
            task.standbys.retain(|&standby| standby != worst);
            self.loads.remove(worst);
        }
    }

    /// Adds the missing standbys. A caught-up copy comes first, even in the wrong rack: a warm-up
    /// replaces it later, and the task is covered meanwhile.
    fn fill(&mut self, task: &mut Copies, wanted: usize) {
        while task.standbys.len() < wanted {
            let staying = task.staying(None);
            let worth = |&worker: &usize| {
                let (gain, load) = self.fit_of_outsider(worker, &staying);
                let state = (Reverse(task.holders.readiness(worker)), task.holders.has_state(worker));
                (task.holders.is_caught_up(worker), gain, worker == task.intended, state, load)
            };
            let candidates =
                task.holders.with_state().chain([task.intended]).chain(self.best_outsider(task, &staying, None));
            let best = candidates.filter(|worker| !staying.contains(worker)).max_by_key(worth);
            let best = best.expect("there are more workers than copies");
            task.standbys.push(best);
            if best != task.intended {
                self.loads.add(best);
            }
        }
    }

    /// Makes the moves that lose nothing, and counts them: those to a worker that is caught up, and
    /// those of a copy that has not been started yet.
    fn make_free_moves(&mut self, task: &mut Copies) -> usize {
        let mut moves = 0;
        for slot in 0..task.standbys.len() {
            let (holders, from) = (task.holders, task.standbys[slot]);
            if from == task.intended {
                continue;
            }
            let (staying, fit) = (task.staying(Some(from)), self.fit_of_standby(task, from));
            let is_unstarted = holders.readiness(from) == Readiness::Cold && !holders.standby.contains(&from);
            let to = if is_unstarted || holders.is_anyone_caught_up() {
                self.best_outsider(task, &staying, Some(fit))
            } else {
                let ready =
                    holders.with_state().filter(|&worker| task.is_outsider(worker) && holders.is_caught_up(worker));
                let best = ready.map(|worker| (self.fit_of_outsider(worker, &staying), worker)).max();
                best.filter(|&(better, _)| better > fit).map(|(_, worker)| worker)
            };
            if let Some(to) = to {
                task.standbys[slot] = to;
                self.loads.remove(from);
                self.loads.add(to);
                moves += 1;
            }
        }
        moves
    }

    /// Starts a batch of warm-ups to replace the worst placed standbys. Tells if any should move.
    fn warm_up_standbys(mut self, tasks: &mut [&mut Copies], mut budget: usize) -> bool {
        let mut worst_first = BinaryHeap::new();
        for (index, task) in tasks.iter().enumerate() {
            worst_first
                .extend(task.standbys.iter().map(|&from| Reverse((self.fit_of_standby(task, from), index, from))));
        }
        let mut should_move = false;
        while budget > 0
            && let Some(Reverse((queued_fit, index, from))) = worst_first.pop()
        {
            let task = &mut tasks[index];
            let fit = self.fit_of_standby(task, from);
            if fit != queued_fit {
                worst_first.push(Reverse((fit, index, from)));
            } else if let Some(to) = self.best_outsider(task, &task.staying(Some(from)), Some(fit)) {
                should_move = true;
                // The next round knows the warm-up as the one copy that is not caught up.
                let is_ready = |&worker: &usize| task.holders.is_caught_up(worker);
                if task.warmup.is_none() && task.standbys.iter().all(is_ready) && !is_ready(&to) {
                    task.warmup = Some(to);
                    self.loads.remove(from);
                    self.loads.add(to);
                    budget -= 1;
                }
            }
        }
        should_move
    }
}
