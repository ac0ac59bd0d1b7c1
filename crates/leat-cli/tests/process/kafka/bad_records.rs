//! Records that are not rows.

use super::*;

fn with_bad_records(kafka: &Kafka) -> Topic {
    let topic = kafka.topic("in", 1);
    topic.write([number(1), Record::new("{\"n\":"), Record::new(*b"\xff"), Record::new("{\n  \"n\": 2\n}"), number(0)]);
    topic
}

#[test]
fn a_bad_record_stops_the_job_with_its_offset_or_is_kept() {
    let kafka = Kafka::start();
    let topic = with_bad_records(&kafka);
    let sandbox = Sandbox::new(&copy_to_files(&topic, ""));
    sandbox.leat(CATCH_UP).code(1).says(&[&format!("kafka://{}/0, offset 1: field n: expected a value", topic.name)]);
    sandbox.write("job.sql", copy_to_files(&topic, ", 'json.ignore-parse-errors' = 'true'"));
    sandbox.ok("run job.sql --catch-up --upgrade");
    assert_eq!(copied(&sandbox), [0, 1, 2]);
    assert_eq!(sandbox.rejects().iter().map(|reject| &reject["record"]).collect::<Vec<_>>(), ["{\"n\":", "\\xFF"]);
}

#[test]
fn an_upsert_with_a_bad_key_or_none_is_a_reject() {
    let kafka = Kafka::start();
    let topic = kafka.topic("in", 1);
    topic.write([number(1), number(2).keyed(*b"\xff"), number(3).keyed("a")]);
    let table = upsert_table("t", "n INT", &topic, &format!("{BOUNDED}, 'value.json.ignore-parse-errors' = 'true'"));
    let exit = query(&format!("{table} SELECT * FROM t")).code(0).prints(&["k,n\na,3\n"]);
    exit.says(&["offset 0: it has no key", "offset 1: the key '\\xFF'"]);
}

#[test]
fn rejects_reach_a_dead_letter_topic_once_with_their_commit() {
    let kafka = Kafka::start();
    let (input, output, dead) = (with_bad_records(&kafka), kafka.topic("out", 1), kafka.topic("dead", 1));
    let tables = [
        table("i", "n INT", &input, ""),
        table("o", "n INT", &output, ""),
        table("dead", "line BIGINT, kind STRING, record STRING", &dead, ""),
    ];
    let sandbox = Sandbox::new(&format!(
        "SET 'pipeline.dead-letter-table' = 'dead'; {} INSERT INTO o SELECT 2 / n FROM i;",
        tables.concat()
    ));
    let once = "run job.sql --catch-up --commit-interval 1h";
    sandbox.kill_at("stored", once).killed();
    assert_eq!(dead.texts(), [""; 0]);
    sandbox.kill_at("kafka-marked:2", once).killed();
    sandbox.ok(once);
    assert_eq!(output.texts(), [r#"{"n":2}"#, r#"{"n":1}"#]);
    assert_eq!(
        sorted(dead.texts()),
        [
            r#"{"line":1,"kind":"undecodable","record":"{\"n\":"}"#,
            r#"{"line":2,"kind":"undecodable","record":"\\xFF"}"#,
            r#"{"line":4,"kind":"uncomputable","record":"{\"n\":0}"}"#,
        ]
    );
}
