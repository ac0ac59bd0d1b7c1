//! Runs `cases.json`.

use std::collections::{BTreeMap, BTreeSet};

use leat_protocol::assign::{Assignment, Placement, Settings, Task, Worker};
use serde::Deserialize;

use crate::check::{Verdict, copies, require};
use crate::cluster::{Cluster, actives};

type Names = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
struct Case {
    id: String,
    /// Named `<group>_<partition>`.
    tasks: Vec<String>,
    stateful: Vec<String>,
    clients: Vec<Client>,
    config: Config,
    expect: Option<Expect>,
    witness: Option<Witness>,
    #[serde(default)]
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Client {
    id: String,
    capacity: usize,
    rack: Option<String>,
    tags: BTreeMap<String, String>,
    prev_active: Vec<String>,
    prev_standby: Vec<String>,
    lags: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Config {
    acceptable_recovery_lag: Option<u64>,
    max_warmups: usize,
    num_standbys: usize,
    spread_by: Vec<String>,
}

/// A change, after which complete rounds run until no follow-up is wanted.
#[derive(Deserialize)]
struct Step {
    add: Vec<Client>,
    drop: Vec<String>,
    wipe: Names,
    max_rounds: usize,
    expect: Expect,
}

/// A load is a count over a capacity. Spread and skew are the highest less the lowest. Ranges are inclusive.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expect {
    followup: Option<bool>,
    active_on: Names,
    standby_includes: Names,
    active_count: BTreeMap<String, [usize; 2]>,
    standby_count: BTreeMap<String, [usize; 2]>,
    copy_count: BTreeMap<String, [usize; 2]>,
    active_load_spread_max: Option<f64>,
    stateful_load_spread_max: Option<f64>,
    group_skew_max: Option<usize>,
    max_active_moves: Option<usize>,
    min_distinct: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
struct Witness {
    followup: bool,
    clients: BTreeMap<String, Held>,
}

#[derive(Deserialize)]
struct Held {
    active: Vec<String>,
    standby: Vec<String>,
}

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("cases.json")).unwrap()
}

/// A cluster, with the names that a case gives to its parts.
struct Named<'a> {
    case: &'a Case,
    clients: Vec<&'a str>,
    cluster: Cluster,
}

impl<'a> Named<'a> {
    fn new(case: &'a Case) -> Self {
        let task = |name: &String| Task {
            group: name.split_once('_').unwrap().0.parse().unwrap(),
            is_stateful: case.stateful.contains(name),
        };
        let settings = Settings {
            acceptable_lag: case.config.acceptable_recovery_lag,
            max_warmups: case.config.max_warmups,
            standbys: case.config.num_standbys,
            spread_by: case.config.spread_by.clone(),
        };
        let cluster = Cluster { tasks: case.tasks.iter().map(task).collect(), workers: Vec::new(), settings };
        let mut named = Self { case, clients: Vec::new(), cluster };
        case.clients.iter().for_each(|client| named.add(client));
        named
    }

    fn task(&self, name: &str) -> usize {
        self.case.tasks.iter().position(|task| task == name).unwrap()
    }

    fn worker(&self, name: &str) -> usize {
        self.clients.iter().position(|&client| client == name).unwrap()
    }

    fn add(&mut self, client: &'a Client) {
        let rack = client.rack.clone().map(|rack| ("rack".to_owned(), rack));
        self.clients.push(&client.id);
        self.cluster.workers.push(Worker {
            capacity: client.capacity,
            tags: client.tags.clone().into_iter().chain(rack).collect(),
            active: client.prev_active.iter().map(|task| self.task(task)).collect(),
            standby: client.prev_standby.iter().map(|task| self.task(task)).collect(),
            intended: BTreeSet::new(),
            lags: client.lags.iter().map(|(task, &lag)| (self.task(task), lag)).collect(),
        });
    }

    fn change(&mut self, step: &'a Step) {
        step.add.iter().for_each(|client| self.add(client));
        for name in &step.drop {
            let worker = self.worker(name);
            self.clients.remove(worker);
            self.cluster.workers.remove(worker);
        }
        for (name, tasks) in &step.wipe {
            let worker = self.worker(name);
            self.cluster.workers[worker].lags.retain(|&task, _| !tasks.contains(&self.case.tasks[task]));
        }
    }

    fn witness(&self) -> Assignment {
        let witness = self.case.witness.as_ref().unwrap();
        let placement = |task: &String| {
            let with = |role: fn(&Held) -> &Vec<String>| -> Vec<usize> {
                let holders = witness.clients.iter().filter(|(_, held)| role(held).contains(task));
                holders.map(|(name, _)| self.worker(name)).collect()
            };
            let [active] = with(|held| &held.active).try_into().unwrap();
            Placement { active, standbys: with(|held| &held.standby), intended: active }
        };
        Assignment { placements: self.case.tasks.iter().map(placement).collect(), followup: witness.followup }
    }

    fn check_round(&self, assignment: &Assignment) -> Verdict {
        self.cluster.check_invariants(assignment)?;
        self.check(self.case.expect.as_ref().unwrap(), assignment, self.cluster.moves(&actives(assignment)))
    }

