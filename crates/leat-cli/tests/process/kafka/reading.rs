//! Which records become which rows.

use std::time::Duration;

use rdkafka::producer::Producer;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_bounded_run_reads_the_committed_rows_and_ends() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 2);
    topic.begin(numbers(0..100)).commit_transaction(MINUTE).unwrap();
    topic.begin(numbers(100..110)).abort_transaction(MINUTE).unwrap();
    let sandbox = Sandbox::new(&copy_to_files(&topic, BOUNDED));
    sandbox.ok("run job.sql");
    assert_eq!(copied(&sandbox), Vec::from_iter(0..100));
}

#[test]
fn a_bounded_run_waits_for_the_rows_behind_an_open_transaction() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    topic.write(numbers(0..1));
    let open = topic.begin(numbers(100..110));
    topic.write(numbers(1..5));
    let sandbox = Sandbox::new(&copy_to_files(&topic, BOUNDED));
    let mut worker = sandbox.start(RUN);
    sandbox.await_read(&mut worker, 1);
    open.abort_transaction(MINUTE).unwrap();
    worker.wait().code(0);
    assert_eq!(copied(&sandbox), Vec::from_iter(0..5));
}

#[test]
fn keys_headers_and_places_are_columns() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 2);
    let headers = [("trace", "old"), ("trace", "abc")].map(|(name, value)| (name.to_owned(), value.into())).into();
    let timed = |record| Record { timestamp: Some(4_000_000_000_123), ..record };
    let full = Record { headers, ..number(7).keyed(r#"{"id":42}"#) };
    topic.write([Record::tombstone(r#"{"id":1}"#), full, number(8)].map(|record| timed(record.to(1))));
    let columns = "key_id INT, n INT, h MAP<STRING, BYTES> METADATA FROM 'headers', ts TIMESTAMP_LTZ(3) METADATA FROM \
        'timestamp', p INT METADATA FROM 'partition', o BIGINT METADATA FROM 'offset', t STRING METADATA FROM 'topic', \
        kind STRING METADATA FROM 'timestamp-type'";
    let key = ", 'key.format' = 'json', 'key.fields' = 'key_id', 'key.fields-prefix' = 'key_', \
        'value.fields-include' = 'EXCEPT_KEY'";
    let table = table("t", columns, &topic, &format!("{key}{BOUNDED}"));
    assert_eq!(
        rows(&format!("{table} SELECT key_id, n, CAST(h['trace'] AS STRING), ts, p, o, t, kind FROM t")),
        [
            format!("42,7,abc,2096-10-02 07:06:40.123Z,1,1,{},CreateTime", topic.name),
            format!(",8,,2096-10-02 07:06:40.123Z,1,2,{},CreateTime", topic.name)
        ]
    );
}

#[test]
fn every_format_serves_a_topic_both_ways() {
    let kafka = Kafka::start();
    let formats = [("csv", "\"a,b\""), ("raw", "a,b"), ("json", r#"{"s":"a,b"}"#)];
    let debezium = ("debezium-json", r#"{"before":null,"after":{"s":"a,b"},"op":"c"}"#);
    for (format, written) in formats.into_iter().chain([debezium]) {
        let topic = kafka.topic(format, 1);
        let table = table("t", "s STRING", &topic, BOUNDED).replace("'json'", &format!("'{format}'"));
        query(&format!("{table} INSERT INTO t VALUES ('a,b')")).code(0);
        assert_eq!(topic.texts(), [written]);
        assert_eq!(rows(&format!("{table} SELECT s FROM t")), ["\"a,b\""]);
    }
}

#[test]
fn compressed_batches_are_read() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    for (codec, first) in ["gzip", "snappy", "lz4", "zstd"].into_iter().zip((0..).step_by(100)) {
        topic.write_with(&kafka.brokers.client(&[("compression.type", codec)]), numbers(first..first + 100));
    }
    assert_eq!(
        rows(&format!("{} SELECT COUNT(*), SUM(n) FROM t", table("t", "n INT", &topic, BOUNDED))),
        ["400,79800"]
    );
}

#[test]
fn topics_with_different_partitioners_give_the_complete_join() {
    let kafka = Kafka::start();
    let [left, right] = ["left", "right"].map(|name| kafka.topic(name, 4));
    let records = || (0..200).map(|n| Record { partition: None, ..number(n).keyed(format!("key{n}")) });
    left.write(records());
    right.write_with(&kafka.brokers.client(&[("partitioner", "murmur2")]), records());
    let column = "n INT, p INT METADATA FROM 'partition'";
    let tables = table("l", column, &left, BOUNDED) + &table("r", column, &right, BOUNDED);
    let counts = "SELECT COUNT(*), COUNT(*) FILTER (WHERE l.p <> r.p) > 100 FROM l JOIN r ON l.n = r.n";
    assert_eq!(rows(&format!("{tables} {counts}")), ["200,true"]);
}

#[test]
fn new_partitions_are_read_from_their_start() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    topic.write(numbers(50..60));
    let sandbox = Sandbox::new(&copy_to_files(&topic, ", 'scan.startup.mode' = 'latest-offset'"));
    sandbox.ok(CATCH_UP);
    let mut worker = sandbox.start(RUN);
    topic.write(numbers(0..1));
    await_copied(&sandbox, &mut worker, 0..1);
    // The worker must not see the partitions before their records are there.
    worker.signal(libc::SIGSTOP);
    topic.grow_to(3);
    topic.write(numbers(1..9).zip([1, 2].into_iter().cycle()).map(|(record, partition)| record.to(partition)));
    worker.signal(libc::SIGCONT);
    await_copied(&sandbox, &mut worker, 0..9);
}

#[test]
fn a_pattern_finds_new_topics() {
    let (kafka, stem) = (Kafka::start(), unique("logs"));
    let first = kafka.topic(&stem, 1);
    first.write(numbers(0..3));
    kafka.topic(&format!("other-{stem}"), 1).write(numbers(50..53));
    let script = copy_to_files(&first, ", 'scan.topic-partition-discovery.interval' = '200 ms'");
    let sandbox = Sandbox::new(
        &script.replace(&format!("'topic' = '{}'", first.name), &format!("'topic-pattern' = '{stem}-.*'")),
    );
    let mut worker = sandbox.start(RUN);
    await_copied(&sandbox, &mut worker, 0..3);
    kafka.topic(&stem, 2).write(numbers(3..6));
    await_copied(&sandbox, &mut worker, 0..6);
}

#[test]
fn catching_up_ends_while_records_keep_coming() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 2);
    topic.write(numbers(0..1000));
    let (sandbox, producer) = (Sandbox::new(&copy_to_files(&topic, "")), kafka.brokers.client(&[]));
    let (mut worker, mut next) = (sandbox.start(CATCH_UP), 1000..30_000);
    while !worker.has_exited() {
        topic.write_with(&producer, [number(next.next().expect("the worker ends"))]);
    }
    worker.wait().code(0);
    assert!(copied(&sandbox).len() >= 1000);
    sandbox.ok(CATCH_UP);
    assert_eq!(copied(&sandbox), Vec::from_iter(0..next.start));
}

#[test]
fn a_missing_topic_is_named() {
    let kafka = Kafka::start();
    let missing = Topic { name: unique("typo"), brokers: kafka.brokers.clone() };
    Sandbox::new(&copy_to_files(&missing, "")).leat(RUN).code(1).says(&[&format!("has no topic {}", missing.name)]);
}
