//! The coordinator's records of each format, mutated. They have no checksum of their own.

use leat_coordinator::{Change, DEFAULT_SESSION_TIMEOUT, Write};
use leat_core::{ErrorKind, Result};
use leat_protocol::{Place, View};
use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;
use serde_json::{Value, json};

use super::Status;
use super::ledger::Ledger;

const VALUES: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "1",
    "2",
    "7",
    "-9223372036854775807",
    "9223372036854775806",
    "18446744073709551615",
    r#""""#,
    r#""éééé""#,
    r#""000001a""#,
    r#""finished""#,
    "[]",
    "{}",
];

fn run(more: Value) -> Value {
    let job =
        json!({"fingerprint": "f", "states": ["read", "sum"], "has_side_tables": false, "input": "", "output": ""});
    let mut run = json!({"id": "r", "key": "k", "status": "running", "job": job, "parallelism": 1, "starts": 2});
    run.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    run
}

fn totals() -> Value {
    json!({"read": {"in": 9}, "written": {}, "retracted": {}, "undecodable": 1, "uncomputable": 0, "late": 1, "ahead_of_clock": 0})
}

fn head(log: &str, sealed: bool) -> Value {
    json!({"run": "r", "log": log, "committed": 3, "published": 2, "sealed": sealed})
}

fn manifest() -> Value {
    json!({"name": "000001a-0", "size": 5, "checksum": [1, 2]})
}

/// Replaces a random part of a value.
fn replace_part(random: &mut StdRng, value: &mut Value) {
    let part = match value {
        _ if random.random_ratio(1, 12) => None,
        Value::Array(parts) => parts.iter_mut().choose(random),
        Value::Object(parts) => parts.values_mut().choose(random),
        _ => None,
    };
    match part {
        Some(part) => replace_part(random, part),
        None => *value = serde_json::from_str(VALUES.choose(random).unwrap()).unwrap(),
    }
}

/// Works out from the records what commands and workers do.
fn consult(view: &View) {
    if let Some(run) = &view.run {
        Status::of("job", run, view, |_| true).rows.rejected();
    }
    for task in view.tasks() {
        _ = (view.has_mail(task), view.lag(task, Place::default()), view.commits_after(task, Place::default()).next());
    }
}

fn check(format: u32, records: &[(&str, Value)]) {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(&folder.path().into(), Some("job"), DEFAULT_SESSION_TIMEOUT).unwrap();
    let read = |texts: Vec<String>| -> Result<View> {
        let stored = ledger.coordinator.read("run/").unwrap();
        let put = |((key, _), text): (&(&str, Value), String)| Change {
            key: (*key).to_owned(),
            expected: stored.iter().find(|record| record.key == *key).map(|record| record.version),
            write: Write::Put(text),
        };
        ledger.coordinator.swap(&Vec::from_iter(records.iter().zip(texts).map(put))).unwrap().unwrap();
        ledger.view()
    };
    let envelopes = Vec::from_iter(records.iter().map(|(_, value)| json!({"format": format, "value": value})));
    let texts = Vec::from_iter(envelopes.iter().map(Value::to_string));
    assert_eq!(read(texts.clone()).unwrap().tasks(), 0..2);
    let words = Vec::from_iter(VALUES.iter().map(|value| value.as_bytes()));
    fuzz(800, |random| {
        let (mut texts, at) = (texts.clone(), random.random_range(0..records.len()));
        texts[at] = if random.random_ratio(1, 5) {
            String::from_utf8_lossy(&mutate(random, texts[at].as_bytes(), &words)).into_owned()
        } else {
            let mut envelope = envelopes[at].clone();
            replace_part(random, &mut envelope["value"]);
            envelope.to_string()
        };
        match read(texts) {
            Ok(view) => consult(&view),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}"),
        }
    });
}

#[test]
fn records_of_format_2() {
    let progress = json!({"watermark": 5, "reached": 6, "state_bytes": 7, "cursor": {"000001a": 1}});
    let task = |state: &str| {
        json!({
            "kind": {"state": state, "index": 0, "group": 0, "intake": "i", "is_side": false},
            "tenures": [{"term": 1, "log": "000001a", "after": 0, "until": 3}, {"term": 2, "log": "000002b", "after": 1}],
            "snapshots": [{"after": {"term": 1, "sequence": 2}, "manifest": manifest(), "size": 8, "log_bytes": 9}],
            "is_truncated": true, "progress": progress, "placement": {"active": "w", "standbys": ["v"], "intended": "w"},
        })
    };
    let log = |head: Value, tasks: Value| {
        json!({
            "head": head, "revision": 4, "worker": {"id": "w", "threads": 1, "standbys": 1, "is_solo": false},
            "tasks": tasks, "lags": {"1": 0}, "cursor": {}, "last_mail": 2, "eras": [[1, 2]], "totals": totals(),
            "has_rejects": true, "is_congested": false, "is_leaving": false,
        })
    };
    let roster =
        json!({"fingerprint": "f", "term": 2, "tasks": [task("read"), task("sum")], "totals": totals(), "commits": 3});
    let records = [
        ("run/current", run(json!({"sources": {"read": {"more_readers": 1, "dealt": {"5": 1}}}}))),
        ("run/log/000001a", log(head("000001a", true), json!({}))),
        ("run/log/000002b", log(head("000002b", false), json!({"0": progress, "1": progress}))),
        ("run/roster", roster),
    ];
    check(2, &records);
}

#[test]
fn records_of_format_1() {
    let tasks = json!([{"state": "read", "watermark": 5}, {"state": "sum", "watermark": 4, "waiting_for": "more"}]);
    let points =
        json!({"snapshots": [{"after": ["000001a", 1], "manifest": manifest(), "size": 8}], "is_truncated": true});
    let standing = json!({"progress": {"totals": totals(), "tasks": tasks}, "commits": 3, "points": points});
    let log = |log: &str| json!({"head": head(log, false), "has_rejects": true, "standing": standing});
    let run = run(json!({"additions": {"sum": "000002b"}}));
    check(1, &[("run/current", run), ("run/log/000001a", log("000001a")), ("run/log/000002b", log("000002b"))]);
}
