//! Files that grow, and files that one job writes for another.

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, RUN, Sandbox};

#[test]
fn new_files_and_new_lines_are_read_once() {
    let sandbox = Sandbox::new(&job(FOLLOW, COPY));
    let mut worker = sandbox.start(RUN);
    sandbox.append("in/2.json", lines(&[("a", 1, 0)]));
    sandbox.await_rows(&mut worker, &["a 1"]);
    sandbox.write("in/.unfinished", lines(&[("hidden", 0, 0)]));
    sandbox.append("in/1.json", lines(&[("b", 2, 0)]));
    sandbox.append("in/2.json", lines(&[("c", 3, 0)]));
    sandbox.await_rows(&mut worker, &["a 1", "b 2", "c 3"]);
}

#[test]
fn half_a_line_waits_for_its_rest_across_a_restart() {
    let (sandbox, line) = (Sandbox::new(&job(FOLLOW, COPY)), lines(&[("b", 22, 0)]));
    let (half, rest) = line.split_at(14);
    sandbox.append("in/1.json", lines(&[("a", 1, 0)]) + half);
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["a 1"]);
    worker.end_with(libc::SIGKILL).killed();
    sandbox.ok(CATCH_UP);
    sandbox.append("in/1.json", rest);
    sandbox.ok(CATCH_UP).says(&["2 rows from events", "rejected  0 rows"]);
    assert_eq!(sandbox.rows("out"), ["a 1", "b 22"]);
}

#[test]
fn a_bounded_run_takes_a_last_line_with_no_newline() {
    let sandbox = Sandbox::new(&job("", COPY));
    sandbox.write("in/1.json", lines(&[("a", 1, 0), ("b", 2, 0)]).trim_end());
    sandbox.ok("run job.sql");
    assert_eq!(sandbox.rows("out"), ["a 1", "b 2"]);
}

#[test]
fn a_file_that_is_replaced_stops_the_job() {
    let sandbox = Sandbox::new(&job(FOLLOW, COPY));
    sandbox.write("in/1.json", lines(&[("a", 1, 0)]));
    sandbox.ok(CATCH_UP);
    sandbox.write("in/1.json", lines(&[("b", 2, 0), ("c", 3, 0)]));
    sandbox.leat(CATCH_UP).code(1).says(&["in/1.json", "replaced", "--new-run"]);
    assert_eq!(sandbox.rows("out"), ["a 1"]);
}

#[test]
fn empty_text_and_null_stay_distinct_in_csv() {
    let cases = [
        ("a STRING", "a", "{\"a\":\"\"}\n{\"a\":null}\n{\"a\":\"x\"}\n{\"a\":null}\n"),
        ("a STRING, b STRING", "a, b", "{\"a\":\"\",\"b\":null}\n{\"a\":null,\"b\":\"\"}\n{\"a\":null,\"b\":null}\n"),
    ];
    for (columns, names, rows) in cases {
        let (json, csv) = (files("in", "json", ""), files("out", "csv", ""));
        let tables = format!("CREATE TABLE given ({columns}) {json}; CREATE TABLE kept ({columns}) {csv};");
        let sandbox = Sandbox::new(&format!("{tables} INSERT INTO kept SELECT {names} FROM given"));
        sandbox.write("in/1.json", rows);
        sandbox.write("read.sql", format!("{tables} SELECT {names} FROM kept"));
        sandbox.ok("run job.sql");
        assert_eq!(sandbox.ok("run read.sql").stdout, rows);
    }
}
