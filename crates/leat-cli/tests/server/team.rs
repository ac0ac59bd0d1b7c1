//! A database, and a working folder that its servers and their jobs share.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Duration;

use leat_testbed::{Postgres, Server, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::node::{Node, TOKEN};

pub const LEAT: &str = env!("CARGO_BIN_EXE_leat");

/// Follows `in/rows.json`, so a row that is lost or repeated shows in `out`.
pub const COPYING: &str = "
    CREATE TABLE rows_in (n INT)
    WITH ('source.monitor-interval' = '50 ms', 'connector' = 'filesystem', 'path' = 'in', 'format' = 'json');
    CREATE TABLE copies WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json') AS
    SELECT n FROM rows_in;";
/// Without this, it ends.
pub const FOLLOWING: &str = "'source.monitor-interval' = '50 ms',";

pub struct Team {
    folder: TempDir,
    pub postgres: Option<Postgres>,
}

impl Team {
    pub fn on_sqlite() -> Self {
        let team = Self { folder: TempDir::new().unwrap(), postgres: None };
        fs::create_dir(team.path("in")).unwrap();
        team
    }

    pub fn on_postgres() -> Self {
        Self { postgres: Some(Postgres::start()), ..Self::on_sqlite() }
    }

    pub fn url(&self) -> String {
        self.postgres.as_ref().map_or_else(|| format!("sqlite://{}", self.path("jobs.db").display()), Postgres::url)
    }

    /// Starts a server whose data folder is `name`. The flags are split at spaces.
    pub fn server(&self, name: &str, flags: &str) -> Node {
        Node::start(self, name, flags, Vec::new())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// The lines of a file, which may not exist yet.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Waits until jobs have written `count` process ids to the file `pids`.
    pub fn pids(&self, count: usize) -> Vec<String> {
        wait_until("the jobs run", || self.lines("pids").len() == count);
        self.lines("pids")
    }

    /// Runs `leat`, with the servers' token.
    pub fn leat(&self, arguments: &[&str]) -> Output {
        self.command().env("LEAT_TOKEN", TOKEN).args(arguments).output().unwrap()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(LEAT);
        command.env_clear().current_dir(self.path(""));
        command
    }

    /// Gives [`COPYING`] the next hundred rows.
    pub fn feed(&self) {
        let start = self.lines("in/rows.json").len();
        let rows: String = (start..start + 100).map(|n| format!("{{\"n\":{n}}}\n")).collect();
        let mut file = OpenOptions::new().create(true).append(true).open(self.path("in/rows.json")).unwrap();
        file.write_all(rows.as_bytes()).unwrap();
    }

    /// Waits for the rows that were fed, and checks that each is there once.
    #[track_caller]
    pub fn await_output(&self) {
        let fed = self.lines("in/rows.json").len() as u64;
        let output = || {
            let names = fs::read_dir(self.path("out")).into_iter().flatten().map(|file| file.unwrap().file_name());
            let parts = names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with("part-"));
            let rows = parts.flat_map(|name| self.lines(&format!("out/{name}")));
            let mut numbers: Vec<_> = rows.map(|row| row.parse::<Value>().unwrap()["n"].as_u64().unwrap()).collect();
            numbers.sort_unstable();
            numbers
        };
        wait_until("the output is there", || output().last() == Some(&(fed - 1)) && output().len() as u64 >= fed);
        assert_eq!(output(), (0..fed).collect::<Vec<_>>());
    }

    /// The ids of the live processes that run the SQL job `id` in a server's staging folder.
    pub fn workers(&self, server: &str, id: &str) -> Vec<String> {
        let script = format!("run\0{}/", self.path(server).join("staging").join(id).display());
        let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        pids.filter(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(&script)))
            .collect()
    }

    /// Keeps SQLite's writers out, until the result is dropped.
    pub fn lock_sqlite(&self) -> Option<rusqlite::Connection> {
        self.postgres.is_none().then(|| {
            let connection = rusqlite::Connection::open(self.path("jobs.db")).unwrap();
            connection.execute_batch("PRAGMA busy_timeout = 100000; BEGIN IMMEDIATE").unwrap();
            connection
        })
    }

    /// The database takes no writes while `meanwhile` runs, and for `then` longer.
    pub fn outage(&mut self, meanwhile: impl FnOnce(&Self), then: Duration) {
        let _lock = self.lock_sqlite();
        self.postgres.iter_mut().for_each(Postgres::kill);
        meanwhile(self);
        std::thread::sleep(then);
        self.postgres.iter_mut().for_each(Postgres::restart);
    }

    pub fn sql(&self, statement: &str) {
        match &self.postgres {
            Some(postgres) => drop(postgres.sql(statement)),
            None => rusqlite::Connection::open(self.path("jobs.db")).unwrap().execute_batch(statement).unwrap(),
        }
    }
}

/// A process that nobody has reaped yet is not running.
pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("(zombie)"))
}

#[track_caller]
pub fn await_death(pids: &[String]) {
    wait_until("the processes are gone", || !pids.iter().any(|pid| is_running(pid)));
}
