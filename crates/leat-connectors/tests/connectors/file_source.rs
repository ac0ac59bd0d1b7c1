use std::fs;

use leat_connectors::Column;
use leat_core::arrow::datatypes::DataType;
use leat_core::{ErrorKind, Next};

use crate::harness::*;

fn numbers() -> Folder {
    Folder::new("json", &[("n", INT)])
}

fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("{{\"n\":{n},\"padding\":\"{:200}\"}}\n", "")).collect()
}

fn at(folder: Folder, pattern: &str) -> Folder {
    let path = folder.path.join(pattern);
    folder.with("path", path.to_str().unwrap())
}

#[test]
fn a_folder_is_read_in_natural_order_without_its_hidden_files() {
    let folder = numbers();
    for (n, name) in
        ["a/part-10", "part-2", "part-10", "a/part-9", "_SUCCESS", ".tmp/x", "a/.part-1"].iter().enumerate()
    {
        folder.put(name, lines(n..n + 1));
    }
    assert_eq!(folder.put("empty", "").read().rows(), ["3", "0", "1", "2"]);
    assert_eq!(at(folder, "**/*1*").read().rows(), ["0", "2"]);
}

#[test]
fn a_path_may_be_one_file_or_a_url() {
    let folder = numbers();
    folder.put("_[1].json", lines(0..1)).put("other", lines(1..2));
    let url = format!("file://{}/_[1].json", folder.path.display());
    assert_eq!(folder.with("path", &url).read().rows(), ["0"]);
}

#[test]
fn a_missing_path_is_an_error_unless_it_is_followed() {
    assert!(numbers().read_error().ends_with("data: no such file or folder"));
    assert!(at(numbers(), "*.json").read_error().starts_with("no file matches "));
    assert_eq!(numbers().followed().source().discover().unwrap(), []);
    let empty = numbers();
    fs::create_dir(&empty.path).unwrap();
    assert_eq!(empty.source().discover().unwrap(), []);
}

#[cfg(unix)]
#[test]
fn a_circle_of_links_repeats_nothing() {
    let folder = numbers();
    folder.put("a/file", lines(0..1));
    std::os::unix::fs::symlink(&folder.path, folder.path.join("a/up")).unwrap();
    assert_eq!(folder.read().rows(), ["0"]);
}

