//! The coordinator, the state location and the sink, in memory, and the unreliable link to them.

mod coordinator;
mod link;
mod storage;

pub use coordinator::Coordinator;
pub use link::Link;
pub use storage::{Commit, Manifest, Saved, Sink, Store};
