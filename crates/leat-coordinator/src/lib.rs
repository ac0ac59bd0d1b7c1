//! Membership, and atomic compare-and-set over a few small records.

mod members;
mod sqlite;

use leat_core::Result;

pub use sqlite::Sqlite;

/// The service that workers agree through.
pub trait Coordinator: Send + Sync {
    /// The records whose keys start with `prefix`, in the order of their keys, as of one moment.
    fn read(&self, prefix: &str) -> Result<Vec<Record>>;

    /// Makes all the changes if each finds the version that it expects, and otherwise none.
    /// Returns the version of every record written, or `None` for a conflict. After an error the
    /// changes may or may not have been made.
    fn swap(&self, changes: &[Change]) -> Result<Option<Version>>;

    /// Counts `worker` among the live ones until the result is dropped or the process dies.
    fn join(&self, worker: &str) -> Result<Membership>;

    /// The live workers, in order.
    fn members(&self) -> Result<Vec<String>>;
}

/// Tells one write of a record from all others. It is never used again, even after a deletion.
pub type Version = i64;

/// Keeps a worker among the live ones.
pub type Membership = Box<dyn Send>;

/// A record as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its name.
    pub key: String,
    /// Its contents.
    pub value: String,
    /// What a change to it must expect.
    pub version: Version,
}

/// A conditional write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The record's name.
    pub key: String,
    /// Its present version; `None` if it must not exist.
    pub expected: Option<Version>,
    /// Its new contents; `None` deletes it.
    pub value: Option<String>,
}
