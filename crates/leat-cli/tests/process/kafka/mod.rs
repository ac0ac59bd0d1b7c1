//! Jobs over topics. `LEAT_TEST_KAFKA` points most of these at another cluster.

mod avro;
mod bad_records;
mod crashes;
mod gaps;
mod options;
mod outages;
mod positions;
mod reading;
mod security;
mod side_inputs;
mod time;
mod upserts;
mod writing;

use std::ops::Range;

use leat_testbed::kafka::{Kafka, Mock, Record, Topic, unique};

use crate::harness::{CATCH_UP, Exit, Process, RUN, Sandbox};

const BOUNDED: &str = ", 'scan.bounded.mode' = 'latest-offset'";
const TO_FILES: &str = "CREATE TABLE out WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json') AS";

/// Declares a `kafka` table of JSON values. `options` starts with a comma.
fn table(name: &str, columns: &str, topic: &Topic, options: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'format' = 'json', {}{options});",
        topic.options()
    )
}

/// Declares an `upsert-kafka` table of JSON values, whose raw key is `k`.
fn upsert_table(name: &str, columns: &str, topic: &Topic, options: &str) -> String {
    format!(
        "CREATE TABLE {name} (k STRING, {columns}, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'upsert-kafka',
           'key.format' = 'raw', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY', {}{options});",
        topic.options()
    )
}

/// A job that copies the numbers in a topic to the folder `out`.
fn copy_to_files(topic: &Topic, options: &str) -> String {
    format!("{} {TO_FILES} SELECT n FROM t;", table("t", "n INT", topic, options))
}

fn number(n: i32) -> Record {
    Record::new(format!(r#"{{"n":{n}}}"#))
}

fn numbers(range: Range<i32>) -> impl Iterator<Item = Record> {
    range.map(number)
}

/// The numbers in the folder `out`, in order of size.
fn copied(sandbox: &Sandbox) -> Vec<i32> {
    let mut numbers: Vec<_> = sandbox.rows("out").iter().map(|row| row.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn await_copied(sandbox: &Sandbox, worker: &mut Process, expected: Range<i32>) {
    worker.until(|| copied(sandbox).len() >= expected.len());
    assert_eq!(copied(sandbox), Vec::from_iter(expected));
}

fn query(script: &str) -> Exit {
    Sandbox::new("").query(script)
}

/// The lines of a query's result as CSV, without the header.
#[track_caller]
fn rows(script: &str) -> Vec<String> {
    query(script).code(0).stdout.lines().skip(1).map(str::to_owned).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
