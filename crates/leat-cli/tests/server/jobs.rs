//! Jobs while every server is well: ownership, cancels, limits, logs and clean-up.

use std::time::Duration;

use leat_testbed::wait_until;
use reqwest::Method;
use serde_json::json;

use crate::node::{Node, TOKEN, send};
use crate::team::{COPYING, FOLLOWING, Team, await_death, is_running};

on_both_databases!(
    only_the_owner_tracks_a_job,
    a_cancel_through_another_server_ends_the_whole_group,
    jobs_run_up_to_the_limit_and_the_rest_wait_in_order,
    a_log_keeps_its_end_and_is_always_text,
    finished_jobs_are_removed_and_their_output_and_state_are_not,
);

/// A job that runs until the file `go` exists.
pub const GATED: &str = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done";

fn only_the_owner_tracks_a_job(team: Team) {
    let (mut owner, other) = (team.server("a", "--lease 1h"), team.server("b", "--max-running-jobs 0"));
    let id = other.shell(&format!("echo out; echo err >&2; {GATED}; exit 3"));
    let pids = team.pids(1);
    wait_until("the other server has the log", || other.logs(&id) == "out\nerr\n");
    owner.freeze(&team);
    let before = other.job(&id);
    team.write("go", "");
    await_death(&pids);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!((other.job(&id), &before["status"]), (before.clone(), &json!("started")));
    owner.thaw();

    let job = other.ends(&id, "failed", "exited with code 3");
    assert_eq!((&job["exit_code"], &job["server"]), (&json!(3), &json!(owner.id)));
    assert!(job["attempts"][0]["execution"].as_str().unwrap().contains(&owner.id));
    assert!(["submitted_at", "started_at", "finished_at"].map(|time| job[time].as_str().unwrap()).is_sorted());
    wait_until("the owner has counted it", || owner.metric("jobs_ended_total") == 1.0);
    assert_eq!(other.metric("jobs_ended_total"), 0.0);
    assert_eq!(other.metric("jobs{status=\"failed\"}"), 1.0);
    assert_eq!(other.post(&format!("jobs/{id}/cancel"), &json!(null)).0, 409);
}

fn a_cancel_through_another_server_ends_the_whole_group(team: Team) {
    let (_owner, other) = (team.server("a", "--cancel-grace 2s"), team.server("b", "--max-running-jobs 0"));
    // One grandchild stops when asked, and the other has to be killed.
    let id = other.shell(
        r#"sh -c 'trap "echo asked; exit" TERM; echo $$ >> pids; while :; do sleep 0.05; done' &
           sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 1000' &
           echo $$ >> pids; wait"#,
    );
    let pids = team.pids(3);
    assert_eq!(other.cancel(&id), "cancelling");
    other.ends(&id, "cancelled", "on request");
    await_death(&pids);
    assert!(other.logs(&id).contains("asked\n"));
    assert_eq!(other.cancel(&id), "cancelled");

    team.feed();
    let id = other.submit(json!({"sql": COPYING}));
    team.await_output();
    assert_eq!(other.cancel(&id), "cancelling");
    let state = other.ends(&id, "cancelled", "on request")["state"].clone();
    let status = team.leat(&["status", "--json", "--state", state.as_str().unwrap()]).stdout;
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&status).unwrap()["run"]["status"], "cancelled");
}

fn jobs_run_up_to_the_limit_and_the_rest_wait_in_order(team: Team) {
    let server = team.server("a", "--max-running-jobs 12 --max-queued-jobs 14");
    let gated = server.script(GATED);
    let mut ids: Vec<_> = (0..12).map(|_| server.submit(gated.clone())).collect();
    let pids = team.pids(12);
    ids.extend((0..14).map(|_| server.submit(gated.clone())));
    let (status, refusal) = server.post("jobs", &gated);
    assert_eq!((status, &refusal["error"]["code"]), (429, &json!("queue_full")));
    assert_eq!(server.cancel(&ids[12]), "cancelled");
    std::thread::sleep(Duration::from_millis(500));
    assert!(team.lines("pids") == pids && pids.iter().all(|pid| is_running(pid)));
    assert_eq!(server.jobs("status=queued").len(), 13);

    server.cancel(&ids[0]);
    team.pids(13);
    assert_eq!([13, 14].map(|index| server.job(&ids[index])["status"].clone()), ["started", "queued"]);
    team.write("go", "");
    server.await_idle();
    assert_eq!((server.jobs("status=succeeded").len(), team.lines("pids").len()), (24, 25));
    let listed: Vec<_> = server.jobs("limit=7").iter().rev().map(|job| job["id"].clone()).collect();
    assert_eq!(listed, ids);
}

fn a_log_keeps_its_end_and_is_always_text(team: Team) {
    let server = team.server("a", "--max-log-size 2MiB");
    let odd = server.shell(r"printf 'caf\303'; sleep 0.6; printf '\251 \000 \377 <b>'");
    let loud = server.shell("seq 300000; sleep 0.6; seq 300001 1000000");
    server.await_idle();
    assert_eq!(server.logs(&odd), "café \u{fffd} \u{fffd} <b>");
    let (all, kept) = ((1..=1_000_000).map(|n| format!("{n}\n")).collect::<String>(), server.logs(&loud));
    assert!(all.ends_with(&kept) && ((2 << 20)..(2 << 20) + (64 << 10)).contains(&kept.len()), "{}", kept.len());
    let first_page =
        |id| ["skipped", "more", "complete"].map(|flag| server.get(&format!("jobs/{id}/logs"))[flag] == true);
    assert_eq!((first_page(&odd), first_page(&loud)), ([false, false, true], [true, true, false]));
}

