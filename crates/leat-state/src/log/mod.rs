//! The state location: immutable, checksummed, versioned files.

mod commit;
mod frame;
#[cfg(test)]
mod fuzz;
mod location;
mod snapshot;

pub use commit::{Commit, Part};
pub use leat_objects::{Requests, Store};
pub use location::{Binding, Location};
pub use snapshot::{Manifest, TaskCut, Transfer};
