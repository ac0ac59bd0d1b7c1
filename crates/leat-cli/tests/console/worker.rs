//! A worker's `--http`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use leat_testbed::kafka::{Kafka, Record};
use leat_testbed::wait_until;

use crate::browser::Browser;
use crate::harness::{Listener, MARKUP, add_events, append, folder, script};

fn worker(folder: &Path, name: &str) -> Listener {
    let arguments = format!("run job.sql --http 127.0.0.1:0 --local-dir {name} --commit-interval 50ms --threads 1");
    Listener::start(folder, &format!("{arguments} --session-timeout 5min"), ".leat/job/token")
}

fn metrics(listener: &Listener) -> String {
    listener.get("/metrics").send().unwrap().error_for_status().unwrap().text().unwrap()
}

/// The value of the sample that has this name and these labels.
fn metric(worker: &Listener, sample: &str) -> Option<f64> {
    metrics(worker).lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn metrics_follow_the_job_and_are_all_documented() {
    let folder = folder();
    let worker = worker(folder.path(), "a");
    assert_eq!(worker.get("/healthz").send().unwrap().status(), 200);
    add_events(folder.path(), 0);
    wait_until("the file is open", || metric(&worker, r#"leat_rows_read_total{table="events"}"#) == Some(10.0));
    add_events(folder.path(), 1);
    // A line with no end cannot be read yet.
    append(folder.path(), "bad\n{\"k\":");
    for (sample, value) in [
        (r#"leat_rows_read_total{table="events"}"#, 21.0),
        (r#"leat_rows_written_total{table="totals"}"#, 10.0),
        (r#"leat_rejects_total{kind="undecodable"}"#, 1.0),
        (r#"leat_unread_bytes{table="events"}"#, 5.0),
        (r#"leat_watermark_seconds{stage="1"}"#, 1_714_564_860.0),
        ("leat_run_workers", 1.0),
    ] {
        wait_until(sample, || metric(&worker, sample) == Some(value));
    }
    for sample in [r#"leat_state_bytes{stage="2"}"#, "leat_coordinator_writes_total", "leat_run_commits_total"] {
        wait_until(sample, || metric(&worker, sample) > Some(0.0));
    }
    wait_until("the plot has the lag", || {
        worker.json("/api/v1/report")["history"].as_array().unwrap().last().unwrap()["unread"] == 5
    });

    let server = Listener::start(folder.path(), "server --listen 127.0.0.1:0 --data-dir data", "data/token");
    let all = metrics(&worker) + &server.get("/metrics").bearer_auth(&server.token).send().unwrap().text().unwrap();
    let served: BTreeSet<_> = all.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let guide = include_str!("../../../../docs/console.md").lines().filter(|line| line.starts_with("| `leat_"));
    assert_eq!(served, guide.filter_map(|line| line.split('`').nth(1)).collect());
}

#[test]
fn the_lag_of_a_topic_is_in_records() {
    let (folder, kafka) = (folder(), Kafka::start());
    let topic = kafka.topic("lag", 1);
    let options = format!("'connector' = 'kafka', 'format' = 'json', {}", topic.options());
    let script = format!("CREATE TABLE t (k STRING) WITH ({options}); SELECT k FROM t");
    std::fs::write(folder.path().join("job.sql"), script).unwrap();
    topic.write((0..100).map(|_| Record::new("{}")));
    // A job that keeps no state has its token elsewhere.
    let worker = Listener::start(folder.path(), "run job.sql --http 127.0.0.1:0", ".leat/.token");
    let samples = [r#"leat_rows_read_total{table="t"}"#, r#"leat_unread_records{table="t"}"#];
    wait_until("it has caught up", || samples.map(|name| metric(&worker, name)) == [Some(100.0), Some(0.0)]);
    assert_eq!(worker.json("/api/v1/report")["unread_unit"], "records");
}

#[test]
fn rows_are_given_out_only_with_the_token() {
    let folder = folder();
    append(folder.path(), "a secret\n");
    add_events(folder.path(), 0);
    // What a script takes from the environment stays out of the page too.
    std::fs::rename(folder.path().join("in"), folder.path().join("secret")).unwrap();
    std::fs::write(folder.path().join("job.sql"), script("totals").replace("'in'", "'${INPUT}'")).unwrap();
    let arguments = ["INPUT=secret", env!("CARGO_BIN_EXE_leat"), "run", "job.sql", "--http", "127.0.0.1:0"];
    let worker = Listener::start_by(folder.path(), ".leat/job/token", Path::new("env"), &arguments);
    wait_until("a task waits for the file", || worker.json("/api/v1/report").to_string().contains("/events.json"));
    wait_until("the row is rejected", || worker.json("/api/v1/rejects")[0]["record"] == "a secret");
    for path in ["/api/v1/rejects", "/api/v1/state?step=a&state=b&key=1"] {
        assert_eq!(worker.get(path).send().unwrap().status(), 401);
        assert_eq!(worker.get(path).bearer_auth("guess").send().unwrap().status(), 401);
    }
    for path in ["/", "/api/v1/report", "/metrics"] {
        let answer = worker.get(path).send().unwrap().error_for_status().unwrap();
        assert!(answer.headers()["content-security-policy"].to_str().unwrap().contains("frame-ancestors 'none'"));
        assert!(!answer.text().unwrap().contains("secret"));
        assert_eq!(worker.get(path).header("host", "elsewhere.test").send().unwrap().status(), 403);
    }
    assert!(!worker.process.log().contains(&worker.token));
}

#[test]
fn an_address_that_cannot_be_used_stops_the_job_before_it_starts() {
    let (folder, taken) = (folder(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for (address, code, words) in
        [("9464".to_owned(), 2, "a host and a port"), (taken.local_addr().unwrap().to_string(), 1, "in use")]
    {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leat"));
        let output = command.args(["run", "job.sql", "--http", &address]).current_dir(&folder).output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8(output.stderr).unwrap().contains(words));
        assert!(!folder.path().join(".leat").exists());
    }
}

#[test]
fn its_page_shows_owners_standbys_and_with_the_token_rejects() {
    let (folder, browser) = (folder(), Browser::start());
    let mut first = worker(folder.path(), "a");
    add_events(folder.path(), 0);
    append(folder.path(), &format!("{MARKUP}\n"));
    browser.open(&first.url);
    browser.until_it_shows(".title", "job\nrunning");
    browser.until_it_shows("#graph", "11 rows read");
    browser.click("Rejects");
    browser.until_it_shows(".sign-in", "need the token");
    browser.fill("[name=token]", &first.token);
    browser.click("Sign in");
    browser.until_it_shows("#rejects pre", MARKUP);
    assert_eq!(browser.count(".planted"), 0);

    let second = worker(folder.path(), "b");
    wait_until("the second worker has tasks", || metric(&second, r#"leat_tasks{role="active"}"#) > Some(0.0));
    browser.click("Tasks");
    for worker in [&first, &second] {
        let id = worker.json("/api/v1/report")["worker"].as_str().unwrap().to_owned();
        browser.until_it_shows("#tasks td:nth-child(2)", &id);
        browser.until_it_shows("#tasks td:nth-child(3)", &format!("{id}\ncaught up"));
    }
    first.process.kill();
    browser.until_it_shows("#offline", "no answer");
    browser.assert_no_errors();
}
