//! Reads, swaps and watches of records.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use leat_coordinator::Record;
use leat_testbed::wait_until;

use crate::site::{Observer, Site, commit, delete, keep, put, values};

crate::on!([sqlite, postgres, zookeeper] [
    a_swap_is_all_or_nothing,
    a_version_is_never_used_again,
    keys_and_values_are_any_text,
    racing_swaps_lose_no_update_and_reads_see_one_moment,
    of_two_swaps_that_check_each_other_one_wins,
    a_watch_tells_of_every_change_until_it_is_dropped,
]);

fn a_swap_is_all_or_nothing(site: Site) {
    let handle = site.open();
    let first = commit(&handle, &[put("head/a", None, "1"), put("run", None, "r")]);
    let wrong = first.map(|version| version + 1);
    for (key, expected) in [("run", None), ("run", wrong), ("absent", first)] {
        for other in [put(key, expected, "s"), delete(key, expected), keep(key, expected)] {
            assert_eq!(handle.swap(std::slice::from_ref(&other)).unwrap(), None, "{other:?}");
            assert_eq!(handle.swap(&[put("head/a", first, "2"), put("new", None, "n"), other]).unwrap(), None);
        }
    }
    assert_eq!(handle.swap(&[keep("run", first), put("run", wrong, "s")]).unwrap(), None);
    commit(&handle, &[]);
    commit(&handle, &[keep("run", first), keep("absent", None), delete("gone", None)]);
    assert_eq!(values(&handle, ""), ["1", "r"]);

    let second = commit(&handle, &[put("head/a", first, "2"), keep("head/a", first), keep("run", first)]);
    let record = |key: &str, value: &str, version: Option<_>| Record {
        key: key.into(),
        value: value.into(),
        version: version.unwrap(),
    };
    assert_eq!(handle.read("").unwrap(), [record("head/a", "2", second), record("run", "r", first)]);
    assert_eq!(site.open().read("head/").unwrap(), [record("head/a", "2", second)]);
}

fn a_version_is_never_used_again(site: Site) {
    let mut versions = HashSet::new();
    for round in 0..4 {
        let handle = site.open();
        let version = commit(&handle, &[put("a", None, &round.to_string())]);
        for &stale in &versions {
            assert_eq!(handle.swap(&[keep("a", stale)]).unwrap(), None);
        }
        assert!(versions.insert(version));
        commit(&handle, &[delete("a", version)]);
        assert_eq!(handle.read("").unwrap(), []);
    }
}

fn keys_and_values_are_any_text(site: Site) {
    let mut keys =
        ["", ".", "..", "a", "a/", "a//b", "a/%2F", "a/_", "A", "a@1", "a\0b", "a\u{10ffff}z", "é 🦀\n", "'; --\\"];
    keys.sort_unstable();
    let handle = site.open();
    commit(&handle, &keys.map(|key| put(key, None, key)));
    for prefix in keys.into_iter().chain(["a/%", "b", "é"]) {
        let found: Vec<_> = handle.read(prefix).unwrap().into_iter().map(|record| (record.key, record.value)).collect();
        let wanted = keys.iter().filter(|key| key.starts_with(prefix)).map(|key| (key.to_string(), key.to_string()));
        assert_eq!(found, wanted.collect::<Vec<_>>(), "{prefix:?}");
    }

    let task = |n| {
        format!(
            r#"{{"task":"aggregate/{n}","owner":"worker-{}","standbys":["worker-{}"],"reason":"balance"}}"#,
            n % 97,
            n % 89
        )
    };
    let roster: String = (0..60_000).map(task).collect();
    assert!(roster.len() > 5_000_000);
    commit(&handle, &[put("run/roster", None, &roster)]);
    assert!(values(&site.open(), "run/") == [roster]);
}

/// Each swap counts in `n/total` and in its writer's own record, so at any one moment they agree.
fn racing_swaps_lose_no_update_and_reads_see_one_moment(site: Site) {
    let count = |record: Option<&Record>| record.map_or(0, |record| record.value.parse::<u32>().unwrap());
    let add = |writer: usize| {
        let (handle, own, mut added, mut latest) = (site.open(), format!("n/{writer}"), 0, 0);
        while added < 15 {
            let records = handle.read("n/").unwrap();
            let [total, mine] = ["n/total", &own].map(|key| records.iter().find(|record| record.key == key));
            assert_eq!(records.iter().map(|record| count(Some(record))).sum::<u32>(), 2 * count(total));
            assert!(count(total) >= latest && count(mine) == added);
            let next =
                |key, seen: Option<&Record>| put(key, seen.map(|seen| seen.version), &(count(seen) + 1).to_string());
            let won = u32::from(handle.swap(&[next("n/total", total), next(&own, mine)]).unwrap().is_some());
            (added, latest) = (added + won, count(total) + won);
        }
    };
    thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || add(writer)))));
    assert_eq!(values(&site.open(), "n/"), ["15", "15", "15", "15", "60"]);
}

fn of_two_swaps_that_check_each_other_one_wins(site: Site) {
    let (one, other) = (site.open(), site.open());
    for round in 0..30 {
        let (a, b) = (format!("a{round}"), format!("b{round}"));
        let won = thread::scope(|scope| {
            let first = scope.spawn(|| one.swap(&[put(&a, None, ""), keep(&b, None)]).unwrap());
            [other.swap(&[put(&b, None, ""), keep(&a, None)]).unwrap(), first.join().unwrap()]
        });
        assert_eq!(won.iter().flatten().count(), 1);
        assert_eq!(other.swap(&[keep(&a, None), keep(&b, None)]).unwrap(), None);
    }
}

fn a_watch_tells_of_every_change_until_it_is_dropped(site: Site) {
    let (handle, observer) = (site.open(), Observer::start(site.open()));
    let told = Arc::new(AtomicBool::new(false));
    let tell = told.clone();
    let watch = handle.watch(Arc::new(move || tell.store(true, SeqCst)));
    let mut version = None;
    for value in ["1", "2", "3"] {
        told.store(false, SeqCst);
        version = commit(&handle, &[put("run/a", version, value)]);
        observer.await_values(&[value]);
        wait_until("the writer's own watch tells", || told.load(SeqCst));
    }
    commit(&handle, &[delete("run/a", version)]);
    observer.await_values(&[]);

    drop(watch);
    wait_until("the watch lets go of its function", || Arc::strong_count(&told) == 1);
}
