//! What the coordinator holds: the run, the roster of its tasks, and a record for each log.

mod log;
mod roster;
mod run;
mod totals;

pub use log::{CommitId, Cursor, Head, Log, Profile, Progress};
pub use roster::{FileId, Place, Placement, Roster, Snapshot, Task, TaskId, TaskKind, Tenure};
pub use run::{JobShape, Request, Run, RunStatus, SourcePlan};
pub use totals::Totals;
