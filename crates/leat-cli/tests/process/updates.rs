//! Results that change, commit by commit.

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, Sandbox};

/// Commits a line by itself, and returns the changes that it causes.
fn changes_after(sandbox: &Sandbox, line: &str) -> String {
    let before = sandbox.rows_in_order("out").len();
    sandbox.append("in/1.json", line);
    sandbox.ok(CATCH_UP);
    sandbox.rows_in_order("out")[before..].join(", ")
}

#[test]
fn having_inserts_and_deletes_a_group_once() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, &format!("{SUMS} HAVING SUM(v) > 0")));
    let changes = [-3, 4, -2, -1].map(|v| changes_after(&sandbox, &lines(&[("a", v, 0)])));
    assert_eq!(changes, ["", "+a 1", "-a 1", ""]);
}

#[test]
fn a_joined_row_comes_and_goes_with_its_key() {
    let sandbox = Sandbox::new(&format!(
        "CREATE TABLE orders (id INT, customer INT) {}; CREATE TABLE customers (id INT, name STRING) {};
        CREATE TABLE answer {} AS SELECT o.id, c.name FROM orders o JOIN customers c ON o.customer = c.id",
        files("in", "debezium-json", FOLLOW),
        files("customers.json", "json", ""),
        files("out", "debezium-json", ""),
    ));
    sandbox.write("customers.json", "{\"id\":7,\"name\":\"Ada\"}\n{\"id\":null,\"name\":\"nobody\"}\n");
    let changes = [
        r#"{"op":"c","before":null,"after":{"id":1,"customer":null}}"#,
        r#"{"op":"u","before":{"id":1,"customer":null},"after":{"id":1,"customer":7}}"#,
        r#"{"op":"u","before":{"id":1,"customer":7},"after":{"id":1,"customer":null}}"#,
    ];
    assert_eq!(changes.map(|change| changes_after(&sandbox, &format!("{change}\n"))), ["", "+1 Ada", "-1 Ada"]);
}

#[test]
fn an_append_only_sink_takes_an_updating_query_only_as_its_final_rows() {
    let sandbox = Sandbox::new(&format!("{STREAMING}{}", job("", SUMS)));
    sandbox.write("in/1.json", lines(&[("a", 1, 0), ("a", 2, 0)]));
    sandbox.leat("run job.sql").code(2).says(&["job.sql", "debezium-json"]);
    assert!(!sandbox.path("out").exists() && !sandbox.path(".leat").exists());

    sandbox.write("job.sql", job("", SUMS));
    sandbox.ok("run job.sql");
    assert_eq!(sandbox.rows("out"), ["a 3"]);
}
