//! Where tasks and their copies go, and when they move.

use leat_testbed::Postgres;

use super::*;

const SNAPSHOTS: &str = "--snapshot-interval 100ms";

/// The tasks other than those of the side input, in stages 4 and 5, of which every worker has a copy.
fn main_tasks(layout: &Layout) -> Vec<&layout::Task> {
    let tasks: Vec<_> = layout.tasks.iter().filter(|task| !task.id.starts_with(['4', '5'])).collect();
    assert_eq!(tasks.len(), 20, "{layout}");
    tasks
}

#[test]
fn a_newcomer_warms_up_while_all_tasks_go_on_and_then_takes_its_share() {
    let (mut orders, mut cluster) = Orders::in_files();
    let flags = format!("{SNAPSHOTS} --standbys 0");
    cluster.start_all(&["a"], &flags);
    cluster.until(|layout| {
        orders.feed();
        layout.snapshot_sizes.len() > 1
    });
    cluster.start_with("b", &flags, [("LEAT_FREEZE_AT", "fetched")]).until_frozen();
    let warming = orders.flow_through(&mut cluster);
    assert_eq!(warming.tasks_of("a").count(), warming.tasks.len());
    let bound: Vec<_> = main_tasks(&warming).into_iter().filter(|task| task.intended.as_deref() == Some("b")).collect();
    assert!(bound.len() >= 8, "{warming}");
    assert!((1..=4).contains(&bound.iter().filter(|task| task.standbys == ["b"]).count()), "{warming}");
    let text = cluster.with_names(cluster.ok("status").stdout);
    assert!(text.contains("b (restoring); bound for b"), "{text}");

    cluster.worker("b").signal(libc::SIGCONT);
    let shared = cluster.balance_while(|| orders.feed());
    for task in &shared.tasks {
        let reason = (task.owner.as_deref() == Some("b")).then_some("worker a had more than its share");
        assert_eq!(task.reason.as_deref(), reason, "{shared}");
    }
    assert!(orders.finish_exactly(&mut cluster).iter().all(|exit| !exit.stderr.contains(REJOINS)));
}

#[test]
fn the_tasks_of_others_commit_while_a_worker_is_silent() {
    let server = Postgres::start();
    let (mut orders, cluster) = Orders::in_files();
    let mut cluster = cluster.with_coordinator(server.url());
    cluster.start_all(&["a", "b", "c"], "");
    let before = orders.flow_through(&mut cluster);
    let victim = before.workers[0].clone();
    cluster.worker(&victim).signal(libc::SIGSTOP);
    for _ in 0..3 {
        let read = cluster.layout().read("orders");
        orders.feed();
        let now = cluster.until(|layout| layout.read("orders") > read);
        assert_eq!(now.owners(), before.owners());
    }
    cluster.worker(&victim).signal(libc::SIGCONT);
    orders.finish_exactly(&mut cluster);
}

#[test]
fn only_the_tasks_of_a_killed_worker_move_and_status_says_why() {
    let (mut orders, mut cluster) = Orders::in_files();
    cluster.start_all(&["a", "b", "c"], "");
    orders.flow_through(&mut cluster);
    let is_warm = |task: &&layout::Task| {
        task.standbys.len() == 1 && task.lags.len() == 1 && task.lags.values().all(|&lag| lag <= 4)
    };
    let before = cluster.until(|layout| main_tasks(layout).iter().all(is_warm));
    let text = cluster.with_names(cluster.ok("status").stdout);
    assert!(text.contains(&format!("worker    a: {} tasks", before.tasks_of("a").count())), "{text}");

    cluster.take("a").end_with(libc::SIGKILL).killed();
    let after = cluster.balance();
    for (then, now) in main_tasks(&before).into_iter().zip(main_tasks(&after)) {
        if then.owner.as_deref() == Some("a") {
            // A standby passes a task on if it has too many.
            let passed_on = format!("worker {} had more than its share", then.standbys[0]);
            assert!([Some("worker a was lost"), Some(&passed_on)].contains(&now.reason.as_deref()), "{before}{after}");
        } else {
            assert_eq!((&now.owner, &now.reason), (&then.owner, &then.reason), "{before}{after}");
        }
    }
    let text = cluster.with_names(cluster.ok("status").stdout);
    assert!(text.contains("moved as worker a was lost"), "{text}");
    orders.finish_exactly(&mut cluster);
}

