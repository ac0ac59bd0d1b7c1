//! What is refused, and where the message points.

use crate::refusal;

/// Each line is a script with `^` before the place of its fault, then `=>` and a part of the message.
fn check(cases: &str) {
    let failures = cases.lines().map(str::trim).filter(|case| !case.is_empty()).filter_map(|case| {
        let (script, cause) = case.rsplit_once(" => ")?;
        let column = script.find('^')? + 1;
        let message = refusal(&script.replace('^', ""));
        let first = message.lines().next()?;
        let is_right = first.starts_with(&format!("job.sql, line 2, column {column}: ")) && first.contains(cause);
        (!is_right).then(|| format!("{case}\n{message}"))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(cases.trim().lines().all(|case| case.contains('^') && case.contains(" => ")));
}

#[test]
fn unknown_names_suggest_the_nearest() {
    check(
        "SELECT ^prize FROM bid => did you mean `price`?
         SELECT ^b.prize FROM bid b => did you mean `b.price`?
         SELECT price FROM bid ORDER BY ^chanel LIMIT 1 => did you mean `channel`?
         SELECT * FROM ^bids => did you mean `bid`?
         SELECT ^LOWR(channel) FROM bid => did you mean `LOWER`?
         SELECT ^id FROM past, labels => ambiguous
         SELECT * FROM TUMBLE(TABLE bid, DESCRIPTOR(^tss), INTERVAL '1' DAY) => did you mean `ts`?
         INSERT INTO counts (^idd) VALUES (1) => did you mean `id`?
         SET ^'execution.runtime-mod' = 'batch' => did you mean `execution.runtime-mode`?
         CREATE TABLE t (a INT) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = 'a', ^'csv.field-delimeter' = ';') => csv.field-delimiter",
    );
}

#[test]
fn clauses_that_would_be_ignored_are_refused() {
    check(
        "SELECT * FROM ^labels FOR SYSTEM_TIME AS OF PROCTIME() => right side of a JOIN
         SELECT * FROM bid FULL JOIN ^labels FOR SYSTEM_TIME AS OF pt ON id = auction => JOIN or LEFT JOIN
         SELECT * FROM ^past TABLESAMPLE BERNOULLI (10) => TABLESAMPLE
         SELECT * FROM past ^/*+ OPTIONS('path' = 'other') */ => the hint OPTIONS
         SELECT ^LAG(id) IGNORE NULLS OVER (ORDER BY ts) FROM past => IGNORE NULLS
         SELECT ^FIRST_VALUE(id RESPECT NULLS) FROM past => RESPECT NULLS
         SELECT ^ARRAY_AGG(id ORDER BY ts) FROM past => ORDER BY ts
         SELECT ^LISTAGG(label) WITHIN GROUP (ORDER BY id) FROM labels => WITHIN GROUP
         SELECT ^ABS(id) FILTER (WHERE id > 0) FROM past => aggregate or window function
         SELECT ^ROW_NUMBER() FROM past => needs OVER
         ^SELECT * FROM past FOR UPDATE => not supported
         ^SELECT DISTINCT ON (id) id FROM past => DISTINCT ON
         SELECT * FROM past JOIN ^labels => needs ON or USING
         SELECT ^SUM(id) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM past => CURRENT ROW
         ^WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r => RECURSIVE
         SET ^'table.exec.sink.not-null-enforcer' = 'DROP' => not supported",
    );
}

#[test]
fn what_a_stream_cannot_do_is_refused() {
    check(
        "INSERT INTO ^counts SELECT auction, COUNT(*) FROM bid GROUP BY auction => debezium-json
         SELECT * FROM bid ORDER BY ^price => bounded input
         SELECT * FROM bid LIMIT ^3 => bounded input
         SELECT RANK() OVER (ORDER BY ^price) FROM bid => needs a filter
         SELECT ^SUM(price) OVER (ORDER BY auction) FROM bid => a column with a watermark
         SELECT ^LEAD(price) OVER (ORDER BY ts) FROM bid => bounded input
         SELECT auction, ^RAND() FROM bid GROUP BY auction, price HAVING COUNT(*) > 1 => updating stream
         SELECT ^LAST_VALUE(total) FROM changes => append-only or bounded
         SELECT * FROM TUMBLE(TABLE auction, DESCRIPTOR(^expires), INTERVAL '1' DAY) => has no watermark
         SELECT * FROM ^SESSION(TABLE bid, DESCRIPTOR(ts), INTERVAL '1' DAY) => needs a GROUP BY
         SELECT * FROM ^TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '1' MONTH) => INTERVAL of days
         SELECT * FROM ^TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '0' SECOND) => greater than zero
         SET 'table.local-time-zone' = 'Europe/Paris'; SELECT * FROM HOP(TABLE bid, DESCRIPTOR(^pt), INTERVAL '0.001' SECOND, INTERVAL '1' SECOND) => at least 2 ms
         SET 'execution.runtime-mode' = ^'batch'; SELECT * FROM bid => never ends",
    );
}

