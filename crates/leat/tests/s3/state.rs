//! Snapshots, restores and garbage collection in a bucket.

use std::sync::Arc;

use leat::object_store::memory::InMemory;
use leat::{Notice, Store};
use leat_testbed::minio::{BUCKET, variables};
use leat_testbed::{Minio, Relay, Server};

use crate::sums::{KEYS, MEMORY, Sums, restored, saved};

fn resumes_on_an_empty_disk_and_a_warm_one(store: Store) {
    let mut sums = Sums::new(store);
    sums.feed(0..KEYS);
    let (size, _) = saved(&sums.catch_up());
    assert!(size > 2 * MEMORY as u64, "{size} bytes of state");

    sums.lose_disk();
    sums.feed(0..KEYS / 100);
    let notices = sums.catch_up();
    let (cold, (size_after, uploaded)) = (restored(&notices), saved(&notices));
    assert!(cold.fetched >= size && cold.reused == 0, "{cold:?}");
    assert!(uploaded < size_after / 10, "{uploaded} of {size_after} bytes were uploaded");

    sums.feed(KEYS / 2..KEYS + 100);
    let warm = restored(&sums.catch_up());
    assert!(warm.fetched == 0 && warm.reused >= size_after, "{warm:?}");
    sums.assert_exact();
    assert!(!sums.path("coordinator/snapshots").exists());
}

#[test]
fn state_in_s3_resumes_on_an_empty_disk_and_a_warm_one() {
    let server = Minio::start();
    resumes_on_an_empty_disk_and_a_warm_one(server.store("jobs/sums"));
    assert!(server.store("").list("").unwrap().iter().all(|file| file.name.starts_with("jobs/sums/")));
}

#[test]
fn state_in_any_object_store_resumes_on_an_empty_disk_and_a_warm_one() {
    resumes_on_an_empty_disk_and_a_warm_one(Store::new(Arc::new(InMemory::new()), "memory"));
}

#[test]
fn storage_stays_level_over_many_snapshots() {
    let server = Minio::start();
    let (store, mut sums) = (server.store("state"), Sums::new(server.store("state")));
    let mut round = || {
        sums.feed(0..KEYS / 20);
        saved(&sums.catch_up());
        let files = store.list("").unwrap();
        (files.len(), files.iter().map(|file| file.size).sum::<u64>())
    };
    let levels: Vec<_> = (0..15).map(|_| round()).collect();
    let (early, late) = levels.split_at(5);
    let (files, bytes) = early.iter().fold((0, 0), |most, level| (level.0.max(most.0), level.1.max(most.1)));
    assert!(late.iter().all(|level| level.0 <= files * 3 / 2 && level.1 <= bytes * 3 / 2), "{levels:?}");
    sums.assert_exact();
}

#[test]
fn a_lost_snapshot_falls_back_to_an_older_one_and_the_commits_since() {
    let server = Minio::start();
    let (store, mut sums) = (server.store("state"), Sums::new(server.store("state")));
    sums.feed(0..KEYS);
    sums.catch_up();
    let older = store.list("snapshots").unwrap();
    sums.feed(0..KEYS / 10);
    sums.catch_up();
    for file in store.list("snapshots").unwrap().iter().filter(|file| !older.contains(file)) {
        store.delete(&file.name).unwrap();
    }

    sums.lose_disk();
    sums.feed(0..KEYS / 5);
    let notices = sums.catch_up();
    let names_the_file =
        |notice: &Notice| matches!(notice, Notice::SkippedSnapshot(why) if why.contains("s3://leat/state/snapshots/"));
    assert!(notices.iter().any(names_the_file) && restored(&notices).commits > 0, "{notices:?}");
    sums.assert_exact();
}

#[test]
fn a_restore_gets_through_connections_that_keep_breaking() {
    let server = Minio::start();
    let mut sums = Sums::new(server.store("state"));
    sums.feed(0..KEYS);
    sums.catch_up();

    let relay = Relay::breaking_after(server.port(), 100_000);
    let flaky = Store::s3_with(&format!("{BUCKET}/state"), variables(relay.port())).unwrap();
    sums.options.state.as_mut().unwrap().store = Some(flaky);
    sums.lose_disk();
    sums.feed(0..KEYS / 10);
    assert!(restored(&sums.catch_up()).fetched > 2_000_000);
    sums.assert_exact();
}
