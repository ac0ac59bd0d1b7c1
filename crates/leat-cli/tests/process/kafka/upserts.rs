//! Topics in which a record replaces the one with its key.

use super::*;

fn compacted(kafka: &Kafka, stem: &str) -> Topic {
    kafka.topic_with(stem, 1, &[("cleanup.policy", "compact")])
}

#[test]
fn an_update_is_one_record_and_a_delete_is_a_tombstone() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), compacted(&kafka, "out"));
    let tables = table("i", "n INT", &input, "") + &upsert_table("o", "total INT", &output, "");
    let sandbox = Sandbox::new(&format!("{tables} INSERT INTO o SELECT 'a', SUM(n) FROM i HAVING SUM(n) > 0;"));
    for n in [-3, 4, 1, -4, -1] {
        input.write([number(n)]);
        sandbox.ok(CATCH_UP);
    }
    assert_eq!(output.texts(), [r#"a={"total":1}"#, r#"a={"total":2}"#, "a="]);
    assert!(output.read_independently()[2]["value"].is_null());
}

#[test]
fn a_key_that_moves_between_groups_keeps_its_row() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), compacted(&kafka, "out"));
    let tables = table("i", "n INT", &input, "") + &upsert_table("o", "n INT", &output, "");
    let by_count = "INSERT INTO o SELECT CAST(COUNT(*) AS STRING), n FROM i GROUP BY n;";
    let sandbox = Sandbox::new(&format!("{tables} {by_count}"));
    let result = format!("{} SELECT * FROM o ORDER BY k", upsert_table("o", "n INT", &output, BOUNDED));
    // Both groups have the key 1. It is the other's when one of them leaves it.
    for step in [&[7, 8][..], &[7]] {
        input.write(step.iter().copied().map(number));
        sandbox.ok(CATCH_UP);
    }
    assert_eq!(rows(&result), ["1,8", "2,7"]);
    input.write([number(8), number(8)]);
    sandbox.ok(CATCH_UP);
    assert_eq!(rows(&result), ["2,7", "3,8"]);
}

#[test]
fn upserts_are_read_as_changes() {
    let kafka = Kafka::start();
    let (input, output) = (compacted(&kafka, "in"), compacted(&kafka, "out"));
    let tables = upsert_table("i", "n INT", &input, "") + &upsert_table("o", "c BIGINT, s INT", &output, "");
    let sandbox = Sandbox::new(&format!("{tables} INSERT INTO o SELECT 'all', COUNT(*), SUM(n) FROM i WHERE n < 50;"));
    let steps = [
        (vec![number(1).keyed("a"), number(2).keyed("b"), number(10).keyed("a"), Record::tombstone("z")], (2, 12)),
        (vec![Record::tombstone("a"), number(3).keyed("c")], (2, 5)),
        (vec![number(99).keyed("b"), Record::tombstone("c"), number(4).keyed("c")], (1, 4)),
    ];
    for (records, (count, sum)) in steps {
        input.write(records);
        sandbox.ok(CATCH_UP);
        assert_eq!(output.texts().pop().unwrap(), format!(r#"all={{"c":{count},"s":{sum}}}"#));
    }
    let bounded = upsert_table("i", "n INT", &input, BOUNDED);
    assert_eq!(rows(&format!("{bounded} SELECT * FROM i ORDER BY k")), ["b,99", "c,4"]);
}

#[test]
fn tombstones_can_be_kept_as_rows_and_written_back() {
    let kafka = Kafka::start();
    let (input, output) = (compacted(&kafka, "in"), compacted(&kafka, "out"));
    input.write([number(1).keyed("a"), Record::tombstone("a")]);
    let columns = "k STRING, n INT, gone BOOLEAN METADATA FROM 'tombstone'";
    let key = ", 'key.format' = 'raw', 'key.fields' = 'k', 'value.fields-include' = 'EXCEPT_KEY'";
    let source = table("i", columns, &input, &format!("{key}{BOUNDED}, 'scan.tombstones' = 'keep'"));
    query(&format!("{source} {} INSERT INTO o SELECT * FROM i", table("o", columns, &output, key))).code(0);
    assert_eq!(output.texts(), input.texts());
}
