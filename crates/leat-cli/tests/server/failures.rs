//! Killed, frozen and restarted servers, and a database that is away.

use std::time::Duration;

use leat_testbed::{Relay, Server, wait_until};
use serde_json::json;

use crate::jobs::GATED;
use crate::node::Node;
use crate::team::{COPYING, Team, await_death, is_running};

on_both_databases!(
    a_killed_owners_jobs_are_adopted_or_ended,
    a_thawed_owner_overwrites_nothing_and_ends_its_children,
    a_restarted_owner_resumes_its_jobs_and_its_queue,
    jobs_outlive_an_outage_of_the_database,
);

const LEASE: Duration = Duration::from_secs(4);
const SHARING: &str = "--lease 4s --state state --cancel-grace 1h";

fn a_killed_owners_jobs_are_adopted_or_ended(team: Team) {
    let mut loner = team.server("loner", "--lease 4s --max-running-jobs 1");
    team.feed();
    let private = loner.submit(json!({"sql": COPYING.replace("'out'", "'elsewhere'")}));
    loner.await_attempt(&private, 1);
    let mut owner = team.server("a", SHARING);
    let shared = owner.submit(json!({"sql": COPYING}));
    let command = owner.shell("echo working; sleep 1000 & echo $! >> pids; echo $$ >> pids; wait");
    let stubborn = owner.shell("trap '' TERM; echo $$ >> pids; exec sleep 1000");
    team.await_output();
    wait_until("the log is stored", || owner.logs(&command) == "working\n");
    let pids = [team.pids(3), team.workers("a", &shared), team.workers("loner", &private)].concat();
    assert_eq!((owner.cancel(&stubborn), pids.len()), (json!("cancelling"), 5));
    let other = team.server("b", SHARING);

    team.feed();
    owner.stop(libc::SIGKILL);
    loner.stop(libc::SIGKILL);
    await_death(&pids);
    other.ends(&command, "failed", &format!("{} died or lost its lease", owner.id));
    other.ends(&stubborn, "cancelled", "died or lost its lease");
    other.ends(&private, "failed", "no other server can reach its state");
    assert_eq!(other.logs(&command), "working\n");
    assert_eq!(other.await_attempt(&shared, 2)["server"], other.id);
    team.feed();
    team.await_output();
    assert_eq!(team.lines("pids").len(), 3);
    assert_eq!(other.get("servers")["servers"].as_array().unwrap().len(), 1);

    assert!(team.leat(&["drain", "--state", other.job(&shared)["state"].as_str().unwrap()]).status.success());
    let job = other.ends(&shared, "succeeded", "");
    assert_eq!(job["attempts"].as_array().unwrap().len(), 2);
    assert!(other.logs(&shared).contains("300 rows"), "{}", other.logs(&shared));
    team.await_output();
}

fn a_thawed_owner_overwrites_nothing_and_ends_its_children(team: Team) {
    let mut owner = team.server("a", SHARING);
    team.feed();
    let sql = owner.submit(json!({"sql": COPYING}));
    let (finishing, endless) =
        (owner.shell(&format!("{GATED}; echo late")), owner.shell("echo $$ >> pids; sleep 1000"));
    team.await_output();
    let pids = [team.pids(2), team.workers("a", &sql)].concat();
    let other = team.server("b", &format!("{SHARING} --max-running-jobs 1"));

    owner.freeze(&team);
    team.write("go", "");
    let lost = [&finishing, &endless].map(|id| other.ends(id, "failed", "lost its lease"));
    assert_eq!(other.await_attempt(&sql, 2)["server"], other.id);
    team.feed();
    assert_eq!(pids.iter().filter(|pid| is_running(pid)).count(), 2);
    owner.thaw();
    await_death(&pids);

    // It takes a new lease, and works on.
    assert_eq!(other.ends(&other.shell("true"), "succeeded", "")["server"], owner.id);
    assert_eq!([&finishing, &endless].map(|id| owner.job(id)), lost);
    assert_eq!(owner.logs(&finishing), "");
    team.feed();
    team.await_output();
    let job = owner.job(&sql);
    assert_eq!((&job["status"], &job["server"]), (&json!("started"), &json!(other.id)));
}

