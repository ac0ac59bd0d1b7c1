//! The command line, environment and staging folder of a job's process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use leat_core::{Context, Error, Result};

use crate::folder::create_private;
use crate::job::{Definition, Record};
use crate::state::{RunLocation, StateRoot};

pub struct Launcher {
    /// The `leat` binary.
    pub program: PathBuf,
    pub staging: PathBuf,
    pub state_root: StateRoot,
    /// The allow-listed variables.
    pub environment: BTreeMap<String, OsString>,
    pub job_memory: Option<usize>,
}

pub struct Launch {
    pub command: Command,
    /// For a SQL job.
    pub worker: Option<Worker>,
}

/// What a `leat run` leaves behind.
pub struct Worker {
    /// The key of its run, which is its job's id.
    pub key: String,
    /// Its run, if it keeps state.
    pub run: Option<RunLocation>,
    /// Its disposable copy of state.
    pub local_dir: PathBuf,
}

impl Launcher {
    pub fn prepare(&self, record: &Record, definition: Definition) -> Result<Launch> {
        let staging = self.staging.join(&record.job.id);
        create_private(&staging)?;
        let mut launch = match definition {
            Definition::Sql(script) => self.worker(record, &script, &staging)?,
            Definition::Command(words) if !words.is_empty() => {
                let mut command = self.command(Path::new(&words[0]));
                command.args(&words[1..]);
                Launch { command, worker: None }
            }
            _ => return Err(Error::corrupt("the job has nothing to run")),
        };
        launch.command.env("LEAT_JOB_ID", &record.job.id).env("LEAT_STAGING_DIR", &staging).env("TMPDIR", &staging);
        launch.command.env("LEAT_REPORT", self.report(record));
        // Not the staging folder, or clean-up would remove output that has a relative path.
        let directory = record.directory.as_deref().unwrap_or(Path::new("."));
        directory.metadata().context(|| format!("its working folder, {}", directory.display()))?;
        launch.command.current_dir(directory);
        Ok(launch)
    }

    /// The file in which a worker keeps its live figures.
    pub fn report(&self, record: &Record) -> PathBuf {
        self.staging.join(&record.job.id).join("report.json")
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment);
        command
    }

    fn worker(&self, record: &Record, script: &str, staging: &Path) -> Result<Launch> {
        // A script's file names its job, and `INSERT OVERWRITE` replaces the files of earlier jobs of that name.
        let path = staging.join(format!("{}.sql", record.job.name.replace('/', "_")));
        std::fs::write(&path, script).context(|| path.display())?;
        let run = record.keeps_state.then(|| self.state_root.of(&record.job.id));
        let worker = Worker { key: record.job.id.clone(), run, local_dir: staging.join("local") };
        let mut command = self.command(&self.program);
        command.arg("run").arg(path).arg("--local-dir").arg(&worker.local_dir);
        command.args(self.job_memory.map(|bytes| format!("--memory={bytes}")));
        // A script cannot read these secrets: one that names a variable outside the allow-list is never stored.
        if let Some(RunLocation { state, coordinator }) = &worker.run {
            command.args(["--state", state, "--run", &worker.key]);
            command.envs(coordinator.iter().map(|url| ("LEAT_COORDINATOR", url)));
            let is_needed = |name: &str| match coordinator.as_deref() {
                _ if name.starts_with("AWS_") => state.starts_with("s3://"),
                Some(url) if url.starts_with("zk://") => name == "LEAT_ZOOKEEPER_PASSWORD",
                Some(_) => name.starts_with("PG"),
                None => false,
            };
            command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed)));
        }
        Ok(Launch { command, worker: Some(worker) })
    }
}
