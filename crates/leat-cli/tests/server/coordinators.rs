//! Servers whose jobs keep their state in S3, or agree through PostgreSQL or ZooKeeper.

use std::path::Path;
use std::time::Duration;

use leat_testbed::{Minio, Process, Server, ZooKeeper, minio, postgres, wait_until};
use serde_json::json;

use crate::node::Node;
use crate::team::{COPYING, FOLLOWING, LEAT, Team, await_death};

/// One job passes from a killed server to a second, and from that, frozen, to a third. Another job runs beside it.
fn jobs_are_adopted(team: &Team, state: &str, variables: &[(&'static str, String)]) {
    let server = |name| Node::start(team, name, &format!("--lease 4s --state {state}"), variables.to_vec());
    let mut first = server("a");
    team.feed();
    let id = first.submit(json!({"sql": COPYING}));
    let bounded = first.submit(json!({"sql": COPYING.replace(FOLLOWING, "").replace("'out'", "'elsewhere'")}));
    assert_eq!(first.ends(&bounded, "succeeded", "")["exit_code"], 0);
    team.await_output();

    let mut second = server("b");
    team.feed();
    first.stop(libc::SIGKILL);
    assert_eq!(second.await_attempt(&id, 2)["server"], second.id);
    team.feed();
    team.await_output();

    let (third, left_behind) = (server("c"), team.workers("b", &id));
    assert_eq!(left_behind.len(), 1);
    second.freeze(team);
    assert_eq!(third.await_attempt(&id, 3)["server"], third.id);
    team.feed();
    second.thaw();
    await_death(&left_behind);
    team.feed();
    team.await_output();

    second.cancel(&id);
    let job = third.ends(&id, "cancelled", "on request");
    assert!(job["state"].as_str().unwrap().ends_with(&format!("{state}/{id}")));
    assert!(!format!("{job} {} {}", third.logs(&id), third.log()).contains(postgres::PASSWORD));
    team.await_output();
}

#[test]
fn with_state_in_s3_and_everything_else_in_postgres() {
    let (team, minio) = (Team::on_postgres(), Minio::start());
    let coordinator = team.url().replace(&format!(":{}", postgres::PASSWORD), "");
    let login = vec![("LEAT_COORDINATOR", coordinator), ("PGPASSWORD", postgres::PASSWORD.to_owned())];
    jobs_are_adopted(&team, &format!("{}/leat", minio::BUCKET), &[login, minio::variables(minio.port())].concat());
}

#[test]
fn with_state_in_a_folder_and_zookeeper() {
    let (team, zookeeper) = (Team::on_sqlite(), ZooKeeper::start());
    jobs_are_adopted(&team, "state", &[("LEAT_COORDINATOR", zookeeper.url())]);
}

#[test]
fn a_sql_job_outlives_an_outage_of_the_database_that_is_also_its_coordinator() {
    let mut team = Team::on_postgres();
    let server = Node::start(&team, "a", "--lease 4s", vec![("LEAT_COORDINATOR", team.url())]);
    team.feed();
    let id = server.submit(json!({"sql": COPYING}));
    team.await_output();
    // This is longer than the lease, and than a worker's session.
    team.outage(Team::feed, Duration::from_secs(8));
    team.feed();
    team.await_output();
    wait_until("the server is back", || server.is_healthy());
    let job = server.job(&id);
    assert!(job["status"] == "started" && job["attempts"].as_array().unwrap().len() == 1, "{job}");
}

#[test]
fn a_run_is_tracked_and_cancelled_at_its_coordinator() {
    let team = Team::on_postgres();
    let (first, second) = (team.server("a", ""), team.server("b", ""));
    let coordinator = format!("{}?job=orders", team.url());
    team.write("job.sql", COPYING);
    team.feed();
    let worker = Process::start(Path::new(LEAT), &team.path(""), |command| {
        command.args(["run", "job.sql", "--state", "run", "--coordinator", &coordinator])
    });
    team.await_output();
    let submitted =
        team.leat(&["job", "submit", "--server", &first.url, "--track", "run", "--coordinator", &coordinator]);
    let id = String::from_utf8(submitted.stdout).unwrap().trim().to_owned();
    let shown = second.get(&format!("jobs/{id}/definition")).to_string();
    assert!(shown.contains("job=orders") && !shown.contains(postgres::PASSWORD), "{shown}");
    assert_eq!(second.cancel(&id), "cancelling");
    first.ends(&id, "cancelled", "its run was cancelled");
    await_death(&[worker.id().to_string()]);
}

#[test]
fn a_server_does_not_start_with_a_coordinator_that_cannot_work() {
    let team = Team::on_postgres();
    let wrong_login = team.url().replace(postgres::PASSWORD, "wrong");
    let cases = [
        (["--coordinator", &wrong_login], "password authentication failed"),
        (["--coordinator", "localhost"], "starts with zk://"),
        (["--state", "s3://bucket"], "needs a --coordinator"),
    ];
    for (flags, words) in cases {
        let output = team.leat(&[&["server", "--listen", "127.0.0.1:0"], &flags[..]].concat());
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(words), "{said}");
    }
}
