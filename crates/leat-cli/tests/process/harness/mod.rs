//! A folder to work in, and the `leat` command in it.

mod output;
pub mod packing;
mod process;
pub mod sql;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use output::{fold, json_rows, values};
pub use process::{Exit, Process};

pub const NONE: [&str; 0] = [];
/// Runs the job with frequent commits.
pub const RUN: &str = "run job.sql --commit-interval 20ms";
pub const CATCH_UP: &str = "run job.sql --catch-up";
/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns whether `condition` came true before patience ran out.
pub fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep((started.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
    true
}

/// A temporary folder with a script, `job.sql`, and a folder for its input, `in`.
pub struct Sandbox {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Sandbox {
    pub fn new(script: &str) -> Self {
        let sandbox = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        sandbox.write("job.sql", script);
        fs::create_dir(sandbox.path("in")).unwrap();
        sandbox
    }

    /// Sets environment variables for every command.
    pub fn with_variables(self, variables: Vec<(&'static str, String)>) -> Self {
        Self { variables, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file = OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(contents.as_ref()).unwrap();
    }

    /// `leat` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leat"));
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        // No test may reach the account of whoever runs it.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn leat(&self, arguments: &str) -> Exit {
        self.start(arguments).wait()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Exit {
        self.leat(arguments).code(0)
    }

    /// Runs a script, and shows its result as CSV.
    #[track_caller]
    pub fn query(&self, script: &str) -> Exit {
        Process::start(self.command("run --format csv -e").arg(script)).wait()
    }

    /// Runs `leat` with 60 s of processor time, 64 open files and 1.5 GB of writable memory, of which the planner's stack takes 256 MiB.
    #[track_caller]
    pub fn capped(&self, arguments: &[&str]) -> Exit {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            "ulimit -t 60 && ulimit -n 64 && ulimit -d 1500000 && exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_leat"),
        ]);
        Process::start(shell.args(arguments).current_dir(self.path(""))).wait()
    }

    /// Runs `leat` until it kills itself at a step, or ends.
    #[track_caller]
    pub fn kill_at(&self, step: &str, arguments: &str) -> Exit {
        Process::start(self.command(arguments).env("LEAT_KILL_AT", step)).wait()
    }

    /// The output of `status --json`; null before the first run.
    pub fn status(&self) -> Value {
        let exit = self.leat("status job.sql --json");
        if exit.status.code() == Some(2) { Value::Null } else { serde_json::from_str(&exit.code(0).stdout).unwrap() }
    }

    pub fn run_id(&self) -> String {
        self.status()["run"]["id"].as_str().unwrap().to_owned()
    }

    /// The number of input rows that are committed.
    pub fn rows_read(&self) -> u64 {
        self.status()["rows"]["read"].as_object().map_or(0, |read| read.values().filter_map(Value::as_u64).sum())
    }

    pub fn rejects(&self) -> Vec<Value> {
        self.ok("rejects job.sql --json").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn await_read(&self, worker: &mut Process, rows: u64) {
        worker.until(|| self.rows_read() >= rows);
        assert_eq!(self.rows_read(), rows);
    }

    /// Waits for as many rows in `out` as are expected, and compares them.
    #[track_caller]
    pub fn await_rows(&self, worker: &mut Process, expected: &[&str]) {
        worker.until(|| self.rows("out").len() >= expected.len());
        assert_eq!(self.rows("out"), expected);
    }
}
