//! Reads of state across two workers: this process, and this test binary run again.

use std::fs;

use leat::{Handle, Job, Table, ValueState};
use leat_testbed::{Process, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::*;

const SETTINGS: &str = "LEAT_TEST_PEER";
const COUNT: ValueState<u64, u64> = ValueState::AGGREGATE;
const KEYS: u64 = 64;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Settings {
    standbys: usize,
    peer_listens: bool,
    session_timeout: Duration,
}

/// No worker is taken for dead, however busy the machine is.
const STEADY: Settings = Settings { standbys: 0, peer_listens: true, session_timeout: Duration::from_secs(300) };

#[derive(serde::Serialize, serde::Deserialize)]
struct Row {
    key: u64,
}

fn job(folder: &Path, worker: &str, settings: Settings) -> Job {
    let flow = Flow::streaming("counts");
    let rows = flow.read("rows", Table::csv(folder.join("in")).option("source.monitor-interval", "20 ms"));
    let counts = rows.key_by(|row: &Row| row.key).count("counts");
    counts.map(|(key, _)| Row { key }).write("nowhere", Table::new("blackhole"));
    flow.build().unwrap().state(folder.join("state")).configure(|options| {
        (options.threads, options.commit_interval, options.local_dir) = (1, ms(50), Some(folder.join(worker)));
        (options.standbys, options.session_timeout) = (settings.standbys, settings.session_timeout);
    })
}

#[test]
#[ignore = "the tests of routing run it"]
fn peer() {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let settings: Settings = serde_json::from_str(&settings).unwrap();
    let job = job(&std::env::current_dir().unwrap(), "peer", settings);
    if settings.peer_listens { job.http("127.0.0.1:0") } else { job }.start().finished().wait().unwrap();
}

struct Pair {
    here: Handle,
    peer: Process,
    folder: TempDir,
}

impl Pair {
    /// Two workers that have shared out the tasks, and counted each key once.
    fn start(settings: Settings, peer_token: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::create_dir(path.join("in")).unwrap();
        let here = job(&path, "here", settings).http("127.0.0.1:0").start();
        let peer = Process::start(&std::env::current_exe().unwrap(), &path, |command| {
            command.args(["--ignored", "--exact", "routing::peer"]).env(SETTINGS, json!(settings).to_string());
            let inherited = std::env::var("LEAT_TOKEN").ok();
            command.envs(peer_token.or(inherited.as_deref()).map(|token| ("LEAT_TOKEN", token)))
        });
        let pair = Self { here, peer, folder };
        pair.count_to(1);
        wait_until("both workers have tasks", || {
            let tasks = pair.counting_tasks();
            let is_placed =
                |task: &leat::TaskStatus| task.owner == task.intended && task.lags.len() == settings.standbys;
            tasks.iter().all(is_placed) && tasks.iter().any(|task| task.owner != tasks[0].owner)
        });
        pair
    }

    fn counting_tasks(&self) -> Vec<leat::TaskStatus> {
        let tasks = self.here.status().wait().map(|status| status.tasks).unwrap_or_default();
        tasks.into_iter().filter(|task| task.id.starts_with("2.")).collect()
    }

    /// Gives each key one more row, and waits until that is read.
    fn count_to(&self, round: u64) {
        let rows: String = (0..KEYS).map(|key| format!("{key}\n")).collect();
        fs::write(self.folder.path().join(format!("in/{round}.csv")), rows).unwrap();
        let read = || self.here.status().wait().ok()?.rows.read.get("rows").copied();
        wait_until("the rows are committed", || read() == Some(round * KEYS));
    }

    fn until_all_counts_are(&self, count: u64) {
        wait_until("the counts are right", || self.here.range("counts", COUNT, .., 1000).wait().unwrap() == all(count));
    }
}

fn all(count: u64) -> Vec<(u64, u64)> {
    (0..KEYS).map(|key| (key, count)).collect()
}

#[test]
fn a_read_goes_to_the_owner_of_each_key() {
    let pair = Pair::start(STEADY, None);
    pair.count_to(2);
    pair.until_all_counts_are(2);
    for key in 0..=KEYS {
        let reading = pair.here.get_nearest("counts", COUNT, &key).wait().unwrap();
        assert_eq!(reading.value, (key < KEYS).then_some(2));
        assert_eq!(pair.here.get("counts", COUNT, &key).wait().unwrap(), reading.value);
    }
    assert_eq!(pair.here.range("counts", COUNT, 10.., 20).wait().unwrap(), all(2)[10..30]);

    let token = std::env::var("LEAT_TOKEN").or_else(|_| fs::read_to_string(pair.folder.path().join("state/token")));
    let (client, token) = (reqwest::blocking::Client::builder().no_proxy().build().unwrap(), token.unwrap());
    let addresses = pair.here.status().wait().unwrap().addresses;
    assert!(addresses.len() == 2 && addresses.values().any(|it| *it == pair.here.address().unwrap().to_string()));
    for address in addresses.values() {
        let url = format!("http://{address}/api/v1/state");
        let get =
            |state: &str, key: &str| client.get(&url).query(&[("step", "counts"), ("state", state), ("key", key)]);
        let answer = |state: &str, key: &str| get(state, key).bearer_auth(token.trim()).send().unwrap();
        for key in 0..KEYS {
            assert_eq!(
                answer("aggregate", &key.to_string()).json::<Value>().unwrap(),
                json!({"value": 2, "lag": null})
            );
        }
        assert_eq!([answer("aggregate", "one"), answer("other", "1")].map(|answer| answer.status()), [400, 400]);
        assert_eq!(get("aggregate", "1").send().unwrap().status(), 401);
        assert_eq!(client.post(format!("{url}/forwarded")).send().unwrap().status(), 401);
    }
}

#[test]
fn a_standby_answers_with_its_lag_while_the_owner_is_frozen() {
    let mut pair = Pair::start(Settings { standbys: 1, ..STEADY }, None);
    pair.count_to(2);
    pair.until_all_counts_are(2);
    let nearest = || pair.here.range_nearest("counts", COUNT, .., 1000).wait().unwrap();
    wait_until("the copies have caught up", || (nearest().value, nearest().lag) == (all(2), Some(0)));

    pair.peer.signal(libc::SIGSTOP);
    let readings = (0..KEYS).map(|key| pair.here.get_nearest("counts", COUNT, &key).wait().unwrap());
    let (own, copied): (Vec<_>, Vec<_>) = readings.partition(|reading| reading.lag.is_none());
    assert!(!own.is_empty() && !copied.is_empty());
    assert!(own.iter().chain(&copied).all(|reading| reading.value == Some(2)));
}

#[test]
fn a_read_outlasts_a_frozen_or_killed_owner() {
    for signal in [libc::SIGSTOP, libc::SIGKILL] {
        let mut pair = Pair::start(Settings { session_timeout: Duration::from_secs(3), ..STEADY }, None);
        pair.until_all_counts_are(1);
        pair.peer.signal(signal);
        assert_eq!(pair.here.range("counts", COUNT, .., 1000).wait().unwrap(), all(1));
    }
}

#[test]
fn an_owner_out_of_reach_is_an_error_and_never_a_stale_copy() {
    let pair = Pair::start(Settings { standbys: 1, peer_listens: false, ..STEADY }, None);
    assert_says(pair.here.range("counts", COUNT, .., 1000).wait(), &["is at worker", "Job::http"]);
    let pair = Pair::start(STEADY, Some("another"));
    assert_says(pair.here.range("counts", COUNT, .., 1000).wait(), &["127.0.0.1", "LEAT_TOKEN"]);
}
