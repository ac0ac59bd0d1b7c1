//! Avro through topics. fastavro writes what leat reads, and reads what it writes.

use leat_testbed::{Registry, Server, fastavro};

use super::*;

const NUMBER: &str = r#"{"type": "record", "name": "Number", "fields": [{"name": "n", "type": "int"}]}"#;

/// Declares a `kafka` table of `avro-confluent` values, which keeps bad rows.
fn registered(name: &str, columns: &str, topic: &Topic, registry: &Registry, options: &str) -> String {
    let format = format!(
        "'avro-confluent', 'avro-confluent.url' = '{}', 'avro-confluent.ignore-parse-errors' = 'true'",
        registry.url()
    );
    table(name, columns, topic, options).replace("'json'", &format)
}

fn produce(topic: &Topic, registry: &Registry, schema: &str, rows: &str) {
    topic.write(registry.messages(&format!("{}-value", topic.name), schema, rows).into_iter().map(Record::new));
}

/// The rows of messages whose schema is the subject's only one.
fn consume<'a>(registry: &Registry, subject: &str, messages: impl Iterator<Item = &'a Vec<u8>>) -> Vec<String> {
    let [schema] = &registry.schemas(subject)[..] else { panic!("{subject} must have one schema") };
    fastavro::read_records(schema, &messages.map(|message| &message[5..]).collect::<Vec<_>>())
}

#[test]
fn fields_match_by_name_and_old_records_get_the_default() {
    let (kafka, registry) = (Kafka::start(), Registry::start());
    let topic = kafka.topic("orders", 1);
    let schema = |middle: &str| NUMBER.replace("}]", &format!(r#"}}, {middle} {{"name": "amount", "type": "long"}}]"#));
    produce(&topic, &registry, &schema(""), "[{'n': 1, 'amount': 10}]");
    let region = r#"{"name": "region", "type": "string", "default": "north"},"#;
    produce(&topic, &registry, &schema(region), "[{'n': 2, 'region': 'south', 'amount': 20}]");
    let table = registered("t", "amount BIGINT, region STRING, n INT", &topic, &registry, BOUNDED);
    assert_eq!(rows(&(table + "SELECT * FROM t")), ["10,north,1", "20,south,2"]);
}

#[test]
fn logical_types_are_exact_and_a_tombstone_is_no_error() {
    let (kafka, registry) = (Kafka::start(), Registry::start());
    let topic = kafka.topic("payments", 1);
    let schema = r#"{"type": "record", "name": "Payment", "fields": [
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}},
        {"name": "note", "type": ["string", "null"]}]}"#;
    topic.write([Record::tombstone("gone")]);
    let payments =
        "[{'ts': 1772406005250, 'price': Decimal('-123456789012345678.05'), 'note': note} for note in ['é', None]]";
    produce(&topic, &registry, schema, payments);
    let table = registered("t", "ts TIMESTAMP(3), price DECIMAL(20, 2), note STRING", &topic, &registry, BOUNDED);
    assert_eq!(
        rows(&(table.replace("'true'", "'false'") + "SELECT * FROM t")),
        ["2026-03-01 23:00:05.25,-123456789012345678.05,é", "2026-03-01 23:00:05.25,-123456789012345678.05,"]
    );
}

#[test]
fn a_registry_that_is_down_is_waited_for_and_no_row_is_rejected() {
    let (kafka, mut registry, mut other) = (Kafka::start(), Registry::start(), Registry::start());
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 1));
    produce(&input, &registry, NUMBER, "[{'n': n} for n in range(3)]");
    let tables = registered("t", "n INT", &input, &registry, BOUNDED) + &registered("o", "n INT", &output, &other, "");
    let sandbox = Sandbox::new(&(tables + "INSERT INTO o SELECT n FROM t"));
    registry.stop();
    other.stop();
    let mut worker = sandbox.start(RUN);
    for down in [&mut registry, &mut other] {
        worker.until_it_says(&format!("the schema registry at {}: Connection refused", down.url()));
        down.restart();
    }
    worker.wait().code(0);
    assert_eq!(sandbox.rejects().len(), 0);
    let written = output.read();
    let values = written.iter().flat_map(|record| &record.value);
    assert_eq!(consume(&other, &format!("{}-value", output.name), values), ["{'n': 0}", "{'n': 1}", "{'n': 2}"]);
}

#[test]
fn a_refused_login_stops_the_job_and_no_login_is_shown_or_stored() {
    let (kafka, registry) = (Kafka::start(), Registry::start());
    let topic = kafka.topic("in", 1);
    produce(&topic, &registry, NUMBER, "[{'n': 0}]");
    registry.require_login("Bearer hunter2-right");
    let script = |token: &str| {
        let login = format!("{BOUNDED}, 'avro-confluent.bearer-auth.token' = '{token}'");
        format!("{} {TO_FILES} SELECT n FROM t", registered("t", "n INT", &topic, &registry, &login))
    };
    let sandbox = Sandbox::new(&script("hunter2-wrong"));
    let refusal = sandbox.leat(RUN).code(1).says(&["401 Unauthorized", &registry.url()]).stderr;
    sandbox.write("job.sql", script("hunter2-right"));
    sandbox.ok(RUN);
    assert_eq!(copied(&sandbox), [0]);
    let stored =
        sandbox.files(".leat").into_iter().map(|file| std::fs::read(sandbox.path(".leat").join(file)).unwrap());
    let shown = [refusal, sandbox.ok("explain job.sql").stdout].map(String::into_bytes);
    assert!(stored.chain(shown).all(|bytes| !String::from_utf8_lossy(&bytes).contains("hunter2")));
}

#[test]
fn keys_and_tombstones_of_an_upsert_topic_read_back() {
    let (kafka, registry) = (Kafka::start(), Registry::start());
    let (input, output) = (kafka.topic("in", 1), kafka.topic("sums", 1));
    let sums = format!(
        "CREATE TABLE sums (k INT, total INT, PRIMARY KEY (k) NOT ENFORCED) WITH ('connector' = 'upsert-kafka', {},
           'key.format' = 'avro-confluent', 'key.avro-confluent.url' = '{}', 'value.format' = 'avro'",
        output.options(),
        registry.url()
    );
    let query = "INSERT INTO sums SELECT ABS(n) % 2, SUM(n) FROM t GROUP BY ABS(n) % 2 HAVING SUM(n) > 0";
    let sandbox = Sandbox::new(&format!("{} {sums}); {query}", table("t", "n INT", &input, "")));
    for n in [1, 2, -3] {
        input.write([number(n)]);
        sandbox.ok(CATCH_UP);
    }
    let written = output.read();
    let keys = written.iter().flat_map(|record| &record.key);
    assert_eq!(consume(&registry, &format!("{}-key", output.name), keys), ["{'k': 1}", "{'k': 0}", "{'k': 1}"]);
    assert_eq!(
        written.iter().map(|record| record.value.as_deref()).collect::<Vec<_>>(),
        [Some(&[2, 2, 2][..]), Some(&[0, 2, 4]), None]
    );
    assert_eq!(rows(&format!("{sums}{BOUNDED}); SELECT * FROM sums")), ["0,2"]);
}
