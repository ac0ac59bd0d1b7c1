//! A `leat` process that listens, and a job for it.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use leat_testbed::Process;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;

/// It makes an element, and runs a script, wherever it is taken for markup.
pub const MARKUP: &str = "<img src=x class=planted onerror=alert(1)>";

pub fn client() -> Client {
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap());
    CLIENT.clone()
}

/// A folder with a folder `in`, and a job, `job.sql`, that follows it.
pub fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    fs::write(folder.path().join("job.sql"), script("totals")).unwrap();
    folder
}

/// Sums `in` by the minute.
pub fn script(sink: &str) -> String {
    format!(
        "CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH (
  'connector' = 'filesystem', 'path' = 'in', 'format' = 'json',
  'source.monitor-interval' = '20 ms', 'json.ignore-parse-errors' = 'true');
CREATE TABLE `{sink}` WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json') AS
SELECT k, SUM(v) AS total FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end, k;"
    )
}

pub fn append(folder: &Path, text: &str) {
    let mut file = OpenOptions::new().create(true).append(true).open(folder.join("in/events.json")).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

/// Adds an event for each of ten keys, at this minute past noon.
pub fn add_events(folder: &Path, minute: u32) {
    let line = |key| format!("{{\"k\":\"k{key}\",\"v\":1,\"ts\":\"2024-05-01 12:{minute:02}:00\"}}\n");
    append(folder, &(0..10).map(line).collect::<String>());
}

pub struct Listener {
    pub process: Process,
    /// Such as `http://127.0.0.1:1234`.
    pub url: String,
    pub token: String,
}

impl Listener {
    /// Runs `leat` in `folder`, and waits until it says where it listens.
    pub fn start(folder: &Path, arguments: &str, token_file: &str) -> Self {
        let arguments: Vec<_> = arguments.split_whitespace().collect();
        Self::start_by(folder, token_file, Path::new(env!("CARGO_BIN_EXE_leat")), &arguments)
    }

    pub fn start_by(folder: &Path, token_file: &str, program: &Path, arguments: &[&str]) -> Self {
        let earlier = fs::read(folder.join("log")).map_or(0, |log| log.len());
        let mut process = Process::start(program, folder, |command| command.args(arguments));
        let url = || {
            let log = fs::read_to_string(folder.join("log")).unwrap();
            let rest = log[earlier..].split_once("http://127.0.0.1:")?.1;
            Some(format!("http://127.0.0.1:{}", &rest[..rest.find(|letter: char| !letter.is_ascii_digit())?]))
        };
        process.await_ready(|| url().is_some());
        let token = fs::read_to_string(folder.join(token_file)).unwrap().trim().to_owned();
        Self { process, url: url().unwrap(), token }
    }

    /// A request without the token.
    pub fn get(&self, path: &str) -> RequestBuilder {
        client().get(format!("{}{path}", self.url))
    }

    pub fn json(&self, path: &str) -> Value {
        self.get(path).bearer_auth(&self.token).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    pub fn send(&self, method: reqwest::Method, path: &str, body: &Value) -> Value {
        let request = client().request(method, format!("{}{path}", self.url)).bearer_auth(&self.token).json(body);
        let response = request.send().unwrap();
        assert!(response.status().is_success(), "{}", response.text().unwrap());
        response.json().unwrap()
    }
}
