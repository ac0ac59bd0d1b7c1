//! Times the assignment of 20,000 tasks to 1,000 workers, and checks each answer.
//!
//! `cargo bench -p leat-protocol --bench assign`. Fails if a round takes a second.

#[allow(dead_code)]
#[path = "../tests/assign/check.rs"]
mod check;
#[path = "../tests/assign/cluster.rs"]
mod cluster;

use std::time::{Duration, Instant};

use cluster::{Cluster, actives, intents};
use leat_protocol::assign::{Settings, Task, Worker, assign};

const TASKS: usize = 20_000;
const WORKERS: usize = 1_000;
const RACKS: usize = 10;

fn main() {
    let mut slowest = Duration::ZERO;
    for (groups, standbys, capacities) in [(20, 1, [8].as_slice()), (7, 2, &[2, 4, 16]), (100, 1, &[2, 4, 16])] {
        println!("groups: {groups}, standbys: {standbys}, threads: {capacities:?}");
        let worker = |index: usize| Worker {
            capacity: capacities[index % capacities.len()],
            tags: [("rack".to_owned(), (index % RACKS).to_string())].into(),
            ..Worker::default()
        };
        let task = |index| Task { group: index % groups, is_stateful: index % groups % 4 != 3 };
        let settings = Settings { acceptable_lag: Some(0), max_warmups: 100, standbys, spread_by: vec!["rack".into()] };
        let cluster = |workers| Cluster {
            tasks: (0..TASKS).map(task).collect(),
            workers: (0..workers).map(worker).collect(),
            settings: settings.clone(),
        };

        let mut grown = settled(cluster(WORKERS * 9 / 10));
        grown.workers.extend((grown.workers.len()..WORKERS).map(worker));
        let mut shrunk = settled(cluster(WORKERS));
        shrunk.workers.retain(|worker| worker.tags["rack"] != "0");
        for (name, cluster) in [
            ("from scratch", cluster(WORKERS)),
            ("nothing changed", settled(cluster(WORKERS))),
            ("scale-out from 900", grown),
            ("a rack lost", shrunk),
        ] {
            slowest = slowest.max(time(name, &cluster));
        }
    }
    assert!(slowest < Duration::from_secs(1), "a round took {slowest:?}");
}

fn settled(mut cluster: Cluster) -> Cluster {
    let assignment = cluster.assign();
    assert!(!assignment.followup, "a cold start takes one round");
    cluster.complete(&assignment);
    cluster
}

/// Returns the median of five runs.
fn time(name: &str, cluster: &Cluster) -> Duration {
    let expected = cluster.assign();
    assert!(cluster.is_balanced(&intents(&expected)), "{name}: not balanced");
    assert!(cluster.least_spread(&expected, "rack") > Some(cluster.settings.standbys), "{name}: not spread");
    let mut times = [(); 5].map(|()| {
        let start = Instant::now();
        let assignment = assign(&cluster.tasks, &cluster.workers, &cluster.settings);
        let elapsed = start.elapsed();
        assert!(assignment == expected, "{name}: another answer");
        elapsed
    });
    times.sort();
    let (now, in_all) = (cluster.moves(&actives(&expected)), cluster.moves(&intents(&expected)));
    println!("  {name:<20}{:>5} ms{now:>6} moves now{in_all:>6} in all", times[2].as_millis());
    times[2]
}
