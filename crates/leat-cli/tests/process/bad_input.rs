//! Every row is processed, kept as a reject, or stops the job with its place.

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, NONE, RUN, Sandbox, values};

const BAD_LINES: [(&[u8], &str); 3] = [
    (b"{\"k\":\"a\",\"v\":1\n", "line 2, column 15"),
    (b"{\"k\":\"a\",\"v\":007}\n", "line 2, column 14"),
    (b"{\"k\":\"a\xff\",\"v\":1}\n", "line 2, column 8"),
];
const SHARES: &str = "SELECT k, 100 / v AS share FROM events";

fn good(v: i64) -> Vec<u8> {
    lines(&[("good", v, 0)]).into_bytes()
}

#[test]
fn a_bad_line_stops_the_job_with_its_file_line_column_and_cause() {
    for ((bad, place), cause) in BAD_LINES.into_iter().zip(["end", "zero", "UTF-8"]) {
        let sandbox = Sandbox::new(&job("", COPY));
        sandbox.write("in/1.json", [&good(1), bad, &good(2)].concat());
        sandbox.leat("run job.sql").code(1).says(&[&format!("in/1.json, {place}"), cause]);
        let run = &sandbox.status()["run"];
        assert!(run["status"] == "failed" && run["reason"].as_str().unwrap().contains(place), "{run}");
        sandbox.assert_no_strays("out");
    }
}

