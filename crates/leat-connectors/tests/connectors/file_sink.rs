use std::fs;

use leat_core::EpochEnd::{Continues, Finishes};
use leat_core::{Batch, ErrorKind, SinkContext};
use serde_json::json;

use crate::harness::*;

fn numbers() -> Folder {
    Folder::new("csv", &[("n", INT)])
}

fn number(folder: &Folder, n: usize) -> Vec<Batch> {
    folder.rows(&format!("{{\"n\":{n}}}"))
}

fn partitioned(format: &str) -> Folder {
    let mut folder = Folder::new(format, &[("_key", STRING), ("n", INT)]);
    folder.table.partitioned_by = vec![0];
    folder
}

#[test]
fn rows_appear_at_publish_in_the_order_of_appending() {
    let folder = numbers();
    let writer = folder.writer(&context("a1"), false);
    let [first, second] = [1, 2].map(|n| writer.encode(number(&folder, n).remove(0)).unwrap());
    second().and_then(|()| first()).unwrap();
    let receipt = stage(&*writer, &[], Continues);
    assert!(folder.read().rows().is_empty() && folder.files()[0].starts_with('.'));
    for _ in 0..2 {
        publish(receipt.clone());
        assert_eq!((folder.files().len(), folder.text()), (1, "2\n1\n".to_owned()));
    }
    assert_eq!(stage(&*writer, &[], Finishes), None);
}

#[test]
fn names_sort_in_commit_order_across_restarts_and_runs() {
    let folder = numbers();
    for start in 0..6 {
        let writer = folder.writer(&SinkContext { log: format!("{start}"), ..context(["f9", "0a"][start / 3]) }, false);
        for n in start * 3..start * 3 + 3 {
            publish(stage(&*writer, &number(&folder, n), Continues));
        }
    }
    let expected: Vec<_> = (0..18).map(|n| n.to_string()).collect();
    assert_eq!(folder.read().rows(), expected);
    assert_eq!(folder.text().lines().collect::<Vec<_>>(), expected);
}

#[test]
fn opening_removes_only_what_earlier_workers_of_this_location_left_staged() {
    let folder = numbers();
    let contexts = [
        context("a1"),
        SinkContext { log: "03".into(), ..context("a3") },
        SinkContext { location: "10cb".into(), ..context("a1") },
    ];
    for (n, context) in contexts.iter().enumerate() {
        stage(&*folder.writer(context, false), &number(&folder, n), Continues);
    }
    folder.writer(&SinkContext { log: "02".into(), ..context("a2") }, false);
    assert_eq!(folder.text(), "1\n2\n");
}

#[test]
fn overwrite_replaces_only_this_jobs_earlier_runs() {
    let folder = numbers();
    publish(stage(
        &*folder.writer(&SinkContext { job: "other".into(), ..context("00") }, true),
        &number(&folder, 1),
        Finishes,
    ));
    let old_receipt = stage(&*folder.writer(&context("a1"), true), &number(&folder, 2), Finishes);
    publish(old_receipt.clone());
    let copy = folder.files()[1].clone() + ".bak";
    folder.put(&copy, "3\n").put("z.csv", "4\n");

    let writer = folder.writer(&context("a2"), true);
    assert_eq!(stage(&*writer, &[], Continues), None);
    let receipt = stage(&*writer, &number(&folder, 5), Continues);
    assert_eq!(folder.read().rows(), ["1", "2", "3", "4"]);
    publish(receipt);
    publish(stage(&*folder.writer(&context("a2"), true), &number(&folder, 6), Finishes));
    publish(old_receipt);
    assert_eq!(folder.read().rows(), ["1", "3", "5", "6", "4"]);

    publish(stage(&*folder.writer(&context("a3"), true), &[], Finishes));
    assert_eq!(folder.read().rows(), ["1", "3", "4"]);
}

