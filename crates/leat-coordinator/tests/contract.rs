//! What every coordinator must do.
#![allow(clippy::unwrap_used)]

use leat_coordinator::{Change, Coordinator, Sqlite, Version, Write};

fn change(key: &str, expected: Option<Version>, value: Option<&str>) -> Change {
    Change { key: key.into(), expected, write: value.map_or(Write::Delete, |value| Write::Put(value.into())) }
}

fn values(coordinator: &dyn Coordinator, prefix: &str) -> Vec<String> {
    coordinator.read(prefix).unwrap().into_iter().map(|record| record.value).collect()
}

#[test]
fn a_swap_is_all_or_nothing_and_versions_are_never_reused() {
    let folder = tempfile::tempdir().unwrap();
    let coordinator = Sqlite::open(folder.path(), leat_coordinator::DEFAULT_SESSION_TIMEOUT).unwrap();
    let first = coordinator.swap(&[change("head/a", None, Some("1")), change("run", None, Some("r"))]).unwrap();
    assert_eq!(coordinator.swap(&[change("head/a", first, Some("2")), change("run", None, Some("s"))]).unwrap(), None);
    assert_eq!(values(&coordinator, ""), ["1", "r"]);
    assert_eq!(values(&coordinator, "head/"), ["1"]);

    coordinator.swap(&[change("head/a", first, None)]).unwrap().unwrap();
    coordinator.swap(&[change("head/a", None, Some("again"))]).unwrap().unwrap();
    assert_eq!(coordinator.swap(&[change("head/a", first, Some("stale"))]).unwrap(), None);
}

#[test]
fn racing_clients_lose_no_update() {
    let folder = tempfile::tempdir().unwrap();
    let add_ten = || {
        let (coordinator, mut added) =
            (Sqlite::open(folder.path(), leat_coordinator::DEFAULT_SESSION_TIMEOUT).unwrap(), 0);
        while added < 10 {
            let seen = coordinator.read("n").unwrap().pop();
            let next = seen.as_ref().map_or(1, |record| record.value.parse::<u32>().unwrap() + 1).to_string();
            let swapped = coordinator.swap(&[change("n", seen.map(|record| record.version), Some(&next))]).unwrap();
            added += u32::from(swapped.is_some());
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add_ten))));
    assert_eq!(values(&Sqlite::open(folder.path(), leat_coordinator::DEFAULT_SESSION_TIMEOUT).unwrap(), "n"), ["40"]);
}

#[test]
fn a_member_is_listed_until_it_leaves() {
    let folder = tempfile::tempdir().unwrap();
    let (one, other) = (
        Sqlite::open(folder.path(), leat_coordinator::DEFAULT_SESSION_TIMEOUT).unwrap(),
        Sqlite::open(folder.path(), leat_coordinator::DEFAULT_SESSION_TIMEOUT).unwrap(),
    );
    let (a, _b) = (one.join("a").unwrap(), other.join("b").unwrap());
    assert_eq!(other.members().unwrap(), ["a", "b"]);
    drop(a);
    assert_eq!(other.members().unwrap(), ["b"]);
}