#[test]
fn with_ignore_parse_errors_bad_lines_are_kept_and_good_ones_are_processed() {
    let sandbox = Sandbox::new(&job(KEEP_BAD_ROWS, COPY));
    let [cut_off, zeros, not_utf8] = BAD_LINES.map(|(line, _)| line);
    sandbox.write("in/1.json", [&good(1), cut_off, &good(2), zeros, &good(3), not_utf8, &good(4)].concat());
    let summary = ["7 rows from events", "4 rows to answer", "3 rows: 3 undecodable", "leat rejects"];
    sandbox.ok("run job.sql").says(&summary);
    assert_eq!(sandbox.rows("out"), ["good 1", "good 2", "good 3", "good 4"]);

    let rejects = sandbox.rejects();
    let places: Vec<_> = rejects.iter().map(|reject| values(&reject["place"])).collect();
    assert_eq!(places, ["in/1.json 2 15", "in/1.json 4 14", "in/1.json 6 8"]);
    assert_eq!(rejects[2]["record"], r#"{"k":"a\xFF","v":1}"#);
    sandbox.ok("rejects job.sql").prints(&["in/1.json, line 4, column 14", r#"{"k":"a","v":007}"#]);
}

#[test]
fn a_line_deep_in_a_big_file_is_named_and_the_job_resumes_once_it_is_mended() {
    let input = |middle: &str| [&many_lines(0..60_000), middle, &many_lines(60_001..90_000)].concat();
    let sandbox = Sandbox::new(&job("", "SELECT v FROM events"));
    sandbox.write("in/1.json", many_lines(0..1000));
    sandbox.ok(CATCH_UP);
    // The second fault may be decoded first, on another thread.
    sandbox.write("in/1.json", input("{\"k\":\"a\", \"v\":\"sixty thousand\"}\n") + "also bad\n");
    for threads in [4, 1] {
        let exit = sandbox.leat(&format!("{RUN} --threads {threads}"));
        exit.code(1).says(&["in/1.json, line 60001, column 15", "field v", "'sixty thousand' is not a number"]);
    }
    assert!(sandbox.rows("out").len() >= 1000);
    sandbox.assert_no_strays("out");

    sandbox.write("in/1.json", input(&many_lines(60_000..60_001)));
    sandbox.ok(RUN).says(&["Resuming", "90,000 rows from events", "90,000 rows to answer"]);
    assert!(sandbox.rows_in_order("out").into_iter().eq((0..90_000).map(|v| v.to_string())));
    sandbox.assert_no_strays("out");
}

#[test]
fn a_failure_repeats_no_printed_row() {
    let sandbox =
        Sandbox::new(&format!("{} CREATE TABLE shown WITH ('connector' = 'print') AS {COPY}", events(FOLLOW)));
    sandbox.write("in/1.json", good(1));
    // The line goes bad before a later commit can note that the first is published.
    let mut worker = sandbox.start("run job.sql --commit-interval 1s");
    sandbox.await_read(&mut worker, 1);
    sandbox.append("in/1.json", "bad\n");
    assert_eq!(worker.wait().code(1).stdout, "+I[good, 1]\n");
    sandbox.write("in/1.json", [good(1), good(2)].concat());
    assert_eq!(sandbox.ok(CATCH_UP).stdout, "+I[good, 2]\n");
}

#[test]
fn a_csv_record_is_named_by_the_line_on_which_it_starts() {
    let sandbox =
        Sandbox::new(&format!("CREATE TABLE t (k STRING, v INT) {}; SELECT * FROM t", files("in", "csv", "")));
    sandbox.write("in/1.csv", "\"two\nlines\",1\nb,2\nc,three\n");
    sandbox.leat("run job.sql").code(1).says(&["in/1.csv, line 4, column 3", "three"]);
}

#[test]
fn a_row_that_cannot_be_computed_stops_the_job_until_the_script_allows_for_it() {
    let sandbox = Sandbox::new(&job("", SHARES));
    sandbox.write("in/1.json", lines(&[("a", 4, 0), ("b", 0, 0), ("c", 5, 0)]));
    sandbox.leat("run job.sql").code(1).says(&["in/1.json, line 2", "zero"]);
    assert_eq!(sandbox.rows("out"), NONE);

    sandbox.write("job.sql", job(KEEP_BAD_ROWS, SHARES));
    sandbox.ok("run job.sql --upgrade").says(&["3 rows from events", "2 rows to answer", "1 uncomputable"]);
    assert_eq!(sandbox.rows("out"), ["a 25", "c 20"]);
    assert_eq!(sandbox.rejects()[0]["record"], lines(&[("b", 0, 0)]).trim_end());
}

#[test]
fn overflow_is_an_error() {
    for query in ["SELECT v + v AS twice FROM events", SUMS] {
        let sandbox = Sandbox::new(&job("", query));
        sandbox.write("in/1.json", lines(&[("a", i64::MAX, 0), ("a", 1, 0)]));
        sandbox.leat("run job.sql").code(1).says(&["overflow"]);
        assert_eq!(sandbox.rows("out"), NONE);
    }
}

#[test]
fn a_row_with_no_event_time_stops_the_job() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.write("in/1.json", "{\"k\":\"a\",\"v\":1}\n");
    sandbox.leat(CATCH_UP).code(1).says(&["in/1.json, line 1", "ts is NULL"]);
}

#[test]
fn the_summary_accounts_for_every_row() {
    let query = "
        SELECT COUNT(*) AS n, SUM(100 / v) AS shares
        FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end";
    let sandbox = Sandbox::new(&format!("{STREAMING}{}", job(KEEP_BAD_ROWS, query)));
    sandbox.write("in/1.json", lines(&[("a", 1, 70), ("late", 1, 10), ("a", 0, 71), ("behind", 2, 65)]) + "bad\n");
    let accounts =
        ["read      5 rows from events", "wrote     1 row to answer", "1 undecodable, 1 uncomputable, 1 late"];
    sandbox.ok("run job.sql").says(&accounts);
    sandbox.ok("status job.sql").prints(&accounts);
    assert_eq!(sandbox.rows("out"), ["2 150"]);
    sandbox.ok("rejects job.sql").prints(&["in/1.json, line 2: late", "00:01:00", "00:01:10"]);
}

#[test]
fn control_characters_in_a_reject_are_spelled_out() {
    let sandbox = Sandbox::new(&job(KEEP_BAD_ROWS, COPY));
    sandbox.write("in/\u{1b}[2J.json", "\u{1b}[2J\u{7}\n");
    for exit in [sandbox.ok("run job.sql"), sandbox.ok("rejects job.sql")] {
        let text = exit.stdout + &exit.stderr;
        assert!(text.contains("\\u001b[2J.json") && !text.contains(['\u{1b}', '\u{7}']), "{text:?}");
    }
}
