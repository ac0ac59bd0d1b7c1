//! The graph, operators and worker of leat.
//!
//! A [`graph`] describes a job. [`run`] takes it to its end, or to a stop, and [`Admin`] looks at
//! and steers a run from another process.

mod explain;
pub mod graph;
mod operators;
mod runs;
mod worker;

pub use explain::explain;
pub use leat_protocol::{Request, RunStatus};
pub use leat_state::log::Store;
pub use operators::{Clock, KeyedStore, Scope, StateId, Timer};
pub use runs::{
    Admin, Control, Ending, Notice, Outcome, Publisher, Restored, RunOptions, RunSummary, State, Status, TaskStatus,
    Upgrade, run,
};
pub use runs::{Errand, Pairs, Reply, StateRead, Visit};
pub use worker::{Activity, Totals};
