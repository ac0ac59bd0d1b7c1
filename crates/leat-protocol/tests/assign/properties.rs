//! The assignor's promises, on seeded clusters. `ASSIGN_SEEDS=N` tries more of them.

use std::collections::{BTreeMap, BTreeSet};

use leat_protocol::assign::{Assignment, Settings, Task, Worker, assign};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::check::copies;
use crate::cluster::{Cluster, actives, intents};

const LIMIT: u64 = 100;

/// In these, a planned standby move makes a worker that is already caught up the best home for another.
const RARE_SEEDS: [u64; 2] = [6112, 10359];

fn for_each_seed(test: impl Fn(&mut Trial)) {
    let seeds = std::env::var("ASSIGN_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    (0..seeds).chain(RARE_SEEDS).for_each(|seed| test(&mut Trial::new(seed)));
}

/// A random cluster that has not run yet.
struct Trial {
    seed: u64,
    rng: StdRng,
    max_capacity: usize,
    cluster: Cluster,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut tasks = Vec::new();
        for group in 0..rng.random_range(1..=5) {
            let size = if rng.random() { rng.random_range(1..=2) } else { rng.random_range(3..=10) };
            tasks.extend(vec![Task { group: group * 7, is_stateful: rng.random_bool(0.7) }; size]);
        }
        let settings = Settings {
            acceptable_lag: Some(LIMIT),
            max_warmups: rng.random_range(1..=6),
            standbys: rng.random_range(0..=2),
            spread_by: ["rack", "zone"][..rng.random_range(0..=2)].iter().map(|&tag| tag.to_owned()).collect(),
        };
        let max_capacity = [1, 1, 3, 16][rng.random_range(0..4)];
        let mut trial = Self { seed, rng, max_capacity, cluster: Cluster { tasks, workers: Vec::new(), settings } };
        (0..trial.rng.random_range(1..=7)).for_each(|_| trial.join());
        trial
    }

    fn join(&mut self) {
        let tags = ["rack", "zone"].map(|tag| (tag.to_owned(), self.rng.random_range(0..3).to_string())).into();
        let worker = Worker { capacity: self.rng.random_range(1..=self.max_capacity), tags, ..Worker::default() };
        self.cluster.workers.insert(self.rng.random_range(0..=self.cluster.workers.len()), worker);
    }

    fn any_worker(&mut self) -> usize {
        self.rng.random_range(0..self.cluster.workers.len())
    }

    /// A worker joins, leaves, or loses some of its state.
    fn disturb(&mut self) {
        let worker = self.any_worker();
        match self.rng.random_range(0..3) {
            0 if self.cluster.workers.len() > 1 => drop(self.cluster.workers.remove(worker)),
            1 => self.cluster.workers[worker].lags.retain(|_, _| self.rng.random()),
            _ => self.join(),
        }
    }

    /// Gives the workers reports that need not agree with each other.
    fn scramble(&mut self) {
        for worker in &mut self.cluster.workers {
            for task in 0..self.cluster.tasks.len() {
                for set in [&mut worker.active, &mut worker.standby, &mut worker.intended] {
                    set.extend(self.rng.random_bool(0.25).then_some(task));
                }
                worker.lags.extend(self.rng.random_bool(0.4).then(|| (task, self.rng.random_range(0..4) * LIMIT)));
            }
        }
    }

    /// Feeds back an answer. Some tasks start on their new owners, and the rest trail.
    fn start_some(&mut self, assignment: &Assignment) {
        self.cluster.remember(assignment);
        for (task, placement) in assignment.placements.iter().enumerate().filter(|_| self.rng.random()) {
            for worker in &mut self.cluster.workers {
                worker.active.remove(&task);
            }
            self.cluster.workers[placement.active].active.insert(task);
        }
    }

    /// A round that must be a fixed point, after which some copies get a step nearer to being caught up.
    fn slow_round(&mut self) -> Assignment {
        let assignment = self.cluster.assign();
        for _ in 0..2 {
            self.start_some(&assignment);
            assert_eq!(self.cluster.assign(), assignment, "seed {}: {:?}", self.seed, self.cluster);
        }
        for (task, placement) in assignment.placements.iter().enumerate() {
            for (index, worker) in self.cluster.workers.iter_mut().enumerate().filter(|_| self.rng.random()) {
                if !copies(placement).any(|holder| holder == index) {
                    worker.lags.remove(&task);
                } else if self.cluster.tasks[task].is_stateful {
                    worker.lags.entry(task).and_modify(|lag| *lag = (*lag).min(LIMIT) / 2).or_insert(2 * LIMIT);
                }
            }
        }
        assignment
    }

    /// Runs rounds until one wants no follow-up, after which nothing may change. Returns them all.
    fn settle(&mut self, is_slow: bool) -> Vec<Assignment> {
        let copies = self.cluster.tasks.len() * (1 + self.cluster.settings.standbys);
        let mut rounds = Vec::new();
        while rounds.len() < (2 * copies + 2) * if is_slow { 10 } else { 1 } {
            let assignment = if is_slow { self.slow_round() } else { self.cluster.assign() };
            if !is_slow || !assignment.followup {
                self.cluster.complete(&assignment);
            }
            rounds.push(assignment.clone());
            if !assignment.followup {
                assert_eq!(self.cluster.assign(), assignment, "seed {} was not done", self.seed);
                return rounds;
            }
        }
        panic!("seed {} does not converge: {:?}", self.seed, self.cluster);
    }

    fn assert_settled(&self, assignment: &Assignment) {
        let (cluster, seed) = (&self.cluster, self.seed);
        assert!(!assignment.followup, "seed {seed}");
        assert_eq!(actives(assignment), intents(assignment), "seed {seed}");
        assert!(cluster.is_balanced(&actives(assignment)), "seed {seed}: {cluster:?}\n{assignment:?}");
        match cluster.settings.spread_by.as_slice() {
            [] => self.assert_no_standby_is_better_elsewhere(assignment),
            [tag] => {
                let values: BTreeSet<_> = cluster.workers.iter().map(|worker| &worker.tags[tag]).collect();
                let possible = values.len().min(cluster.settings.standbys + 1);
                assert!(cluster.least_spread(assignment, tag).is_none_or(|least| least == possible), "seed {seed}");
            }
            _ => {}
        }
    }

    fn assert_no_standby_is_better_elsewhere(&self, assignment: &Assignment) {
        let counts = self.cluster.counts(self.cluster.stateful(assignment).flat_map(copies));
        let capacity = |worker: usize| self.cluster.workers[worker].capacity;
        for placement in &assignment.placements {
            for to in (0..counts.len()).filter(|&to| !copies(placement).any(|holder| holder == to)) {
                let is_heavier = |&from: &usize| counts[from] * capacity(to) > (counts[to] + 1) * capacity(from);
                assert!(!placement.standbys.iter().any(is_heavier), "seed {}: {counts:?}", self.seed);
            }
        }
    }
}

