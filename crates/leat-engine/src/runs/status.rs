//! A run as users see it.

use std::collections::BTreeMap;

use leat_core::time;
use leat_protocol::{Log, Run, RunStatus, TaskId, View};
use serde::Serialize;

use crate::Totals;

/// A run as of its workers' last commits.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// The run.
    pub run: RunSummary,
    /// The ids of its live workers. The first one leads.
    pub workers: Vec<String>,
    /// Where those of them that answer reads of state do so.
    pub addresses: BTreeMap<String, String>,
    /// Its tasks.
    pub tasks: Vec<TaskStatus>,
    /// What has become of its rows.
    pub rows: Totals,
    /// The size in bytes of each snapshot that it keeps, oldest first, over all tasks.
    pub snapshot_sizes: Vec<u64>,
}

/// A run's record.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    /// Its id.
    pub id: String,
    /// The name that it was asked for by.
    pub key: Option<String>,
    /// Where it stands. A run whose workers were killed is still running, with no workers.
    pub status: RunStatus,
    /// Why it failed.
    pub reason: Option<String>,
    /// The number of its commits.
    pub commits: u64,
}

/// A task as of its last commit.
#[derive(Clone, Debug, Serialize)]
pub struct TaskStatus {
    /// Its stage and its place there, as `2.0`.
    pub id: String,
    /// The name of its stage's state.
    pub operator: String,
    /// The live worker that runs it.
    pub owner: Option<String>,
    /// The live workers that keep a copy of it, or are restoring one.
    pub standbys: Vec<String>,
    /// For each of those that has its copy, how many commits that is behind.
    pub lags: BTreeMap<String, u64>,
    /// The live worker that is to run it once that is warm.
    pub intended: Option<String>,
    /// Why it last left a worker.
    pub reason: Option<String>,
    /// Whether its input has ended and all its output is committed.
    pub finished: bool,
    /// The watermark that it has sent on.
    pub watermark: Option<String>,
    /// What must come before it can emit more.
    pub waiting_for: Option<String>,
    /// About how large its state is.
    pub state_bytes: u64,
}

impl Status {
    /// `is_live` judges the workers of open logs.
    pub(super) fn of(job: &str, run: &Run, view: &View, is_live: impl Fn(&Log) -> bool) -> Self {
        let live: Vec<&Log> = view.open_logs().filter(|log| is_live(log)).collect();
        let (mut tasks, mut snapshot_sizes) = (Vec::new(), Vec::new());
        for (stage, own) in view.roster.tasks.chunk_by(|a, b| a.kind.state == b.kind.state).enumerate() {
            for task in own {
                tasks.push(TaskStatus::of(view, tasks.len(), stage + 1, &live));
                snapshot_sizes.resize(snapshot_sizes.len().max(task.snapshots.len()), 0);
                task.snapshots
                    .iter()
                    .rev()
                    .zip(&mut snapshot_sizes)
                    .for_each(|(snapshot, size)| *size += snapshot.size);
            }
        }
        snapshot_sizes.reverse();
        let Run { id, key, status, reason, .. } = run.clone();
        Self {
            job: job.to_owned(),
            run: RunSummary { id, key, status, reason, commits: view.commits() },
            workers: live.iter().map(|log| log.worker.id.clone()).collect(),
            addresses: live
                .iter()
                .filter_map(|log| Some((log.worker.id.clone(), log.worker.address.clone()?)))
                .collect(),
            tasks,
            rows: view.totals(None),
            snapshot_sizes,
        }
    }
}

impl TaskStatus {
    fn of(view: &View, id: TaskId, stage: usize, live: &[&Log]) -> Self {
        let (task, progress) = (&view.roster.tasks[id], view.progress(id));
        let named = |is_it: &dyn Fn(&Log) -> bool| live.iter().find(|log| is_it(log)).map(|log| log.worker.id.clone());
        let is_standby = |log: &&&Log| {
            !log.tasks.contains_key(&id)
                && (task.kind.is_side
                    || task.placement.as_ref().is_some_and(|placement| placement.includes(&log.worker.id)))
        };
        let standbys = || live.iter().filter(is_standby);
        Self {
            id: format!("{stage}.{}", task.kind.index),
            operator: task.kind.state.clone(),
            owner: named(&|log| log.tasks.contains_key(&id)),
            standbys: standbys().map(|log| log.worker.id.clone()).collect(),
            lags: standbys().filter_map(|log| Some((log.worker.id.clone(), *log.lags.get(&id)?))).collect(),
            intended: named(&|log| {
                task.placement.as_ref().is_some_and(|placement| placement.intended == log.worker.id)
            }),
            reason: task.parting.clone(),
            finished: progress.watermark == time::END,
            watermark: (![time::START, time::END].contains(&progress.watermark))
                .then(|| time::display(progress.watermark)),
            waiting_for: progress.waiting_for.clone(),
            state_bytes: progress.state_bytes,
        }
    }
}
