//! `leat job`, against a server that was given nothing but a port.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use leat_testbed::{Port, Process};
use serde_json::{Value, json};

use crate::node::Api;
use crate::team::{LEAT, Team};

#[test]
fn a_user_submits_watches_and_cancels_jobs() {
    let (team, port) = (Team::on_sqlite(), Port::reserve());
    let api = Api::at(port.number);
    let listen = ["server", "--listen", &format!("127.0.0.1:{}", port.number)];
    let mut server = Process::start(Path::new(LEAT), &team.path(""), |command| command.args(listen));
    server.await_ready(|| api.is_healthy());
    for secret in ["token", "jobs.db"] {
        assert_eq!(team.path(".leat/.server").join(secret).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let job = |arguments: &str, code: i32| {
        let output =
            team.command().arg("job").args(arguments.split(' ')).args(["--server", &api.url]).output().unwrap();
        let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}: {err}");
        if code == 0 { out } else { err }.trim_end().to_owned()
    };
    let json = |arguments: &str| job(arguments, 0).parse::<Value>().unwrap();

    team.write("answer.sql", "\u{feff}SELECT 6 * 7 AS answer");
    let id = job("submit answer.sql --key k", 0);
    assert!(job(&format!("logs -f {id}"), 0).starts_with("{\"answer\":42}\n"));
    assert_eq!(json(&format!("show {id} --json"))["status"], "succeeded");
    assert_eq!(job("submit answer.sql --key k --wait", 0), id);
    team.write("wrong.sql", "SELECT\n  nothing");
    assert_eq!(job("submit wrong.sql", 2), "error: wrong.sql, line 2, column 3: unknown column `nothing`");

    let nap = json!({"command": ["/bin/sleep", "{{seconds}}"], "parameters": [{"name": "seconds", "type": "integer"}]});
    team.write("nap.json", &nap.to_string());
    job("template put nap nap.json", 0);
    assert!(job("template list", 0).ends_with("nap   command  seconds"));
    assert!(job("submit --template nap", 2).contains("`seconds`: it needs a value"));
    let napping = job("submit --template nap -p seconds=1000", 0);
    job("template delete nap", 0);
    assert!(job(&format!("cancel {napping}"), 0).starts_with("cancel"));
    assert!(job(&format!("wait {napping}"), 1).contains("cancelled on request"));
    assert!(job(&format!("show {napping}"), 0).contains("template   nap\n"));

    let names = |list: Value| list.as_array().unwrap().iter().map(|job| job["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(json("list --json")), ["nap", "answer"]);
    assert_eq!(names(json("list --json --status succeeded")), ["answer"]);
    assert!(job("list", 0).lines().nth(2).unwrap().starts_with(&format!("{id}  succeeded")));
    assert!(job("show ../templates", 2).contains("there is no job"));
    let wrong_token = team.leat(&["job", "list", "--server", &api.url]);
    assert!(String::from_utf8(wrong_token.stderr).unwrap().contains("refuses the token"));
    server.stop(libc::SIGTERM);
    assert!(job("list", 1).contains("Connection refused"));
}
