//! SQLite, for the servers of one machine.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use leat_core::{Context, Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{ToSql, params_from_iter};

use super::database::{Connection, Dialect, Row, TIMEOUT, Value};

pub const DIALECT: Dialect =
    Dialect { now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)", begin_migration: "BEGIN IMMEDIATE" };

/// SQLite's own handler backs off to 100 ms, which would starve a writer among busy ones.
const LOCK_RETRY: Duration = Duration::from_millis(1);

pub fn connect(path: &Path) -> Result<rusqlite::Connection> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The busy handler does not cover the switch to WAL, so processes take turns to open the database.
    let turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    let _turn = turn.context(|| folder.display())?;
    if !path.exists() {
        // Whoever can write the database can run commands, and whoever can read it sees scripts and logs.
        File::options().write(true).create_new(true).mode(0o600).open(path).context(|| path.display())?;
    }
    let open = || {
        let mut connection = rusqlite::Connection::open(path)?;
        connection.busy_handler(Some(|tries: i32| {
            std::thread::sleep(LOCK_RETRY);
            LOCK_RETRY * tries.unsigned_abs() < TIMEOUT
        }))?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(connection)
    };
    open().map_err(|error: rusqlite::Error| Error::unavailable(error)).context(|| path.display())
}

fn parameter(value: &Value) -> &dyn ToSql {
    match value {
        Value::Integer(value) => value,
        Value::Text(value) => value,
    }
}

impl Connection for rusqlite::Connection {
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        let run = || {
            let mut statement = self.prepare_cached(&sql.replace('$', "?"))?;
            let columns = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                let value = |column| match row.get_ref(column)? {
                    ValueRef::Integer(value) => Ok(value.into()),
                    _ => row.get(column).map(Value::Text),
                };
                (0..columns).map(value).collect::<rusqlite::Result<_>>().map(Row)
            };
            statement.query_map(params_from_iter(values.iter().map(parameter)), read)?.collect::<rusqlite::Result<_>>()
        };
        run().map_err(Error::unavailable)
    }

    fn batch(&mut self, sql: &str) -> Result<()> {
        self.execute_batch(sql).map_err(Error::unavailable)
    }
}
