//! Watermarks, windows and late rows.

use std::fs;
use std::io::{self, Read};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, NONE, Process, RUN, Sandbox};

#[test]
fn a_window_is_visible_within_two_commit_intervals_of_its_watermark() {
    const INTERVAL: Duration = Duration::from_secs(2);
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 10)]));
    let mut worker = sandbox.start(&format!("run job.sql --commit-interval {}s", INTERVAL.as_secs()));
    sandbox.await_read(&mut worker, 1);
    // Each row comes just after a commit, and so has the longest wait.
    let windows = ["00:00 a 1", "01:00 a 1"];
    for minute in 1..=windows.len() {
        sandbox.append("in/1.json", lines(&[("a", 1, 60 * minute as u64)]));
        let appended = Instant::now();
        sandbox.await_rows(&mut worker, &windows[..minute]);
        assert!(appended.elapsed() < 2 * INTERVAL, "it took {:?}", appended.elapsed());
    }
}

#[test]
fn windows_close_when_the_other_files_are_confirmed_empty() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    (1..=3).for_each(|file| sandbox.write(&format!("in/{file}.json"), ""));
    let mut worker = sandbox.start(RUN);
    sandbox.append("in/2.json", (0..=300).map(|second| lines(&[("a", 1, second)])).collect::<String>());
    sandbox.await_rows(&mut worker, &["00:00 a 60", "01:00 a 60", "02:00 a 60", "03:00 a 60", "04:00 a 60"]);
}

#[test]
fn a_stalled_sink_makes_no_row_late() {
    const STALL: Duration = Duration::from_secs(10);
    const ROWS: u64 = 30_000;
    let sandbox = Sandbox::new(&format!(
        "{} CREATE TABLE shown (k STRING, v BIGINT) WITH ('connector' = 'print');
        CREATE TABLE answer (opens STRING, k STRING, total BIGINT) {};
        EXECUTE STATEMENT SET BEGIN INSERT INTO shown {COPY}; INSERT INTO answer {MINUTES}; END;",
        events(&format!("{FOLLOW}, 'scan.watermark.idle-timeout' = '8 s'")),
        files("out", "json", ""),
    ));
    let backlog = |rows: std::ops::Range<u64>| -> String { rows.map(|row| lines(&[("a", 1, row / 10)])).collect() };
    sandbox.append("in/1.json", backlog(0..ROWS / 2));
    sandbox.append("in/2.json", backlog(0..ROWS / 2));
    let (mut pipe, writer) = io::pipe().unwrap();
    let mut worker = Process::redirected(&mut sandbox.command(RUN), Some(writer.into()), None);
    pipe.read_exact(&mut [0]).unwrap();
    // The table looks idle for longer than its timeout, though rows are waiting.
    sleep(STALL / 2);
    sandbox.append("in/1.json", backlog(ROWS / 2..ROWS));
    sandbox.append("in/2.json", backlog(ROWS / 2..ROWS));
    sleep(STALL / 2);
    assert!(sandbox.rows_read() <= ROWS, "the sink did not stall");

    let printed = std::thread::spawn(move || io::read_to_string(pipe).unwrap().lines().count() as u64);
    sandbox.await_read(&mut worker, 2 * ROWS);
    sandbox.ok("drain job.sql");
    worker.wait().code(0).says(&["rejected  0 rows"]);
    assert_eq!(printed.join().unwrap(), 2 * ROWS);
    assert_eq!(sandbox.rows("out"), (0..ROWS / 600).map(|minute| format!("{minute:02}:00 a 1200")).collect::<Vec<_>>());
}

#[test]
fn a_row_dated_tomorrow_is_reported_and_makes_no_other_late() {
    let table =
        "CREATE TABLE events (k STRING, v BIGINT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts)";
    let sandbox = Sandbox::new(&format!(
        "{STREAMING} {table} {}; SELECT k, SUM(total) AS total FROM ({MINUTES}) GROUP BY k",
        files("in", "csv", "")
    ));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let tomorrow = now + 24 * 3_600_000;
    sandbox
        .write("in/1.csv", format!("before,1,{now}\noutlier,1,{tomorrow}\n{}", format!("after,1,{now}\n").repeat(10)));
    let exit = sandbox.ok("run job.sql --commit-interval 1h");
    exit.says(&["outliers  1 row", "in/1.csv, line 2", "rejected  0 rows"])
        .prints(&[r#""k":"after","total":10}"#, r#""k":"outlier","total":1}"#]);
}

#[test]
fn a_row_for_a_window_that_closed_before_a_restart_is_a_reject() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 10), ("a", 2, 70)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["00:00 a 1"]);
    worker.end_with(libc::SIGKILL).killed();

    sandbox.append("in/1.json", lines(&[("a", 4, 20), ("a", 8, 130)]));
    sandbox.append("in/2.json", lines(&[("a", 16, 30)]));
    sandbox.ok(CATCH_UP).says(&["2 late", "in/1.json, line 3", "in/2.json, line 1"]);
    assert_eq!(sandbox.rows("out"), ["00:00 a 1", "01:00 a 2"]);
}

