//! A job that keeps a sum for each key, with more state than memory.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use leat::{Control, Ending, Job, Notice, Restored, ResultFormat, RunOptions, State, Store};
use serde_json::Value;
use tempfile::TempDir;

pub const KEYS: u64 = 10_000;
pub const MEMORY: usize = 1 << 20;

pub struct Sums {
    pub job: Job,
    pub options: RunOptions,
    /// The rows that it has been given.
    pub rows: u64,
    expected: BTreeMap<String, u64>,
    folder: TempDir,
}

impl Sums {
    pub fn new(store: Store) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().display();
        fs::create_dir(folder.path().join("in")).unwrap();
        let script = format!(
            "CREATE TABLE events (k STRING, v BIGINT) WITH ('connector' = 'filesystem', 'path' = '{root}/in',
                'format' = 'csv', 'source.monitor-interval' = '10 ms');
            CREATE TABLE sums WITH ('connector' = 'filesystem', 'path' = '{root}/out', 'format' = 'debezium-json')
                AS SELECT k, SUM(v) AS total FROM events GROUP BY k;"
        );
        let job = Job::from_sql(&script, "sums", ResultFormat::Json).unwrap();
        let mut options = job.options("sums");
        options.state = Some(State { store: Some(store), ..folder.path().join("coordinator").into() });
        (options.local_dir, options.memory) = (Some(folder.path().join("local")), Some(MEMORY));
        (options.threads, options.commit_interval) = (2, Duration::from_millis(20));
        Self { job, options, rows: 0, expected: BTreeMap::new(), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Adds a file with a row for each of these keys. The keys are long, to make the state large.
    pub fn feed(&mut self, keys: Range<u64>) {
        let mut text = String::new();
        for key in keys.map(|key| format!("{:.<200}", key.wrapping_mul(0x9E37_79B9_7F4A_7C15))) {
            self.rows += 1;
            text += &format!("{key},{}\n", self.rows);
            *self.expected.entry(key).or_default() += self.rows;
        }
        fs::write(self.path("next"), text).unwrap();
        fs::rename(self.path("next"), self.path(&format!("in/{}.csv", self.rows))).unwrap();
    }

    pub fn try_catch_up(&self) -> leat::Result<Vec<Notice>> {
        let (mut options, control) = (self.options.clone(), Control::default());
        options.catch_up = true;
        assert_eq!(self.job.run(&options, &control)?.ending, Ending::CaughtUp);
        Ok(control.take_notices())
    }

    pub fn catch_up(&self) -> Vec<Notice> {
        self.try_catch_up().unwrap()
    }

    pub fn lose_disk(&self) {
        fs::remove_dir_all(self.path("local")).unwrap();
    }

    /// Asserts that each change follows from those before it, and that they end in the right sums.
    #[track_caller]
    pub fn assert_exact(&self) {
        let mut files: Vec<_> = fs::read_dir(self.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        let mut sums = BTreeMap::new();
        for line in files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<String>().lines() {
            let change: Value = serde_json::from_str(line).unwrap();
            let is_delete = change["op"] == "d";
            let row = &change[if is_delete { "before" } else { "after" }];
            let (key, total) = (row["k"].as_str().unwrap().to_owned(), row["total"].as_u64().unwrap());
            let before = if is_delete { sums.remove(&key) } else { sums.insert(key, total) };
            assert_eq!(before, is_delete.then_some(total), "{line}");
        }
        assert!(sums == self.expected, "the {} sums are not the {} expected", sums.len(), self.expected.len());
    }
}

pub fn restored(notices: &[Notice]) -> Restored {
    let restored = |notice: &Notice| if let Notice::Restored(restored) = notice { Some(*restored) } else { None };
    notices.iter().find_map(restored).unwrap()
}

/// The size of the last snapshot, and how much of it was uploaded.
pub fn saved(notices: &[Notice]) -> (u64, u64) {
    let saved =
        |notice: &Notice| if let Notice::Saved { size, uploaded } = notice { Some((*size, *uploaded)) } else { None };
    notices.iter().rev().find_map(saved).unwrap()
}
