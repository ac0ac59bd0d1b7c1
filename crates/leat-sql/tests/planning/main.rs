//! Plans scripts, and checks the graph or the refusal. No data is read.
#![cfg(test)]

mod fuzz;
mod names;
mod refusals;
mod shapes;
mod statements;
mod time;

use leat_connectors::ResultFormat;
use leat_core::{ErrorKind, Result};
use leat_engine::graph::{Graph, Node, Operator};
use leat_sql::{Plan, PlanOptions};

/// `bid`, `auction` and `changes` never end, `past` and `labels` do. It is one line, so queries are on line 2.
const TABLES: &str = "\
    CREATE TABLE bid (auction BIGINT, price BIGINT, channel STRING, tags ARRAY<STRING>, ts TIMESTAMP(3), \
      pt AS PROCTIME(), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) \
      WITH ('connector' = 'filesystem', 'path' = 'bid', 'format' = 'json', 'source.monitor-interval' = '1s'); \
    CREATE TABLE auction (id BIGINT, seller BIGINT, ts TIMESTAMP(3), expires TIMESTAMP(3), WATERMARK FOR ts AS ts) \
      WITH ('connector' = 'filesystem', 'path' = 'auction', 'format' = 'json', 'source.monitor-interval' = '1s'); \
    CREATE TABLE changes (id BIGINT, total BIGINT) \
      WITH ('connector' = 'filesystem', 'path' = 'changes', 'format' = 'debezium-json', 'source.monitor-interval' = '1s'); \
    CREATE TABLE past (id BIGINT, amount INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) \
      WITH ('connector' = 'filesystem', 'path' = 'past', 'format' = 'json'); \
    CREATE TABLE labels (id BIGINT, label STRING) WITH ('connector' = 'filesystem', 'path' = 'labels', 'format' = 'json'); \
    CREATE TABLE counts (id BIGINT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'counts', 'format' = 'json');";

const TUMBLE: &str = "TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))";

fn plan_script(script: &str) -> Result<Plan> {
    let environment = |name: &str| (name == "HIDDEN").then(|| "hunter2".to_owned());
    leat_sql::plan(script, &PlanOptions { origin: "job.sql", results: ResultFormat::Json, environment: &environment })
}

fn plan(statements: &str) -> Plan {
    plan_script(&format!("{TABLES}\n{statements}")).unwrap_or_else(|error| panic!("{error}"))
}

fn graph(statements: &str) -> Graph {
    plan(statements).graph
}

/// The message with which the statements are refused.
fn refusal(statements: &str) -> String {
    let error =
        plan_script(&format!("{TABLES}\n{statements}")).err().unwrap_or_else(|| panic!("{statements} was planned"));
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    error.to_string()
}

/// What `pick` takes from the graph's operators, in order.
fn operators<'a, T>(graph: &'a Graph, pick: impl Fn(&'a Operator) -> Option<T>) -> Vec<T> {
    graph.nodes().iter().filter_map(|node| pick(&node.operator)).collect()
}

/// The operators of one kind, such as `all!(graph, Join)`.
#[macro_export]
macro_rules! all {
    ($graph:expr, $kind:ident) => {
        $crate::operators(&$graph, |operator| match operator {
            leat_engine::graph::Operator::$kind(found) => Some(found.clone()),
            _ => None,
        })
    };
}

fn is_append_only(query: &str) -> bool {
    graph(query).nodes().last().is_some_and(|sink| sink.output.append_only)
}

fn field_names(node: &Node) -> Vec<&str> {
    node.output.schema.fields().iter().map(|field| field.name().as_str()).collect()
}