#[test]
fn wrong_types_are_pointed_out() {
    check(
        "SELECT id, ^SUM(label) FROM labels GROUP BY id => SUM cannot take (STRING)
         SELECT price FROM bid WHERE auction = 1 AND ^tags > 3 => ARRAY<STRING>
         SELECT price FROM bid WHERE ^price => BOOLEAN
         SELECT ^price FROM bid GROUP BY auction => `bid.price` must appear in GROUP BY
         INSERT INTO ^counts SELECT auction, tags FROM bid => column `n`
         INSERT INTO ^counts SELECT auction FROM bid => each of (id, n), but the query gives 1
         SELECT id FROM past WHERE (^id, amount) NOT IN (SELECT id, amount FROM past) => NOT IN with several
         SELECT * FROM bid, UNNEST(^price) => ARRAY or a MAP",
    );
}

#[test]
fn wrong_statements_are_pointed_out() {
    check(
        "^DROP TABLE bid => expected SET, CREATE TABLE
         SELECT * FROM bid WHERE^ => the end of the script
         SELECT ^'open => unterminated
         INSERT INTO ^counts SELECT * FROM counts => while it writes there
         SELECT 1; ^SELECT 2 => only one query
         SELECT 1; SET ^'pipeline.name' = 'a' => before its first
         CREATE VIEW ^bid AS SELECT 1 => already exists
         CREATE TABLE t (a INT, ^a INT) WITH ('connector' = 'print') => declared twice
         CREATE TABLE t (a INT, PRIMARY KEY (a)^) WITH ('connector' = 'print') => NOT ENFORCED
         CREATE TABLE t (a INT, WATERMARK FOR ^a AS a) WITH ('connector' = 'print') => needs a timestamp
         CREATE TABLE t (a INT) WITH ('connector' = ^'${MISSING}') => MISSING is not set",
    );
}

#[test]
fn deep_nesting_is_an_error() {
    let deep = 50_000;
    for query in [
        format!("SELECT {}1{}", "(".repeat(deep), ")".repeat(deep)),
        format!("SELECT 1{}", " + 1".repeat(deep)),
        format!("SELECT 1{}", " UNION ALL SELECT 1".repeat(deep)),
        format!("{}past{}", "SELECT * FROM (".repeat(deep), ")".repeat(deep)),
        format!("SELECT CAST(NULL AS {}INT{})", "ARRAY<".repeat(deep), " >".repeat(deep)),
        format!("SELECT 1 FROM past{}", ", past".repeat(deep)),
    ] {
        assert!(refusal(&query).contains("nested"), "{}", &query[..30]);
    }
}

#[test]
fn a_look_up_needs_keys_and_an_append_only_stream() {
    for (query, cause) in [
        ("bid JOIN labels FOR SYSTEM_TIME AS OF pt ON id > auction", "needs an equality with a column of `labels`"),
        ("bid JOIN labels FOR SYSTEM_TIME AS OF ts ON id = auction", "each column of its PRIMARY KEY"),
        ("bid JOIN labels FOR SYSTEM_TIME AS OF price ON id = auction", "a timestamp of the join's left side"),
        ("changes c JOIN labels FOR SYSTEM_TIME AS OF PROCTIME() l ON l.id = c.id", "this one updates"),
    ] {
        let message = refusal(&format!("SELECT label FROM {query}"));
        assert!(message.contains(cause), "{message}");
    }
}
