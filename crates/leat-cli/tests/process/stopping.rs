//! Suspend, drain, cancel, signals and catching up.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, NONE, Process, RUN, Sandbox};
use crate::workload::ONE_FILE;

/// A worker that has published one window and holds another open.
fn running() -> (Sandbox, Process) {
    let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
    sandbox.append("in/1.json", lines(&[("a", 1, 10), ("a", 2, 70)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["00:00 a 1"]);
    (sandbox, worker)
}

#[track_caller]
fn assert_suspended_with_its_window_open(sandbox: &Sandbox) {
    assert_eq!(sandbox.status()["run"]["status"], "suspended");
    assert_eq!(sandbox.rows("out"), ["00:00 a 1"]);
    sandbox.append("in/1.json", lines(&[("a", 4, 80), ("a", 8, 130)]));
    sandbox.await_rows(&mut sandbox.start(RUN), &["00:00 a 1", "01:00 a 6"]);
}

#[test]
fn suspend_keeps_windows_open() {
    let (sandbox, worker) = running();
    sandbox.ok("suspend job.sql").says(&["is suspended"]);
    worker.wait().code(0).says(&["Suspended", "2 rows from events"]);
    assert_suspended_with_its_window_open(&sandbox);
}

#[test]
fn sigint_and_sigterm_suspend() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let (sandbox, worker) = running();
        worker.end_with(signal).code(0).says(&["Suspended"]);
        assert_suspended_with_its_window_open(&sandbox);
    }
}

#[test]
fn suspend_marks_a_run_whose_worker_is_gone() {
    let (sandbox, worker) = running();
    worker.end_with(libc::SIGKILL).killed();
    sandbox.ok("status job.sql").prints(&["is running", "Its workers are gone"]);
    sandbox.ok("suspend job.sql");
    assert_suspended_with_its_window_open(&sandbox);
}

#[test]
fn a_bounded_job_that_is_suspended_midway_resumes_exactly() {
    let sandbox = ONE_FILE.sandbox();
    let mut worker = sandbox.start(&format!("{RUN} --threads 1"));
    worker.until(|| !sandbox.rows("out/copied").is_empty());
    worker.end_with(libc::SIGTERM).code(0);
    sandbox.assert_no_strays("out");
    sandbox.ok(RUN);
    ONE_FILE.assert_exact(&sandbox);
}

#[test]
fn a_second_signal_ends_a_worker_that_cannot_finish_its_commit() {
    let sandbox = Sandbox::new(&(events(FOLLOW) + COPY));
    sandbox.write("in/1.json", many_lines(0..20_000));
    let (mut pipe, writer) = io::pipe().unwrap();
    let mut worker = Process::redirected(&mut sandbox.command(RUN), Some(writer.into()), None);
    pipe.read_exact(&mut [0]).unwrap();
    worker.signal(libc::SIGINT);
    worker.until_it_says("Stopping");
    assert_eq!(worker.end_with(libc::SIGINT).status.signal(), Some(libc::SIGINT));
}

#[test]
fn drain_emits_the_open_windows_and_finishes() {
    let (sandbox, worker) = running();
    sandbox.ok("drain job.sql").says(&["is finished"]);
    assert_eq!(sandbox.rows("out"), ["00:00 a 1", "01:00 a 2"]);
    worker.wait().code(0).says(&["Finished"]);
    sandbox.ok(RUN).says(&["already finished"]);
    sandbox.leat("drain job.sql").code(2).says(&["already finished"]);
}

#[test]
fn a_drain_with_no_worker_is_carried_out_by_the_next() {
    let (sandbox, worker) = running();
    worker.end_with(libc::SIGKILL).killed();
    sandbox.ok("drain job.sql").says(&["the next `leat run`"]);
    sandbox.append("in/1.json", lines(&[("after the end", 4, 80)]));
    sandbox.kill_at("stored", RUN).killed();
    sandbox.ok(RUN).says(&["Finished"]);
    assert_eq!(sandbox.rows("out"), ["00:00 a 1", "01:00 a 2"]);
}

#[test]
fn cancel_stops_at_the_last_commit() {
    let (sandbox, worker) = running();
    sandbox.ok("cancel job.sql").says(&["is cancelled"]);
    worker.wait().code(1).says(&["was cancelled"]);
    assert_eq!(sandbox.status()["run"]["status"], "cancelled");
    assert_eq!(sandbox.rows("out"), ["00:00 a 1"]);
    sandbox.ok("cancel job.sql");
}

#[test]
fn cancel_publishes_what_a_dead_worker_committed_and_no_more() {
    for (step, expected) in [("stored", &NONE[..]), ("committed", &["a 1"])] {
        let sandbox = Sandbox::new(&job("", COPY));
        sandbox.write("in/1.json", lines(&[("a", 1, 0)]));
        sandbox.kill_at(step, "run job.sql --commit-interval 1h").killed();
        sandbox.ok("cancel --state .leat/job");
        assert_eq!(sandbox.rows("out"), expected);
    }
}

#[test]
fn catch_up_reads_what_is_there_and_keeps_windows_open() {
    for options in [FOLLOW, ""] {
        let sandbox = Sandbox::new(&format!("{STREAMING}{}", job(options, MINUTES)));
        sandbox.ok(CATCH_UP).says(&["Caught up", "0 rows from events"]);
        sandbox.append("in/1.json", lines(&[("a", 1, 10), ("a", 2, 70)]));
        sandbox.write("in/2.json", "");
        sandbox.ok(CATCH_UP).says(&["Caught up", "2 rows from events"]);
        assert_eq!(sandbox.rows("out"), ["00:00 a 1"]);
        sandbox.append("in/2.json", lines(&[("a", 4, 80), ("a", 8, 130)]));
        sandbox.ok(CATCH_UP);
        assert_eq!(sandbox.rows("out"), ["00:00 a 1", "01:00 a 6"]);
    }
}
