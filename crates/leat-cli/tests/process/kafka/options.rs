//! Mistakes that are found before any broker is asked.

use super::*;

fn explain(columns: &str, options: &str, statement: &str) -> Exit {
    let connector = if options.contains("'connector'") { "" } else { "'connector' = 'kafka'," };
    let servers = "'properties.bootstrap.servers' = '127.0.0.1:1'";
    Sandbox::new(&format!("CREATE TABLE t ({columns}) WITH ({connector} {servers}, {options}); {statement}"))
        .leat("explain job.sql")
}

#[test]
fn a_wrong_option_is_named() {
    let cases = [
        ("'scan.startup.mod' = 'latest-offset'", "did you mean 'scan.startup.mode'"),
        ("'scan.startup.mode' = 'timestamp'", "'scan.startup.timestamp-millis' is required"),
        ("'scan.startup.timestamp-millis' = '5'", "it needs 'scan.startup.mode' = 'timestamp'"),
        ("'scan.startup.mode' = 'group-offsets'", "it needs 'properties.group.id'"),
        ("'scan.bounded.mode' = 'specific-offsets', 'scan.bounded.specific-offsets' = '0:5'", "is not like"),
        ("'topic-pattern' = 'a.*'", "'topic' is set too"),
        ("'key.fields' = 'n'", "it needs 'key.format'"),
        ("'key.format' = 'json', 'key.fields' = 'm'", "'m' is not one of 'n'"),
        (
            "'key.format' = 'csv', 'key.fields' = 'n', 'key.csv.field-delimiter' = 'xx'",
            "option 'key.csv.field-delimiter'",
        ),
        ("'properties.linger.mss' = '5'", "neither leat nor librdkafka has this property"),
        ("'properties.linger.ms' = 'soon'", "option 'properties.linger.ms'"),
        ("'properties.isolation.level' = 'read_uncommitted'", "is not one of 'read_committed'"),
        ("'properties.plugin.library.paths' = 'x'", "a script cannot have a library loaded"),
        ("'properties.ssl.truststore.type' = 'JKS'", "from a PEM file"),
        ("'properties.security.protocol' = 'SASL_SSL'", "SASL needs 'properties.sasl.mechanism'"),
        ("'properties.sasl.mechanism' = 'GSSAPI'", "it must be PLAIN"),
        ("'properties.sasl.username' = 'a', 'properties.sasl.password' = 'b'", "a login needs"),
    ];
    for (options, cause) in cases {
        explain("n INT", &format!("'topic' = 't', 'format' = 'json', {options}"), "SELECT * FROM t")
            .code(2)
            .says(&[cause]);
    }
}

#[test]
fn a_table_that_cannot_serve_its_query_is_refused() {
    let (json, keyed) = ("'topic' = 't', 'format' = 'json'", "n INT, PRIMARY KEY (n) NOT ENFORCED");
    let upsert = "'connector' = 'upsert-kafka', 'topic' = 't', 'key.format' = 'json', 'value.format' = 'json'";
    let updates = "SET 'execution.runtime-mode' = 'streaming'; INSERT INTO t SELECT SUM(n) FROM (VALUES (1)) AS v (n)";
    let dead_letters = "SET 'pipeline.dead-letter-table' = 't'; SELECT 1";
    let cases = [
        ("n INT", "'topic' = 'a b', 'format' = 'json'", "SELECT * FROM t", "is not a topic's name"),
        ("n INT", "'topic' = 't', 'format' = 'parquet'", "SELECT * FROM t", "only for files"),
        ("n INT", "'topic' = 'a;b', 'format' = 'json'", "INSERT INTO t VALUES (1)", "a single 'topic'"),
        ("n INT", json, "INSERT OVERWRITE t VALUES (1)", "cannot be overwritten"),
        ("n INT", json, updates, "'connector' = 'upsert-kafka'"),
        ("n INT", json, dead_letters, "the column `n` is not one that a reject has"),
        (keyed, json, "SELECT * FROM t", "a PRIMARY KEY needs 'connector' = 'upsert-kafka'"),
        ("n INT", upsert, "SELECT * FROM t", "needs a PRIMARY KEY"),
    ];
    for (columns, options, statement, cause) in cases {
        explain(columns, options, statement).code(2).says(&[cause]);
    }
}

#[test]
fn an_upsert_sink_keeps_rows_only_if_its_key_is_not_the_querys() {
    let upsert = "'connector' = 'upsert-kafka', 'topic' = 't', 'key.format' = 'json', 'value.format' = 'json'";
    let query = "SET 'execution.runtime-mode' = 'streaming';
        INSERT INTO t SELECT n, COUNT(*) FROM (VALUES (1)) AS v (n) GROUP BY n";
    for (key, keeps_rows) in [("n", false), ("c", true)] {
        let plan = explain(&format!("n INT, c BIGINT, PRIMARY KEY ({key}) NOT ENFORCED"), upsert, query).code(0).stdout;
        assert_eq!(plan.contains("deduplicate"), keeps_rows, "{plan}");
    }
}
