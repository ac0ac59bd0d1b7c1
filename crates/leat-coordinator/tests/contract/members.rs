//! Who counts as alive.

use std::sync::{Arc, mpsc};
use std::thread::sleep;

use leat_testbed::wait_until;

use crate::site::{Observer, SHORT, Site, Worker, commit, eventually, open, put};

crate::on!([sqlite, postgres, zookeeper] [
    a_member_is_listed_until_it_leaves,
    a_frozen_member_goes_and_comes_back_and_a_killed_one_goes,
    a_dead_session_does_not_hold_its_name,
    a_member_that_makes_no_call_and_blocks_its_watch_stays,
]);

fn a_member_is_listed_until_it_leaves(site: Site) {
    let (one, other, observer) = (site.open(), site.open(), Observer::start(site.open()));
    let odd = "../b@'é";
    let (a, b, c) = (one.join("a").unwrap(), other.join(odd).unwrap(), one.join("c").unwrap());
    assert_eq!(other.members().unwrap(), [odd, "a", "c"]);
    observer.await_members(&[odd, "a", "c"]);
    drop((a, b));
    observer.await_members(&["c"]);

    drop(one);
    assert_eq!(other.members().unwrap(), ["c"]);
    drop(c);
    let started = std::time::Instant::now();
    observer.await_members(&[]);
    assert!(started.elapsed() < crate::site::LONG / 2, "it expired, and did not leave");
}

fn a_frozen_member_goes_and_comes_back_and_a_killed_one_goes(site: Site) {
    let observer = Observer::start(open(&site.address(), SHORT));
    let mut worker = Worker::start(&site.address(), &[]);
    observer.await_members(&["worker"]);
    worker.process.signal(libc::SIGSTOP);
    observer.await_members(&[]);
    worker.process.signal(libc::SIGCONT);
    observer.await_members(&["worker"]);
    worker.process.kill();
    observer.await_members(&[]);
}

fn a_dead_session_does_not_hold_its_name(site: Site) {
    let (handle, mut worker) = (site.open(), Worker::start(&site.address(), &[]));
    worker.process.kill();
    let membership = handle.join("worker").unwrap();
    assert_eq!(handle.members().unwrap(), ["worker"]);
    sleep(SHORT * 3 / 2);
    assert_eq!(handle.members().unwrap(), ["worker"]);
    drop(membership);
    wait_until("the name is free", || handle.members().unwrap().is_empty());
}

fn a_member_that_makes_no_call_and_blocks_its_watch_stays(site: Site) {
    let timeout = SHORT * 3;
    let (handle, other) = (open(&site.address(), timeout), site.open());
    let (_release, blocked) = mpsc::channel::<()>();
    let blocked = parking_lot::Mutex::new(blocked);
    let _watch = handle.watch(Arc::new(move || _ = blocked.lock().recv()));
    let _membership = eventually(|| handle.join("a"));
    commit(&other, &[put("a", None, "")]);

    let observer = Observer::start(site.open());
    observer.await_members(&["a"]);
    for _ in 0..12 {
        sleep(timeout / 10);
        assert_eq!(other.members().unwrap(), ["a"]);
    }
    assert!(observer.notifications() <= 4, "heartbeats wake watches");
}
