//! The state location: immutable, checksummed, versioned files.

mod commit;
mod frame;
mod location;
mod store;

pub use commit::{Commit, Receipt, TaskCut};
pub use location::{Binding, Listing, Location};
pub use store::Store;
