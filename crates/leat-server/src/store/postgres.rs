//! PostgreSQL, for servers on any number of machines.

use std::collections::HashMap;

use leat_coordinator::postgres::Database;
use leat_core::{Error, Result};
use tokio::runtime::Handle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::database::{Connection, Dialect, Row, TIMEOUT, Value};

pub const DIALECT: Dialect = Dialect {
    now: "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
    begin_migration: "BEGIN; SELECT pg_advisory_xact_lock(hashtext('leat_server_migrations'))",
};

pub struct Postgres {
    database: Database,
    client: Client,
    runtime: Handle,
    /// By their text, of which the store has a fixed few.
    statements: HashMap<String, Statement>,
}

pub fn connect(database: &Database, runtime: &Handle) -> Result<Postgres> {
    let client = runtime.block_on(database.connect())?;
    Ok(Postgres { database: database.clone(), client, runtime: runtime.clone(), statements: HashMap::new() })
}

fn wait<T>(
    database: &Database,
    runtime: &Handle,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let silent = |_| Error::unavailable(format!("{}: no answer in {} s", database.describe(), TIMEOUT.as_secs()));
    let answer = runtime.block_on(async { tokio::time::timeout(TIMEOUT, work).await }).map_err(silent)?;
    answer.map_err(|error| database.fault(error))
}

fn parameter(value: &Value) -> (&(dyn ToSql + Sync), Type) {
    match value {
        Value::Integer(value) => (value, Type::INT8),
        Value::Text(value) => (value, Type::TEXT),
    }
}

fn read(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| match *column.type_() {
        Type::INT8 => row.try_get(at).map(Value::Integer),
        _ => row.try_get(at).map(Value::Text),
    };
    row.columns().iter().enumerate().map(value).collect::<Result<_, _>>().map(Row)
}

impl Connection for Postgres {
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        let (values, types): (Vec<_>, Vec<_>) = values.iter().map(parameter).unzip();
        wait(&self.database, &self.runtime, async {
            if !self.statements.contains_key(sql) {
                self.statements.insert(sql.to_owned(), self.client.prepare_typed(sql, &types).await?);
            }
            self.client.query(&self.statements[sql], &values).await?.iter().map(read).collect()
        })
    }

    fn batch(&mut self, sql: &str) -> Result<()> {
        wait(&self.database, &self.runtime, self.client.batch_execute(sql))
    }
}
