//! The commit and run logic of leat.
//!
//! Nothing here does I/O, reads a clock or draws a random number. Facts go in and decisions come
//! out, so tests can put the very code that workers run through every order of events.

pub mod assign;
mod committer;
mod head;
mod run;
mod start;

pub use committer::{Action, Committer, Event};
pub use head::{CommitId, Head};
pub use run::{JobShape, Request, Run, RunStatus};
pub use start::{Decision, Intent, Refusal, decide};
