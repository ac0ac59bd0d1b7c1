//! Several workers on one state folder.

use crate::harness::sql::*;
use crate::harness::{CATCH_UP, Process, RUN, Sandbox};
use crate::workload::MANY_FILES;

/// Two workers that share a job with one row of input.
fn pair(sandbox: &Sandbox, run: &str) -> [Process; 2] {
    sandbox.append("in/1.json", lines(&[("a", 1, 10)]));
    let mut first = sandbox.start(run);
    sandbox.await_read(&mut first, 1);
    let mut second = sandbox.start(run);
    second.until(|| {
        let status = sandbox.status();
        let runs_some = |worker: &serde_json::Value| {
            status["tasks"].as_array().unwrap().iter().any(|task| task["owner"] == *worker)
        };
        status["workers"].as_array().unwrap().iter().filter(|worker| runs_some(worker)).count() == 2
    });
    [first, second]
}

#[test]
fn workers_that_start_together_share_one_run() {
    let sandbox = MANY_FILES.sandbox();
    let workers = [(); 4].map(|()| sandbox.start(&format!("{RUN} --run monday")));
    let exits = workers.map(|worker| worker.wait().code(0));
    let run = sandbox.run_id();
    assert!(exits.iter().all(|exit| exit.stderr.contains(&run)), "{exits:#?}");
    MANY_FILES.assert_exact(&sandbox);
}

#[test]
fn a_second_worker_takes_over_the_tasks_of_the_first() {
    for signal in [libc::SIGKILL, libc::SIGTERM] {
        let sandbox = Sandbox::new(&job(FOLLOW, MINUTES));
        let [first, mut second] = pair(&sandbox, RUN);
        let before = sandbox.status();

        first.end_with(signal);
        sandbox.append("in/1.json", lines(&[("a", 2, 20), ("a", 4, 70)]));
        sandbox.await_rows(&mut second, &["00:00 a 3"]);
        let after = sandbox.status();
        assert_eq!(after["run"]["id"], before["run"]["id"]);
        assert_eq!(after["workers"], serde_json::json!([before["workers"][1]]));
    }
}

#[test]
fn a_worker_that_only_catches_up_waits_to_have_the_run_to_itself() {
    let sandbox = Sandbox::new(&job(FOLLOW, COPY));
    sandbox.append("in/1.json", lines(&[("a", 1, 10)]));
    let mut first = sandbox.start(RUN);
    sandbox.await_read(&mut first, 1);
    let mut second = sandbox.start(CATCH_UP);
    second.until_it_says("Standing by");
    first.end_with(libc::SIGKILL).killed();
    second.wait().code(0).says(&["Caught up"]);
    assert_eq!(sandbox.rows("out"), ["a 1"]);
}

#[test]
fn all_workers_stop_with_their_run() {
    for (request, code, words) in [("suspend", 0, "Suspended"), ("drain", 0, "inished"), ("cancel", 1, "cancelled")] {
        let sandbox = Sandbox::new(&job(FOLLOW, COPY));
        let [mut first, second] = pair(&sandbox, RUN);
        // Input that came since the second started is no reason for it to refuse.
        sandbox.append("in/1.json", lines(&[("a", 2, 10)]));
        sandbox.await_read(&mut first, 2);
        sandbox.ok(&format!("{request} job.sql"));
        for worker in [first, second] {
            worker.wait().code(code).says(&[words]);
        }
    }
}

#[test]
fn a_new_run_ends_the_workers_of_the_old_one() {
    let sandbox = Sandbox::new(&overwriting_job(FOLLOW));
    let [first, second] = pair(&sandbox, RUN);
    sandbox.ok("run job.sql --new-run --catch-up");
    for worker in [first, second] {
        worker.wait().code(1).says(&[&format!("superseded by run {}", sandbox.run_id())]);
    }
    assert_eq!(sandbox.rows("out"), ["a 1"]);
}

#[test]
fn an_upgrade_takes_over_from_the_workers_of_the_old_job() {
    let sandbox = Sandbox::new(&job(FOLLOW, COPY));
    let upgrade = format!("{RUN} --upgrade");
    let old = pair(&sandbox, &upgrade);
    sandbox.write("job.sql", job(FOLLOW, "SELECT k, v * 10 AS v FROM events"));
    let mut new = sandbox.start(&upgrade);
    for worker in old {
        worker.wait().code(1).says(&["taken over"]);
    }
    sandbox.append("in/1.json", lines(&[("b", 2, 10)]));
    sandbox.await_rows(&mut new, &["a 1", "b 20"]);
}

#[test]
fn a_frozen_worker_that_was_superseded_changes_nothing_when_it_thaws() {
    for step in ["started", "cut", "staged", "stored", "committed", "published", "ending"] {
        let sandbox = Sandbox::new(&overwriting_job(""));
        sandbox.write("in/1.json", lines(&[("old", 1, 10)]));
        let mut old = Process::start(sandbox.command("run job.sql --commit-interval 1h").env("LEAT_FREEZE_AT", step));
        old.until_frozen();
        sandbox.write("in/1.json", lines(&[("new", 2, 10)]));
        sandbox.ok("run job.sql --new-run");
        let (status, files) = (sandbox.status(), sandbox.files("out"));

        old.end_with(libc::SIGCONT).code(1).says(&["superseded"]);
        assert_eq!(sandbox.rows("out"), ["new 2"], "{step}");
        assert_eq!(sandbox.files("out"), files, "{step}");
        assert_eq!(sandbox.status()["run"], status["run"], "{step}");
    }
}

#[test]
fn a_worker_that_thaws_does_not_touch_what_its_successor_has_staged() {
    let sandbox = Sandbox::new(&job("", COPY));
    sandbox.write("in/1.json", lines(&[("a", 1, 10)]));
    let [old, new] = ["started", "stored"].map(|step| {
        let mut command = sandbox.command("run job.sql --new-run --commit-interval 1h");
        let mut worker = Process::start(command.env("LEAT_FREEZE_AT", step));
        worker.until_frozen();
        worker
    });
    old.end_with(libc::SIGCONT).code(1).says(&["superseded"]);
    new.end_with(libc::SIGCONT).code(0);
    assert_eq!(sandbox.rows("out"), ["a 1"]);
    sandbox.assert_no_strays("out");
}
