//! A coordinator of any kind, and the helpers that the tests share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use leat_coordinator::{Change, Coordinator, Sqlite, Version, Watch, Write, connect};
use leat_core::{Error, ErrorKind, Result};
use leat_testbed::{Postgres, Process, Relay, Server, ZooKeeper, postgres, wait_until};
use parking_lot::Mutex;
use tempfile::TempDir;

/// For tests in which nothing should time out, even on a loaded machine.
pub const LONG: Duration = Duration::from_secs(60);
/// For tests that wait for a timeout.
pub const SHORT: Duration = Duration::from_secs(2);
const ADDRESS: &str = "LEAT_TEST_COORDINATOR";

pub type Handle = Box<dyn Coordinator>;

pub enum Site {
    Folder(TempDir),
    Server(Box<dyn Server>, fn(u16) -> String),
}

impl Site {
    pub fn sqlite() -> Self {
        Self::Folder(tempfile::tempdir().unwrap())
    }

    pub fn postgres() -> Self {
        Self::Server(Box::new(Postgres::start()), postgres::url)
    }

    pub fn zookeeper() -> Self {
        let server = ZooKeeper::start_with("maxSessionTimeout=60000");
        Self::Server(Box::new(server), |port| format!("zk://user:secret@127.0.0.1:{port}/jobs/orders"))
    }

    pub fn address(&self) -> String {
        match self {
            Self::Folder(folder) => folder.path().display().to_string(),
            Self::Server(server, url) => url(server.port()),
        }
    }

    pub fn open(&self) -> Handle {
        open(&self.address(), LONG)
    }

    pub fn open_through_relay(&self, timeout: Duration) -> (Handle, Relay) {
        let Self::Server(server, url) = self else { panic!("a folder has no link") };
        let relay = Relay::start(server.port());
        (open(&url(relay.port()), timeout), relay)
    }

    pub fn server(&mut self) -> &mut dyn Server {
        let Self::Server(server, _) = self else { panic!("a folder has no server") };
        server.as_mut()
    }
}

pub fn open(address: &str, timeout: Duration) -> Handle {
    eventually(|| match address.contains("://") {
        true => connect(address, timeout),
        false => Sqlite::open(Path::new(address), timeout).map(|sqlite| Box::new(sqlite) as Handle),
    })
}

/// Tries until the coordinator is available. Any other error fails the test.
#[track_caller]
pub fn eventually<T>(mut call: impl FnMut() -> Result<T>) -> T {
    let mut result = None;
    wait_until("the coordinator is available", || {
        result = call().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}")).ok();
        result.is_some()
    });
    result.unwrap()
}

/// Asserts that a call failed in this way, and returns the error.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.err().expect("the call should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    error
}

pub fn put(key: &str, expected: Option<Version>, value: &str) -> Change {
    Change { key: key.into(), expected, write: Write::Put(value.into()) }
}

pub fn delete(key: &str, expected: Option<Version>) -> Change {
    Change { key: key.into(), expected, write: Write::Delete }
}

pub fn keep(key: &str, expected: Option<Version>) -> Change {
    Change { key: key.into(), expected, write: Write::Keep }
}

/// Makes a swap that must succeed.
#[track_caller]
pub fn commit(handle: &Handle, changes: &[Change]) -> Option<Version> {
    Some(handle.swap(changes).unwrap().expect("no conflict"))
}

pub fn values(handle: &Handle, prefix: &str) -> Vec<String> {
    eventually(|| handle.read(prefix)).into_iter().map(|record| record.value).collect()
}

/// Text that compresses to no less than half.
pub fn noise(len: usize) -> String {
    use rand::{RngExt, SeedableRng};
    rand::rngs::StdRng::seed_from_u64(1).sample_iter(rand::distr::Alphanumeric).take(len).map(char::from).collect()
}

/// Knows only what it saw when it was last notified, so it misses whatever a watch does.
pub struct Observer {
    seen: Arc<Mutex<(Vec<String>, Vec<String>)>>,
    notifications: Arc<AtomicUsize>,
    _watch: Watch,
}

impl Observer {
    pub fn start(handle: Handle) -> Self {
        let (handle, seen, notifications) =
            (Arc::new(handle), Arc::<Mutex<_>>::default(), Arc::<AtomicUsize>::default());
        let (looker, view, count) = (handle.clone(), seen.clone(), notifications.clone());
        let look = Arc::new(move || {
            let mut view = view.lock();
            count.fetch_add(1, SeqCst);
            if let (Ok(records), Ok(members)) = (looker.read(""), looker.members()) {
                *view = (records.into_iter().map(|record| record.value).collect(), members);
            }
        });
        let watch = handle.watch(look.clone());
        look();
        Self { seen, notifications, _watch: watch }
    }

    #[track_caller]
    pub fn await_values(&self, values: &[&str]) {
        wait_until(&format!("a watch tells of the values {values:?}"), || self.seen.lock().0 == values);
    }

    #[track_caller]
    pub fn await_members(&self, members: &[&str]) {
        wait_until(&format!("a watch tells of the members {members:?}"), || self.seen.lock().1 == members);
    }

    pub fn notifications(&self) -> usize {
        self.notifications.load(SeqCst)
    }
}

/// A process that joins as `worker`, with a [`SHORT`] timeout.
pub struct Worker {
    pub process: Process,
    _folder: TempDir,
}

impl Worker {
    pub fn start(address: &str, variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = Process::start(&std::env::current_exe().unwrap(), folder.path(), |command| {
            let arguments = ["--ignored", "--exact", "--nocapture", "site::worker_process"];
            command.args(arguments).env(ADDRESS, address).envs(variables.iter().copied())
        });
        process.await_ready(|| folder.path().join("joined").exists());
        Self { process, _folder: folder }
    }
}

/// With `KEEP_WRITING` set, it writes `busy` as fast as it can.
#[test]
#[ignore = "the body of a process that other tests start"]
fn worker_process() {
    let Ok(address) = std::env::var(ADDRESS) else { return };
    let handle = open(&address, SHORT);
    let _membership = eventually(|| handle.join("worker"));
    std::fs::write("joined", "").unwrap();
    while std::env::var_os("KEEP_WRITING").is_none() {
        std::thread::park();
    }
    let value = noise(200_000);
    loop {
        eventually(|| handle.swap(&[put("busy", handle.read("busy")?.pop().map(|record| record.version), &value)]));
    }
}
