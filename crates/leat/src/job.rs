//! A planned job.

use std::num::NonZero;
use std::time::Duration;

use leat_sql::{Plan, PlanOptions};

use crate::{Admin, Control, Outcome, Result, ResultFormat, RunOptions, State, Upgrade};

/// The kind of the `print` sink, and of the sink of a bare `SELECT`.
const CONSOLE: &str = "console";

/// A job that is ready to run.
pub struct Job {
    plan: Plan,
}

impl Job {
    /// Plans a SQL script, which errors call `origin`. A `${NAME}` in an option reads the environment.
    pub fn from_sql(script: &str, origin: &str, results: ResultFormat) -> Result<Self> {
        let environment = |name: &str| std::env::var(name).ok();
        Ok(Self { plan: leat_sql::plan(script, &PlanOptions { origin, results, environment: &environment })? })
    }

    /// The tables that it writes.
    pub fn written_tables(&self) -> &[String] {
        &self.plan.written_tables
    }

    /// Whether all its input ends.
    pub fn is_bounded(&self) -> bool {
        self.plan.graph.reads().all(|read| read.source.poll_interval().is_none())
    }

    /// Whether it has a `print` sink.
    pub fn prints(&self) -> bool {
        !self.written_tables().is_empty() && self.plan.graph.sinks().any(|(_, sink)| sink.kind() == CONSOLE)
    }

    /// Whether all its results go to standard output or standard error.
    pub fn only_shows(&self) -> bool {
        self.plan.graph.sinks().all(|(_, sink)| sink.kind() == CONSOLE)
    }

    /// Its stages, and the state that each keeps.
    pub fn explain(&self) -> Result<String> {
        leat_engine::explain(&self.plan.graph)
    }

    /// What taking over the run in `state` would keep and lose; `None` if that would be no upgrade.
    pub fn upgrade(&self, state: &State) -> Result<Option<Upgrade>> {
        admin(state)?.upgrade(&self.plan.graph)
    }

    /// The default options: all cores, a commit each second, and no state folder. The job is
    /// called `name` unless it names itself.
    pub fn options(&self, name: &str) -> RunOptions {
        RunOptions {
            name: self.plan.name.as_deref().unwrap_or(name).to_owned(),
            state: None,
            local_dir: None,
            memory: None,
            key: None,
            new_run: false,
            upgrade: false,
            drop_states: Vec::new(),
            catch_up: false,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            commit_interval: self.plan.commit_interval.unwrap_or(Duration::from_secs(1)),
            snapshot_interval: Duration::from_secs(60),
            publisher: leat_connectors::publish,
        }
    }

    /// Runs it until it finishes, catches up, is suspended or fails.
    pub fn run(&self, options: &RunOptions, control: &Control) -> Result<Outcome> {
        leat_engine::run(&self.plan.graph, options, control)
    }
}

/// Opens the run in a state folder, to look at it or steer it.
pub fn admin(state: &State) -> Result<Admin> {
    Admin::open(state, leat_connectors::publish)
}
