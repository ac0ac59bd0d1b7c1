//! The state location: immutable, checksummed, versioned files.

mod commit;
mod frame;
mod location;
mod snapshot;
mod store;

pub use commit::{Commit, Receipt, TaskCut};
pub use location::{Binding, Location, StoredFile};
pub use snapshot::{Manifest, Transfer};
pub use store::Store;
