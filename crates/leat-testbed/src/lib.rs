//! Real servers on loopback, and links that fail, for leat's tests. `scripts/install-servers` installs the servers.
//!
//! A server ends when it is dropped, and also when the process that started it is killed. Whatever goes wrong here
//! is a panic, so a missing server fails its test.

// This is all test code.
#![allow(clippy::unwrap_used)]

mod certificates;
pub mod fastavro;
pub mod fuzz;
pub mod kafka;
pub mod minio;
pub mod postgres;
mod process;
mod registry;
mod relay;
mod zookeeper;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use certificates::Certificates;
pub use minio::Minio;
pub use postgres::Postgres;
pub use process::{Port, Process};
pub use registry::Registry;
pub use relay::Relay;
pub use zookeeper::ZooKeeper;

/// Long enough for anything that will happen at all, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A server that keeps its port and its data across restarts.
pub trait Server: Send + Sync {
    /// Where it listens, on 127.0.0.1.
    fn port(&self) -> u16;

    /// Shuts it down in good order.
    fn stop(&mut self);

    /// Ends it as a crash would.
    fn kill(&mut self);

    /// Starts it again, killing it first if it runs, and waits until it serves.
    fn restart(&mut self);
}

/// The full form of a path in the target folder, where the program that runs is too.
pub fn installed(path: &str) -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let found = program.ancestors().map(|folder| folder.join(path)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{path} is not in the target folder; scripts/test installs it"))
}

/// Waits for `condition`, and panics, naming `what`, if it does not come.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
