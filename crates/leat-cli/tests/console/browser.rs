//! A headless Chromium, driven over WebDriver.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use leat_testbed::{Port, Process};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);
/// The key of an element's id in WebDriver's answers.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1400",
];

pub struct Browser {
    client: Client,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (profile, port) = (TempDir::new().unwrap(), Port::reserve());
        let mut driver = Process::start(Path::new("chromedriver"), profile.path(), |command| {
            command.arg(format!("--port={}", port.number)).env("TMPDIR", profile.path())
        });
        let (client, root) = (crate::harness::client(), format!("http://127.0.0.1:{}", port.number));
        driver.await_ready(|| client.get(format!("{root}/status")).send().is_ok());

        let mut flags = FLAGS.to_vec();
        // Chromium does not start as root with its sandbox.
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let request =
            client.post(format!("{root}/session")).json(&json!({ "capabilities": { "alwaysMatch": wanted } }));
        let answer: Value = request.send().unwrap().json().unwrap();
        let id = answer["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("Chromium did not start: {answer}"));
        Self { client, session: format!("{root}/session/{id}"), _driver: driver, _profile: profile }
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({ "url": url })).unwrap();
    }

    /// Runs the body of a function in the page, and awaits its result.
    pub fn run(&self, script: &str, arguments: &[&str]) -> Value {
        self.post("execute/sync", json!({ "script": script, "args": arguments })).unwrap()
    }

    /// The text of all that matches and is in view.
    pub fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility()).map((element) => element.innerText).join('\\n')";
        self.run(script, &[selector]).as_str().unwrap().to_owned()
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.run("return document.querySelectorAll(arguments[0]).length", &[selector]).as_u64().unwrap()
    }

    #[track_caller]
    pub fn until_it_shows(&self, selector: &str, words: &str) {
        self.until(&format!("{selector} shows {words:?}"), || self.text(selector).contains(words));
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let started = Instant::now();
        while !condition() {
            self.assert_no_errors();
            assert!(started.elapsed() < PATIENCE, "waited in vain until {what}. The page:\n{}", self.text("body"));
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Clicks the button or link that is in view and starts with these words.
    #[track_caller]
    pub fn click(&self, words: &str) {
        let script = "return [...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a')]
            .find((element) => element.checkVisibility() && element.innerText.startsWith(arguments[0]))";
        self.until(&format!("{words:?} can be clicked"), || {
            self.act(&self.run(script, &[words]), "click", json!({})).is_some()
        });
    }

    /// Replaces what a field has, by keystrokes.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let script = "return [...document.querySelectorAll(arguments[0])].find((element) => element.checkVisibility())";
        self.until(&format!("{selector} can be filled"), || {
            let field = self.run(script, &[selector]);
            self.act(&field, "clear", json!({}))
                .and_then(|_| self.act(&field, "value", json!({ "text": text })))
                .is_some()
        });
    }

    /// The errors of scripts, and what the page's policy has blocked, since the last call.
    pub fn take_errors(&self) -> Vec<Value> {
        let log = self.post("se/log", json!({ "type": "browser" })).unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }

    #[track_caller]
    pub fn assert_no_errors(&self) {
        assert_eq!(self.take_errors().first(), None);
    }

    fn act(&self, element: &Value, action: &str, body: Value) -> Option<Value> {
        self.post(&format!("element/{}/{action}", element[ELEMENT].as_str()?), body).ok()
    }

    fn post(&self, command: &str, body: Value) -> Result<Value, Value> {
        let response = self.client.post(format!("{}/{command}", self.session)).json(&body).send().unwrap();
        let (is_done, mut answer) = (response.status().is_success(), response.json::<Value>().unwrap());
        if is_done { Ok(answer["value"].take()) } else { Err(answer) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.client.delete(&self.session).send().ok();
    }
}
