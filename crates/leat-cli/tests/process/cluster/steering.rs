//! Suspend, cancel, a bad row and an upgrade, with rows on their way between three workers.

use super::*;
use crate::harness::sql::{FOLLOW, SUMS, updating_job};
use crate::spilling::{keyed_lines, keyed_sums};

const THREE: [&str; 3] = ["a", "b", "c"];

#[test]
fn a_suspended_run_resumes_on_other_workers_and_a_drain_needs_none_to_be_there() {
    let (mut orders, mut cluster) = Orders::in_files();
    for names in [&THREE[..], &["d", "a"]] {
        cluster.start_all(names, "");
        orders.flow_through(&mut cluster);
        orders.feed();
        cluster.ok("suspend");
        cluster.all_exit(0, &["Suspended"]);
        assert_eq!(cluster.layout().run.status, "suspended");
        cluster.sandbox.assert_no_strays("out");
    }
    cluster.start_all(&["b", "c"], "");
    cluster.await_read("orders", orders.count());
    ["b", "c"].into_iter().for_each(|name| cluster.take(name).end_with(libc::SIGKILL).killed());
    cluster.ok("drain");
    THREE.into_iter().for_each(|name| _ = cluster.start(name, ""));
    cluster.all_exit(0, &["inished"]);
    orders.assert_exact(&cluster);
}

#[test]
fn a_cancelled_run_has_published_just_what_it_committed() {
    let (mut orders, mut cluster) = Orders::in_files();
    cluster.start_all(&THREE, "");
    orders.flow_through(&mut cluster);
    (0..5).for_each(|_| orders.feed());
    cluster.ok("cancel job.sql");
    let layout = cluster.layout();
    cluster.all_exit(1, &["was cancelled"]);
    assert_eq!(cluster.layout().run, layout.run);
    for sink in ["copied", "windows", "joined"] {
        let written = layout.rows["written"][sink].as_u64().unwrap_or(0);
        assert_eq!(cluster.sandbox.rows(&format!("out/{sink}")).len() as u64, written);
    }
    cluster.sandbox.assert_no_strays("out");
}

fn sums(query: &str) -> String {
    format!("{FOUR_TASKS}{}", updating_job(FOLLOW, query))
}

fn add_rows(cluster: &Cluster, round: u64) {
    for file in 0..4 {
        let first = 400 * round + 100 * file;
        cluster.sandbox.append(&format!("in/{file}.json"), keyed_lines(first..first + 100));
    }
}

#[test]
fn a_bad_row_stops_every_worker_and_loses_nothing() {
    let mut cluster = Cluster::new(Sandbox::new(&sums(SUMS)));
    add_rows(&cluster, 0);
    cluster.start_all(&THREE, "");
    add_rows(&cluster, 1);
    let sound = fs::read(cluster.sandbox.path("in/2.json")).unwrap();
    cluster.sandbox.append("in/2.json", "not JSON\n");
    cluster.all_exit(1, &["2.json", "line 201"]);
    let run = cluster.layout().run;
    assert!(run.status == "failed" && run.reason.is_some_and(|reason| reason.contains("2.json")));
    cluster.sandbox.assert_no_strays("out");

    cluster.sandbox.write("in/2.json", sound);
    cluster.start_all(&THREE, "");
    cluster.await_read("events", 800);
    cluster.drain();
    assert_eq!(cluster.sandbox.folded("out"), keyed_sums(0..800));
}

#[test]
fn an_upgrade_keeps_the_state_and_the_rows_on_their_way() {
    let server = leat_testbed::Postgres::start();
    let mut cluster = Cluster::new(Sandbox::new(&sums(SUMS))).with_coordinator(server.url());
    add_rows(&cluster, 0);
    cluster.start_all(&THREE, "");
    cluster.await_read("events", 400);
    // The others commit rows for its tasks, which it does not take.
    cluster.worker("c").signal(libc::SIGSTOP);
    add_rows(&cluster, 1);
    cluster.until(|layout| layout.read("events") >= 600);
    let old = THREE.map(|name| cluster.take(name));

    cluster.sandbox.write("job.sql", sums("SELECT k, SUM(v) AS total FROM events WHERE v < 1000 GROUP BY k"));
    cluster.start("d", "");
    cluster.all_exit(2, &["--upgrade"]);
    cluster.start_all(&["d"], "--upgrade");
    old.into_iter().for_each(|worker| _ = worker.end_with(libc::SIGCONT).code(1).says(&["taken over"]));
    cluster.start_all(&["a", "b"], "--upgrade");
    add_rows(&cluster, 2);
    cluster.await_read("events", 1200);
    cluster.drain();
    assert_eq!(cluster.sandbox.folded("out"), keyed_sums(0..1000));
    cluster.sandbox.assert_no_strays("out");
}
