//! Jobs: the queue, compare-and-set, and listing.

use leat_core::{Error, Result};

use super::Store;
use super::database::{Row, Value, json};
use crate::job::{Definition, Record, Status};
use crate::time::Time;

const SELECT: &str = "SELECT sequence, version, record FROM leat_server_jobs";
const ACTIVE: &str = "status IN ('started', 'cancelling')";
/// Each lost race means that another server's insert went through.
const INSERT_TRIES: usize = 100;

pub enum Insertion {
    Stored,
    /// The job that already has the idempotency key.
    Duplicate(Box<Record>),
    Full,
}

fn read(row: &Row) -> Result<Record> {
    Ok(Record { sequence: row.integer(0)?, version: row.integer(1)?, ..row.json(2)? })
}

/// `$1` to `$7`: the id, then all that a swap changes.
fn columns(record: &Record) -> Result<Vec<Value>> {
    Ok(vec![
        record.job.id.as_str().into(),
        record.job.status.to_string().as_str().into(),
        record.session.as_deref().into(),
        record.execution().into(),
        record.state_root.as_deref().into(),
        Value::Integer(record.job.finished_at.map(|time| time.0)),
        json(record)?,
    ])
}

impl Store {
    /// Stores a new job, unless its executor has `limit` jobs of that status.
    pub fn insert(&self, record: &Record, definition: &Definition, limit: u32) -> Result<Insertion> {
        let (key, executor) = (record.job.idempotency_key.as_deref(), record.executor.as_str());
        let alike = |executor: &str| {
            let status = record.job.status;
            format!("SELECT COUNT(*) FROM leat_server_jobs WHERE status = '{status}' AND executor = {executor}")
        };
        // Inserts that overlap choose the same sequence number, and only one goes through. So the count is exact.
        let insert = format!(
            "INSERT INTO leat_server_jobs (id, status, session, execution, state_root, finished_at, record,
                 idempotency_key, executor, definition, version, sequence)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0,
                 (SELECT COALESCE(MAX(sequence), 0) + 1 FROM leat_server_jobs)
             WHERE ({}) < $11 ON CONFLICT DO NOTHING",
            alike("$9")
        );
        let mut values = columns(record)?;
        values.extend([key.into(), executor.into(), json(definition)?, i64::from(limit).into()]);
        let _turn = self.inserting.try_lock_for(super::database::TIMEOUT).ok_or_else(too_busy)?;
        for _ in 0..INSERT_TRIES {
            if self.database.change(&insert, &values)? {
                return Ok(Insertion::Stored);
            }
            if let Some(earlier) = key.map(|key| self.job_with_key(key)).transpose()?.flatten() {
                return Ok(Insertion::Duplicate(Box::new(earlier)));
            }
            if self.database.find(&alike("$1"), &[executor.into()], |row| row.integer(0))? >= Some(limit.into()) {
                return Ok(Insertion::Full);
            }
        }
        Err(too_busy())
    }

    /// Replaces the record that `changed` was made from, and returns it as stored. Returns `None` if that record
    /// has changed since, or if `changed` names a session that has ended. A final status is never replaced.
    pub fn swap(&self, changed: Record) -> Result<Option<Record>> {
        let mut values = columns(&changed)?;
        values.push(changed.version.into());
        let swapped = self.database.change(
            "UPDATE leat_server_jobs SET status = $2, session = $3, execution = $4, state_root = $5, finished_at = $6,
                 record = $7, version = version + 1
             WHERE id = $1 AND version = $8 AND finished_at IS NULL
                 AND ($3 IS NULL OR $3 = session OR $3 IN (SELECT session FROM leat_server_leases))",
            &values,
        )?;
        Ok(swapped.then_some(Record { version: changed.version + 1, ..changed }))
    }

    pub fn job(&self, id: &str) -> Result<Option<Record>> {
        self.database.find(&format!("{SELECT} WHERE id = $1"), &[id.into()], read)
    }

    pub fn job_with_key(&self, key: &str) -> Result<Option<Record>> {
        self.database.find(&format!("{SELECT} WHERE idempotency_key = $1"), &[key.into()], read)
    }

    pub fn definition(&self, id: &str) -> Result<Option<Definition>> {
        self.database.find("SELECT definition FROM leat_server_jobs WHERE id = $1", &[id.into()], |row| row.json(0))
    }

    /// The jobs that came before `sequence`, newest first.
    pub fn jobs_before(&self, sequence: i64, status: Option<Status>, limit: u32) -> Result<Vec<Record>> {
        let filter = status.map_or(String::new(), |status| format!("status = '{status}' AND"));
        let condition = format!("{filter} sequence < $1 ORDER BY sequence DESC LIMIT $2");
        self.records(&condition, &[sequence.into(), i64::from(limit).into()])
    }

    /// The longest-waiting jobs that a server with this state root can start.
    pub fn queued(&self, state_root: &str, limit: u32) -> Result<Vec<Record>> {
        let condition = "status = 'queued' AND (state_root IS NULL OR state_root = $1) ORDER BY sequence LIMIT $2";
        self.records(condition, &[state_root.into(), i64::from(limit).into()])
    }

    /// The jobs that are started or cancelling, on all servers.
    pub fn active(&self, executor: &str) -> Result<Vec<Record>> {
        self.records(&format!("{ACTIVE} AND executor = $1"), &[executor.into()])
    }

    /// The active jobs that no lease covers.
    pub fn orphans(&self, executor: &str) -> Result<Vec<Record>> {
        let unleased = "NOT EXISTS (SELECT 1 FROM leat_server_leases WHERE session = leat_server_jobs.session)";
        self.records(&format!("{ACTIVE} AND executor = $1 AND {unleased}"), &[executor.into()])
    }

    pub fn count(&self, status: Status) -> Result<i64> {
        let sql = format!("SELECT COUNT(*) FROM leat_server_jobs WHERE status = '{status}'");
        Ok(self.database.find(&sql, &[], |row| row.integer(0))?.unwrap_or(0))
    }

    /// Removes a batch of the jobs that finished before `time`, with their logs. Returns whether there were any.
    pub fn remove_finished(&self, time: Time) -> Result<bool> {
        let batch = "SELECT id FROM leat_server_jobs WHERE finished_at < $1 ORDER BY finished_at, sequence LIMIT 100";
        if self.database.query(batch, &[time.0.into()])?.is_empty() {
            return Ok(false);
        }
        // A job goes only when its logs have, though another server may be removing the same batch.
        let delete = |sql: String| self.database.change(&sql, &[time.0.into()]);
        delete(format!("DELETE FROM leat_server_logs WHERE job IN ({batch})"))?;
        delete(format!("DELETE FROM leat_server_reports WHERE job IN ({batch})"))?;
        delete(format!(
            "DELETE FROM leat_server_jobs WHERE id IN ({batch})
                 AND NOT EXISTS (SELECT 1 FROM leat_server_logs WHERE job = id)
                 AND NOT EXISTS (SELECT 1 FROM leat_server_reports WHERE job = id)"
        ))
    }

    fn records(&self, condition: &str, values: &[Value]) -> Result<Vec<Record>> {
        self.database.query(&format!("{SELECT} WHERE {condition}"), values)?.iter().map(read).collect()
    }
}

fn too_busy() -> Error {
    Error::unavailable("the database is too busy to take the job")
}
