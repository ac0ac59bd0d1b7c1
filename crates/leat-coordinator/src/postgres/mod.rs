//! The coordinator in a PostgreSQL database, and the way to connect to one.

mod database;
mod statements;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use leat_core::{Context, Error, Result};
use parking_lot::Mutex;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client, Row, SimpleQueryMessage, SimpleQueryRow};

pub use self::database::Database;
use self::database::{fault, read_url};
use self::statements::EXPIRY;
use crate::remote::runtime::Task;
use crate::remote::{Events, Roll, Service, Session, Step, find};
use crate::{Record, Version};

const FORMAT: i32 = 1;
const DEFAULT_JOB: &str = "default";
/// The name is part of a channel's, which has at most 63 bytes.
const MAX_JOB_LEN: usize = 58;
const MIN_BEAT_PAUSE_MS: i64 = 10;

/// One job's place in a database.
pub(crate) struct Job {
    database: Database,
    name: String,
    timeout: Duration,
}

impl Job {
    pub(crate) fn parse(url: &str, timeout: Duration) -> Result<Self> {
        let url = read_url(url, &["job"])?;
        let name = url.get("job").unwrap_or(DEFAULT_JOB).to_owned();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain || !(1..=MAX_JOB_LEN).contains(&name.len()) {
            let cause = format!("job must be 1 to {MAX_JOB_LEN} letters, digits, dots, hyphens or underscores");
            return Err(Error::invalid(cause)).context(|| url.describe());
        }
        Ok(Self { database: Database::new(&url, timeout)?, name, timeout })
    }
}

impl Service for Job {
    type Session = Connection;

    async fn open(&self, events: Arc<Events>) -> Result<Connection> {
        let (client, mut connection) = self.database.open().await?;
        let listener = events.clone();
        let driver = Task::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(_) = message {
                    listener.changed();
                }
            }
            listener.beat_now();
        });
        client.batch_execute(&statements::settings(&self.name, self.timeout)).await.map_err(fault)?;
        prepare_tables(&client).await?;
        Ok(Connection { client, driver, events, job: self.name.clone(), timeout: self.timeout, seen: Mutex::default() })
    }

    fn describe(&self) -> String {
        format!("{}?job={}", self.database.describe(), self.name)
    }
}

async fn prepare_tables(client: &Client) -> Result<()> {
    match client.query_typed_one("SELECT max(version) FROM leat_coordinator_format", &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            client.batch_execute(include_str!("schema.sql")).await.map_err(fault).context(|| "cannot create the tables")
        }
        row => match row.and_then(|row| row.try_get::<_, i32>(0)).map_err(fault)? {
            FORMAT => Ok(()),
            found => Err(crate::other_format(found, FORMAT)),
        },
    }
}

pub(crate) struct Connection {
    client: Client,
    driver: Task,
    events: Arc<Events>,
    job: String,
    timeout: Duration,
    /// What the last beat saw, in case a notification goes missing.
    seen: Mutex<Option<String>>,
}

impl Connection {
    async fn last_row(&self, sql: &str) -> Result<Option<SimpleQueryRow>> {
        let mut messages = self.client.simple_query(sql).await.map_err(fault)?.into_iter().rev();
        Ok(messages.find_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None }))
    }
}

impl Session for Connection {
    fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    async fn read(&self, prefix: &str, known: &[Record]) -> Result<Vec<Record>> {
        let sql = "SELECT key, version, CASE WHEN version <> ALL($4) THEN value END FROM leat_coordinator_records
                   WHERE job = $1 AND key >= $2 AND key < $3 ORDER BY key";
        let (from, to) = (prefix.as_bytes(), [prefix.as_bytes(), &[0xff]].concat());
        let versions: Vec<_> = known.iter().map(|record| record.version).collect();
        let parameters = [
            (&self.job as _, Type::TEXT),
            (&from as _, Type::BYTEA),
            (&to as _, Type::BYTEA),
            (&versions as _, Type::INT8_ARRAY),
        ];
        let rows = self.client.query_typed(sql, &parameters).await.map_err(fault)?;
        rows.iter().map(|row| record(row, known)).collect()
    }

    async fn swap(&self, steps: &[Step<'_>]) -> Result<Option<Version>> {
        let row = self.last_row(&statements::swap(&self.job, steps)).await?;
        row.map(|row| row.get(0).unwrap_or_default().parse().map_err(Error::internal)).transpose()
    }

    async fn memberships(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT name FROM leat_coordinator_members WHERE job = $1 AND {EXPIRY} > clock_timestamp()");
        let rows = self.client.query_typed(&sql, &[(&self.job, Type::TEXT)]).await.map_err(fault)?;
        rows.iter().map(|row| row.try_get(0).map_err(fault)).collect()
    }

    async fn beat(&self, roll: &Roll) -> Result<Option<Duration>> {
        let row = self.last_row(&statements::beat(&self.job, roll, self.timeout)).await?;
        let row = row.ok_or_else(|| Error::internal("an aggregate gave no row"))?;
        let state = row.get(1).unwrap_or_default();
        if self.seen.lock().replace(state.to_owned()).is_some_and(|before| before != state) {
            self.events.changed();
        }
        let next_expiry_ms = row.get(0).and_then(|ms| ms.parse::<i64>().ok());
        Ok(next_expiry_ms.map(|ms| Duration::from_millis(ms.max(MIN_BEAT_PAUSE_MS).unsigned_abs())))
    }
}

/// A row has no value if its version is among the known ones.
fn record(row: &Row, known: &[Record]) -> Result<Record> {
    let text = |bytes| String::from_utf8(bytes).map_err(Error::corrupt);
    let (key, version) = (text(row.try_get(0).map_err(fault)?)?, row.try_get(1).map_err(fault)?);
    match row.try_get(2).map_err(fault)? {
        Some(value) => Ok(Record { key, value: text(value)?, version }),
        None => {
            find(known, &key, version).cloned().ok_or_else(|| Error::corrupt(format!("{key} has another's version")))
        }
    }
}