#[test]
fn sigterm_hands_tasks_over_before_the_worker_exits() {
    let (mut orders, mut cluster) = Orders::in_files();
    cluster.start_all(&["a", "b"], "--standbys 0");
    let before = orders.flow_through(&mut cluster);
    orders.feed();
    cluster.take("a").end_with(libc::SIGTERM).code(0).says(&["Left run", "other workers go on"]);
    let after = cluster.balance();
    assert_eq!(after.moved_since(&before).len(), before.tasks_of("a").count());
    assert!(after.moved_since(&before).iter().all(|task| task.reason.as_deref() == Some("worker a was stopping")));

    // The last to leave suspends the run.
    cluster.take("b").end_with(libc::SIGTERM).code(0).says(&["Suspended"]);
    assert_eq!(cluster.layout().run.status, "suspended");
    cluster.start_all(&["a", "b"], "");
    cluster.workers.values_mut().for_each(|worker| worker.signal(libc::SIGTERM));
    cluster.all_exit(0, &[]);
    assert_eq!(cluster.layout().run.status, "suspended");
    cluster.start_all(&["c"], "");
    orders.finish_exactly(&mut cluster);
}

#[test]
fn a_restart_on_the_same_disk_reclaims_its_tasks_without_waiting_for_its_old_session() {
    let server = Postgres::start();
    let (mut orders, cluster) = Orders::in_files();
    let mut cluster = cluster.with_coordinator(server.url());
    cluster.start_all(&["a", "b"], SNAPSHOTS);
    orders.flow_through(&mut cluster);
    let before = cluster.until(|layout| {
        orders.feed();
        layout.snapshot_sizes.len() > 1
    });
    cluster.take("a").end_with(libc::SIGKILL).killed();
    assert_eq!(cluster.layout().workers.len(), 2, "its session lasts ten minutes");
    cluster.start("a", SNAPSHOTS);
    orders.flow_through(&mut cluster);
    assert_eq!(cluster.balance().owners(), before.owners());
    let said = cluster.worker("a").said();
    assert!(said.lines().any(|line| line.starts_with("Restored") && !line.contains("reused 0 B")), "{said}");
    orders.finish_exactly(&mut cluster);
}

#[test]
fn copies_are_as_many_as_asked_for_and_in_other_racks() {
    let rack = |worker: &str| if worker < "c" { "east" } else { "west" };
    for standbys in [0, 1, 2] {
        let (_, mut cluster) = Orders::in_files();
        for name in ["a", "b", "c", "d"] {
            cluster.start(name, &format!("--standbys {standbys} --rack {}", rack(name)));
        }
        let is_kept = |task: &&layout::Task| {
            let is_apart = |copy: &String| task.owner.as_ref().is_some_and(|owner| rack(owner) != rack(copy));
            task.lags.len() == standbys && (standbys == 0 || task.standbys.iter().any(is_apart))
        };
        cluster
            .until(|layout| layout.is_balanced_over(&["a", "b", "c", "d"]) && main_tasks(layout).iter().all(is_kept));
    }
}

#[test]
fn tasks_are_shared_by_threads_and_a_lone_worker_has_no_standby() {
    let (_, mut cluster) = Orders::in_files();
    assert!(cluster.start_all(&["a"], "--threads 1").tasks.iter().all(|task| task.standbys.is_empty()));
    let layout = cluster.start_all(&["b"], "--threads 3");
    let tasks = main_tasks(&layout);
    assert_eq!(tasks.iter().filter(|task| task.owner.as_deref() == Some("b")).count(), 15, "{layout}");
    cluster.until(|layout| layout.tasks.iter().all(|task| task.standbys.len() == 1));
}
