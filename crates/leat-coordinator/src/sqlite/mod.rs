//! The embedded coordinator, for the processes of one machine.

mod bell;
mod members;
mod ticker;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::{Context, Error, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};

use self::bell::Bell;
use self::ticker::Ticker;
use crate::{Change, Coordinator, Membership, Notify, Record, Version, Watch, Write};

const DATABASE: &str = "coordinator.db";
const WORKERS: &str = "workers";
const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL, version INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE clock (version INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);
    PRAGMA user_version = 1;
    COMMIT;";

const READ_CLOCK: &str = "SELECT version FROM clock";
/// How often a watch looks for what rings no bell: a death, or a writer killed just after its commit.
const POLL: Duration = Duration::from_millis(100);
const POLL_WITHOUT_BELL: Duration = Duration::from_millis(10);

/// Records in a SQLite database, and membership by file locks beside it.
pub struct Sqlite {
    /// Apart from the writer, which may be waiting for another process.
    reader: Arc<Mutex<Connection>>,
    writer: Mutex<Connection>,
    folder: PathBuf,
    bell: Bell,
    session_timeout: Duration,
}

impl Sqlite {
    /// Whether `folder` holds a coordinator.
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE).exists()
    }

    /// Opens the coordinator in a folder that exists, creating it if need be.
    pub fn open(folder: &Path, session_timeout: Duration) -> Result<Self> {
        crate::check(session_timeout)?;
        let path = folder.join(DATABASE);
        let _turn = take_turn(folder, session_timeout).context(|| folder.display())?;
        let open = || connect(&path, session_timeout).map_err(fault).context(|| path.display());
        let (writer, version) = open()?;
        if version > SCHEMA_VERSION {
            return Err(crate::other_format(version, SCHEMA_VERSION)).context(|| path.display());
        }
        let (reader, writer) = (Arc::new(Mutex::new(open()?.0)), Mutex::new(writer));
        Ok(Self { reader, writer, folder: folder.to_owned(), bell: Bell::new(folder), session_timeout })
    }

    fn with<T>(
        &self,
        connection: &Mutex<Connection>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + self.session_timeout;
        let done = connection.try_lock_until(deadline).ok_or_else(locked).and_then(|mut connection| {
            let left = deadline.saturating_duration_since(Instant::now());
            connection.busy_timeout(left).and_then(|()| work(&mut connection)).map_err(fault)
        });
        done.context(|| self.describe())
    }

    fn workers<T>(&self, work: impl FnOnce(&Path) -> std::io::Result<T>) -> Result<T> {
        let folder = self.folder.join(WORKERS);
        work(&folder).context(|| folder.display())
    }
}

/// SQLite's busy handler does not cover the switch to WAL, so processes take turns to open the database.
fn take_turn(folder: &Path, patience: Duration) -> Result<File> {
    let (folder, started) = (File::open(folder)?, Instant::now());
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(folder),
            Err(TryLockError::WouldBlock) if started.elapsed() > patience => return Err(locked()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

fn locked() -> Error {
    Error::unavailable(
        "it is locked by a process that is slow or was stopped while writing; resume or end that process",
    )
}

fn fault(error: rusqlite::Error) -> Error {
    // SQLite calls this a mere I/O error, and it is the first write that a full disk refuses.
    if error.sqlite_error().is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE) {
        return Error::io("cannot write its index: the disk is full, or failing");
    }
    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) { locked() } else { Error::io(error) }
}

fn connect(path: &Path, patience: Duration) -> rusqlite::Result<(Connection, i64)> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(patience)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        connection.execute_batch(SCHEMA)?;
    }
    Ok((connection, version))
}

fn swap(connection: &mut Connection, changes: &[Change], writes: bool) -> rusqlite::Result<Option<Version>> {
    let behavior = if writes { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
    let transaction = connection.transaction_with_behavior(behavior)?;
    for Change { key, expected, .. } in changes {
        let found = transaction.query_row("SELECT version FROM records WHERE key = ?", [key], |row| row.get(0));
        if found.optional()? != *expected {
            return Ok(None);
        }
    }
    let clock = if writes { "UPDATE clock SET version = version + 1 RETURNING version" } else { READ_CLOCK };
    let version = transaction.query_row(clock, [], |row| row.get(0))?;
    for Change { key, write, .. } in changes {
        match write {
            Write::Put(value) => {
                transaction.execute("REPLACE INTO records VALUES (?, ?, ?)", params![key, value, version])?
            }
            Write::Delete => transaction.execute("DELETE FROM records WHERE key = ?", [key])?,
            Write::Keep => continue,
        };
    }
    transaction.commit()?;
    Ok(Some(version))
}

impl Coordinator for Sqlite {
    fn read(&self, prefix: &str) -> Result<Vec<Record>> {
        self.with(&self.reader, |connection| {
            let sql = "SELECT key, value, version FROM records WHERE key >= ?1 AND key < ?1 || x'ff' ORDER BY key";
            let record =
                |row: &rusqlite::Row<'_>| Ok(Record { key: row.get(0)?, value: row.get(1)?, version: row.get(2)? });
            connection.prepare_cached(sql)?.query_map([prefix], record)?.collect()
        })
    }

    fn swap(&self, changes: &[Change]) -> Result<Option<Version>> {
        let writes = changes.iter().any(|change| change.write != Write::Keep);
        let connection = if writes { &self.writer } else { &*self.reader };
        let version = self.with(connection, |connection| swap(connection, changes, writes))?;
        if writes && version.is_some() {
            self.bell.ring();
        }
        Ok(version)
    }

    fn join(&self, worker: &str) -> Result<Membership> {
        Ok(Box::new(self.workers(|folder| members::join(folder, worker, self.session_timeout, self.bell.clone()))?))
    }

    fn members(&self) -> Result<Vec<String>> {
        self.workers(members::list)
    }

    fn watch(&self, notify: Notify) -> Watch {
        let (reader, workers) = (self.reader.clone(), self.folder.join(WORKERS));
        let look = move || {
            let clock = |mut query: rusqlite::CachedStatement<'_>| query.query_row([], |row| row.get::<_, Version>(0));
            let clock = reader.lock().prepare_cached(READ_CLOCK).and_then(clock).ok();
            (clock, members::list(&workers).ok())
        };
        let mut seen = look();
        let listener = self.bell.listen(notify.clone()).ok();
        let period = if listener.is_some() { POLL } else { POLL_WITHOUT_BELL };
        let poll = Ticker::start("leat-watch", period, move || {
            let before = std::mem::replace(&mut seen, look());
            if before != seen {
                notify();
            }
        });
        Box::new((listener, poll.expect("a thread can be started")))
    }

    fn describe(&self) -> String {
        self.folder.join(DATABASE).display().to_string()
    }
}
