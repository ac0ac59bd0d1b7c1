//! What the store needs of a database: statements that commit by themselves, over a pool of connections.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use leat_core::{Error, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{postgres, sqlite};

/// The longest wait for a connection, a lock or an answer.
pub const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Address {
    Sqlite(PathBuf),
    Postgres(Box<leat_coordinator::postgres::Database>),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        match url.split_once("://") {
            Some(("sqlite", path)) if !path.is_empty() => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(leat_coordinator::postgres::Database::parse(url)?.into()))
            }
            _ => Err(Error::invalid("the database must be sqlite://FILE or postgres://USER@HOST/DATABASE")),
        }
    }
}

/// All that differs between the databases' SQL.
pub struct Dialect {
    /// The database's clock, in milliseconds since 1970.
    pub now: &'static str,
    /// Begins a transaction that excludes other migrations.
    pub begin_migration: &'static str,
}

#[derive(Clone, Debug)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(Some(value))
    }
}

impl From<Option<&str>> for Value {
    fn from(value: Option<&str>) -> Self {
        Self::Text(value.map(str::to_owned))
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Some(value).into()
    }
}

pub struct Row(pub Vec<Value>);

impl Row {
    pub fn integer(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Value::Integer(Some(value))) => Ok(*value),
            _ => Err(Error::corrupt(format!("column {column} of a stored row is not an integer"))),
        }
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        match self.0.get(column) {
            Some(Value::Text(Some(value))) => Ok(value),
            _ => Err(Error::corrupt(format!("column {column} of a stored row is not text"))),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)?).map_err(|cause| Error::corrupt(format!("a stored record: {cause}")))
    }
}

pub fn json(value: &impl serde::Serialize) -> Result<Value> {
    Ok(Value::Text(Some(serde_json::to_string(value).map_err(Error::internal)?)))
}

pub trait Connection: Send {
    /// Runs one statement, whose parameters are `$1`, `$2` and so on.
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>>;

    /// Runs several statements, in one request.
    fn batch(&mut self, sql: &str) -> Result<()>;
}

pub struct Database {
    address: Address,
    runtime: tokio::runtime::Handle,
    /// There are never more than there are threads that use the store.
    idle: Mutex<Vec<Box<dyn Connection>>>,
    failures: AtomicU64,
}

impl Database {
    pub fn new(address: Address, runtime: tokio::runtime::Handle) -> Self {
        Self { address, runtime, idle: Mutex::default(), failures: AtomicU64::new(0) }
    }

    pub fn dialect(&self) -> &'static Dialect {
        match self.address {
            Address::Sqlite(_) => &sqlite::DIALECT,
            Address::Postgres(_) => &postgres::DIALECT,
        }
    }

    pub fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    /// After an error the statement may or may not have taken effect.
    pub fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        self.with(|connection| connection.query(sql, values))
    }

    /// The first row of a query, if it has one.
    pub fn find<T>(&self, sql: &str, values: &[Value], read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.query(sql, values)?.first().map(read).transpose()
    }

    /// Runs an `INSERT`, `UPDATE` or `DELETE`, and returns whether it changed a row.
    pub fn change(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(!self.query(&format!("{sql} RETURNING CAST(1 AS BIGINT)"), values)?.is_empty())
    }

    pub fn batch(&self, sql: &str) -> Result<()> {
        self.with(|connection| connection.batch(sql))
    }

    fn with<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let outcome = idle.map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
            let result = work(&mut *connection)?;
            self.idle.lock().push(connection);
            Ok(result)
        });
        outcome.map_err(|error| {
            // What broke one connection has most likely broken the others.
            self.idle.lock().clear();
            self.failures.fetch_add(1, Relaxed);
            // Even a refused login is no fault of the request that met it.
            Error::unavailable(format!("the database: {error}"))
        })
    }

    fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match &self.address {
            Address::Sqlite(path) => Box::new(sqlite::connect(path)?),
            Address::Postgres(database) => Box::new(postgres::connect(database, &self.runtime)?),
        })
    }
}
