//! A job server's console.

use std::path::Path;

use leat_testbed::wait_until;
use reqwest::Method;
use serde_json::json;

use crate::browser::Browser;
use crate::harness::{Listener, MARKUP, add_events, append, folder, script};

fn server(folder: &Path, name: &str) -> Listener {
    let arguments = format!("server --listen 127.0.0.1:0 --db sqlite://jobs.db --data-dir {name}");
    Listener::start(folder, &arguments, &format!("{name}/token"))
}

fn sign_in(browser: &Browser, server: &Listener, page: &str) {
    browser.open(&format!("{}/#{page}", server.url));
    browser.fill("[name=token]", &server.token);
    browser.click("Sign in");
}

#[test]
fn a_job_is_submitted_watched_and_cancelled() {
    let (folder, browser) = (folder(), Browser::start());
    let server = server(folder.path(), "a");
    browser.open(&server.url);
    browser.fill("[name=token]", "guess");
    browser.click("Sign in");
    browser.until_it_shows(".problem", "not the token");
    sign_in(&browser, &server, "/");
    browser.until_it_shows("#jobs", "No jobs yet");

    browser.click("Submit a job");
    browser.fill("[name=name]", "minutes");
    browser.fill("[name=sql]", &script("totals").replace("SUM(v)", "SUM(value)"));
    browser.run("document.querySelector('[name=sql]').setSelectionRange(0, 0)", &[]);
    browser.click("Submit");
    browser.until_it_shows(".editor .problem", "Line 5, column 15");
    assert!(browser.text(".faulty").starts_with("SELECT k, SUM(value)"));
    let selected = "const box = document.activeElement; return box.value.slice(box.selectionStart, box.selectionEnd)";
    assert_eq!(browser.run(selected, &[]), "value");
    browser.fill("[name=sql]", &script("totals"));
    browser.click("Submit");

    browser.until_it_shows(".title", "minutes\nstarted");
    add_events(folder.path(), 0);
    browser.until_it_shows("#graph", "10 rows read");
    browser.until_it_shows("#watermark .readout", "2024-05-01");
    add_events(folder.path(), 7);
    append(folder.path(), "no JSON\n");
    browser.until_it_shows("#graph", "10 rows written");
    browser.until_it_shows("#watermark .readout", "12:07:00");
    assert_eq!((browser.count("#graph .node"), browser.count("#graph path")), (3, 2));
    for plot in ["throughput", "lag", "watermark", "state"] {
        browser.until(&format!("{plot} has a line"), || browser.count(&format!("#{plot} .line[d*=L]")) > 0);
    }
    browser.click("Tasks");
    let id = server.json("/api/v1/jobs")["jobs"][0]["id"].as_str().unwrap().to_owned();
    let report = server.json(&format!("/api/v1/jobs/{id}/report"));
    browser.until_it_shows("#tasks td:nth-child(2)", report["status"]["workers"][0].as_str().unwrap());
    browser.click("Rejects");
    browser.until_it_shows("#rejects pre", "no JSON");

    browser.click("Cancel job");
    browser.click("Keep it");
    assert_eq!(server.json(&format!("/api/v1/jobs/{id}"))["status"], "started");
    browser.click("Cancel job");
    browser.click("Cancel job");
    browser.until_it_shows(".title", "cancelled");
    assert_eq!(server.json(&format!("/api/v1/jobs/{id}"))["status"], "cancelled");
    browser.click("Jobs");
    browser.until_it_shows("#jobs", "cancelled");
    browser.click("Sign out");
    browser.until_it_shows("main", "Sign in to this server");
    browser.assert_no_errors();
}

#[test]
fn markup_in_names_scripts_rows_and_logs_stays_text() {
    let (folder, browser) = (folder(), Browser::start());
    let server = server(folder.path(), "a");
    let shows_as_text = |selector: &str| {
        browser.until_it_shows(selector, MARKUP);
        assert_eq!(browser.count(".planted"), 0);
    };
    let template = json!({
        "name": "echo",
        "description": MARKUP,
        "command": ["/bin/sh", "-c", "echo \"$1\"; exit 3", "sh", "{{words}}"],
        "parameters": [{ "name": "words", "type": "string", "default": format!("\">{MARKUP}"), "description": MARKUP }],
    });
    server.send(Method::PUT, "/api/v1/templates/echo", &template);
    append(folder.path(), &format!("{MARKUP}\n"));
    let job = server.send(Method::POST, "/api/v1/jobs", &json!({ "name": MARKUP, "sql": script(MARKUP) }));

    sign_in(&browser, &server, &format!("/jobs/{}", job["id"].as_str().unwrap()));
    ["h1", "#graph"].into_iter().for_each(shows_as_text);
    for (tab, panel) in [("Rejects", "#rejects pre"), ("Definition", "#definition")] {
        browser.click(tab);
        shows_as_text(panel);
    }
    browser.click("Edit as a new job");
    shows_as_text(".lines");
    browser.fill("[name=sql]", &format!("SELECT * FROM `{MARKUP}`"));
    browser.click("Submit");
    browser.until_it_shows(".editor .problem", "<img src=x");
    browser.click("Template");
    shows_as_text(".fields small");
    browser.click("Submit");
    shows_as_text("#log");
    browser.until_it_shows(".facts", "Exit code\n3");
    browser.click("Jobs");
    shows_as_text("#jobs a");
    browser.assert_no_errors();

    // Should a page ever try to make markup of a string, the browser stops it.
    let attempt = "try { document.body.innerHTML = arguments[0] } catch (error) { return error.name }";
    assert_eq!(browser.run(attempt, &[MARKUP]), "TypeError");
}