#[test]
fn reading_resumes_exactly_after_any_chunk() {
    let folder = numbers();
    let text =
        lines(0..9000) + &format!("{{\"long\":\"{}\",\"n\":9000}}\n", "x".repeat(3 << 20)) + &lines(9001..15_000);
    folder.put("a", &text);
    let (mut read, mut reader) = (Read::default(), folder.reader(None));
    for _ in 0..10 {
        read.take(&mut *reader, 1).unwrap();
        reader = folder.reader(Some(&reader.position()));
    }
    assert!(read.chunks > 2 && read.rows() == (0..15_000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(reader.progress(), text.len() as u64);
    assert!(matches!(reader.next(), Ok(Next::Ended)));
}

#[test]
fn a_mended_line_resumes_from_the_last_position() {
    let folder = numbers();
    let (mut read, mut reader) =
        (Read::default(), folder.put("a", lines(0..12_000) + "{\"n\":\n" + &lines(0..9)).reader(None));
    read.take(&mut *reader, 2).unwrap();
    let position = reader.position();
    let rest = drain(&mut *folder.reader(Some(&position)));
    assert_eq!(rest.reasons(), ["12001:6 field n: expected a value, but the line ends"]);

    folder.put("a", lines(0..12_010));
    read.take(&mut *folder.reader(Some(&position)), usize::MAX).unwrap();
    assert_eq!(read.rows(), (0..12_010).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn any_row_leads_back_to_its_line_in_any_order() {
    let folder = numbers();
    let read = folder.put("a", lines(1..12_000)).read();
    for batch in read.batches.iter().rev() {
        for row in [batch.len() - 1, 0, 7] {
            let reject = batch.reject(row, leat_core::RejectKind::Late, String::new()).unwrap();
            let line = reject.place.unwrap().line;
            assert_eq!(reject.record + "\n", lines(line as usize..line as usize + 1));
            assert_eq!(shown(&[batch.slice(row, 1)]), [line.to_string()]);
        }
    }
}

#[test]
fn a_file_that_changed_before_the_position_stops_the_job() {
    let folder = numbers().followed();
    let mut reader = folder.put("a", lines(10..30)).reader(None);
    drain(&mut *reader);
    let position = reader.position();
    for (text, cause) in [
        (lines(10..15), "truncated"),
        (lines(40..41) + &lines(11..40), "replaced"),
        (lines(10..29) + &lines(40..50), "replaced"),
    ] {
        folder.put("a", text);
        for error in [reader.next().err().unwrap(), folder.reader(Some(&position)).next().err().unwrap()] {
            assert!(error.to_string().contains(&format!("data/a: it was {cause}")), "{error}");
        }
    }
}

#[test]
fn a_followed_file_may_be_removed_only_once_it_is_read() {
    let folder = numbers().followed();
    let (mut done, mut unread) = (folder.put("a", lines(0..1)).reader(None), folder.reader(None));
    drain(&mut *done);
    fs::remove_file(folder.path.join("a")).unwrap();
    assert!(matches!(done.next(), Ok(Next::Quiet)));
    assert!(unread.next().err().unwrap().to_string().contains("removed before it was read"));
}

#[test]
fn half_a_line_waits_for_its_rest_across_a_restart() {
    let folder = numbers().followed();
    let mut reader = folder.put("a", "{\"n\":1}\n{\"n\":2").reader(None);
    assert_eq!(drain(&mut *reader).rows(), ["1"]);
    assert!(matches!(reader.next(), Ok(Next::Quiet)));
    let mut restarted = folder.reader(Some(&reader.position()));
    folder.append("a", "3}");
    assert_eq!(drain(&mut *restarted).chunks, 0);
    folder.append("a", "\n");
    let read = drain(&mut *restarted);
    assert_eq!((read.rows(), read.rejects), (vec!["23".to_owned()], vec![]));
}

#[test]
fn a_bounded_read_takes_a_last_line_with_no_newline() {
    let folder = Folder::new("csv", &[("n", INT)]);
    let mut reader = folder.put("a", "1\n2").reader(None);
    assert_eq!(drain(&mut *reader).rows(), ["1", "2"]);
    let position = reader.position();
    assert_eq!(drain(&mut *folder.put("a", "1\n2\r\n3\n").reader(Some(&position))).rows(), ["3"]);
    let error = folder.put("a", "1\n23\n").reader(Some(&position)).next().err().unwrap();
    assert!(error.to_string().contains("has grown since it was read"));
}

#[test]
fn a_position_from_another_version_is_refused() {
    let folder = numbers();
    let mut position = folder.put("a", "").reader(None).position();
    position[0] += 1;
    let source = folder.source();
    assert_eq!(source.open(&source.discover().unwrap()[0], Some(&position)).err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn folders_and_metadata_fill_columns() {
    let mut folder = Folder::new("csv", &[("day", DataType::Date32), ("n", INT), ("place", STRING)]);
    folder.table.partitioned_by = vec![0, 2];
    folder.put("day=2026-03-01/place=a%2Fb/x.csv", "1\n2\n").put("day=__HIVE_DEFAULT_PARTITION__/place=/y.csv", "3\n");
    assert_eq!(folder.read().rows(), ["2026-03-01|1|a/b", "2026-03-01|2|a/b", "NULL|3|"]);

    let keys = ["file.name", "file.size", "file.path", "file.modification-time"];
    let source = folder.table.reading(&keys.map(|key| Column::Metadata(key.to_owned()))).unwrap().source;
    let path = folder.path.join("day=2026-03-01/place=a%2Fb/x.csv");
    fs::File::open(&path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_millis(1500))
        .unwrap();
    assert_eq!(read_all(&*source).unwrap().rows()[1], format!("x.csv|4|{}|1970-01-01T00:00:01.500Z", path.display()));

    assert!(
        folder.put("day=soon/place=a/z", "4\n").read_error().contains("partition column day: 'soon' is not a DATE")
    );
    assert!(folder.put("a", "4\n").read_error().contains("in no folder named day="));
}
