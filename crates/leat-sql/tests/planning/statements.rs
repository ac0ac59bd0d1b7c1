//! Scripts and their statements.

use std::path::Path;
use std::time::Duration;

use crate::{all, field_names, graph, plan, plan_script};

#[test]
fn settings_reach_the_plan() {
    let plan = plan(
        "SET 'pipeline.name' = 'totals'; SET 'execution.checkpointing.interval' = '250 ms'; SET 'parallelism.default' = '3'; \
         SET 'table.exec.mini-batch.enabled' = 'true'; SET 'table.exec.state.ttl' = '0'; SELECT 1",
    );
    assert_eq!(plan.name.as_deref(), Some("totals"));
    assert_eq!((plan.commit_interval, plan.graph.parallelism), (Some(Duration::from_millis(250)), Some(3)));
}

#[test]
fn all_inserts_are_one_job() {
    let inserts = "INSERT INTO counts (id) SELECT id FROM past; INSERT INTO labels SELECT id, 'a' FROM past; \
                   INSERT INTO counts SELECT id, amount FROM past;";
    for script in [
        inserts.to_owned(),
        format!("EXECUTE STATEMENT SET BEGIN {inserts} END;"),
        format!("BEGIN STATEMENT SET; {inserts} END"),
    ] {
        let plan = plan(&script);
        assert_eq!(plan.written_tables, ["counts", "labels"]);
        assert_eq!((all!(plan.graph, Read).len(), all!(plan.graph, Write).len()), (1, 2));
    }
}

#[test]
fn columns_are_named_as_in_flink() {
    let names = |query| field_names(graph(query).nodes().last().unwrap()).join(" ");
    assert_eq!(names("SELECT id, id + 1, id, p.amount FROM past p"), "id EXPR$1 id0 amount");
    assert_eq!(names("SELECT *, id FROM labels"), "id label id0");
    assert_eq!(names("SELECT l.*, amount AS label FROM labels l, past"), "id label label0");
    assert_eq!(names("VALUES (1, 2)"), "EXPR$0 EXPR$1");
    assert_eq!(names("SELECT * FROM past, labels"), "id amount ts id0 label");
    assert_eq!(names("SELECT * FROM (SELECT label, id FROM labels) FULL JOIN past USING (id)"), "id label amount ts");
}

#[test]
fn a_table_can_have_every_kind_of_column() {
    let graph = graph(
        "CREATE TEMPORARY TABLE IF NOT EXISTS t (
           twice AS id * 2 COMMENT 'computed', id INT NOT NULL COMMENT 'key', file STRING METADATA FROM 'file.path' VIRTUAL,
           `day` STRING, CONSTRAINT k PRIMARY KEY (id) NOT ENFORCED
         ) COMMENT 'all' PARTITIONED BY (`day`) WITH ('connector' = 'filesystem', 'path' = 't', 'format' = 'csv');
         CREATE TABLE IF NOT EXISTS t (other INT) WITH ('connector' = 'print');
         SELECT * FROM t",
    );
    assert_eq!(field_names(graph.nodes().last().unwrap()), ["twice", "id", "file", "day"]);
}

#[test]
fn a_byte_order_mark_and_crlf_do_not_move_errors() {
    let error = plan_script("\u{feff}SELECT 1,\r\n  'é', nope\r\n").err().unwrap();
    assert_eq!(error.to_string(), "job.sql, line 2, column 8: unknown column `nope`\n 2 |   'é', nope\n   |        ^");
}

#[test]
fn every_nexmark_query_is_planned_with_one_read_of_each_table() {
    let columns = [
        ("bid", "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING"),
        ("person", "id BIGINT, name STRING, city STRING, state STRING"),
        ("side", "id BIGINT, label STRING"),
        (
            "auction",
            "id BIGINT, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, expires TIMESTAMP(3), seller BIGINT, category BIGINT",
        ),
    ];
    let tables = columns.map(|(name, columns)| {
        format!(
            "CREATE TABLE {name} ({columns}, extra STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) \
             WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = 'json');"
        )
    });
    let queries: Vec<_> =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../bench/nexmark/queries").read_dir().unwrap().collect();
    assert_eq!(queries.len(), 20);
    for file in queries {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let query = text.split("-- batch reference").next().unwrap();
        let plan = plan_script(&format!("SET 'execution.runtime-mode' = 'streaming'; {}\n{query}", tables.concat()));
        let reads = all!(plan.unwrap_or_else(|error| panic!("{error}")).graph, Read);
        assert!(reads.len() == 1 || reads.len() == 2 && reads[0].table != reads[1].table, "{query}");
    }
}
