//! Which run a worker belongs to, whatever has become of its session and of others'.

use leat_testbed::{Postgres, Relay, ZooKeeper, postgres};

use super::*;
use crate::harness::sql::{FOLLOW, lines, overwriting_job};

/// A job that copies `in` to `out`, with one row in each of four files.
fn copying() -> Cluster {
    let sandbox = Sandbox::new(&format!("{FOUR_TASKS}{}", overwriting_job(FOLLOW)));
    add_rows(&sandbox, 0);
    Cluster::new(sandbox)
}

fn add_rows(sandbox: &Sandbox, value: i64) {
    (0..4).for_each(|file| sandbox.append(&format!("in/{file}.json"), lines(&[(&format!("k{file}"), value, 0)])));
}

#[track_caller]
fn assert_copied(cluster: &Cluster, values: i64) {
    let expected: Vec<_> = (0..4).flat_map(|file| (0..values).map(move |value| format!("k{file} {value}"))).collect();
    comes_true(|| cluster.sandbox.rows("out").len() >= expected.len());
    assert_eq!(cluster.sandbox.rows("out"), expected);
}

#[test]
fn workers_that_start_together_get_one_id_and_a_late_one_repeats_nothing() {
    let (zookeeper, postgres) = (ZooKeeper::start(), Postgres::start());
    for (url, key) in [(zookeeper.url(), ""), (postgres.url(), "--run monday")] {
        let mut cluster = copying().with_coordinator(url);
        let run = cluster.start_all(&["a", "b", "c", "d"], key).run.id;
        cluster.await_read("events", 4);
        cluster.ok("drain");
        let exits = cluster.all_exit(0, &[&run]);
        assert_eq!(exits.iter().filter(|exit| !exit.stderr.contains("Resuming")).count(), 1, "one made the run");

        let (files, finished) = (cluster.sandbox.files("out"), cluster.layout().run);
        cluster.start("a", key);
        cluster.all_exit(0, &[&format!("Run {run} is already finished")]);
        assert_eq!((cluster.sandbox.files("out"), cluster.layout().run), (files, finished));
        assert_copied(&cluster, 1);
    }
}

#[test]
fn a_new_key_starts_a_new_run_while_the_dead_sessions_exist() {
    let server = Postgres::start();
    let mut cluster = copying().with_coordinator(server.url());
    cluster.start_all(&["a", "b"], "--run monday");
    let monday = cluster.await_read("events", 4).run.id;
    ["a", "b"].into_iter().for_each(|name| cluster.take(name).end_with(libc::SIGKILL).killed());
    assert_eq!(cluster.layout().workers.len(), 2, "their sessions last ten minutes");

    // The old run's positions would be past the ends of these files, or find nothing new in them.
    (0..4).for_each(|file| cluster.sandbox.write(&format!("in/{file}.json"), lines(&[("k9", 7, 0)])));
    assert_ne!(cluster.start_all(&["a", "c"], "--run tuesday").run.id, monday);
    cluster.await_read("events", 4);
    cluster.drain();
    assert_eq!(cluster.sandbox.rows("out"), ["k9 7"; 4]);
    cluster.start("b", "--run monday");
    cluster.all_exit(2, &["'monday' was superseded"]);
}

/// Workers `a` and `b` in the run `monday`, and the link by which `b` reaches the coordinator.
fn with_link(server: &Postgres, flags: &str) -> (Cluster, Relay) {
    let (mut cluster, link) = (copying().with_coordinator(server.url()), Relay::start(server.port()));
    cluster.start_with("b", &format!("--run monday {flags}"), [("LEAT_COORDINATOR", &postgres::url(link.port()))]);
    cluster.start_all(&["a"], "--run monday");
    cluster.await_read("events", 4);
    (cluster, link)
}

#[test]
fn a_worker_that_reconnects_in_time_keeps_its_tasks() {
    let server = Postgres::start();
    let (mut cluster, link) = with_link(&server, "");
    let before = cluster.layout();
    // Its next commit is made, and the reply is lost.
    link.hold_replies();
    add_rows(&cluster.sandbox, 1);
    cluster.until(|layout| layout.read("events") > 4);
    link.cut();
    cluster.worker("b").until_it_says("waiting for it");
    link.heal();
    let after = cluster.await_read("events", 8);
    assert_eq!((&after.run.id, after.owners()), (&before.run.id, before.owners()));
    assert!(cluster.drain().iter().all(|exit| !exit.stderr.contains(REJOINS)));
    assert_copied(&cluster, 2);
}

#[test]
fn a_worker_whose_session_expired_carries_on_in_its_run() {
    let server = Postgres::start();
    let (mut cluster, link) = with_link(&server, SHORT_SESSION);
    link.cut();
    add_rows(&cluster.sandbox, 1);
    let run = cluster.until(|layout| layout.does_without("b") && layout.read("events") == 8).run.id;
    link.heal();
    cluster.worker("b").until_it_says(&format!("joins run {run} again"));
    assert_eq!(cluster.balance().run.id, run);
    add_rows(&cluster.sandbox, 2);
    cluster.await_read("events", 12);
    cluster.drain();
    assert_copied(&cluster, 3);
}

#[test]
fn a_worker_that_comes_back_to_a_superseded_run_commits_nothing() {
    for expires in [false, true] {
        let server = Postgres::start();
        let (mut cluster, link) = with_link(&server, if expires { SHORT_SESSION } else { "" });
        link.cut();
        add_rows(&cluster.sandbox, 1);
        let monday = cluster.until(|layout| !expires || layout.does_without("b")).run.id;
        let (current, absent) = (cluster.take("a"), cluster.take("b"));
        let tuesday = cluster.start_all(&["c"], "--run tuesday").run.id;
        let why = format!("run {monday} was superseded by run {tuesday}");
        current.wait().code(1).says(&[&why]);
        let before = cluster.await_read("events", 8).run;

        link.heal();
        absent.wait().code(1).says(&[&why]);
        assert_eq!(cluster.layout().run, before);
        cluster.drain();
        assert_copied(&cluster, 2);
        cluster.sandbox.assert_no_strays("out");
    }
}

#[test]
fn a_worker_that_thaws_after_the_end_repeats_nothing() {
    let server = Postgres::start();
    let mut cluster = copying().with_coordinator(server.url());
    cluster.start_with("b", SHORT_SESSION, [("LEAT_FREEZE_AT", "stored")]).until_frozen();
    let frozen = cluster.take("b");
    cluster.start_all(&["a"], "");
    cluster.await_read("events", 4);
    cluster.drain();
    frozen.end_with(libc::SIGCONT).code(0).says(&["inished"]);
    assert_copied(&cluster, 1);
    cluster.sandbox.assert_no_strays("out");
}

#[test]
fn a_worker_that_starts_while_its_link_is_down_tries_again() {
    let server = Postgres::start();
    let (mut cluster, link) = (copying().with_coordinator(server.url()), Relay::start(server.port()));
    link.cut();
    cluster.start_with("a", "", [("LEAT_COORDINATOR", &postgres::url(link.port()))]);
    std::thread::sleep(Duration::from_secs(2));
    link.heal();
    cluster.await_read("events", 4);
}
