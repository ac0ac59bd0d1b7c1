//! A worker that waits for a service, or is frozen, loses no more than its uncommitted tail.

use leat_testbed::kafka::Kafka;
use leat_testbed::{Postgres, Relay};

use super::*;

/// Asserts that no task has moved since `before`, and that no worker has had to restore anything since it `said` this.
#[track_caller]
fn assert_undisturbed(cluster: &mut Cluster, before: &Layout, said: &[String]) {
    let moves =
        |layout: &Layout| Vec::from_iter(layout.tasks.iter().map(|task| (task.owner.clone(), task.reason.clone())));
    assert_eq!(moves(&cluster.layout()), moves(before));
    for (worker, said) in cluster.workers.values().zip(said) {
        let news = &worker.said()[said.len()..];
        assert!(!news.contains("estor") && !news.contains(REJOINS), "{news}");
    }
}

/// Two workers with warm standbys, and what they have said.
fn warm(orders: &mut Orders, cluster: &mut Cluster) -> (Layout, Vec<String>) {
    cluster.start_all(&["a", "b"], "");
    cluster.until(|layout| layout.tasks.iter().all(|task| task.lags.len() == 1));
    // Notices are printed ten times a second.
    let layout = orders.flow_through(cluster);
    std::thread::sleep(Duration::from_millis(500));
    (layout, cluster.workers.values().map(Process::said).collect())
}

#[test]
fn an_outage_of_the_store_moves_and_wipes_nothing() {
    let (coordinator, mut store) = (Postgres::start(), Minio::start());
    let (mut orders, cluster) = Orders::in_files();
    let mut cluster = cluster.with_coordinator(coordinator.url()).with_store(&store);
    let (before, said) = warm(&mut orders, &mut cluster);
    store.kill();
    orders.feed();
    std::thread::sleep(Duration::from_secs(2));
    store.restart();
    orders.flow_through(&mut cluster);
    assert_undisturbed(&mut cluster, &before, &said);
    orders.finish_exactly(&mut cluster);
}

#[test]
fn an_outage_of_a_sink_moves_and_wipes_nothing() {
    let mut kafka = Kafka::start_own();
    let (mut orders, mut cluster) = Orders::new(None, Some(&kafka), 1);
    let (before, said) = warm(&mut orders, &mut cluster);
    kafka.signal(libc::SIGSTOP);
    orders.feed();
    cluster.worker("a").until_it_says("waiting for it");
    kafka.signal(libc::SIGCONT);
    orders.flow_through(&mut cluster);
    assert_undisturbed(&mut cluster, &before, &said);
    orders.finish_exactly(&mut cluster);
}

#[test]
fn a_slow_restore_is_not_death() {
    let (coordinator, store) = (Postgres::start(), Minio::start());
    let (mut orders, cluster) = Orders::in_files();
    let (mut cluster, link) =
        (cluster.with_coordinator(coordinator.url()).with_store(&store), Relay::start(store.port()));
    cluster.start_all(&["a"], "");
    orders.flow_through(&mut cluster);
    let endpoint = format!("http://127.0.0.1:{}", link.port());
    let variables = [("AWS_ENDPOINT_URL", &*endpoint), ("LEAT_FREEZE_AT", "started")];
    cluster.start_with("b", "--session-timeout 4s", variables).until_frozen();
    link.black_hole();
    cluster.worker("b").signal(libc::SIGCONT);
    std::thread::sleep(Duration::from_secs(6));
    let layout = orders.flow_through(&mut cluster);
    assert!(layout.workers == ["a", "b"] && layout.does_without("b"), "{layout}");
    link.heal();
    cluster.balance();
    assert!(orders.finish_exactly(&mut cluster).iter().all(|exit| !exit.stderr.contains(REJOINS)));
}

#[test]
fn a_worker_that_thaws_publishes_nothing_new_and_deletes_nothing_in_use() {
    let server = Postgres::start();
    for (job, step) in ["stored:4", "committed:4", "uploaded:2", "recorded:2"].into_iter().enumerate() {
        let (mut orders, cluster) = Orders::in_files();
        let mut cluster = cluster.with_coordinator(format!("{}?job={job}", server.url()));
        let flags = "--snapshot-interval 100ms";
        cluster.start_with("a", &format!("{flags} {SHORT_SESSION}"), [("LEAT_FREEZE_AT", step)]);
        cluster.until(|layout| {
            orders.feed();
            layout.run.commits > 0 && layout.workers.is_empty()
        });
        let mut frozen = cluster.take("a");
        frozen.until_frozen();
        let commits = cluster.start_all(&["b"], flags).run.commits;
        cluster.until(|layout| {
            orders.feed();
            layout.run.commits > commits + 12 && layout.snapshot_sizes.len() == 3
        });
        cluster.await_read("orders", orders.count());
        cluster.take("b").end_with(libc::SIGTERM).code(0);
        let published = cluster.sandbox.rows("out");

        frozen.signal(libc::SIGCONT);
        frozen.until_it_says(REJOINS);
        cluster.add("a", frozen);
        cluster.balance();
        cluster.take("a").end_with(libc::SIGKILL).killed();
        assert_eq!(cluster.sandbox.rows("out"), published, "{step}");
        // Its own local folder spares the wait for the session of `a`, and has nothing else in it.
        crate::damage::paths(&cluster.sandbox, "a").iter().filter(|file| !file.ends_with("worker")).for_each(|file| {
            fs::remove_file(file).unwrap();
        });
        cluster.start_all(&["a"], "");
        let exits = orders.finish_exactly(&mut cluster);
        assert!(exits[0].stderr.contains("reused 0 B") && !exits[0].stderr.contains("warning"), "{}", exits[0].stderr);
    }
}
