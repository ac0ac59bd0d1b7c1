//! Worker processes on one job, and what is done to them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use leat::{Admin, State, Status, Store};
use leat_testbed::{Process, minio};
use tempfile::TempDir;

const LEAT: &str = env!("CARGO_BIN_EXE_leat");
const STATE: &str = "s3://leat/state";
const PATIENCE: Duration = Duration::from_secs(180);
/// It keeps a note for each key, and publishes the count of those that it has seen again.
const JOB: &str = "
    CREATE TABLE events (id BIGINT, note STRING) WITH ('connector' = 'filesystem', 'path' = 'in',
        'format' = 'csv', 'source.monitor-interval' = '10 ms');
    CREATE TABLE seen WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json')
        AS SELECT id, COUNT(*) AS n, MAX(note) AS note FROM events GROUP BY id HAVING COUNT(*) >= 2;";

pub struct Cluster {
    workers: BTreeMap<usize, Process>,
    admin: Option<Admin>,
    coordinator: String,
    minio: u16,
    folder: TempDir,
}

impl Cluster {
    pub fn new(coordinator: String, minio: u16) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::write(folder.path().join("job.sql"), JOB).unwrap();
        Self { workers: BTreeMap::new(), admin: None, coordinator, minio, folder }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Reads the input that is there on one worker, and returns the size of its state.
    pub fn catch_up(&mut self) -> u64 {
        let built = self.configure(&mut Command::new(LEAT), 0).arg("--catch-up").output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let store = Some(Store::s3_with(STATE, minio::variables(self.minio)).unwrap());
        self.admin = Some(
            leat::admin(&State { store, coordinator: Some(self.coordinator.clone()), ..self.folder().into() }).unwrap(),
        );
        *self.status().snapshot_sizes.last().unwrap()
    }

    pub fn start(&mut self, worker: usize) {
        let logs = self.folder().join(format!("log{worker}"));
        fs::create_dir_all(&logs).unwrap();
        let process = Process::start(Path::new(LEAT), &logs, |command| {
            self.configure(command, worker).args(["--commit-interval", "100ms"])
        });
        self.workers.insert(worker, process);
    }

    pub fn stop(&mut self, worker: usize, signal: i32) {
        self.workers.remove(&worker).unwrap().stop(signal);
    }

    /// Overwrites the middle half of each file of state on a worker's disk, and waits until it has noticed.
    pub fn corrupt(&mut self, worker: usize) {
        let folders = fs::read_dir(self.folder().join(format!("local{worker}"))).unwrap().flatten();
        for entry in folders.flat_map(|folder| fs::read_dir(folder.path()).unwrap().flatten()) {
            if let (Ok(file), size @ 65536..) =
                (File::options().write(true).open(entry.path()), entry.metadata().map_or(0, |file| file.len()))
            {
                (size / 4..size * 3 / 4).step_by(64 << 10).for_each(|at| file.write_all_at(b"damage", at).unwrap());
            }
        }
        self.until("the damage to be noticed", || self.workers[&worker].log().contains("restoring again"));
    }

    /// Waits until so many workers each run what is meant for them, and every task has a warm standby.
    pub fn settle(&self, workers: usize) {
        self.until("the cluster to settle", || {
            let status = self.status();
            let is_placed = |task: &leat::TaskStatus| {
                task.owner.is_some() && task.owner == task.intended && task.standbys.len() == 1 && task.lags.len() == 1
            };
            let runs_some = |worker: &String| status.tasks.iter().any(|task| task.owner.as_ref() == Some(worker));
            status.workers.len() == workers
                && status.workers.iter().all(runs_some)
                && status.tasks.iter().all(is_placed)
        });
    }

    pub fn owners(&self) -> Vec<Option<String>> {
        self.status().tasks.into_iter().map(|task| task.owner).collect()
    }

    fn status(&self) -> Status {
        self.admin.as_ref().unwrap().status().unwrap()
    }

    fn until(&self, what: &str, condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() {
            let logs = || self.workers.values().map(Process::log).collect::<Vec<_>>().join("\n");
            assert!(began.elapsed() < PATIENCE, "waited in vain for {what}:\n{}\n{:#?}", logs(), self.status());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn configure<'c>(&self, command: &'c mut Command, worker: usize) -> &'c mut Command {
        let local = format!("local{worker}");
        let flags = [
            "--state",
            STATE,
            "--coordinator",
            &self.coordinator,
            "--local-dir",
            &local,
            "--memory",
            "1GiB",
            "--threads",
            "1",
        ];
        command.current_dir(self.folder()).envs(minio::variables(self.minio)).args(["run", "job.sql"]).args(flags)
    }
}
