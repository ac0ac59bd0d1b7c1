//! The state location: immutable, checksummed, versioned files.

mod commit;
mod frame;
mod location;
mod snapshot;

pub use commit::{Commit, Receipt, TaskCut};
pub use leat_objects::Store;
pub use location::{Binding, Location, StoredFile};
pub use snapshot::{Manifest, Transfer};
