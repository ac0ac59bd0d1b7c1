//! Workers whose state is larger than their memory, and whose disks damage it.

use super::*;
use crate::damage::{DAMAGES, paths};
use crate::harness::sql::{FOLLOW, SUMS, lines, updating_job};
use crate::spilling::{keyed_lines, keyed_sums};

/// Two workers whose tasks have most of their state on disk, and the layout once they are idle.
fn spilled(standbys: usize) -> (Cluster, Layout) {
    let mut cluster = Cluster::new(Sandbox::new(&format!("{FOUR_TASKS}{}", updating_job(FOLLOW, SUMS))));
    cluster.sandbox.append("in/a.json", keyed_lines(0..5000));
    cluster.ok("run job.sql --catch-up --memory 1MiB --local-dir a");
    let flags = format!("--memory 1MiB --standbys {standbys}");
    // It stops once it has joined a second time, which shows what the other does meanwhile.
    cluster.start_with("a", &flags, [("LEAT_FREEZE_AT", "started:2")]);
    cluster.start_all(&["b"], &flags);
    let layout = cluster.until(|layout| layout.tasks.iter().all(|task| task.lags.len() == standbys));
    (cluster, layout)
}

/// Damages the files of `a`, and has every key's state read. Returns once `a` has given up its tasks.
fn damage_a(cluster: &mut Cluster, damage: fn(&std::path::Path)) {
    paths(&cluster.sandbox, "a").iter().filter(|file| !file.ends_with("worker")).for_each(|file| damage(file));
    cluster.sandbox.append("in/a.json", keyed_lines(5000..10_000));
    cluster.worker("a").until_frozen();
}

/// Lets `a` go on, and checks that it gets back the tasks that it had `before`, for this reason.
#[track_caller]
fn recovers(mut cluster: Cluster, before: &Layout, reason: &str) {
    cluster.worker("a").signal(libc::SIGCONT);
    cluster.worker("a").until_it_says("restoring again");
    cluster.await_read("events", 10_000);
    let after = cluster.balance();
    assert_eq!(after.owners(), before.owners());
    assert!(after.tasks_of("a").all(|task| task.reason.as_deref() == Some(reason)), "{after}");
    cluster.drain();
    assert_eq!(cluster.sandbox.folded("out"), keyed_sums(0..10_000));
}

#[test]
fn a_standby_takes_over_a_damaged_task_and_its_owner_gets_it_back() {
    for damage in DAMAGES {
        let (mut cluster, before) = spilled(1);
        damage_a(&mut cluster, damage);
        cluster.until(|layout| layout.does_without("a") && layout.workers == ["b", "a"]);
        let expected = keyed_sums(0..10_000);
        assert!(
            comes_true(|| cluster.sandbox.rows("out").len() >= 15_000 && cluster.sandbox.folded("out") == expected)
        );
        recovers(cluster, &before, "worker b had more than its share");
    }
}

#[test]
fn a_damaged_task_with_no_other_copy_is_restored_in_place() {
    let (mut cluster, before) = spilled(0);
    damage_a(&mut cluster, DAMAGES[0]);
    recovers(cluster, &before, "worker a found its copy damaged");
}

#[test]
fn memory_stays_bounded_with_standbys() {
    const KEYS: u64 = 100_000;
    let query = "SELECT COUNT(*) AS n, SUM(CHAR_LENGTH(note)) AS size
                 FROM (SELECT k, MAX(REPEAT(k, 200)) AS note FROM events GROUP BY k)";
    let mut cluster = Cluster::new(Sandbox::new(&format!("{FOUR_TASKS}{}", updating_job(FOLLOW, query))));
    cluster.start_all(&["a", "b"], "--memory 16MiB");
    let (mut peak, mut fed) = (0, 0);
    while fed < KEYS {
        let keys = (fed..fed + 2000).map(|key| lines(&[(&format!("{key:010}"), 0, 0)]));
        cluster.sandbox.append(&format!("in/{}.json", fed / 2000 % 4), keys.collect::<String>());
        fed += 2000;
        cluster.await_read("events", fed);
        peak = cluster.workers.values().map(Process::memory).fold(peak, u64::max);
    }
    cluster.until(|layout| layout.tasks.iter().all(|task| task.lags.values().any(|&lag| lag <= 4)));
    peak = cluster.workers.values().map(Process::memory).fold(peak, u64::max);
    // Each has all 200 MB of state, half of it as a standby.
    assert!(peak < 140 << 20, "{} MiB", peak >> 20);
    cluster.take("a").end_with(libc::SIGKILL).killed();
    cluster.drain();
    assert_eq!(cluster.sandbox.folded("out"), [format!("{KEYS} {}", KEYS * 2000)]);
}

#[test]
fn a_worker_that_hands_its_tasks_over_keeps_its_files() {
    let (mut cluster, _) = spilled(1);
    let before = paths(&cluster.sandbox, "b");
    cluster.take("b").end_with(libc::SIGTERM).code(0).says(&["Left run"]);
    assert!(before.len() > 4);
    assert_eq!(paths(&cluster.sandbox, "b"), before);
}
