//! One server process, and calls to its API.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leat_testbed::{Port, Process, wait_until};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::team::{LEAT, Team};

pub const TOKEN: &str = "test-token";

pub struct Node {
    pub id: String,
    pub api: Api,
    process: Process,
    launch: Launch,
}

struct Launch {
    folder: PathBuf,
    flags: String,
    variables: Vec<(&'static str, String)>,
    port: Port,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub client: Client,
}

impl Launch {
    fn start(&self, api: &Api) -> Process {
        let mut process = Process::start(Path::new(LEAT), &self.folder, |command| {
            command.args(["server", "--listen", &format!("127.0.0.1:{}", self.port.number), "--data-dir"]);
            command.arg(&self.folder).args(self.flags.split_whitespace()).current_dir(self.folder.parent().unwrap());
            command.envs(self.variables.iter().cloned())
        });
        process.await_ready(|| api.is_healthy());
        process
    }
}

impl Node {
    pub fn start(team: &Team, name: &str, flags: &str, variables: Vec<(&'static str, String)>) -> Self {
        let variables = [vec![("LEAT_DB", team.url()), ("LEAT_TOKEN", TOKEN.to_owned())], variables].concat();
        let launch = Launch { folder: team.path(name), flags: flags.to_owned(), variables, port: Port::reserve() };
        std::fs::create_dir_all(&launch.folder).unwrap();
        let api = Api::at(launch.port.number);
        let process = launch.start(&api);
        Self { id: team.lines(&format!("{name}/id")).concat(), api, process, launch }
    }

    /// Sends a signal to the server alone, and waits for its end.
    pub fn stop(&mut self, signal: i32) {
        self.process.stop(signal);
    }

    pub fn start_again(&mut self) {
        self.process = self.launch.start(&self.api);
    }

    pub fn freeze(&mut self, team: &Team) {
        // A process that is frozen in the middle of a write would keep every other out of SQLite.
        let _lock = team.lock_sqlite();
        self.freeze_now();
    }

    pub fn freeze_now(&mut self) {
        self.process.signal(libc::SIGSTOP);
        let threads = || std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap().flatten();
        let status = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("status")).ok();
        wait_until("it is frozen", || threads().filter_map(status).all(|status| status.contains("(stopped)")));
    }

    pub fn thaw(&mut self) {
        self.process.signal(libc::SIGCONT);
    }

    pub fn log(&self) -> String {
        self.process.log()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of server {}:\n{}", self.id, self.log());
        }
    }
}

impl std::ops::Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// The status and the JSON body, or `None` if the server did not answer.
pub fn send(request: RequestBuilder) -> Option<(u16, Value)> {
    let response = request.send().ok()?;
    Some((response.status().as_u16(), response.text().ok()?.parse().unwrap_or_default()))
}

impl Api {
    pub fn at(port: u16) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap();
        Self { url: format!("http://127.0.0.1:{port}"), client }
    }

    pub fn is_healthy(&self) -> bool {
        send(self.client.get(format!("{}/healthz", self.url))).is_some_and(|(status, _)| status == 200)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1/{path}", self.url)).bearer_auth(TOKEN)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = send(self.request(Method::GET, path)).unwrap();
        assert_eq!(status, 200, "{body}");
        body
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        send(self.request(Method::POST, path).json(body)).unwrap()
    }

    #[track_caller]
    pub fn put_template(&self, name: &str, template: Value) {
        let (status, body) = send(self.request(Method::PUT, &format!("templates/{name}")).json(&template)).unwrap();
        assert_eq!(status, 200, "{body}");
    }

    /// Returns the new job's id.
    #[track_caller]
    pub fn submit(&self, submission: Value) -> String {
        let (status, job) = self.post("jobs", &submission);
        assert_eq!(status, 201, "{job}");
        job["id"].as_str().unwrap().to_owned()
    }

    /// Registers a shell script, and returns the submission that runs it.
    pub fn script(&self, script: &str) -> Value {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("script-{}", COUNT.fetch_add(1, Relaxed));
        self.put_template(&name, json!({"command": ["/bin/sh", "-c", script]}));
        json!({"template": name})
    }

    pub fn shell(&self, script: &str) -> String {
        self.submit(self.script(script))
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.get(&format!("jobs/{id}"))
    }

    /// Every job that a query lists, page by page.
    pub fn jobs(&self, query: &str) -> Vec<Value> {
        let (mut jobs, mut cursor) = (Vec::new(), json!(i64::MAX));
        while !cursor.is_null() {
            let page = self.get(&format!("jobs?{query}&cursor={cursor}"));
            jobs.extend_from_slice(page["jobs"].as_array().unwrap());
            cursor = page["next"].clone();
        }
        jobs
    }

    pub fn await_idle(&self) {
        let is_empty = |status| self.get(&format!("jobs?status={status}&limit=1"))["jobs"] == json!([]);
        wait_until("all jobs have ended", || ["queued", "started", "cancelling"].into_iter().all(is_empty));
    }

    /// Returns the status that the server answers with.
    #[track_caller]
    pub fn cancel(&self, id: &str) -> Value {
        let (status, job) = self.post(&format!("jobs/{id}/cancel"), &Value::Null);
        assert_eq!(status, 200, "{job}");
        job["status"].clone()
    }

    /// Waits for the job's end, and checks its status and that its reason has these words.
    #[track_caller]
    pub fn ends(&self, id: &str, status: &str, reason: &str) -> Value {
        wait_until("the job has ended", || !self.job(id)["finished_at"].is_null());
        let job = self.job(id);
        assert!(job["status"] == status && job["reason"].as_str().unwrap_or_default().contains(reason), "{job:#}");
        job
    }

    #[track_caller]
    pub fn await_attempt(&self, id: &str, number: usize) -> Value {
        wait_until("the attempt starts", || self.job(id)["attempts"].as_array().unwrap().len() >= number);
        self.job(id)["attempts"][number - 1].clone()
    }

    pub fn logs(&self, id: &str) -> String {
        let (mut text, mut cursor) = (String::new(), json!(0));
        loop {
            let page = self.get(&format!("jobs/{id}/logs?cursor={cursor}"));
            text += page["text"].as_str().unwrap();
            if page["more"] == false {
                return text;
            }
            cursor = page["next"].clone();
        }
    }

    /// The sum of the samples that start with `leat_server_` and then `name`.
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.client.get(format!("{}/metrics", self.url)).bearer_auth(TOKEN).send().unwrap().text().unwrap();
        let samples = text.lines().filter(|line| line.starts_with(&format!("leat_server_{name}")));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|a, b| a + b).unwrap()
    }
}
