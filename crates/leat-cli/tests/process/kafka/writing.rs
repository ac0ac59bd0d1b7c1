//! What a sink writes, and what it refuses before it commits.

use serde_json::json;

use super::*;

const RAW_KEY: &str = ", 'key.format' = 'raw', 'key.fields' = 'k', 'value.fields-include' = 'EXCEPT_KEY'";

#[test]
fn an_independent_client_reads_keys_headers_and_timestamps_where_java_would_put_them() {
    let kafka = Kafka::start();
    let topic = kafka.topic("out", 15);
    let columns = "k STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', n INT, \
        h MAP<STRING, BYTES> METADATA FROM 'headers', o BIGINT METADATA FROM 'offset' VIRTUAL";
    let keys = ["TT0124", "", "a", "ab", "abc", "größe", "a longer key"].map(|key| format!("('{key}')")).join(", ");
    query(&format!(
        "{} INSERT INTO t SELECT k, TO_TIMESTAMP_LTZ(4000000000123, 3), 5, MAP['from', CAST('leat' AS BYTES)]
         FROM (VALUES {keys}) AS v (k)",
        table("t", columns, &topic, RAW_KEY)
    ))
    .code(0);
    let records = topic.read_independently();
    assert_eq!(records.len(), 7);
    assert!(records.iter().all(|record| record["partition"] == record["java"]), "{records:?}");
    let expected = json!({
        "partition": 10, "key": "TT0124", "value": r#"{"n":5}"#, "timestamp": 4_000_000_000_123_i64,
        "headers": {"from": "leat"}, "java": 10,
    });
    assert!(records.contains(&expected), "{records:?}");
}

#[test]
fn a_record_that_the_topic_would_refuse_is_an_error_before_the_commit() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), kafka.topic_with("out", 1, &[("max.message.bytes", "2000")]));
    input.write([number(1800), number(2000)]);
    let script = |limit: i32| {
        let tables = table("i", "n INT", &input, "") + &table("o", "s STRING", &output, "");
        format!("{tables} INSERT INTO o SELECT REPEAT('x', LEAST(n, {limit})) FROM i;")
    };
    let sandbox = Sandbox::new(&script(5000));
    let place = format!("of kafka://{}/0, offset 1 takes", input.name);
    sandbox.leat(CATCH_UP).code(1).says(&[&place, "the limit is 2000", "max.message.bytes"]);
    // The largest record that is let through is one that the broker takes.
    sandbox.write("job.sql", script(1895));
    sandbox.ok("run job.sql --catch-up --upgrade");
    assert_eq!(output.texts().iter().map(String::len).collect::<Vec<_>>(), [1808, 1903]);

    let compacted = kafka.topic_with("compacted", 1, &[("cleanup.policy", "compact")]);
    query(&format!("{} INSERT INTO t VALUES (1)", table("t", "n INT", &compacted, ""))).code(1).says(&["has no key"]);
    let timed = table("t", "n INT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'", &output, "");
    query(&format!("{timed} INSERT INTO t VALUES (1, TO_TIMESTAMP_LTZ(-5, 3))")).code(1).says(&["has the timestamp"]);
}

#[test]
fn at_least_once_sends_rows_before_their_commit() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 3));
    let options = ", 'sink.delivery-guarantee' = 'at-least-once', 'sink.partitioner' = 'round-robin'";
    let tables = table("i", "n INT", &input, "") + &table("o", "n INT", &output, options);
    let sandbox = Sandbox::new(&format!("{tables} INSERT INTO o SELECT n FROM i;"));
    input.write(numbers(0..6));
    let mut worker = sandbox.start("run job.sql --commit-interval 1h");
    worker.until(|| output.read().len() == 6);
    assert_eq!(output.read().iter().map(|record| record.partition.unwrap()).collect::<Vec<_>>(), [0, 0, 1, 1, 2, 2]);
    worker.end_with(libc::SIGKILL).killed();
    sandbox.ok(CATCH_UP);
    assert_eq!(output.read().len(), 12);
}

#[test]
fn a_retraction_goes_to_the_partition_of_its_row() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 5));
    let changes = table("o", "k INT, c BIGINT", &output, BOUNDED).replace("'json'", "'debezium-json'");
    let counts = "INSERT INTO o SELECT n, COUNT(*) FROM i GROUP BY n;";
    let sandbox = Sandbox::new(&format!("{} {changes} {counts}", table("i", "n INT", &input, "")));
    for _ in 0..2 {
        input.write(numbers(0..20));
        sandbox.ok(CATCH_UP);
    }
    let records = output.read();
    for (at, retraction) in records.iter().enumerate().filter(|(_, record)| record.text().contains(r#""op":"d""#)) {
        let row = retraction.text().parse::<serde_json::Value>().unwrap()["before"].to_string();
        assert!(
            records[..at].iter().any(|added| added.partition == retraction.partition && added.text().contains(&row))
        );
    }
    assert_eq!(records.len(), 60);
    assert_eq!(rows(&format!("{changes} SELECT COUNT(*), MIN(c) FROM o")), ["20,2"]);
}

#[test]
fn a_marker_topic_that_would_forget_is_refused() {
    let kafka = Kafka::start();
    let (output, markers) = (kafka.topic("out", 1), kafka.topic("markers", 1));
    let table = table("t", "n INT", &output, &format!(", 'sink.marker-topic' = '{}'", markers.name));
    query(&format!("{table} INSERT INTO t VALUES (1)")).code(1).says(&["cleanup.policy=delete", "set that to compact"]);
}
