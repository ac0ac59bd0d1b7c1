//! Tokens, refusals, and what a server checks as it starts.

use reqwest::Method;
use serde_json::{Value, json};

use crate::node::send;
use crate::team::{COPYING, FOLLOWING, Team};

on_both_databases!(a_bad_request_gets_a_4xx_that_says_why, a_newer_schema_is_refused);

#[test]
fn every_documented_call_but_the_health_check_needs_the_token() {
    let team = Team::on_sqlite();
    let server = team.server("a", "");
    let (_, document) = send(server.client.get(format!("{}/openapi.json", server.url))).unwrap();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() >= 10);
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys() {
            let call =
                || server.client.request(method.to_uppercase().parse().unwrap(), format!("{}{path}", server.url));
            let expected = if path == "/healthz" { 200 } else { 401 };
            for request in [call(), call().bearer_auth("wrong")] {
                assert_eq!(send(request).unwrap().0, expected, "{method} {path}");
            }
        }
    }
    let from_another_page = server.request(Method::POST, "jobs").header("origin", "http://localhost:1");
    assert_eq!(send(from_another_page.json(&json!({"sql": "SELECT 1"}))).unwrap().0, 403);
    assert_eq!(server.jobs("").len(), 0);
}

fn a_bad_request_gets_a_4xx_that_says_why(team: Team) {
    let server = team.server("a", "");
    let get = |path| server.request(Method::GET, path);
    let submit = |body: Value| server.request(Method::POST, "jobs").json(&body);
    let refusals = [
        (get("jobs/0123456789abcdef"), 404, "no job"),
        (get("jobs/%00/logs"), 404, "no job"),
        (get("jobs/%ff"), 400, "UTF-8"),
        (get("jobs?limit=1001"), 400, "from 1 to 1000"),
        (get("jobs?status=done"), 400, "`succeeded`"),
        (get("templates?cursor=%00"), 400, "`cursor`"),
        (get("nothing"), 404, "nothing at this path"),
        (server.request(Method::DELETE, "jobs"), 405, "method"),
        (server.request(Method::DELETE, "templates/none"), 404, "no template"),
        (server.request(Method::PUT, "templates/t").json(&json!({"command": []})), 422, "absolute path"),
        (server.request(Method::POST, "jobs").body("{}"), 415, "Content-Type"),
        (submit(json!({})).body("{"), 400, "line 1"),
        (submit(json!({})), 422, "exactly one of"),
        (submit(json!({"command": ["/bin/true"]})), 422, "unknown field `command`"),
        (submit(json!({"sql": COPYING.replace(FOLLOWING, "").replace("'in'", "'-'")})), 422, "no standard input"),
        (submit(json!({"template": "none"})), 404, "no template 'none'"),
        (submit(json!({"sql": "SELECT 1", "name": "a\0b"})), 422, "control characters"),
        (submit(json!({"sql": "SELECT 1", "idempotency_key": ""})), 422, "from 1 to 200"),
        (submit(json!({"sql": " ".repeat(1 << 20)})), 413, "at most 1048576 bytes"),
    ];
    for (request, status, words) in refusals {
        let (answered, body) = send(request).unwrap();
        assert!(answered == status && body["error"]["message"].as_str().unwrap().contains(words), "{answered} {body}");
    }
    let error = json!({"code": "invalid_script", "message": "unknown column `b`", "line": 2, "column": 3});
    assert_eq!(server.post("jobs", &json!({"sql": "SELECT 1,\n  b"})), (422, json!({"error": error})));
    assert_eq!(server.jobs("").len(), 0);

    let id = server.submit(json!({"sql": "SELECT '\0' AS nul", "name": "../<b>é</b>"}));
    assert_eq!(server.ends(&id, "succeeded", "")["name"], "../<b>é</b>");
    assert_eq!(server.get(&format!("jobs/{id}/definition")), json!({"sql": "SELECT '\0' AS nul"}));
}

fn a_newer_schema_is_refused(team: Team) {
    let _server = team.server("a", "");
    let refusal = |folder| {
        let output = team.leat(&["server", "--listen", "127.0.0.1:0", "--data-dir", folder, "--db", &team.url()]);
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal("a").contains("another server uses"));
    team.sql("INSERT INTO leat_server_migrations VALUES (99)");
    assert!(refusal("b").contains("upgrade leat"));
}