fn finished_jobs_are_removed_and_their_output_and_state_are_not(team: Team) {
    let mut owner = team.server("a", "--keep 1s");
    let running = owner.shell(GATED);
    team.feed();
    let sql = owner.submit(json!({"sql": COPYING.replace(FOLLOWING, "")}));
    let command = owner.shell(r#"echo kept > result; echo scratch > "$LEAT_STAGING_DIR/scratch""#);
    let staging = |id: &str| team.path("a/staging").join(id);
    let is_gone = |server: &Node, id: &str| send(server.request(Method::GET, &format!("jobs/{id}"))).unwrap().0 == 404;
    wait_until("they are removed", || [&sql, &command].iter().all(|id| is_gone(&owner, id) && !staging(id).exists()));
    team.await_output();
    assert!(team.lines("result") == ["kept"] && team.path("a/state").join(&sql).join("binding").exists());
    assert!(owner.job(&running)["status"] == "started" && staging(&running).exists());

    // Another server removes the record, and the folder waits for the server that holds it.
    owner.stop(libc::SIGTERM);
    let other = team.server("b", "--keep 1s");
    wait_until("the other server removes it", || is_gone(&other, &running));
    assert!(staging(&running).exists());
    owner.start_again();
    wait_until("its folder is removed", || !staging(&running).exists());
    team.sql("CREATE TABLE none (n BIGINT CHECK (n = 0)); INSERT INTO none SELECT COUNT(*) FROM leat_server_logs");
}

#[test]
fn a_job_sees_only_the_allowed_environment() {
    let team = Team::on_sqlite();
    let variables = vec![("FOLDER", "in".to_owned()), ("SECRET", "hidden".to_owned())];
    let server = Node::start(&team, "a", "--pass-env FOLDER", variables);
    server.put_template("env", json!({"command": ["/usr/bin/env"]}));
    let id = server.submit(json!({"template": "env"}));
    server.ends(&id, "succeeded", "");
    let seen = server.logs(&id);
    assert!(seen.contains("FOLDER=in\n") && seen.contains(&format!("LEAT_JOB_ID={id}\n")), "{seen}");
    assert!(![TOKEN, "jobs.db", "hidden"].iter().any(|secret| seen.contains(secret)), "{seen}");

    let reading = |name: &str| json!({"sql": COPYING.replace("'in'", &format!("'${{{name}}}'"))});
    for name in ["SECRET", "LEAT_TOKEN", "LEAT_DB"] {
        let (status, refusal) = server.post("jobs", &reading(name));
        assert!(status == 422 && refusal["error"]["message"].as_str().unwrap().contains(name), "{refusal}");
    }
    team.feed();
    server.submit(reading("FOLDER"));
    team.await_output();
    assert_eq!(team.leat(&["server", "--pass-env", "LEAT_TOKEN"]).status.code(), Some(2));
}

#[test]
fn parameters_reach_a_job_as_values() {
    let (team, value) = (Team::on_sqlite(), "x'; $(touch made) \"*\" --");
    let server = team.server("a", "");
    let parameters = json!([{"name": "text"}, {"name": "n", "type": "integer", "default": -5}]);
    server.put_template("sql", json!({"sql": "SELECT {{text}} AS t, 1-{{n}} AS n", "parameters": parameters}));
    let command = ["/bin/sh", "-c", "printf '[%s]' \"$@\"", "sh", "{{text}}", "n={{n}}"];
    server.put_template("command", json!({"command": command, "parameters": parameters}));
    let run = |template| {
        let id = server.submit(json!({"template": template, "parameters": {"text": value}}));
        server.ends(&id, "succeeded", "");
        server.logs(&id)
    };
    assert_eq!(run("sql").lines().next().unwrap(), json!({"t": value, "n": 6}).to_string());
    assert_eq!(run("command"), format!("[{value}][n=-5]"));
    assert!(!team.path("made").exists());
    assert_eq!(server.post("jobs", &json!({"template": "sql", "parameters": {"text": "", "n": "1 OR 1"}})).0, 422);
    assert_eq!(server.jobs("").len(), 2);
}

#[test]
fn a_job_that_fails_says_why_and_leaves_nothing_running() {
    let team = Team::on_sqlite();
    let server = team.server("a", "");
    server.put_template("absent", json!({"command": [team.path("absent")]}));
    server.ends(&server.submit(json!({"template": "absent"})), "failed", "absent: No such file");
    let killed = server.ends(&server.shell("sleep 1000 & echo $! > pids; kill -9 $$"), "failed", "signal 9");
    assert!(killed["exit_code"].is_null());
    await_death(&team.pids(1));
    team.write("in/rows.json", "{\"n\": \"seven\"}\n");
    assert_eq!(server.ends(&server.submit(json!({"sql": COPYING})), "failed", "'seven'")["exit_code"], 1);
    server.ends(&server.submit(json!({"sql": "SELECT 1 / n FROM (VALUES (0)) AS t(n)"})), "failed", "division by zero");
}

#[test]
fn a_run_that_is_suspended_from_outside_has_not_succeeded() {
    let team = Team::on_sqlite();
    let server = team.server("a", "");
    team.feed();
    let id = server.submit(json!({"sql": COPYING}));
    team.await_output();
    assert!(team.leat(&["suspend", "--state", server.job(&id)["state"].as_str().unwrap()]).status.success());
    assert_eq!(server.ends(&id, "cancelled", "suspended")["exit_code"], 0);
}