#[test]
fn any_reports_give_a_valid_fixed_point() {
    for_each_seed(|trial| {
        trial.scramble();
        trial.cluster.settings.max_warmups -= 1;
        trial.cluster.settings.acceptable_lag = trial.rng.random_bool(0.9).then_some(LIMIT);
        for _ in 0..5 {
            let assignment = trial.slow_round();
            assert!(trial.cluster.is_balanced(&intents(&assignment)), "seed {}", trial.seed);
        }
    });
}

#[test]
fn a_cold_start_is_balanced_at_once() {
    for_each_seed(|trial| {
        trial.assert_settled(&trial.cluster.assign());
        let empty_states: BTreeMap<usize, u64> = (0..trial.cluster.tasks.len()).map(|task| (task, 0)).collect();
        trial.cluster.workers.iter_mut().for_each(|worker| worker.lags = empty_states.clone());
        trial.assert_settled(&trial.cluster.assign());
    });
}

#[test]
fn churn_converges_without_a_change_of_mind() {
    for_each_seed(|trial| {
        let is_slow = trial.seed % 2 == 0;
        for _ in 0..3 {
            for _ in 0..trial.rng.random_range(0..3) {
                trial.slow_round();
                trial.disturb();
            }
            let rounds = trial.settle(is_slow);
            assert!(rounds.iter().all(|round| intents(round) == intents(&rounds[0])), "seed {}", trial.seed);
            trial.assert_settled(rounds.last().unwrap());
        }
    });
}

#[test]
fn a_worker_that_lost_state_gets_the_same_tasks_back_and_no_other_moves() {
    for_each_seed(|trial| {
        let before = actives(trial.settle(false).last().unwrap());
        let (index, has_restarted) = (trial.any_worker(), trial.rng.random_bool(0.5));
        let worker = &mut trial.cluster.workers[index];
        worker.lags.retain(|_, _| !has_restarted && trial.rng.random());
        worker.active.retain(|_| !has_restarted);
        let is_intact = |task: usize| before[task] != index || worker.lags.contains_key(&task);
        let intact: Vec<usize> = (0..before.len()).filter(|&task| is_intact(task)).collect();

        let rounds = trial.settle(true);
        for round in &rounds {
            assert!(intact.iter().all(|&task| round.placements[task].active == before[task]), "seed {}", trial.seed);
        }
        assert_eq!(actives(rounds.last().unwrap()), before, "seed {}", trial.seed);
    });
}

