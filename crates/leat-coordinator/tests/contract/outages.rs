//! Links and servers that fail.

use std::thread;
use std::time::Instant;

use leat_core::ErrorKind::Unavailable;
use leat_testbed::wait_until;

use crate::site::{LONG, Observer, SHORT, Site, Worker, commit, eventually, fails, noise, open, put, values};

crate::on!([postgres, zookeeper] [
    a_swap_whose_reply_is_lost_is_unavailable_and_made_once,
    calls_end_on_a_silent_link_and_work_when_it_heals,
    a_watch_tells_of_what_changed_while_the_link_was_cut,
    a_brief_cut_does_not_end_a_membership,
    a_restart_keeps_records_and_members,
    members_come_back_after_a_long_outage,
    a_frozen_writer_blocks_nobody,
    values_that_have_not_changed_are_not_fetched,
]);

fn a_swap_whose_reply_is_lost_is_unavailable_and_made_once(site: Site) {
    let ((handle, relay), other) = (site.open_through_relay(LONG), site.open());
    let first = commit(&handle, &[put("a", None, "1")]);
    relay.hold_replies();
    thread::scope(|scope| {
        let swap = scope.spawn(|| handle.swap(&[put("a", first, "2")]));
        wait_until("the swap is made", || values(&other, "") == ["2"]);
        relay.cut();
        relay.heal();
        fails(swap.join().unwrap(), Unavailable, &handle.describe());
    });
    assert_eq!(handle.read("").unwrap(), other.read("").unwrap());
    assert_eq!(handle.swap(&[put("a", first, "2")]).unwrap(), None);
}

fn calls_end_on_a_silent_link_and_work_when_it_heals(site: Site) {
    let ((handle, relay), observer) = (site.open_through_relay(SHORT), Observer::start(site.open()));
    let (_a, b) = (eventually(|| handle.join("a")), eventually(|| handle.join("b")));
    observer.await_members(&["a", "b"]);
    relay.black_hole();
    let started = Instant::now();
    thread::scope(|scope| {
        scope.spawn(|| fails(handle.swap(&[put("a", None, "1")]), Unavailable, "127.0.0.1"));
        scope.spawn(|| fails(handle.read(""), Unavailable, "127.0.0.1"));
        scope.spawn(|| fails(handle.members(), Unavailable, "127.0.0.1"));
        scope.spawn(|| fails(handle.join("c"), Unavailable, "127.0.0.1"));
        drop(b);
    });
    assert!(started.elapsed() < SHORT * 10);
    observer.await_members(&[]);

    relay.heal();
    observer.await_members(&["a"]);
    // The first swap may have arrived late.
    eventually(|| handle.swap(&[put("a", None, "1")]));
    assert_eq!(values(&handle, ""), ["1"]);
}

fn a_watch_tells_of_what_changed_while_the_link_was_cut(site: Site) {
    let (handle, relay) = site.open_through_relay(LONG);
    let (observer, other) = (Observer::start(handle), site.open());
    relay.cut();
    let first = commit(&other, &[put("a", None, "1")]);
    relay.heal();
    observer.await_values(&["1"]);
    commit(&other, &[put("a", first, "2")]);
    observer.await_values(&["2"]);
}

fn a_brief_cut_does_not_end_a_membership(site: Site) {
    let timeout = SHORT * 4;
    let ((handle, relay), other) = (site.open_through_relay(timeout), site.open());
    let (_a, b) = (eventually(|| handle.join("a")), eventually(|| handle.join("b")));
    relay.cut();
    fails(handle.read(""), Unavailable, "127.0.0.1");
    drop(b);
    relay.heal();
    let started = Instant::now();
    while started.elapsed() < timeout * 5 / 4 {
        assert_eq!(other.members().unwrap().first().unwrap(), "a");
        thread::sleep(timeout / 400);
    }
    assert_eq!(other.members().unwrap(), ["a"]);
}

/// The member's link stays cut, so only the server can have kept it alive through an outage longer than its timeout.
fn a_restart_keeps_records_and_members(mut site: Site) {
    // The first recovery has a whole new database to flush, which may take longer than the timeout.
    site.server().restart();
    let timeout = SHORT * 4;
    let ((member, relay), handle) = (site.open_through_relay(timeout), site.open());
    let _membership = eventually(|| member.join("a"));
    let first = commit(&handle, &[put("a", None, "1")]);
    site.server().kill();
    relay.cut();
    fails(handle.read(""), Unavailable, &handle.describe());
    thread::sleep(timeout);
    site.server().restart();
    assert_eq!(handle.members().unwrap(), ["a"]);
    assert_ne!(commit(&handle, &[put("a", first, "2")]), first);
}

fn members_come_back_after_a_long_outage(mut site: Site) {
    let (handle, observer) = (open(&site.address(), SHORT), Observer::start(open(&site.address(), SHORT)));
    let (_membership, mut worker) = (eventually(|| handle.join("a")), Worker::start(&site.address(), &[]));
    observer.await_members(&["a", "worker"]);
    site.server().stop();
    worker.process.kill();
    fails(leat_coordinator::connect(&site.address(), SHORT), Unavailable, "refused");
    thread::sleep(SHORT * 2);
    site.server().restart();
    observer.await_members(&["a"]);
}

fn a_frozen_writer_blocks_nobody(site: Site) {
    let (handle, mut worker) = (site.open(), Worker::start(&site.address(), &[("KEEP_WRITING", "1")]));
    let version = || handle.read("busy").unwrap().pop().map(|record| record.version);
    let mut fence = None;
    for round in 0..10 {
        wait_until("the worker writes", || version() != fence);
        thread::sleep(std::time::Duration::from_millis(round * 3));
        worker.process.signal(libc::SIGSTOP);
        wait_until("the fence is set", || {
            fence = handle.swap(&[put("busy", version(), "fenced")]).unwrap();
            fence.is_some()
        });
        worker.process.signal(libc::SIGCONT);
    }
}

fn values_that_have_not_changed_are_not_fetched(site: Site) {
    let ((handle, relay), other, large) = (site.open_through_relay(LONG), site.open(), noise(100_000));
    let first = commit(&other, &[put("run/large", None, &large), put("run/small", None, "1")]);
    commit(&other, &(0..200).map(|n| put(&format!("retired/{n}"), None, "")).collect::<Vec<_>>());
    wait_until("the reader is up to date", || values(&handle, "retired/").len() == 200);
    assert!(values(&handle, "run/") == [&large, "1"]);
    assert!(relay.take_counts().1 > 50_000);

    commit(&other, &[put("run/small", first, "2")]);
    assert!(values(&handle, "run/") == [&large, "2"]);
    assert!(relay.take_counts().1 < 2_000);
}
