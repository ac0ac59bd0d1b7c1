//! Membership, and atomic compare-and-set over a few small records.

mod names;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(any(feature = "postgres", feature = "zookeeper"))]
mod remote;
mod sqlite;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use leat_core::{Error, Result};

pub use sqlite::Sqlite;

/// How long a worker may be silent before it counts as dead, unless the user says otherwise.
pub const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(6);

const RENEWALS_PER_TIMEOUT: u32 = 6;

/// Connects to the coordinator at a `zk://`, `postgres://` or `postgresql://` URL, and prepares it if it is new.
/// A server that cannot be reached is `Unavailable`; a wrong URL, login or certificate is `Invalid`.
pub fn connect(url: &str, session_timeout: Duration) -> Result<Box<dyn Coordinator>> {
    check(session_timeout)?;
    let missing = |feature| Err(Error::invalid(format!("this program was built without leat's feature `{feature}`")));
    #[allow(unreachable_patterns)]
    match url.split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => {
            remote::connect(postgres::Job::parse(url, session_timeout)?, session_timeout)
        }
        #[cfg(feature = "zookeeper")]
        Some("zk") => remote::connect(zookeeper::Ensemble::parse(url, session_timeout)?, session_timeout),
        Some("postgres" | "postgresql") => missing("postgres"),
        Some("zk") => missing("zookeeper"),
        _ => Err(Error::invalid("a coordinator's URL starts with zk:// or postgres://")),
    }
}

fn check(session_timeout: Duration) -> Result<()> {
    let sensible = (Duration::from_millis(100)..=Duration::from_secs(3600)).contains(&session_timeout);
    sensible.then_some(()).ok_or_else(|| Error::invalid("the session timeout must be between 100ms and 1h"))
}

fn other_format(found: impl Display, ours: impl Display) -> Error {
    Error::corrupt(format!("it has format version {found}, and this leat reads version {ours}"))
}

/// The service that workers agree through.
///
/// Every call returns within about the session timeout. A lost link, a timeout or a server that is restarting is
/// [`ErrorKind::Unavailable`](leat_core::ErrorKind::Unavailable), and the next call connects again.
pub trait Coordinator: Send + Sync {
    /// The records whose keys start with `prefix`, in the order of their keys, as of one moment. That moment may be
    /// a little behind other handles' swaps, but is never before this handle's earlier reads and swaps.
    fn read(&self, prefix: &str) -> Result<Vec<Record>>;

    /// Makes all the changes if each finds the version that it expects, and otherwise none. Swaps are linearizable,
    /// even those that write nothing. Returns the version of every record put, or `None` for a conflict. After an
    /// error the changes may have been made, or may yet be.
    ///
    /// All expectations are about the moment before the swap. Of several writes to one key, the last counts.
    fn swap(&self, changes: &[Change]) -> Result<Option<Version>>;

    /// Counts `worker` among the live ones until the result is dropped, or the process has been dead, frozen or cut
    /// off for the session timeout. If the process comes back, so does the membership. A name may be joined again
    /// while an earlier membership lasts, and is live as long as either is.
    fn join(&self, worker: &str) -> Result<Membership>;

    /// The live workers, in order.
    fn members(&self) -> Result<Vec<String>>;

    /// Until the result is dropped, calls `notify` soon after any record or the set of live workers changes, and
    /// sometimes when neither has. It runs on the coordinator's thread, so it should only wake another.
    fn watch(&self, notify: Notify) -> Watch;

    /// Where the records are, with no secret.
    fn describe(&self) -> String;
}

/// Tells one write of a record from all others. It is never used again, even after a deletion. Versions have
/// no order.
pub type Version = i64;

/// Keeps a worker among the live ones.
pub type Membership = Box<dyn Send + Sync>;

/// Is told that something may have changed.
pub type Notify = Arc<dyn Fn() + Send + Sync>;

/// Keeps notifications coming.
pub type Watch = Box<dyn Send + Sync>;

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
    /// What becomes of it.
    pub write: Write,
}

/// What a [`Change`] does to its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Gives it these contents and a new version.
    Put(String),
    /// Removes it, if it exists.
    Delete,
    /// Leaves it as it is, so that the change only checks its version.
    Keep,
}
