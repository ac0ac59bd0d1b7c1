//! A stateful stream processor with exactly-once results.
//!
//! ```
//! use leat::{Control, Ending, Job, ResultFormat};
//!
//! let job = Job::from_sql("SELECT 1 + 1 AS two", "example", ResultFormat::Json)?;
//! let outcome = job.run(&job.options("example"), &Control::default())?;
//! assert_eq!(outcome.ending, Ending::Finished);
//! # Ok::<(), leat::Error>(())
//! ```

#[cfg(feature = "cli")]
pub mod cli;
mod job;

pub use job::{Job, admin};
pub use leat_connectors::ResultFormat;
pub use leat_core::{Error, ErrorKind, Place, Reject, RejectKind, Result, text};
pub use leat_engine::{
    Activity, Admin, Control, Ending, Notice, Outcome, Request, Restored, RunOptions, RunStatus, RunSummary, State,
    Status, Store, TaskStatus, Totals, Upgrade,
};