#[test]
fn a_window_falls_due_after_a_restart_with_no_new_row_for_its_key() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 10)]));
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), NONE);
    sandbox.append("in/1.json", lines(&[("b", 2, 70)]));
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), ["00:00 a 1"]);
}

#[test]
fn sessions_that_touch_are_one_in_one_batch_or_two() {
    let query = "
        SELECT DATE_FORMAT(window_start, 'ss') AS opens, DATE_FORMAT(window_end, 'ss') AS closes, SUM(v) AS total
        FROM TABLE(SESSION(TABLE events PARTITION BY k, DESCRIPTOR(ts), INTERVAL '2' SECOND))
        GROUP BY k, window_start, window_end";
    // The other key takes the watermark to the very end of the first window.
    let events = [("a", 1, 1), ("b", 8, 3), ("a", 2, 3), ("a", 4, 20)];
    for batch in [events.len(), 1] {
        let sandbox = Sandbox::new(&job(FOLLOW, query));
        for events in events.chunks(batch) {
            sandbox.append("in/1.json", lines(events));
            sandbox.ok(CATCH_UP);
        }
        assert_eq!(sandbox.rows("out"), ["01 05 3", "03 05 8"]);
    }
}

#[test]
fn processing_time_windows_close_by_the_clock() {
    let sandbox = Sandbox::new(&format!(
        "CREATE TABLE events (k STRING, v BIGINT, seen AS PROCTIME()) {};
        CREATE TABLE answer {} AS SELECT k, SUM(v) AS total
        FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(seen), INTERVAL '1' SECOND)) GROUP BY window_start, window_end, k",
        files("in", "json", FOLLOW),
        files("out", "json", ""),
    ));
    sandbox.append("in/1.json", lines(&[("a", 1, 0), ("a", 2, 0)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["a 3"]);

    // This one may fall due while there is no worker.
    sandbox.append("in/1.json", lines(&[("a", 4, 0)]));
    sandbox.await_read(&mut worker, 3);
    worker.end_with(libc::SIGKILL).killed();
    sandbox.await_rows(&mut sandbox.start(RUN), &["a 3", "a 4"]);
}

#[test]
fn time_stands_still_while_all_files_are_quiet() {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 59)]));
    sandbox.await_read(&mut sandbox.start(RUN), 1);
    let worker = sandbox.start(RUN);
    sleep(Duration::from_secs(2));
    worker.end_with(libc::SIGTERM);
    assert_eq!(sandbox.rows("out"), NONE);
    sandbox.ok("status job.sql").prints(&["watermark 2024-05-01 00:00:59", "waiting for newer rows in in/1.json"]);
}

#[test]
fn an_idle_timeout_lets_time_go_on() {
    let sandbox = Sandbox::new(&job(&format!("{FOLLOW}, 'scan.watermark.idle-timeout' = '200 ms'"), MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 59)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["00:00 a 1"]);
    worker.end_with(libc::SIGKILL).killed();
    sandbox.append("in/1.json", lines(&[("a", 2, 59)]));
    sandbox.ok(CATCH_UP).says(&["1 late"]);
}

#[test]
fn an_idle_job_writes_nothing() {
    for options in ["", ", 'scan.watermark.idle-timeout' = '10 ms'"] {
        let sandbox = Sandbox::new(&job(&format!("{FOLLOW}{options}"), &MINUTES.replace("MINUTE", "DAY")));
        sandbox.append("in/1.json", lines(&[("a", 1, 10)]));
        let mut worker = sandbox.start(RUN);
        sandbox.await_read(&mut worker, 1);
        let stamp = |file| fs::metadata(sandbox.path("").join(file)).and_then(|file| file.modified()).ok();
        let stamps = || sandbox.files("").into_iter().map(stamp).collect::<Vec<_>>();
        // Fifty commit intervals pass with no write, once the last commit is noted as published.
        worker.until(|| {
            let before = stamps();
            sleep(Duration::from_secs(1));
            stamps() == before
        });
        assert!(sandbox.status()["run"]["commits"].as_u64().unwrap() <= 3);
    }
}

#[test]
fn bounded_input_may_be_in_any_order_unless_it_is_streamed() {
    let results: [(&str, &[&str]); 2] = [("", &["00:00 a 3", "02:00 a 4"]), (STREAMING, &["00:00 a 1", "02:00 a 4"])];
    for (mode, expected) in results {
        let sandbox = Sandbox::new(&format!("{mode}{}", job("", MINUTES)));
        sandbox.write("in/1.json", lines(&[("a", 1, 10), ("a", 4, 130), ("a", 2, 20)]));
        sandbox.ok("run job.sql");
        assert_eq!(sandbox.rows("out"), expected);
    }
}
