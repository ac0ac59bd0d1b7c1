//! Plans SQL scripts as leat jobs.
//!
//! `script` parses the statements. `bind` has DataFusion resolve and type each query, and `convert`
//! turns the result into the relations of `algebra`, where streaming is decided. `lower` makes the
//! job graph of those.

mod algebra;
mod bind;
mod catalog;
mod convert;
mod embed;
mod error;
mod infer;
mod job;
mod lower;
mod mask;
mod options;
mod scalar;
mod script;
mod settings;
mod words;

use leat_connectors::ResultFormat;
use leat_core::{Error, Result};
use leat_engine::graph::Graph;

pub use embed::{Embedding, Kernel, Query, RustFunction, RustStream};
pub use error::split_error;
pub use mask::PathMask;
pub use script::Quotation;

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
    /// A `CREATE TABLE` for each table whose columns were inferred.
    pub inferred_tables: Vec<String>,
    /// What the user should check about those tables.
    pub remarks: Vec<String>,
    /// For the messages of its run.
    pub path_mask: PathMask,
    /// The value of `execution.checkpointing.interval`.
    pub commit_interval: Option<std::time::Duration>,
}

/// Planning recurses over the script's nesting, whose limits are set to fit in this. Only what is used is allocated.
const STACK_BYTES: usize = 256 << 20;

/// The size of the largest script. A byte can be a token, which takes a hundred times as much.
pub const MAX_SCRIPT_BYTES: usize = 4 << 20;

/// Refuses a script of more than [`MAX_SCRIPT_BYTES`].
pub fn check_size(bytes: usize, origin: &str) -> Result<()> {
    if bytes > MAX_SCRIPT_BYTES {
        return Err(Error::invalid(format!("{origin}: a script can have at most {} MiB", MAX_SCRIPT_BYTES >> 20)));
    }
    Ok(())
}

/// Plans a script. An error names the line, the column and the cause.
pub fn plan(script: &str, options: &PlanOptions<'_>) -> Result<Plan> {
    on_own_stack(script, options.origin, |script| job::plan(script, options))
}

/// Plans a script whose result goes to a Rust job. A `${NAME}` in an option reads the environment.
pub fn plan_query(script: &str, origin: &str, embedding: &Embedding) -> Result<Query> {
    let options = PlanOptions { origin, results: ResultFormat::Json, environment: &|name| std::env::var(name).ok() };
    on_own_stack(script, origin, |script| job::plan_query(script, &options, embedding))
}

/// The byte ranges of a script's strings, quoted names and comments, in order.
pub fn quotations(script: &str, origin: &str) -> Result<Vec<(std::ops::Range<usize>, Quotation)>> {
    script::quotations(script).map_err(|error| error::render(&error, origin, script))
}

fn on_own_stack<T: Send>(
    script: &str,
    origin: &str,
    plan: impl FnOnce(&str) -> datafusion_common::Result<T> + Send,
) -> Result<T> {
    check_size(script.len(), origin)?;
    let script = script.strip_prefix('\u{feff}').unwrap_or(script);
    let plan = || plan(script).map_err(|error| error::render(&error, origin, script));
    std::thread::scope(|scope| {
        let planner = std::thread::Builder::new().name("planner".into()).stack_size(STACK_BYTES);
        planner.spawn_scoped(scope, plan)?.join().unwrap_or_else(|_| Err(Error::internal("the planner panicked")))
    })
}
