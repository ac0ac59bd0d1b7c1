//! Plans SQL scripts as leat jobs.

mod scalar;

use leat_connectors::ResultFormat;
use leat_core::{Error, Result};
use leat_engine::graph::Graph;

/// What a script is planned with.
pub struct PlanOptions<'a> {
    /// Names the script in error messages.
    pub origin: &'a str,
    /// How the result of a bare `SELECT` is shown.
    pub results: ResultFormat,
    /// Looks up the `${NAME}` in an option.
    pub environment: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

/// A planned script.
pub struct Plan {
    /// All of its statements, as one job.
    pub graph: Graph,
    /// The value of `pipeline.name`.
    pub name: Option<String>,
    /// The tables that it writes.
    pub written_tables: Vec<String>,
    /// The value of `execution.checkpointing.interval`.
    pub commit_interval: Option<std::time::Duration>,
}

/// Plans a script. An error names the line, the column and the cause.
pub fn plan(_script: &str, _options: &PlanOptions<'_>) -> Result<Plan> {
    Err(Error::internal("not built"))
}
