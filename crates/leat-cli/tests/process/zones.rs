//! Windows in a time zone, against DuckDB's arithmetic on local times.

use std::process::Command;

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, NONE, Sandbox};

/// A zone, and an instant in seconds at which its clocks are set.
const CHANGES: [(&str, i64); 4] = [
    ("Europe/Paris", 1_711_846_800),
    ("Europe/Paris", 1_729_990_800),
    ("America/Sao_Paulo", 1_508_036_400),
    ("Australia/Lord_Howe", 1_712_415_600),
];

/// A window function with its intervals, and in minutes its size, the distance between starts, and that between ends.
const WINDOWS: [(&str, &str, [i64; 3]); 4] = [
    ("TUMBLE", "INTERVAL '1' DAY", [1440, 1440, 1440]),
    ("TUMBLE", "INTERVAL '20' MINUTE", [20, 20, 20]),
    ("HOP", "INTERVAL '20' MINUTE, INTERVAL '90' MINUTE", [90, 20, 90]),
    ("CUMULATE", "INTERVAL '30' MINUTE, INTERVAL '1' DAY", [1440, 1440, 30]),
];

/// Queries over `w`, the rows with their windows. The last three are keyed by the results of the first.
const QUERIES: [&str; 5] = [
    "SELECT window_start, window_end, k, SUM(v) AS total FROM w GROUP BY window_start, window_end, k",
    "SELECT window_start, window_end, v FROM w WHERE v % 7 = 0",
    "SELECT window_start, window_end, k FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end \
     ORDER BY total DESC, k) AS place FROM sums) WHERE place = 1",
    "SELECT a.window_start, a.window_end, a.total, b.total AS other FROM (SELECT * FROM sums WHERE k = 0) a LEFT JOIN \
     (SELECT * FROM sums WHERE k = 1) b ON a.window_start = b.window_start AND a.window_end = b.window_end",
    "SELECT window_start, window_end, MAX(total) AS most FROM sums GROUP BY window_start, window_end",
];

fn table(zone: &str, options: &str) -> String {
    format!(
        "{STREAMING} SET 'table.local-time-zone' = '{zone}';
        CREATE TABLE events (k INT, v INT, s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts) {};",
        files("in", "json", options)
    )
}

fn events(seconds: impl Iterator<Item = i64>) -> String {
    seconds.enumerate().map(|(v, s)| format!("{{\"k\":{},\"v\":{v},\"s\":{s}}}\n", v % 3)).collect()
}

/// The sorted rows of each query.
fn duckdb(sandbox: &Sandbox, setup: &str) -> Vec<Vec<String>> {
    const PROGRAM: &str = "import duckdb, sys; duckdb.sql(sys.argv[1])
for query in sys.argv[2:]:
    print('|'.join(sorted(' '.join('null' if v is None else str(v) for v in row) for row in duckdb.sql(query).fetchall())))";
    let mut python = Command::new(leat_testbed::installed("venv/bin/python"));
    let output = python.args(["-c", PROGRAM, setup]).args(QUERIES).current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|rows| rows.split('|').map(str::to_owned).collect()).collect()
}

#[test]
fn windows_follow_the_clocks_through_daylight_saving() {
    for (index, (zone, change)) in CHANGES.into_iter().enumerate() {
        // Paris has each kind of window, and the others one.
        let kinds = if zone == "Europe/Paris" { &WINDOWS[..] } else { &WINDOWS[index..=index] };
        for (function, intervals, [size, starts, ends]) in kinds {
            let mut script = format!(
                "{} CREATE VIEW w AS SELECT * FROM {function}(TABLE events, DESCRIPTOR(ts), {intervals});
                CREATE VIEW sums AS {};",
                table(zone, ""),
                QUERIES[0]
            );
            // Files take no retractions, so each of these is known to be closed by the watermark.
            let sinks = QUERIES
                .iter()
                .zip(0..)
                .map(|(query, n)| format!("CREATE TABLE out{n} {} AS {query};", files(&format!("out{n}"), "json", "")));
            script.extend(sinks);
            let sandbox = Sandbox::new(&script);
            sandbox.write("in/1.json", events((change - 90_000..change + 90_000).step_by(450)));
            sandbox.ok("run job.sql");
            let setup = format!(
                "CREATE VIEW w AS WITH local AS (SELECT *, epoch(timezone('{zone}', to_timestamp(s)))::BIGINT // 60 AS m FROM 'in/1.json')
                SELECT k, v, epoch_ms(opens * 60000) AS window_start, epoch_ms((opens + length) * 60000) AS window_end
                FROM (SELECT *, (m // {starts} - back) * {starts} AS opens FROM local, range(6) t(back)), range({ends}, {size} + 1, {ends}) l(length)
                WHERE m < opens + length; CREATE VIEW sums AS {}",
                QUERIES[0]
            );
            for (n, expected) in duckdb(&sandbox, &setup).into_iter().enumerate() {
                assert_eq!(
                    sandbox.rows(&format!("out{n}")),
                    expected,
                    "{zone} at {change}, {function}: {}",
                    QUERIES[n]
                );
            }
        }
    }
}

#[test]
fn a_window_closes_when_the_clocks_leave_it_for_good() {
    let (zone, change) = CHANGES[1];
    for (function, intervals) in [("TUMBLE", ""), ("CUMULATE", ", INTERVAL '30' MINUTE")] {
        let sandbox = Sandbox::new(&format!(
            "{} CREATE TABLE answer {} AS SELECT window_end, window_time, COUNT(*) AS n
            FROM {function}(TABLE events, DESCRIPTOR(ts), INTERVAL '30' MINUTE{intervals}) GROUP BY window_end, window_time",
            table(zone, FOLLOW),
            files("out", "json", "")
        ));
        let read = |minutes: &[i64]| {
            sandbox.append("in/1.json", events(minutes.iter().map(|minute| change + minute * 60)));
            sandbox.ok(CATCH_UP);
            sandbox.rows("out")
        };
        // The clocks show 02:10 and 02:50, go back, and show 02:10 and 02:29.
        assert_eq!(read(&[-50, -10]), NONE);
        assert_eq!(read(&[10, 29]), NONE);
        assert_eq!(read(&[30]), ["2024-10-27 02:30:00 2024-10-27 01:29:59.999Z 3"]);
        assert_eq!(read(&[-45, -15, 60])[1], "2024-10-27 03:00:00 2024-10-27 01:59:59.999Z 3");
        assert_eq!(sandbox.rejects().len(), 1);
    }
}
