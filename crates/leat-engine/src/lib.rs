//! The graph, operators and worker of leat.
//!
//! A [`graph`] describes a job. [`run`] takes it to its end, or to a stop, and [`Admin`] looks at
//! and steers a run from another process.

mod explain;
pub mod graph;
mod operators;
mod outline;
mod runs;
mod worker;

pub use explain::explain;
pub use leat_coordinator::DEFAULT_SESSION_TIMEOUT;
pub use leat_protocol::{Request, RunStatus, Totals};
pub use leat_state::log::{Requests, Store};
pub use operators::{Clock, KeyedStore, Scope, StateId, Timer};
pub use outline::{StageOutline, outline};
pub use runs::{
    Admin, Control, Counters, Ending, Notice, Outcome, Publisher, Restored, RunOptions, RunSummary, State, Status,
    TaskStatus, Upgrade, run,
};
pub use runs::{Answer, Elsewhere, Errand, Pairs, Reply, StateRead, Visit};
pub use worker::{Activity, Backlog};
