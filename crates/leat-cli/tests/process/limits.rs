//! Large scripts, under a cap on memory and processor time.

use crate::harness::Sandbox;
use crate::harness::sql::*;

fn chain(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(separator)
}

/// Views, each of which is `query` over the one before, which it calls `$`.
fn views(count: usize, query: &str) -> String {
    let views = chain(count, "", |n| format!("CREATE VIEW v{} AS {};", n + 1, query.replace('$', &format!("v{n}"))));
    format!("CREATE VIEW v0 AS SELECT v FROM events; {views} SELECT * FROM v{count}")
}

#[test]
fn a_script_past_a_limit_is_refused() {
    let many = 100_000;
    let wide = format!("CREATE VIEW w AS SELECT {} FROM events;", chain(100, ", ", |n| format!("v AS c{n}")));
    let refusals = [
        (" ".repeat(4 << 20), "at most 4 MiB"),
        (format!("SELECT 1{}", ",1".repeat(500_000)), "at most 1000000 words"),
        (format!("SELECT {}1", "(".repeat(many)), "nested too deeply"),
        (format!("SELECT 1{}", "+1".repeat(many)), "more than 500 operators"),
        (
            format!("SELECT ts{} FROM events", " + INTERVAL '1' DAY".repeat(101)),
            "more than 100 comparisons or intervals",
        ),
        (format!("{wide} SELECT * FROM {}", chain(400, ", ", |n| format!("w w{n}"))), "at most 10000 columns"),
        (
            format!(
                "{}SELECT w FROM events{}",
                "SELECT v FROM events WHERE v IN (SELECT v FROM (".repeat(30),
                "))".repeat(30)
            ),
            "unknown column `w`",
        ),
        (views(60, "SELECT ROW(v, v) AS v FROM $"), "at most 10000 columns"),
        (
            format!("SELECT {}TRUE{}", "((".repeat(40), ", 1) IN ((TRUE, 1), (FALSE, 2)))".repeat(40)),
            "at most 1000 parts",
        ),
    ];
    for (query, cause) in refusals {
        Sandbox::new(&(events("") + &query)).capped(&["run", "job.sql"]).code(2).says(&["job.sql", cause]);
    }
    Sandbox::new("").capped(&["run", "/dev/zero"]).code(2).says(&["at most 4 MiB"]);
}

#[test]
fn a_large_script_within_the_limits_gives_its_answer() {
    let sum = chain(490, " + ", |n| format!("v * {n}"));
    let answers = [
        (format!("SELECT {sum} AS v FROM events"), 490 * 489),
        // DataFusion finds a group's key, and an aggregate's result, by their names.
        (format!("SELECT {sum} + 1 AS v FROM events GROUP BY {sum} HAVING SUM({sum}) > 0"), 490 * 489 + 1),
        (format!("SELECT v FROM events WHERE v IN ({})", chain(20_000, ", ", |n| n.to_string())), 2),
        (format!("SELECT CASE v {} END AS v FROM events", chain(2000, " ", |n| format!("WHEN {n} THEN -{n}"))), -2),
        (views(60, "SELECT (v + v) / 2 AS v FROM $"), 2),
        (" ".repeat(4_000_000) + "SELECT v FROM events", 2),
    ];
    for (query, answer) in answers {
        let sandbox = Sandbox::new(&(events("") + &query));
        sandbox.write("in/1.json", lines(&[("a", 2, 0)]));
        assert_eq!(
            sandbox.capped(&["run", "job.sql", "--threads", "2"]).code(0).stdout,
            format!("{{\"v\":{answer}}}\n")
        );
    }
}