#[test]
fn a_scale_out_moves_each_task_once_at_most_and_keeps_its_warm_copies() {
    for_each_seed(|trial| {
        trial.settle(false);
        let warm = trial.cluster.workers.len().min(trial.cluster.settings.standbys + 1);
        (0..trial.rng.random_range(1..=3)).for_each(|_| trial.join());
        let needed = trial.cluster.moves(&intents(&trial.cluster.assign()));
        let mut moves = 0;
        let start = trial.cluster.clone();
        let rounds = trial.settle(false);
        trial.cluster = start;
        for round in rounds {
            moves += trial.cluster.moves(&actives(&round));
            for (task, placement) in round.placements.iter().enumerate() {
                let kept = copies(placement).filter(|&worker| trial.cluster.workers[worker].lags.contains_key(&task));
                assert!(!trial.cluster.tasks[task].is_stateful || kept.count() >= warm, "seed {}", trial.seed);
            }
            trial.cluster.complete(&round);
        }
        assert_eq!(moves, needed, "seed {}", trial.seed);
    });
}

#[test]
fn a_copy_that_is_restoring_gives_way_only_to_one_that_is_caught_up() {
    for_each_seed(|trial| {
        trial.settle(false);
        (0..trial.rng.random_range(1..=3)).for_each(|_| trial.join());
        for _ in 0..20 {
            let workers = trial.cluster.workers.clone();
            let round = trial.slow_round();
            for (task, placement) in round.placements.iter().enumerate() {
                let is_ready = |worker: usize| workers[worker].lags.get(&task).is_some_and(|&lag| lag <= LIMIT);
                let was = |worker: usize| workers[worker].standby.contains(&task);
                let is = |worker: usize| placement.standbys.contains(&worker);
                let abandoned = (0..workers.len()).filter(|&worker| was(worker) && !is(worker) && !is_ready(worker));
                let replacements = (0..workers.len()).filter(|&worker| !was(worker) && is(worker) && is_ready(worker));
                assert!(abandoned.count() <= replacements.count(), "seed {}, task {task}", trial.seed);
            }
        }
    });
}

#[test]
fn no_balanced_layout_takes_fewer_moves() {
    for_each_seed(|trial| {
        trial.cluster.workers.truncate(3);
        while trial.cluster.tasks.len() > 6 {
            trial.cluster.tasks.remove(trial.rng.random_range(0..trial.cluster.tasks.len()));
        }
        let (tasks, workers) = (trial.cluster.tasks.len() as u32, trial.cluster.workers.len());
        for task in 0..tasks as usize {
            let owner = trial.any_worker().min(trial.any_worker());
            trial.cluster.workers[owner].active.insert(task);
            trial.cluster.workers[owner].lags.insert(task, 0);
        }
        let layout = |number: usize| (0..tasks).map(|task| number / workers.pow(task) % workers).collect::<Vec<_>>();
        let balanced = (0..workers.pow(tasks)).map(layout).filter(|layout| trial.cluster.is_balanced(layout));
        let fewest = balanced.map(|layout| trial.cluster.moves(&layout)).min();
        assert_eq!(Some(trial.cluster.moves(&intents(&trial.cluster.assign()))), fewest, "seed {}", trial.seed);
    });
}

#[test]
fn odd_inputs_are_harmless() {
    let settings = Settings {
        acceptable_lag: Some(0),
        max_warmups: usize::MAX,
        standbys: usize::MAX,
        spread_by: vec!["rack".into()],
    };
    let stranger = Worker { active: [9].into(), standby: [9].into(), lags: [(9, 0)].into(), ..Worker::default() };
    let workers = [stranger, Worker { capacity: usize::MAX, intended: [9].into(), ..Worker::default() }];
    assert_eq!(assign(&[], &workers, &settings), Assignment { placements: Vec::new(), followup: false });
    let tasks = [Task { group: usize::MAX, is_stateful: true }; 3];
    let assignment = assign(&tasks, &workers, &settings);
    assert_eq!(actives(&assignment), [0, 1, 1]);
    assert!(assignment.placements.iter().all(|placement| placement.standbys == [1 - placement.active]));
}
