//! The embedded coordinator, for the processes of one machine.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leat_core::{Context, Error, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::{Change, Coordinator, Membership, Record, Version, members};

const DATABASE: &str = "coordinator.db";
const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL, version INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE clock (version INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);
    PRAGMA user_version = 1;
    COMMIT;";

/// Records in a SQLite database, and membership by file locks beside it.
pub struct Sqlite {
    connection: Mutex<Connection>,
    folder: PathBuf,
}

impl Sqlite {
    /// Whether `folder` holds a coordinator.
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE).exists()
    }

    /// Opens the coordinator in a folder that exists, creating it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DATABASE);
        // SQLite's busy handler does not cover the switch to WAL, so processes take turns to open it.
        let turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
        let _turn = turn.context(|| folder.display())?;
        let (connection, version) = connect(&path).map_err(fault).context(|| path.display())?;
        if version > SCHEMA_VERSION {
            let cause = format!("it has format version {version}, and this leat reads version {SCHEMA_VERSION}");
            return Err(Error::corrupt(cause)).context(|| path.display());
        }
        Ok(Self { connection: Mutex::new(connection), folder: folder.to_owned() })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock()).map_err(fault).context(|| self.folder.join(DATABASE).display().to_string())
    }

    fn workers<T>(&self, work: impl FnOnce(&Path) -> std::io::Result<T>) -> Result<T> {
        let folder = self.folder.join("workers");
        work(&folder).context(|| folder.display())
    }
}

fn fault(error: rusqlite::Error) -> Error {
    // SQLite calls this a mere I/O error, and it is the first write that a full disk refuses.
    if error.sqlite_error().is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE) {
        return Error::io("cannot write its index: the disk is full, or failing");
    }
    Error::io(error)
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        connection.execute_batch(SCHEMA)?;
    }
    Ok((connection, version))
}

impl Coordinator for Sqlite {
    fn read(&self, prefix: &str) -> Result<Vec<Record>> {
        self.with(|connection| {
            let sql =
                "SELECT key, value, version FROM records WHERE key >= ?1 AND key < ?1 || char(0x10ffff) ORDER BY key";
            let record =
                |row: &rusqlite::Row<'_>| Ok(Record { key: row.get(0)?, value: row.get(1)?, version: row.get(2)? });
            connection.prepare_cached(sql)?.query_map([prefix], record)?.collect()
        })
    }

    fn swap(&self, changes: &[Change]) -> Result<Option<Version>> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let version =
                transaction
                    .query_row("UPDATE clock SET version = version + 1 RETURNING version", [], |row| row.get(0))?;
            for Change { key, expected, value } in changes {
                let found = transaction.query_row("SELECT version FROM records WHERE key = ?", [key], |row| row.get(0));
                if found.optional()? != *expected {
                    return Ok(None);
                }
                match value {
                    Some(value) => {
                        transaction.execute("REPLACE INTO records VALUES (?, ?, ?)", params![key, value, version])?
                    }
                    None => transaction.execute("DELETE FROM records WHERE key = ?", [key])?,
                };
            }
            transaction.commit()?;
            Ok(Some(version))
        })
    }

    fn join(&self, worker: &str) -> Result<Membership> {
        Ok(Box::new(self.workers(|folder| members::join(folder, worker))?))
    }

    fn members(&self) -> Result<Vec<String>> {
        self.workers(members::list)
    }
}
