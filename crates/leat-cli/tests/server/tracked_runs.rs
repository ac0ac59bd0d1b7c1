//! Runs whose workers are started elsewhere, which any server tracks by their records.

use std::path::Path;

use leat_testbed::{Process, wait_until};
use serde_json::json;

use crate::team::{COPYING, LEAT, Team};

on_both_databases!(any_server_reports_on_a_run_and_only_one_cancels_it);

fn worker(team: &Team, flags: &[&str]) -> Process {
    team.write("job.sql", COPYING);
    team.feed();
    let worker = Process::start(Path::new(LEAT), &team.path(""), |command| {
        command.args(["run", "job.sql", "--state", "run"]).args(flags)
    });
    team.await_output();
    worker
}

fn any_server_reports_on_a_run_and_only_one_cancels_it(team: Team) {
    let mut first = team.server("a", "--lease 1s --max-running-jobs 0");
    let others = ["b", "c", "d"].map(|name| team.server(name, "--max-running-jobs 0"));
    let _worker = worker(&team, &[]);
    let id = first.submit(json!({"run": {"state": "run"}}));
    first.stop(libc::SIGKILL);
    wait_until("its lease lapses", || others[0].get("servers")["servers"].as_array().unwrap().len() == 3);
    let job = others[0].job(&id);
    assert_eq!([&job["status"], &job["kind"], &job["name"]], ["started", "run", "job"]);

    others.iter().for_each(|server| drop(server.cancel(&id)));
    others[1].ends(&id, "cancelled", "its run was cancelled");
    assert_eq!(others.iter().map(|server| server.metric("runs_cancelled_total")).sum::<f64>(), 1.0);
    let status = team.leat(&["status", "--json", "--state", "run"]).stdout;
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&status).unwrap()["run"]["status"], "cancelled");
}

#[test]
fn a_job_follows_its_run_to_the_end_and_not_into_the_next() {
    let team = Team::on_sqlite();
    let server = team.server("a", "");
    let run = json!({"run": {"state": "run"}});
    assert_eq!(server.post("jobs", &run).0, 422);
    assert!(!team.path("run").exists());

    let _first = worker(&team, &[]);
    let superseded = server.submit(run.clone());
    assert!(team.leat(&["run", "job.sql", "--state", "run", "--new-run", "--catch-up"]).status.success());
    server.ends(&superseded, "cancelled", "superseded");

    let finishing = server.submit(run);
    assert!(team.leat(&["drain", "--state", "run"]).status.success());
    assert_eq!(server.job(&finishing)["status"], "started");
    assert!(team.leat(&["run", "job.sql", "--state", "run"]).status.success());
    server.ends(&finishing, "succeeded", "");
}
