//! Executors: what runs a job, and knows how it stands.

mod execution;
mod group;
mod launch;
mod local;
mod output;
mod runs;

use std::collections::HashSet;

use leat_core::Result;

use crate::job::{Definition, Ending, Record};

pub use launch::Launcher;
pub use local::LocalExecutor;
pub use runs::RunExecutor;

pub enum Progress {
    /// It has not been submitted to this executor.
    Unknown,
    Running,
    Ended(Ending),
}

/// Calls come from one thread, and may block. An execution is named by the id in its job's record.
pub trait Executor: Send + Sync {
    /// The name that its jobs are stored under.
    fn name(&self) -> &'static str;

    /// Takes on an execution that is already on record.
    fn submit(&self, execution: &str, record: &Record, definition: Definition) -> Result<()>;

    fn status(&self, execution: &str) -> Result<Progress>;

    /// Starts to stop an execution. `status` tells when it has ended.
    fn cancel(&self, execution: &str) -> Result<()>;

    /// Ends and forgets every execution but these.
    fn retain(&self, executions: &HashSet<&str>);

    /// Whether this server's instance of the executor is one that can speak for the execution.
    fn owns_job(&self, _execution: &str) -> bool {
        true
    }

    /// Whether an execution dies with its server. If so, it is held under that server's lease.
    fn is_state_node_local(&self) -> bool {
        false
    }
}
