use std::collections::BTreeMap;

use rand::prelude::*;

use super::*;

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
fn entries_behave_as_ordered_maps_across_commits_and_restores() {
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut table, mut log) = (EntryTable::default(), Vec::new());
        let mut model = [BTreeMap::<Vec<u8>, Vec<u8>>::new(), BTreeMap::new()];
        for round in 0..12 {
            for _ in 0..1500 {
                let key = usize::from(random.random_bool(0.1));
                let root = table.root(&[key as u8]).unwrap();
                let mut name = random.random_range(0..5000_u64).to_be_bytes().to_vec();
                if round >= 6 {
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
            log.push(take_changes(&mut table));
            if round % 4 == 3 {
                table = EntryTable::default();
                log.iter().for_each(|changes| apply_changes(&mut table, changes).unwrap());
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
    let mut table = EntryTable::default();
    let root = table.root(b"hot").unwrap();
    (0..50_000_u64).for_each(|n| table.add(root, &n.to_be_bytes(), &[&[7; 20]]).unwrap());
    let whole = take_changes(&mut table).len();
    assert!(take_changes(&mut table).is_empty());
    table.add(root, &u64::MAX.to_be_bytes(), &[]).unwrap();
    assert!(take_changes(&mut table).len() < whole / 200);

    table.clear(root).unwrap();
    take_changes(&mut table);
    let mut tables = Vec::new();
    table.tables(&mut tables);
    assert_eq!(tables.iter().map(|table| table.len()).collect::<Vec<_>>(), [0, 1], "only the sequence number is left");
}

#[test]
fn a_record_that_comes_and_goes_within_an_epoch_is_never_written() {
    let mut table = ValueTable::default();
    table.put(b"brief", b"1").unwrap();
    let slot = table.slot(b"brief").unwrap();
    table.remove(slot);
    assert!(take_changes(&mut table).is_empty());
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
