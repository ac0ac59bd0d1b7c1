//! A planned job.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use leat_engine::graph::Graph;

use crate::flow::Code;
use crate::{Admin, Control, Error, Outcome, Result, RunOptions, State, Upgrade};

/// The kind of the `print` sink, and of the sink of a bare `SELECT`.
const CONSOLE: &str = "console";

pub(crate) type Mask = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// A job that is ready to run.
#[derive(Clone)]
pub struct Job {
    graph: Graph,
    written_tables: Vec<String>,
    /// The statements that declare the tables whose columns were inferred.
    inferred_tables: Vec<String>,
    remarks: Vec<String>,
    /// Takes out of a message what a script's paths read from the environment.
    pub(crate) mask: Mask,
    /// Their name is empty unless the job names itself.
    options: RunOptions,
    pub(crate) code: Code,
    #[cfg(feature = "http")]
    pub(crate) http: Option<String>,
}

impl Job {
    pub(crate) fn new(name: String, graph: Graph, written_tables: Vec<String>) -> Self {
        let options = RunOptions {
            name,
            state: None,
            local_dir: None,
            memory: None,
            key: None,
            new_run: false,
            upgrade: false,
            drop_states: Vec::new(),
            catch_up: false,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            commit_interval: Duration::from_secs(1),
            snapshot_interval: Duration::from_secs(60),
            standbys: 1,
            rack: None,
            address: None,
            session_timeout: leat_engine::DEFAULT_SESSION_TIMEOUT,
            publisher: leat_connectors::publish,
        };
        Self {
            graph,
            written_tables,
            inferred_tables: Vec::new(),
            remarks: Vec::new(),
            mask: Arc::new(str::to_owned),
            options,
            code: Code::default(),
            #[cfg(feature = "http")]
            http: None,
        }
    }

    pub(crate) fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    #[cfg(feature = "sql")]
    pub(crate) fn with_path_mask(self, mask: leat_sql::PathMask) -> Self {
        Self { mask: Arc::new(move |message: &str| mask.apply(message)), ..self }
    }

    pub(crate) fn with_default_partitions(mut self, count: usize) -> Self {
        self.graph.parallelism.get_or_insert(count);
        self
    }

    /// All but its graph, which would keep its sources and sinks open.
    pub(crate) fn outline(&self) -> Self {
        Self { graph: Graph::default(), ..self.clone() }
    }

    /// Plans a SQL script, which errors call `origin`. A `${NAME}` in an option reads the environment.
    #[cfg(feature = "sql")]
    pub fn from_sql(script: &str, origin: &str, results: crate::ResultFormat) -> Result<Self> {
        let environment = |name: &str| std::env::var(name).ok();
        let plan = leat_sql::plan(script, &leat_sql::PlanOptions { origin, results, environment: &environment })?;
        let job =
            Self::new(plan.name.unwrap_or_default(), plan.graph, plan.written_tables).with_path_mask(plan.path_mask);
        let job = Self { inferred_tables: plan.inferred_tables, remarks: plan.remarks, ..job };
        Ok(job.configure(|options| options.commit_interval = plan.commit_interval.unwrap_or(options.commit_interval)))
    }

    /// Keeps durable state in this folder. Without one, every start is a new run.
    #[must_use]
    pub fn state(self, state: impl Into<State>) -> Self {
        self.configure(|options| options.state = Some(state.into()))
    }

    /// Has [`start`](Self::start) and `main` listen on this address, such as `127.0.0.1:9464`, while the job runs.
    /// It serves metrics and the job's page, and lets the run's workers read each other's state.
    #[cfg(feature = "http")]
    #[must_use]
    pub fn http(self, address: impl Into<String>) -> Self {
        Self { http: Some(address.into()), ..self }
    }

    /// Changes its options.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut RunOptions)) -> Self {
        change(&mut self.options);
        self
    }

    /// The tables that it writes.
    pub fn written_tables(&self) -> &[String] {
        &self.written_tables
    }

    /// Whether all its input ends.
    pub fn is_bounded(&self) -> bool {
        self.graph.is_bounded()
    }

    /// Whether it has a `print` sink.
    pub fn prints(&self) -> bool {
        !self.written_tables().is_empty() && self.graph.sinks().any(|(_, sink)| sink.kind() == CONSOLE)
    }

    /// Whether all its results go to standard output or standard error.
    pub fn only_shows(&self) -> bool {
        self.graph.sinks().all(|(_, sink)| sink.kind() == CONSOLE)
    }

    /// What the user should check about its input: what inference noticed, and then what reading has so far.
    pub fn remarks(&self) -> Vec<String> {
        let of_sources = self
            .graph
            .reads()
            .flat_map(|read| read.source.remarks().into_iter().map(|remark| format!("table {}: {remark}", read.table)));
        self.remarks.iter().cloned().chain(of_sources).collect()
    }

    /// The tables that it inferred, its stages, and the state that each keeps.
    pub fn explain(&self) -> Result<String> {
        let tables: String = self.inferred_tables.iter().map(|statement| format!("{statement}\n\n")).collect();
        Ok(tables + &leat_engine::explain(&self.graph)?)
    }

    #[cfg(any(feature = "cli", feature = "http"))]
    pub(crate) fn stages(&self) -> Result<Vec<leat_engine::StageOutline>> {
        leat_engine::outline(&self.graph)
    }

    /// What taking over the run in `state` would keep and lose; `None` if that would be no upgrade.
    pub fn upgrade(&self, state: &State) -> Result<Option<Upgrade>> {
        admin(state)?.upgrade(&self.graph)
    }

    /// Its options: by default all cores, a commit each second, and no state folder. The job is
    /// called `name` unless it names itself.
    pub fn options(&self, name: &str) -> RunOptions {
        let name = if self.options.name.is_empty() { name } else { &self.options.name };
        RunOptions { name: name.to_owned(), ..self.options.clone() }
    }

    /// Opens its run in a state folder, to look at it or steer it.
    pub fn admin(&self, state: &State) -> Result<Admin> {
        Ok(admin(state)?.with_graph(self.graph.clone()))
    }

    /// Runs it until it finishes, catches up, is suspended or fails.
    pub fn run(&self, options: &RunOptions, control: &Control) -> Result<Outcome> {
        if options.threads == 0 {
            return Err(Error::invalid("a job needs at least one thread"));
        }
        let masked = |error: Error| Error::new(error.kind(), (self.mask)(&error.to_string()));
        let mut outcome = leat_engine::run(&self.graph, options, control).map_err(masked)?;
        for place in outcome.first_rejects.iter_mut().filter_map(|reject| reject.place.as_mut()) {
            place.split = (self.mask)(&place.split);
        }
        Ok(outcome)
    }
}

/// Opens the run in a state folder, to look at it or steer it.
pub fn admin(state: &State) -> Result<Admin> {
    Admin::open(state, leat_connectors::publish)
}
