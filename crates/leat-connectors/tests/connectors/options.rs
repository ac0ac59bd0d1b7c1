use std::time::Duration;

use crate::harness::*;

fn table(format: &str) -> Folder {
    Folder::new(format, &[("n", INT)])
}

#[test]
fn a_bad_option_is_named_with_what_was_meant() {
    for (format, key, value, message) in [
        ("json", "connector", "filesytem", "did you mean 'filesystem'?"),
        ("json", "format", "parqet", "did you mean 'parquet'?"),
        ("json", "source.monitor-intervall", "1 s", "did you mean 'source.monitor-interval'?"),
        ("json", "ignore-parse-errors", "true", "did you mean 'json.ignore-parse-errors'?"),
        ("json", "csv.field-delimiter", ";", "unknown option 'csv.field-delimiter'"),
        ("json", "json.ignore-parse-errors", "ture", "did you mean 'true'?"),
        ("json", "source.monitor-interval", "soon", "'soon' is not a duration"),
        ("json", "source.monitor-interval", "0 s", "at least 1 ms"),
        ("json", "path", "hdfs://name/data", "'hdfs://' is not supported"),
        ("json", "auto-compaction", "true", "not supported"),
        ("json", "sink.partition-commit.policy.kind", "success-file", "not supported"),
        ("csv", "csv.field-delimiter", "||", "is not one ASCII"),
        ("csv", "csv.field-delimiter", "\"", "also the quote"),
        ("csv", "csv.null-literal", "a,b", "one field"),
        ("parquet", "parquet.compression", "snapy", "did you mean 'SNAPPY'?"),
    ] {
        let error = table(format).with(key, value).table.validate().unwrap_err();
        assert_eq!(error.key.as_deref(), Some(key));
        assert!(error.message.contains(message), "{}", error.message);
    }
}

#[test]
fn a_missing_option_points_at_its_misspelling() {
    let mut folder = table("json");
    folder.table.options.remove("path");
    assert_eq!(folder.table.validate().unwrap_err().message, "the option 'path' is required");
    assert_eq!(
        folder.with("pth", "x").table.validate().unwrap_err().message,
        "unknown option 'pth'; did you mean 'path'?"
    );
}

#[test]
fn metadata_on_offer_is_listed() {
    let table = table("json").table;
    assert_eq!(table.metadata_type("file.size"), Ok(BIGINT));
    let message = table.metadata_type("file.nam").unwrap_err().to_string();
    assert!(message.contains("'file.path', ") && message.ends_with("did you mean 'file.name'?"));
}

#[test]
fn strictness_may_change_while_positions_stay_valid() {
    let folder = table("csv");
    let strict = folder.table.reading(&[]).unwrap();
    let folder = folder.with("csv.ignore-parse-errors", "TRUE").with("scan.watermark.idle-timeout", "1 min").followed();
    let lenient = folder.table.reading(&[]).unwrap();
    assert_eq!((strict.keeps_bad_rows, strict.idle_timeout), (false, None));
    assert_eq!((lenient.keeps_bad_rows, lenient.idle_timeout), (true, Some(Duration::from_secs(60))));
    assert_eq!(strict.identity, lenient.identity);
    assert_ne!(strict.identity, folder.with("csv.field-delimiter", ";").table.reading(&[]).unwrap().identity);
}

#[test]
fn print_and_blackhole_take_updates_and_cannot_be_read() {
    for connector in ["print", "blackhole"] {
        let mut table = table("json").table;
        table.options = [("connector".to_owned(), connector.to_owned())].into();
        assert!(table.writing(false).unwrap().takes_updates && table.reading(&[]).is_err());
    }
}
