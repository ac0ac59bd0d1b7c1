//! Each partition's watermark.

use std::time::Duration;

use rdkafka::producer::Producer;

use super::*;

fn minutes(topic: &Topic) -> Sandbox {
    let columns = "s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts";
    Sandbox::new(&format!(
        "{} {TO_FILES} SELECT MIN(s) AS first_second, COUNT(*) AS n
         FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end;",
        table("t", columns, topic, "")
    ))
}

fn seconds(range: Range<i32>, partition: i32) -> impl Iterator<Item = Record> {
    range.map(move |second| Record::new(format!(r#"{{"s":{second}}}"#)).to(partition))
}

#[test]
fn windows_close_once_the_other_partitions_are_confirmed_empty() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 3);
    topic.write(seconds(0..150, 1));
    let sandbox = minutes(&topic);
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), ["0 60", "60 60"]);
    let mut worker = sandbox.start(RUN);
    topic.write(seconds(150..300, 1));
    sandbox.await_rows(&mut worker, &["0 60", "120 60", "180 60", "60 60"]);
}

#[test]
fn a_backlog_that_is_fetched_unevenly_has_no_late_rows() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 3);
    topic.write(seconds(0..60_001, 0).chain(seconds(0..60_001, 2)).chain(seconds(0..60_001, 1).step_by(60)));
    let sandbox = minutes(&topic);
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), sorted((0..1000).map(|minute| format!("{} 121", minute * 60)).collect()));
    assert_eq!(sandbox.status()["rows"]["late"], 0);
}

#[test]
fn a_partition_with_an_open_transaction_is_not_quiet() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 2);
    let open = topic.begin(seconds(0..10, 0));
    topic.write(seconds(0..130, 1));
    let sandbox = minutes(&topic);
    let mut worker = sandbox.start(RUN);
    sandbox.await_read(&mut worker, 130);
    // Long enough for an empty partition to be confirmed many times over.
    std::thread::sleep(Duration::from_millis(1500));
    open.commit_transaction(Duration::from_secs(60)).unwrap();
    sandbox.await_rows(&mut worker, &["0 70", "60 60"]);
}
