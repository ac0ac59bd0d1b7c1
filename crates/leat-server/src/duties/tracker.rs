//! Brings an executor and the records of its jobs into agreement.
//!
//! Each pass starts from the store. So a swap that was lost, or whose answer was, needs no handling of its own.

use std::collections::HashSet;

use leat_core::{Context, Error, ErrorKind, Result};

use super::each;
use crate::executor::{Executor, Progress};
use crate::job::{Ending, Record, Status};
use crate::server::Server;
use crate::time::Time;

pub fn track(server: &Server, executor: &dyn Executor) -> Result<()> {
    let session = server.lease.session();
    let is_held = |record: &Record| !executor.is_state_node_local() || record.session.as_ref() == Some(&session);
    let records = server.store.active(executor.name())?;
    let owned = records.iter().filter(|record| is_held(record));
    let owned = owned.filter_map(|record| Some((record.execution()?, record)));
    let mut live = HashSet::new();
    let outcome = each(owned.filter(|(execution, _)| executor.owns_job(execution)), |(execution, record)| {
        let has_ended = advance(server, executor, execution, record);
        if has_ended != Ok(true) {
            live.insert(execution);
        }
        has_ended.map(drop).context(|| format!("job {}", record.job.id))
    });
    executor.retain(&live);
    outcome
}

/// Returns whether the execution's end is now on record.
fn advance(server: &Server, executor: &dyn Executor, execution: &str, record: &Record) -> Result<bool> {
    let is_cancelling = record.job.status == Status::Cancelling;
    let progress = executor.status(execution).and_then(|progress| match progress {
        Progress::Unknown if is_cancelling && executor.is_state_node_local() => {
            // It stays `cancelling` if an earlier attempt has left a run to cancel.
            let status = if record.job.attempts.len() > 1 { Status::Queued } else { Status::Cancelled };
            Ok(Progress::Ended(Ending::new(status, "cancelled on request, before it started")))
        }
        Progress::Unknown => submit(server, executor, record).map(|()| Progress::Unknown),
        known => Ok(known),
    });
    let ending = match progress {
        Ok(Progress::Ended(ending)) => ending,
        Ok(Progress::Running) if is_cancelling => return cancel(server, executor, execution, record).map(|()| false),
        Ok(Progress::Running | Progress::Unknown) => return Ok(false),
        // A run that has been deleted would stay `cancelling` for ever. A server that can see it has had its chance.
        Err(error) if error.kind() == ErrorKind::Invalid && is_overdue(server, record.cancel_asked_at) => {
            Ending::new(Status::Failed, format!("its run cannot be found, to cancel it: {error}"))
        }
        Err(error) => return Err(error),
    };
    server.end(record.clone(), ending)
}

fn is_overdue(server: &Server, since: Option<Time>) -> bool {
    since.is_some_and(|since| since.elapsed() > server.settings.lease)
}

pub fn submit(server: &Server, executor: &dyn Executor, record: &Record) -> Result<()> {
    let definition = server.store.definition(&record.job.id)?;
    let (execution, definition) = record.execution().zip(definition).ok_or_else(|| Error::corrupt("it is gone"))?;
    // A server that was frozen just now may have lost the job. The next pass will know.
    if executor.is_state_node_local() && !server.lease.is_fresh() {
        return Ok(());
    }
    executor.submit(execution, record, definition)
}

fn cancel(server: &Server, executor: &dyn Executor, execution: &str, record: &Record) -> Result<()> {
    if !executor.is_state_node_local() {
        // Every server sees this job, and the one that wins the swap cancels it. If that one dies first, another does.
        if record.cancel_sent_at.is_some() && !is_overdue(server, record.cancel_sent_at) {
            return Ok(());
        }
        if server.store.swap(Record { cancel_sent_at: Some(Time::now()), ..record.clone() })?.is_none() {
            return Ok(());
        }
        server.counters.runs_cancelled.add();
    }
    executor.cancel(execution)
}
