//! Many callers and many servers at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Barrier;
use std::thread;

use leat_testbed::wait_until;
use reqwest::Method;
use serde_json::{Value, json};

use crate::node::{Api, Node, send};
use crate::team::Team;

on_both_databases!(
    racing_submissions_respect_keys_and_the_queues_bound,
    cancels_that_race_with_starts_and_ends_leave_one_true_status,
    a_thousand_jobs_survive_the_death_of_one_of_three_servers,
);

/// Calls `work` on `count` threads at the same moment.
fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, work) = (&Barrier::new(count), &work);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || (start.wait(), work(index)).1)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// They also race to migrate the database.
fn servers(team: &Team, flags: &str) -> Vec<Node> {
    together(3, |index| team.server(&format!("server-{index}"), flags))
}

fn racing_submissions_respect_keys_and_the_queues_bound(team: Team) {
    let servers = servers(&team, "--max-running-jobs 0 --max-queued-jobs 20");
    let mut job = servers[0].script("true");
    let answers = |job: &Value| together(30, |index| servers[index % 3].post("jobs", job));
    let count = |answers: &[(u16, Value)], status| answers.iter().filter(|answer| answer.0 == status).count();

    job["idempotency_key"] = json!("once");
    let keyed = answers(&job);
    assert_eq!((count(&keyed, 201), count(&keyed, 200)), (1, 29));
    assert!(keyed.iter().all(|(_, job)| job["id"] == keyed[0].1["id"]));
    assert_eq!(servers[1].post("jobs", &json!({"sql": "SELECT 1", "idempotency_key": "once"})).0, 409);

    let plain = answers(&json!({"template": job["template"]}));
    assert_eq!((count(&plain, 201), count(&plain, 429), servers[2].jobs("").len()), (19, 11, 20));
    assert_eq!(servers[1].post("jobs", &job).0, 200);
}

fn cancels_that_race_with_starts_and_ends_leave_one_true_status(team: Team) {
    let servers = servers(&team, "--max-running-jobs 2");
    let job = servers[0].script("echo $LEAT_JOB_ID >> began; sleep 0.02; echo $LEAT_JOB_ID >> ended");
    let answers = together(6, |caller| {
        let race = |round: u64| {
            let id = servers[caller % 3].submit(job.clone());
            thread::sleep(std::time::Duration::from_millis(round * round));
            let answers = together(3, |index| servers[index].post(&format!("jobs/{id}/cancel"), &Value::Null));
            (id, answers)
        };
        (0..15).map(race).collect::<Vec<_>>()
    });
    servers[0].await_idle();
    let (began, ended) = (team.lines("began"), team.lines("ended"));
    assert_eq!(began.iter().collect::<BTreeSet<_>>().len(), began.len());
    for (id, answers) in answers.concat() {
        let job = servers[1].job(&id);
        match job["status"].as_str().unwrap() {
            "succeeded" => assert!(ended.contains(&id), "{job}"),
            "cancelled" => assert!(!job["started_at"].is_null() || !began.contains(&id), "{job}"),
            _ => panic!("{job}"),
        }
        for (status, answer) in answers {
            match status {
                409 => assert_eq!(job["status"], "succeeded"),
                _ => assert!(answer["status"] == "cancelling" || answer == job, "{answer} became {job}"),
            }
        }
    }
    let written = || servers.iter().map(|server| server.metric("jobs_ended_total")).sum::<f64>();
    wait_until("every end is counted", || written() >= 90.0);
    assert_eq!(written(), 90.0);
}

fn a_thousand_jobs_survive_the_death_of_one_of_three_servers(team: Team) {
    let mut servers = servers(&team, "--lease 6s --max-running-jobs 4");
    let script = r#"echo "$1" >> began; sleep 0.02; echo "$1" >> ended; exit $(($1 % 2))"#;
    let template = json!({"command": ["/bin/sh", "-c", script, "sh", "{{n}}"], "parameters": [{"name": "n"}]});
    servers[0].put_template("short", template);
    let apis: Vec<Api> = servers.iter().map(|server| server.api.clone()).collect();
    // A caller whose server dies repeats its request at the next one.
    let submit = |n: usize| {
        let job = json!({"template": "short", "parameters": {"n": n}, "name": n.to_string(), "idempotency_key": n.to_string()});
        let answer = (n..).find_map(|next| send(apis[next % 3].request(Method::POST, "jobs").json(&job))).unwrap();
        assert!(matches!(answer.0, 200 | 201), "{answer:?}");
    };
    thread::scope(|scope| {
        scope.spawn(|| together(4, |caller| (caller..1000).step_by(4).for_each(submit)));
        wait_until("it is midway", || team.lines("ended").len() >= 400 && servers[0].metric("running_jobs") > 0.0);
        servers[0].stop(libc::SIGKILL);
    });
    servers[1].await_idle();

    let (jobs, began, ended) = (servers[1].jobs("limit=1000"), team.lines("began"), team.lines("ended"));
    assert_eq!(jobs, servers[2].jobs("limit=300"));
    assert_eq!(jobs.iter().map(|job| job["name"].as_str()).collect::<BTreeSet<_>>().len(), 1000);
    assert_eq!((jobs.len(), began.iter().collect::<BTreeSet<_>>().len()), (1000, began.len()));
    let (mut lost, mut by_server) = (0, BTreeMap::<_, usize>::new());
    for job in &jobs {
        let name = job["name"].as_str().unwrap().to_owned();
        assert_eq!(job["attempts"].as_array().unwrap().len(), 1, "{job}");
        *by_server.entry(job["server"].as_str()).or_default() += 1;
        if job["exit_code"].is_null() {
            let is_lost = job["reason"].as_str().unwrap().contains(&format!("{} died", servers[0].id));
            assert!(is_lost && job["status"] == "failed", "{job}");
            lost += 1;
        } else {
            let code = name.parse::<usize>().unwrap() % 2;
            assert!(ended.contains(&name) && job["exit_code"] == code, "{job}");
            assert_eq!(job["status"], ["succeeded", "failed"][code]);
        }
    }
    assert!(lost <= 4 && by_server.len() == 3, "{lost} lost; {by_server:?}");
    println!("{lost} jobs died with their server; jobs by server: {by_server:?}");
}