#[test]
fn another_page_cannot_drive_it_even_with_the_token() {
    let (folder, browser) = (folder(), Browser::start());
    let server = server(folder.path(), "a");
    let other = axum::Router::new().fallback(axum::response::Html("<!doctype html><body>"));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let other_url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, other).into_future());
    let submit = "const headers = { authorization: `Bearer ${arguments[1]}`, 'content-type': 'application/json' };
        return fetch(`${arguments[0]}/api/v1/jobs`, { method: 'POST', headers, body: arguments[2] })
            .then((response) => response.status, () => 'blocked')";
    let body = json!({ "sql": script("totals") }).to_string();

    browser.open(&other_url);
    assert_eq!(browser.run(submit, &[&server.url, &server.token, &body]), "blocked");
    assert!(browser.take_errors()[0]["message"].as_str().unwrap().contains("CORS"));
    let from_other_page = server.get("/api/v1/jobs").bearer_auth(&server.token).header("origin", &other_url);
    assert_eq!(from_other_page.send().unwrap().status(), 403);
    assert_eq!(server.json("/api/v1/jobs")["jobs"], json!([]));

    // A link from that page does open the console, where the very same call works.
    browser.run("location.href = arguments[0]", &[&server.url]);
    browser.until_it_shows("main", "Sign in");
    assert_eq!(browser.run(submit, &[&server.url, &server.token, &body]), 201);
}

#[test]
fn a_report_is_read_through_any_server_and_outlives_its_job() {
    let folder = folder();
    let mut owner = server(folder.path(), "a");
    add_events(folder.path(), 0);
    let bounded = script("totals").replace("'source.monitor-interval' = '20 ms', ", "");
    let job = owner.send(Method::POST, "/api/v1/jobs", &json!({ "sql": bounded }));
    let path = format!("/api/v1/jobs/{}", job["id"].as_str().unwrap());
    wait_until("the job has succeeded", || owner.json(&path)["status"] == "succeeded");
    owner.process.kill();

    let other = server(folder.path(), "b");
    let report = other.json(&format!("{path}/report"));
    assert_eq!(report["rows"]["written"], json!({ "totals": 10 }));
    assert_eq!(report["status"]["run"]["status"], "finished");
    assert_eq!(report["stages"][1]["sinks"], json!(["totals"]));
    assert_eq!(other.get(&format!("{path}/report")).send().unwrap().status(), 401);
}

#[test]
fn a_tracked_run_has_a_report_from_its_record() {
    let folder = folder();
    let _worker = Listener::start(folder.path(), "run job.sql --http 127.0.0.1:0", ".leat/job/token");
    let server = server(folder.path(), "a");
    add_events(folder.path(), 0);
    add_events(folder.path(), 1);
    wait_until("there is output", || folder.path().join("out").read_dir().is_ok_and(|files| files.count() > 0));
    let run = json!({ "run": { "state": folder.path().join(".leat/job") } });
    let job = server.send(Method::POST, "/api/v1/jobs", &run);
    let path = format!("/api/v1/jobs/{}/report", job["id"].as_str().unwrap());
    wait_until("the report has the rows", || server.json(&path)["rows"]["read"]["events"] == 20);
    assert_eq!(server.json(&path)["status"]["workers"].as_array().unwrap().len(), 1);
}

#[test]
fn a_restore_in_progress_is_shown() {
    let (folder, browser) = (folder(), Browser::start());
    add_events(folder.path(), 0);
    let mut worker = std::process::Command::new(env!("CARGO_BIN_EXE_leat"));
    worker.args(["run", "job.sql", "--catch-up", "--report", "report.json"]).current_dir(&folder);
    assert!(worker.output().unwrap().status.success());
    // A real restore is over too soon to be seen, so a command hands in a worker's report with one added.
    let path = folder.path().join("report.json");
    let mut report: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    *report.get_mut("restore").unwrap() = json!({ "done": 250_000_000, "size": 1_000_000_000 });
    std::fs::write(path, report.to_string()).unwrap();
    let server = server(folder.path(), "a");
    let command = ["/bin/sh", "-c", "mv report.json \"$LEAT_REPORT\" && exec sleep 600"];
    server.send(Method::PUT, "/api/v1/templates/slow", &json!({ "name": "slow", "command": command }));
    let job = server.send(Method::POST, "/api/v1/jobs", &json!({ "template": "slow" }));

    sign_in(&browser, &server, &format!("/jobs/{}", job["id"].as_str().unwrap()));
    browser.until_it_shows("#restore", "250 MB of 1 GB");
    assert_eq!(browser.run("return document.querySelector('#restore progress').position", &[]), 0.25);
}
