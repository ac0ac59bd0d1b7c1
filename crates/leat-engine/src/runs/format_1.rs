//! Reads the coordinator's records of format 1, in which each of a run's logs in turn owned all its tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use leat_coordinator as coordinator;
use leat_core::Result;
use leat_protocol::{
    FileId, Head, Log, Place, Profile, Progress, Record, Roster, Run, Snapshot, Task, TaskKind, Tenure, Totals, Version,
};
use serde::Deserialize;

use super::ledger::decode;

/// Records, each with the version of the one that it replaces.
pub(super) type Converted = Vec<(Record, Option<Version>)>;

/// What a run's record had beside what it has now.
#[derive(Deserialize)]
struct OldRun {
    /// For each state that an upgrade added, the log in which it began.
    additions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct OldLog {
    head: Head,
    has_rejects: bool,
    /// Where the whole run stood.
    standing: Standing,
}

#[derive(Deserialize)]
struct Standing {
    progress: OldProgress,
    commits: u64,
    points: Points,
}

#[derive(Deserialize)]
struct OldProgress {
    totals: Totals,
    tasks: Vec<OldTask>,
}

#[derive(Deserialize)]
struct OldTask {
    state: String,
    watermark: i64,
    waiting_for: Option<String>,
}

#[derive(Deserialize)]
struct Points {
    snapshots: Vec<OldSnapshot>,
    is_truncated: bool,
}

#[derive(Deserialize)]
struct OldSnapshot {
    after: (String, u64),
    manifest: FileId,
    size: u64,
}

/// A log's id starts with the number of its start, which serves as its term.
fn term(log: &str) -> u64 {
    log.get(..6).and_then(|starts| u64::from_str_radix(starts, 16).ok()).unwrap_or(0)
}

/// All logs come out sealed. The roster has no fingerprint, so the next worker fits it to its job as in an upgrade.
pub(super) fn convert(stored_run: &coordinator::Record, stored_logs: &[coordinator::Record]) -> Result<Converted> {
    let (run, OldRun { additions }): (Run, _) = (decode(stored_run)?, decode(stored_run)?);
    let logs: Vec<OldLog> = stored_logs.iter().map(decode).collect::<Result<_>>()?;
    let own: Vec<&OldLog> = logs.iter().filter(|log| log.head.run == run.id).collect();
    let mut roster = Roster { term: run.starts.into(), ..Roster::default() };
    if let Some(Standing { progress, commits, points }) = own.last().map(|log| &log.standing) {
        (roster.totals, roster.commits) = (progress.totals.clone(), *commits);
        let stages =
            progress.tasks.chunk_by(|a, b| a.state == b.state).filter(|stage| run.job.states.contains(&stage[0].state));
        for (index, old) in stages.flat_map(|stage| stage.iter().enumerate()) {
            let counts = |log: &String| additions.get(&old.state).is_none_or(|began| began <= log);
            let heads = own.iter().map(|log| &log.head).filter(|head| head.committed > 0 && counts(&head.log));
            let tenure = |head: &Head| Tenure {
                term: term(&head.log),
                log: head.log.clone(),
                after: 0,
                until: Some(head.committed),
            };
            let snapshot = |old: &OldSnapshot| Snapshot {
                after: Place { term: term(&old.after.0), sequence: old.after.1 },
                manifest: old.manifest.clone(),
                size: if roster.tasks.is_empty() { old.size } else { 0 },
                log_bytes: 0,
            };
            let snapshots: Vec<_> = points.snapshots.iter().filter(|old| counts(&old.after.0)).map(snapshot).collect();
            let tenures: Vec<_> = heads.map(tenure).collect();
            // The progress of a state that was dropped and added again, and has not committed since, is its namesake's.
            let is_begun = !tenures.is_empty() || !snapshots.is_empty();
            let progress =
                Progress { watermark: old.watermark, waiting_for: old.waiting_for.clone(), ..Progress::default() };
            roster.tasks.push(Task {
                // Which tasks fill side inputs is not on record, so nothing is collected that one could need.
                kind: TaskKind { state: old.state.clone(), index, is_side: true, ..TaskKind::default() },
                is_truncated: points.is_truncated && snapshots.len() == points.snapshots.len(),
                progress: if is_begun { progress } else { Progress::default() },
                tenures,
                snapshots,
                ..Task::default()
            });
        }
    }
    let log = |(old, stored): (OldLog, &coordinator::Record)| {
        let (worker, eras) =
            (Profile { id: old.head.log.clone(), ..Profile::default() }, vec![(0, term(&old.head.log))]);
        let log = Log {
            head: Head { sealed: true, ..old.head },
            has_rejects: old.has_rejects,
            worker,
            eras,
            ..Log::default()
        };
        (Record::Log(Arc::new(log)), Some(stored.version))
    };
    let rest = [(Record::Run(Arc::new(run)), Some(stored_run.version)), (Record::Roster(Arc::new(roster)), None)];
    Ok(logs.into_iter().zip(stored_logs).map(log).chain(rest).collect())
}
