//! Runs jobs as child processes of this server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use leat_core::Result;
use parking_lot::Mutex;

use super::execution::{Execution, Stop};
use super::output::Output;
use super::{Executor, Launcher, Progress};
use crate::bell::Bell;
use crate::job::{Definition, Record};
use crate::settings::Settings;
use crate::store::Store;

pub struct LocalExecutor {
    /// Rings when there may be something to start, to stop or to record.
    pub bell: Arc<Bell>,
    /// Starts the id of each of its executions.
    prefix: String,
    launcher: Launcher,
    store: Arc<Store>,
    grace: Duration,
    log_limit: usize,
    is_stopping: AtomicBool,
    executions: Mutex<HashMap<String, Arc<Execution>>>,
}

impl LocalExecutor {
    pub const NAME: &str = "local";

    pub fn new(id: &str, launcher: Launcher, store: Arc<Store>, settings: &Settings) -> Self {
        Self {
            bell: Arc::default(),
            prefix: format!("{}:{id}:", Self::NAME),
            launcher,
            store,
            grace: settings.cancel_grace,
            log_limit: settings.max_log_size,
            is_stopping: AtomicBool::new(false),
            executions: Mutex::default(),
        }
    }

    /// The id for a job's next attempt.
    pub fn execution_id(&self, record: &Record) -> String {
        format!("{}{}:{}", self.prefix, record.job.id, record.job.attempts.len() + 1)
    }

    /// The number of executions whose end is not yet on record.
    pub fn load(&self) -> usize {
        self.executions.lock().len()
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Stops every execution, and any that is submitted later.
    pub fn shut_down(&self) {
        self.is_stopping.store(true, SeqCst);
        self.all().iter().for_each(|execution| execution.stop(Stop::Shutdown, self.grace));
    }

    /// Stores what the running jobs have written.
    pub fn ship(&self) -> Result<()> {
        self.all().iter().try_for_each(|execution| execution.output.ship(&self.store))
    }

    fn all(&self) -> Vec<Arc<Execution>> {
        self.executions.lock().values().cloned().collect()
    }

    fn find(&self, execution: &str) -> Option<Arc<Execution>> {
        self.executions.lock().get(execution).cloned()
    }
}

impl Executor for LocalExecutor {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn submit(&self, execution: &str, record: &Record, definition: Definition) -> Result<()> {
        let output = Output::new(record, execution, self.log_limit, self.launcher.report(record));
        let started = Execution::start(self.launcher.prepare(record, definition), output, self.bell.clone());
        self.executions.lock().insert(execution.to_owned(), started.clone());
        if self.is_stopping() {
            started.stop(Stop::Shutdown, self.grace);
        }
        Ok(())
    }

    fn status(&self, execution: &str) -> Result<Progress> {
        let Some(execution) = self.find(execution) else { return Ok(Progress::Unknown) };
        let Some(ending) = execution.ending() else { return Ok(Progress::Running) };
        // Whoever sees a final status must find the whole log.
        execution.output.ship(&self.store)?;
        // Done on the thread that starts attempts, so never under a later one.
        if let Some(worker) = execution.worker.as_ref().filter(|_| ending.status.is_final()) {
            std::fs::remove_dir_all(&worker.local_dir).ok();
        }
        Ok(Progress::Ended(ending.clone()))
    }

    fn cancel(&self, execution: &str) -> Result<()> {
        self.find(execution).inspect(|execution| execution.stop(Stop::Cancel, self.grace));
        Ok(())
    }

    fn retain(&self, executions: &HashSet<&str>) {
        // With no grace: their jobs are over or belong to another server, and a SIGTERM would suspend its run.
        let mut all = self.executions.lock();
        all.extract_if(|id, _| !executions.contains(id.as_str())).for_each(|(_, execution)| execution.kill());
    }

    fn owns_job(&self, execution: &str) -> bool {
        execution.starts_with(&self.prefix)
    }

    fn is_state_node_local(&self) -> bool {
        true
    }
}