fn a_restarted_owner_resumes_its_jobs_and_its_queue(team: Team) {
    // It does not wait for its own lease to lapse.
    let mut server = team.server("a", "--lease 1h --max-running-jobs 2");
    team.feed();
    let sql = server.submit(json!({"sql": COPYING}));
    let commands = [(); 3].map(|()| server.shell(GATED));
    let stops = [(libc::SIGKILL, "died or lost its lease"), (libc::SIGTERM, "its server was stopped")];
    for (index, (signal, reason)) in stops.into_iter().enumerate() {
        team.await_output();
        let pids = [team.pids(index + 1), team.workers("a", &sql)].concat();
        team.feed();
        server.stop(signal);
        await_death(&pids);
        server.start_again();
        server.ends(&commands[index], "failed", reason);
        assert_eq!(server.await_attempt(&sql, index + 2)["server"], server.id);
        assert!(server.job(&sql)["attempts"][index]["reason"].as_str().unwrap().contains(reason));
        team.feed();
    }
    team.await_output();
    team.write("go", "");
    server.ends(&commands[2], "succeeded", "");
    assert_eq!(team.lines("pids").len(), 3);
}

fn jobs_outlive_an_outage_of_the_database(mut team: Team) {
    let mut owner = team.server("a", "--lease 4s");
    let other = team.server("b", "--lease 4s --max-running-jobs 0");
    let endless = owner.shell("echo $$ >> pids; sleep 1000");
    team.pids(1);
    let finishing = owner.shell(&format!("{GATED}; echo done"));
    let pids = team.pids(2);
    // By now the other server would revoke a lease that lapsed.
    std::thread::sleep(LEASE);

    let mut noticed = 0;
    let meanwhile = |team: &Team| {
        team.write("go", "");
        await_death(&pids[1..]);
        wait_until("both servers notice", || !owner.is_healthy() && !other.is_healthy());
        noticed = chrono::Utc::now().timestamp_millis();
        assert_eq!(owner.metric("lease_held"), 0.0);
        if team.postgres.is_some() {
            assert_eq!(other.post("jobs", &json!({"sql": "SELECT 1"})).0, 503);
        }
        // So the other server is first to find the database back, with the owner's lease lapsed.
        owner.freeze_now();
    };
    team.outage(meanwhile, LEASE * 3 / 4);
    wait_until("the other server is back", || other.is_healthy());
    std::thread::sleep(Duration::from_millis(600));
    owner.thaw();

    let finished = other.ends(&finishing, "succeeded", "")["finished_at"].clone();
    assert!(chrono::DateTime::parse_from_rfc3339(finished.as_str().unwrap()).unwrap().timestamp_millis() <= noticed);
    assert_eq!(other.logs(&finishing), "done\n");
    other.ends(&other.shell("true"), "succeeded", "");
    assert!(other.job(&endless)["status"] == "started" && is_running(&pids[0]));
}

#[test]
fn a_lost_answer_from_the_database_neither_drops_a_job_nor_repeats_it() {
    let team = Team::on_postgres();
    let relay = Relay::start(team.postgres.as_ref().unwrap().port());
    let front = team.server("front", "--max-running-jobs 0");
    let job = front.script("echo $LEAT_JOB_ID >> ran; echo hello");
    let ids: Vec<_> = (0..100).map(|_| front.submit(job.clone())).collect();
    let owner = Node::start(&team, "a", "--lease 1h", vec![("LEAT_DB", leat_testbed::postgres::url(relay.port()))]);
    // Each cut comes while it is busy starting and ending jobs.
    for count in (5..ids.len()).step_by(8) {
        wait_until("more jobs have run", || team.lines("ran").len() >= count);
        relay.hold_replies();
        std::thread::sleep(Duration::from_millis(50));
        relay.cut();
        relay.heal();
    }
    front.await_idle();
    assert!(owner.metric("database_errors_total") > 0.0);
    assert!(ids.iter().all(|id| front.job(id)["status"] == "succeeded" && front.logs(id) == "hello\n"));
    assert_eq!(team.lines("ran").len(), ids.len());
}
