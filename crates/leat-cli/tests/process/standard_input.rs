//! The path `-`.

use std::io::Write;

use crate::harness::{Exit, Process, RUN, Sandbox};

const COPY: &str = "CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'csv');
    CREATE TABLE sink WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv') AS SELECT n FROM t";

fn piped(sandbox: &Sandbox, text: &str) -> Exit {
    let (process, mut pipe) = Process::fed(&mut sandbox.command("run job.sql --format csv"));
    // A job that is refused may have gone already.
    pipe.write_all(text.as_bytes()).ok();
    drop(pipe);
    process.wait()
}

#[test]
fn its_format_and_columns_are_inferred_and_no_row_is_used_up() {
    let sandbox = Sandbox::new("SELECT COUNT(*), SUM(n) FROM '-' WITH ('scan.sample-size' = '1MB')");
    let csv: String = (1..=20_000).map(|n| format!("{n};{:100}x\n", "")).collect();
    piped(&sandbox, &format!("n;padding\n{csv}")).code(0).prints(&["\n20000,200010000\n"]);
    piped(&sandbox, r#"[{"n":1},{"n":2}]"#).code(0).prints(&["\n2,3\n"]);
    piped(&sandbox, "").code(2).says(&["standard input: it is empty"]);
}

#[test]
fn rows_are_committed_while_the_pipe_is_open_and_a_signal_stops_the_job() {
    for script in [COPY.to_owned(), COPY.replacen("'csv'", "'csv', 'source.monitor-interval' = '10ms'", 1)] {
        let sandbox = Sandbox::new(&script);
        let (mut worker, mut pipe) = Process::fed(&mut sandbox.command(RUN));
        pipe.write_all(b"1\n2").unwrap();
        sandbox.await_rows(&mut worker, &["1"]);
        pipe.write_all(b"3\n").unwrap();
        sandbox.await_rows(&mut worker, &["1", "23"]);
        worker.end_with(libc::SIGINT).code(0).says(&["Suspended"]);

        piped(&sandbox, "4\n5\n6\n").code(1).says(&["standard input: it does not start with the 5 bytes"]);
        piped(&sandbox, "1\n23\n4").code(0).says(&["Finished"]);
        assert_eq!(sandbox.rows("out"), ["1", "23", "4"]);
    }
}

#[test]
fn a_finished_run_does_not_pass_over_new_rows_in_silence() {
    let sandbox = Sandbox::new(COPY);
    piped(&sandbox, "1\n").code(0);
    piped(&sandbox, "2\n").code(2).says(&["--new-run"]);
}

#[test]
fn a_bad_row_is_named_by_its_line_and_two_tables_cannot_share_it() {
    piped(&Sandbox::new(COPY), "1\nx\n")
        .code(1)
        .says(&["standard input, line 2, column 1: field n: 'x' is not a number"]);
    let two = COPY.replace("SELECT n FROM t", "SELECT n FROM t UNION ALL SELECT CAST(n AS INT) FROM '-'");
    piped(&Sandbox::new(&two), "n\n1\n").code(2).says(&["it can be read only once"]);
}
