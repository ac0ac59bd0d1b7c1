use std::collections::BTreeMap;
use std::sync::Arc;

use rand::prelude::*;

use super::*;
use crate::Memory;
use crate::disk::{Disk, Folder};

fn disk(root: &tempfile::TempDir, writer: &str) -> Arc<Disk> {
    Disk::new(Folder::claim(root.path(), "test").unwrap().into(), writer, Memory::new(1 << 20))
}

fn commit(backing: &mut Backing, state: &mut dyn Tables) -> bytes::Bytes {
    backing.cut(state, true, Flush::No)
}

fn entries_from(table: &mut EntryTable, key: &[u8], from: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let Some(root) = table.find(key).unwrap() else { return Vec::new() };
    let (mut cursor, mut all) = (table.seek(root, from).unwrap(), Vec::new());
    while let Some(at) = table.next(&mut cursor).unwrap() {
        let (name, value) = table.entry(at);
        all.push((name.to_vec(), value.to_vec()));
    }
    all
}

#[test]
fn entries_behave_as_ordered_maps_across_commits_spills_and_restores() {
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let root = tempfile::tempdir().unwrap();
        let disk = disk(&root, "w");
        let (mut table, mut backing) = (EntryTable::default(), Backing::new(&disk, false));
        let (mut snapshot, mut log) = (backing.layers().runs(), Vec::new());
        let mut model = [BTreeMap::<Vec<u8>, Vec<u8>>::new(), BTreeMap::new()];
        for round in 0..24 {
            for _ in 0..700 {
                let key = usize::from(random.random_bool(0.1));
                let root = table.root(&[key as u8]).unwrap();
                let mut name = random.random_range(0..5000_u64).to_be_bytes().to_vec();
                if round >= 12 {
                    name = model[key].range(name.clone()..).next().map_or(name, |(next, _)| next.clone());
                }
                let cursor = table.seek(root, &name).unwrap();
                assert_eq!(cursor.hit().map(|at| table.entry(at).1), model[key].get(&name).map(Vec::as_slice));
                if model[key].remove(&name).is_some() {
                    table.delete(cursor);
                } else {
                    let value = vec![round; random.random_range(0..[4, 300, 2000, 6000][seed as usize])];
                    table.insert(cursor, &name, &[&value]).unwrap();
                    model[key].insert(name, value);
                }
                assert_eq!(table.count(root), model[key].len() as u64);
                table.release(root);
            }
            let flush = *[Flush::No, Flush::Copy, Flush::Spill].choose(&mut random).unwrap();
            log.push(backing.cut(&mut table, true, flush));
            if flush != Flush::No {
                let expected = model[1].iter().map(|(name, value)| (name.clone(), value.clone()));
                assert!(entries_from(&mut table, &[1], &[]).into_iter().eq(expected), "seed {seed}, while frozen");
                backing.layers().flush().unwrap();
                backing.layers().compact(&|| false).unwrap();
                (snapshot, log) = (backing.layers().runs(), Vec::new());
            }
            if random.random_bool(0.3) {
                (table, backing) = (EntryTable::default(), Backing::new(&disk, false));
                backing.open(&mut table, &snapshot).unwrap();
                log.iter().for_each(|changes| backing.apply(&mut table, changes).unwrap());
            }
            let from = random.random_range(0..2000_u64).to_be_bytes().to_vec();
            for (key, model) in model.iter().enumerate() {
                let expected: Vec<_> =
                    model.range(from.clone()..).map(|(name, value)| (name.clone(), value.clone())).collect();
                assert!(entries_from(&mut table, &[key as u8], &from) == expected, "seed {seed}, round {round}");
            }
        }
    }
}

#[test]
fn a_commit_holds_only_what_changed() {
    let folder = tempfile::tempdir().unwrap();
    let (mut table, mut backing) = (EntryTable::default(), Backing::new(&disk(&folder, "w"), false));
    let root = table.root(b"hot").unwrap();
    (0..50_000_u64).for_each(|n| table.add(root, &n.to_be_bytes(), &[&[7; 20]]).unwrap());
    let whole = commit(&mut backing, &mut table).len();
    assert!(commit(&mut backing, &mut table).is_empty());
    let root = table.root(b"hot").unwrap();
    table.add(root, &u64::MAX.to_be_bytes(), &[]).unwrap();
    assert!(commit(&mut backing, &mut table).len() < whole / 200);
}

#[test]
fn a_record_that_comes_and_goes_within_an_epoch_is_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let (mut table, mut backing) = (ValueTable::default(), Backing::new(&disk(&folder, "w"), false));
    table.put(b"brief", b"1");
    let slot = table.slot(b"brief").unwrap();
    table.remove(slot);
    assert!(commit(&mut backing, &mut table).is_empty());
}

#[test]
fn spilling_frees_memory_and_removals_free_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let disk = disk(&folder, "w");
    let (mut table, mut backing) = (ValueTable::default(), Backing::new(&disk, false));
    let keys: Vec<Vec<u8>> = (0..5000_u32).map(|n| n.to_be_bytes().to_vec()).chain([vec![9; 100_000]]).collect();
    let mut spill = |table: &mut ValueTable| {
        backing.measure(table);
        assert!(disk.memory().wants_spill());
        backing.cut(table, false, Flush::Spill);
        backing.layers().flush().unwrap();
        backing.layers().compact(&|| false).unwrap();
        assert!(!disk.memory().is_full());
        std::fs::read_dir(disk.folder().path()).unwrap().count()
    };
    keys.iter().for_each(|key| table.put(key, &[1; 100]));
    assert_eq!(spill(&mut table), 1);
    for key in &keys {
        let slot = table.find(key).unwrap().unwrap();
        table.remove(slot);
    }
    assert_eq!(spill(&mut table), 0);
    assert_eq!(table.find(&keys[5000]).unwrap(), None);
}

#[test]
fn a_key_expires_a_time_to_live_after_its_last_write() {
    let mut expiry = Some(Expiry::new(1600));
    let mut step = |now: i64, written: &[u8]| {
        let gone = Expiry::expired(&mut expiry, now).unwrap().unwrap_or_default().0.iter().flatten().copied().collect();
        written.iter().for_each(|key| expiry.as_mut().unwrap().touch(&[*key]).unwrap());
        String::from_utf8(gone).unwrap()
    };
    assert_eq!(
        [step(0, b"ab"), step(1000, b"b"), step(1600, b""), step(1700, b""), step(2600, b""), step(2700, b"")],
        ["", "", "", "a", "", "b"]
    );
}

#[test]
fn notes_fall_due_in_order_once_the_watermark_is_past_them() {
    let mut timers = TimeIndex::default();
    for (time, note) in [(5, b"c"), (-3, b"a"), (5, b"d"), (0, b"b"), (9, b"e")] {
        timers.schedule(time, &[note]).unwrap();
    }
    let mut fired: Vec<u8> = Vec::new();
    while let Some(due) = timers.pop(9).unwrap() {
        fired.extend(due.notes().flatten());
    }
    assert_eq!(fired, b"abcd");
    assert_eq!(timers.earliest().unwrap(), Some(9));
}
