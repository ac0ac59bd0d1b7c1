//! Runs the real protocol code in a seeded simulation of a cluster, its services and their faults.
//!
//! `LEAT_SEEDS=0..100000` chooses the seeds. A single one, as in `LEAT_SEEDS=7`, prints all that happens.

#![allow(clippy::unwrap_used, reason = "all of this is a test")]

mod checks;
mod executor;
mod faults;
mod fleet;
mod job;
mod scenario;
mod services;
mod sim;
mod worker;

use std::ops::Range;
use std::panic::catch_unwind;

use scenario::simulate;
use sim::Reached;

/// A third of the time goes on allocation otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEEDS: Range<u64> = 0..300;
/// After so many the rest are not tried.
const MAX_FAILURES: usize = 10;

/// Paths that the seeds must take, or their faults do not bite.
const PATHS: &[&str] = &[
    "a cluster came to rest",
    "a commit was collected while its run went on",
    "a file that was never committed was collected",
    "a new run was seeded with a side input",
    "a read was stale",
    "a repaired worker got its tasks back",
    "a restore fell back from a damaged snapshot",
    "a run failed",
    "a run finished amid faults",
    "a run was cancelled",
    "a run was replaced while it had workers",
    "a run was suspended",
    "a run was upgraded",
    "a sealed log's output was published",
    "a snapshot shared another log's files",
    "a snapshot was opened",
    "a swap was applied late",
    "a swap's reply was lost",
    "a task caught up on its own worker's mail",
    "a worker exited because its run had changed",
    "a worker stood by",
    "a worker was refused",
    "a worker was sealed in the middle of a commit",
    "could not reach a service",
    "found its copy damaged",
    "side inputs were loaded from another worker",
    "tasks were handed over",
    "tasks were moved",
    "was lost",
];

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("LEAT_SEEDS") else { return SEEDS };
    let number = |text: &str| text.parse().expect("LEAT_SEEDS is a number, or a range such as 0..1000");
    seeds.split_once("..").map_or_else(|| number(&seeds)..number(&seeds) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn every_seed_keeps_the_promises() {
    let (seeds, mut reached, mut failures) = (seeds(), Reached::new(), Vec::new());
    let count = seeds.end - seeds.start;
    for seed in seeds {
        match catch_unwind(|| simulate(seed, count == 1)) {
            Ok(report) => report.reached.into_keys().for_each(|path| *reached.entry(path).or_default() += 1),
            Err(_) => {
                println!("seed {seed} failed");
                failures.push(seed);
            }
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(failures.is_empty(), "these seeds failed: {failures:?}");
    reached.iter().for_each(|(path, seeds)| println!("{seeds:7} seeds: {path}"));
    let missed: Vec<_> = PATHS.iter().filter(|path| count >= SEEDS.end && !reached.contains_key(*path)).collect();
    assert!(missed.is_empty(), "no seed took these paths: {missed:?}");
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..10 {
        assert_eq!(simulate(seed, false), simulate(seed, false));
    }
    assert_ne!(simulate(0, false), simulate(1, false));
}
