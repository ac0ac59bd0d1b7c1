//! The database that servers share, with one set of statements for SQLite and PostgreSQL.
//!
//! Every change is a single statement. So no transaction stays open while a server works, and a
//! server that freezes holds no lock in PostgreSQL. All calls block.

mod database;
mod jobs;
mod logs;
mod postgres;
mod schema;
mod servers;
mod sqlite;
mod templates;

use leat_core::Result;
use parking_lot::Mutex;

pub use database::Address;
use database::Database;
pub use jobs::Insertion;
pub use logs::{LogPage, log_start};
pub use servers::Peer;

pub struct Store {
    database: Database,
    /// Inserts that overlap have to be repeated, so those of one server take turns.
    inserting: Mutex<()>,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub fn open(address: Address, runtime: tokio::runtime::Handle) -> Result<Self> {
        let database = Database::new(address, runtime);
        schema::migrate(&database, schema::MIGRATIONS)?;
        Ok(Self { database, inserting: Mutex::default() })
    }

    /// The number of statements that have failed.
    pub fn failures(&self) -> u64 {
        self.database.failures()
    }
}