#[test]
fn a_run_with_no_rows_leaves_an_empty_folder() {
    let folder = partitioned("json");
    assert!(folder.write(&[]).path.is_dir());
    folder.write(&folder.rows(r#"{"_key":"a"}"#));
    publish(stage(&*folder.writer(&context("a2"), true), &[], Finishes));
    assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 0);
}

#[test]
fn the_output_version_follows_the_runs_own_files() {
    let folder = numbers();
    let version = || folder.table.writing(false).unwrap().sink.output_version("a1").unwrap();
    let name = folder.write(&number(&folder, 1)).files().remove(0);
    let written = version();
    folder.put("notes", "");
    assert_eq!(version(), written);
    folder.append(&name, "2\n");
    let changed = version();
    fs::remove_file(folder.path.join(name)).unwrap();
    assert!(changed != written && version() != written);
}

#[test]
fn any_partition_value_stays_in_the_folder_and_reads_back() {
    let keys = ["../../up", "/", "..", "", "a=b%2F", "\0\n", "é", "__DEFAULT_PARTITION__"].map(Some);
    let lines: String = keys
        .iter()
        .chain(&[None])
        .cycle()
        .take(18)
        .enumerate()
        .map(|(n, key)| format!("{}\n", json!({"_key": key, "n": n})))
        .collect();
    for format in ["json", "csv", "parquet", "debezium-json"] {
        let folder = partitioned(format);
        let rows = folder.rows(&lines);
        let (mut read, mut written) = (folder.write(&rows).read().rows(), shown(&rows));
        read.sort();
        written.sort();
        assert_eq!(read, written);
        assert_eq!(folder.files().iter().filter(|name| name.matches('/').count() == 1).count(), 9);
    }
}

#[test]
fn a_partition_that_cannot_be_published_fails_before_the_commit() {
    let folder = partitioned("json");
    let batch = folder.rows(&format!("{{}}\n{}", json!({"_key": "x".repeat(250)}))).remove(0);
    let error = folder.writer(&context("a1"), false).encode(batch).err().unwrap();
    assert!(
        error.to_string().contains("rows, line 2: the partition folder")
            && error.to_string().ends_with("over 255 bytes long")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn no_file_stays_open_for_a_partition_or_a_split() {
    let folder = partitioned("json");
    let open_files = || {
        let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.starts_with(&folder.path)).count()
    };
    let rows = folder.rows(&(0..20).map(|key| format!("{{\"_key\":{key}}}\n")).collect::<String>());
    let writer = folder.writer(&context("a1"), false);
    writer.encode(rows[0].clone().weighted(vec![7000; 20])).unwrap()().unwrap();
    assert_eq!((folder.files().len(), open_files()), (20, 0));
    publish(stage(&*writer, &[], Finishes));

    let source = folder.source();
    let mut readers: Vec<_> =
        source.discover().unwrap().iter().map(|split| source.open(split, None).unwrap()).collect();
    readers.iter_mut().for_each(|reader| drop(reader.next().unwrap()));
    assert_eq!((readers.len(), open_files()), (20, 0));
}

#[test]
fn files_roll_at_their_size() {
    let folder = numbers().with("sink.rolling-policy.file-size", "4 b");
    folder.write(&(0..5).flat_map(|n| number(&folder, n)).collect::<Vec<_>>());
    assert_eq!((folder.files().len(), folder.text()), (3, "0\n1\n2\n3\n4\n".to_owned()));
}

#[test]
fn a_failed_write_is_an_error_and_leaves_nothing_staged() {
    let folder = numbers();
    let writer = folder.writer(&context("a1"), false);
    let large = number(&folder, 1).remove(0).weighted(vec![50_000]);
    writer.encode(large.clone()).unwrap()().unwrap();
    drop(writer);
    assert_eq!(folder.files(), [""; 0]);

    let writer = folder.writer(&context("a1"), false);
    writer.encode(large).unwrap()().unwrap();
    fs::remove_file(folder.path.join(&folder.files()[0])).unwrap();
    let error = writer.cut(Finishes).unwrap().unwrap().store().unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().starts_with("cannot write to "));
}