    fn check(&self, expect: &Expect, assignment: &Assignment, moves: usize) -> Verdict {
        let (cluster, placements) = (&self.cluster, &assignment.placements);
        require(expect.followup.is_none_or(|followup| followup == assignment.followup), "followup")?;
        require(expect.max_active_moves.is_none_or(|most| moves <= most), "max_active_moves")?;
        for (task, names) in &expect.active_on {
            require(names.iter().any(|name| self.worker(name) == placements[self.task(task)].active), "active_on")?;
        }
        for (name, tasks) in &expect.standby_includes {
            let is_standby = |task: &String| placements[self.task(task)].standbys.contains(&self.worker(name));
            require(tasks.iter().all(is_standby), "standby_includes")?;
        }
        for (tag, &least) in &expect.min_distinct {
            require(cluster.least_spread(assignment, tag) >= Some(least), "min_distinct")?;
        }

        let active = cluster.counts(actives(assignment));
        let standby = cluster.counts(placements.iter().flat_map(|placement| placement.standbys.clone()));
        let all = cluster.counts(placements.iter().flat_map(copies));
        for (ranges, counts, key) in [
            (&expect.active_count, &active, "active_count"),
            (&expect.standby_count, &standby, "standby_count"),
            (&expect.copy_count, &all, "copy_count"),
        ] {
            require(ranges.iter().all(|(name, &[low, high])| (low..=high).contains(&counts[self.worker(name)])), key)?;
        }

        let stateful = cluster.counts(cluster.stateful(assignment).flat_map(copies));
        for (most, counts, key) in [
            (expect.active_load_spread_max, &active, "active_load_spread_max"),
            (expect.stateful_load_spread_max, &stateful, "stateful_load_spread_max"),
        ] {
            let loads =
                || counts.iter().zip(&cluster.workers).map(|(&count, worker)| count as f64 / worker.capacity as f64);
            let spread = loads().fold(0.0, f64::max) - loads().fold(f64::MAX, f64::min);
            require(most.is_none_or(|most| spread <= most), key)?;
        }
        for group in cluster.tasks.iter().map(|task| task.group) {
            let members = placements.iter().zip(&cluster.tasks).filter(|(_, task)| task.group == group);
            let counts = cluster.counts(members.map(|(placement, _)| placement.active));
            let skew = counts.iter().max().unwrap() - counts.iter().min().unwrap();
            require(expect.group_skew_max.is_none_or(|most| skew <= most), "group_skew_max")?;
        }
        Ok(())
    }
}

#[test]
fn single_rounds_meet_their_expectations() {
    for case in cases().iter().filter(|case| case.expect.is_some()) {
        let named = Named::new(case);
        let assignment = named.cluster.assign();
        assert_eq!(named.check_round(&assignment), Ok(()), "{}: {assignment:?}", case.id);
    }
}

#[test]
fn scenarios_converge_whether_or_not_intents_are_fed_back() {
    for case in &cases() {
        for keeps_intents in [true, false] {
            let mut named = Named::new(case);
            for (number, step) in case.steps.iter().enumerate() {
                named.change(step);
                let mut moves = 0;
                let last = (0..step.max_rounds).find_map(|_| {
                    let assignment = named.cluster.assign();
                    moves += named.cluster.moves(&actives(&assignment));
                    named.cluster.complete(&assignment);
                    named.cluster.workers.iter_mut().for_each(|worker| worker.intended.retain(|_| keeps_intents));
                    (!assignment.followup).then_some(assignment)
                });
                let verdict = last.as_ref().map(|last| named.check(&step.expect, last, moves));
                assert_eq!(verdict, Some(Ok(())), "{}, step {number}: {last:?}", case.id);
            }
        }
    }
}

#[test]
fn the_checker_accepts_the_witnesses_and_finds_each_fault_in_altered_ones() {
    let alterations: [fn(&mut Assignment, usize); 5] = [
        |assignment, _| assignment.followup ^= true,
        |assignment, _| drop(assignment.placements.pop()),
        |assignment, _| assignment.placements.iter_mut().for_each(|placement| placement.standbys.clear()),
        |assignment, worker| assignment.placements.iter_mut().for_each(|placement| placement.standbys.push(worker)),
        |assignment, worker| assignment.placements[0].active = worker,
    ];
    let mut found = BTreeSet::new();
    for case in cases().iter().filter(|case| case.expect.is_some()) {
        let named = Named::new(case);
        assert_eq!(named.check_round(&named.witness()), Ok(()), "{}", case.id);
        for (alter, worker) in alterations.iter().flat_map(|alter| (0..case.clients.len()).map(move |at| (alter, at))) {
            let mut altered = named.witness();
            alter(&mut altered, worker);
            found.extend(named.cluster.check_invariants(&altered).err());
            if altered.placements.len() == case.tasks.len() {
                let moves = named.cluster.moves(&actives(&altered));
                found.extend(named.check(case.expect.as_ref().unwrap(), &altered, moves).err());
            }
        }
    }
    // Seven invariants, and the eleven keys of `Expect`.
    assert_eq!(found.len(), 18, "{found:#?}");
}
