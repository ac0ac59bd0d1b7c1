//! Runs the examples, which `cargo test` builds beside this binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;

use crate::*;

/// A folder whose subfolder `table` holds these lines.
fn folder_with(table: &str, lines: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join(table)).unwrap();
    std::fs::write(folder.path().join(table).join("part.json"), format!("{lines}\n")).unwrap();
    folder
}

fn example(name: &str, folder: &Path) -> Command {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "the examples are not built; run `cargo build --examples`, or all of the crate's tests");
    let mut command = Command::new(path);
    command.current_dir(folder);
    command
}

/// The sorted lines that a command prints, which must succeed.
fn printed(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    sorted(String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect())
}

#[test]
fn word_count_ends_and_has_the_commands_of_leat() {
    let folder = folder_with("lines", "{\"text\": \"To be or\"}\n{\"text\": \"to\"}");
    let command = |arguments: &[&str]| printed(example("word_count", folder.path()).args(arguments)).concat();
    assert!(command(&["explain"]).contains("flat_map, key_by"));
    // The hook has run, and is not committed.
    assert!(!example("word_count", folder.path()).arg("run").env("LEAT_KILL_AT", "stored").status().unwrap().success());
    command(&["run", "--threads", "3"]);
    let counts =
        [("be", 1), ("or", 1), ("to", 2)].map(|(word, count)| format!(r#"{{"word":"{word}","count":{count}}}"#));
    assert_eq!(lines_in(&folder.path().join("counts")), counts);
    assert!(command(&["status"]).contains("of word_count is finished"));
}

#[test]
fn sessions_pass_through_sql() {
    let clicks =
        [("ann", "shop/a", "09:00"), ("bot-1", "x", "09:00"), ("ann", "help", "09:20"), ("ann", "shop", "11:00")];
    let clicks =
        clicks.map(|(user, url, at)| format!(r#"{{"user":"{user}","url":"/{url}","at":"2026-03-01 {at}:00"}}"#));
    assert_eq!(
        printed(&mut example("sessions", folder_with("clicks", &clicks.join("\n")).path())),
        [
            r#""ann" from 2026-03-01 09:00:00.000: 2 clicks in 2 sections"#,
            r#""ann" from 2026-03-01 11:00:00.000: 1 clicks in 1 sections"#,
        ]
    );
}

#[test]
fn a_custom_source_ends() {
    let sum = |digit: u64| format!("+I[{digit}, {}]", (digit..1_000_000).step_by(10).sum::<u64>());
    assert_eq!(
        printed(&mut example("custom_source", tempfile::tempdir().unwrap().path())),
        Vec::from_iter((0..10).map(sum))
    );
}

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn the_fraud_service_serves_its_state_and_writes_alerts() {
    let folder = folder_with("limits", r#"{"card": "A", "limit": 100}"#);
    let mut service = Service(example("fraud", folder.path()).stdout(Stdio::piped()).spawn().unwrap());
    let address = BufReader::new(service.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let request = |line: &str, body: &str| {
        let (mut connection, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        let headers = format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        write!(connection, "{line} HTTP/1.1\r\nHost: {address}\r\n{headers}\r\n\r\n{body}").unwrap();
        connection.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 20"), "{reply}");
        reply.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    for (card, amount, at) in [("A", 60, 0), ("B", 500, 0), ("A", 70, 1000), ("A", 5, 4_000_000)] {
        request("POST /payments", &format!(r#"{{"card": "{card}", "amount": {amount}, "at": {at}}}"#));
    }
    let started = Instant::now();
    while request("GET /spent/A", "") != "5" {
        assert!(started.elapsed() < PATIENCE, "the first hour's payments were never forgotten");
        std::thread::sleep(ms(10));
    }
    request("POST /drain", "");
    assert!(service.0.wait().unwrap().success());
    assert_eq!(lines_in(&folder.path().join("alerts")), [r#"{"card":"A","spent":130,"risk":13}"#]);
}
