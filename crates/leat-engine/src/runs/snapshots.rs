//! When a worker snapshots its tasks, and how that goes on record.

use std::time::Instant;

use leat_core::{Result, kill_points};
use leat_protocol::{Place, Snapshot, Task, TaskId};
use leat_state::log::TaskCut;
use leat_state::tables::Flush;
use pollster::block_on;

use super::Notice;
use super::cluster::Cluster;
use super::commit_loop::{CommitLoop, Occasion};
use super::keeper::Chore;
use crate::worker::Cut;

/// How many restore points are kept. A task's beginning is one, until snapshots displace it.
const KEPT: usize = 3;
/// A snapshot is due when replaying the log would take much longer than fetching the state, or simply long.
const LOG_TO_STATE: u64 = 3;
const LOG_BYTES: std::ops::RangeInclusive<u64> = 128 << 20..=2 << 30;
const LOG_COMMITS: u64 = 1000;
/// Below this, a job that has gone idle does not bother.
const IDLE_BYTES: u64 = 64 << 10;
/// A worker that is asked to stop merges no more state than this first.
const MERGED_AT_STOP: u64 = 256 << 20;

pub(super) struct Snapshots {
    /// The tasks of the snapshot that the keeper is saving, each with the commit that it reflects and
    /// the size of its changes before that.
    saving: Option<Vec<(TaskId, Place, u64)>>,
    last: Instant,
    /// Whether the last epoch changed any state.
    is_busy: bool,
}

impl Snapshots {
    pub fn new() -> Self {
        Self { saving: None, last: Instant::now(), is_busy: false }
    }

    /// Notes that the keeper is saving these tasks, if any, as of the commit that was just made.
    pub fn expect(&mut self, tasks: Option<Vec<TaskId>>, cluster: &Cluster<'_>) {
        let point = |task| (task, cluster.member.place(task).unwrap_or_default(), cluster.copies.log_bytes(task, 0));
        self.saving = tasks.map(|tasks| tasks.into_iter().map(point).collect()).or(self.saving.take());
    }
}

impl Cluster<'_> {
    fn histories(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        let view = self.member.view();
        self.member
            .log()
            .tasks
            .keys()
            .filter(|&&task| view.has_state(task))
            .map(|&task| (task, &view.roster.tasks[task]))
    }

    /// The most commits that any of its tasks has had since its newest snapshot.
    fn log_commits(&self) -> u64 {
        let newest = |task: &Task| task.snapshots.last().map(|snapshot| snapshot.after).unwrap_or_default();
        self.histories().map(|(id, task)| self.member.view().lag(id, newest(task))).max().unwrap_or(0)
    }
}

/// Whether older points take far more room than new snapshots, as they do once most state has expired.
fn is_mostly_past(cluster: &Cluster<'_>, new: &[(TaskId, Snapshot)]) -> bool {
    let past = |(task, snapshot): &(TaskId, Snapshot)| {
        let Task { snapshots, is_truncated, .. } = &cluster.member.view().roster.tasks[*task];
        let older = &snapshots[snapshots.len().saturating_sub(KEPT - 1)..];
        let is_cut_off = *is_truncated || snapshots.len() + 1 >= KEPT;
        let logs: u64 = older.iter().chain([snapshot]).skip(is_cut_off.into()).map(|snapshot| snapshot.log_bytes).sum();
        logs + older.iter().map(|snapshot| snapshot.size).max().unwrap_or(0)
    };
    new.iter().map(past).sum::<u64>() > 4 * new.iter().map(|(_, snapshot)| snapshot.size).sum::<u64>() + IDLE_BYTES
}

impl CommitLoop<'_> {
    pub fn is_snapshot_due(&self) -> bool {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.snapshots.saving.is_none()) else { return false };
        let (commits, bytes): (_, u64) =
            (cluster.log_commits(), cluster.histories().map(|(task, _)| cluster.copies.log_bytes(task, 0)).sum());
        let stored: u64 =
            cluster.histories().filter_map(|(_, task)| task.snapshots.last()).map(|snapshot| snapshot.size).sum();
        let size = stored.max(self.worker.disk.memory().tables() as u64);
        let is_long = bytes > (LOG_TO_STATE * size).clamp(*LOG_BYTES.start(), *LOG_BYTES.end());
        let is_old = self.snapshots.last.elapsed() >= self.options.snapshot_interval
            && (self.snapshots.is_busy || bytes > IDLE_BYTES);
        is_long || (is_old && commits > 0) || commits >= LOG_COMMITS
    }

    /// Has the keeper write what a cut has handed the disk. Returns the tasks that it then saves, if it does.
    pub fn flush(&mut self, cut: &Cut, flush: Flush, occasion: &Occasion) -> Option<Vec<TaskId>> {
        let (graph, layout) = (self.worker.graph, &self.worker.layout);
        self.snapshots.is_busy = cut.reports.iter().any(|(_, report)| !report.changes.is_empty());
        if let Some(cluster) = &self.cluster {
            cut.reports.iter().for_each(|(task, report)| _ = cluster.copies.log_bytes(*task, report.changes.len()));
        }
        if flush == Flush::No {
            return None;
        }
        let saves = occasion.saves
            && (self.snapshots.is_busy || self.cluster.as_ref().is_some_and(|cluster| cluster.log_commits() > 0));
        let on_disk: u64 = cut
            .reports
            .iter()
            .filter_map(|(_, report)| report.layers.as_ref())
            .map(|layers| layers.runs().size())
            .sum();
        let compacts = !occasion.is_last || self.options.catch_up || on_disk <= MERGED_AT_STOP;
        let tasks = cut.reports.iter().map(|(task, report)| {
            let (state, index) = (layout.name(graph, *task).to_owned(), layout.index(*task));
            (TaskCut { state, index, watermark: report.progress.watermark }, report.layers.clone())
        });
        self.keeper.ask(Chore::Round { tasks: tasks.collect(), compacts, saves });
        saves.then(|| cut.reports.iter().map(|(task, _)| *task).collect())
    }

    /// Puts on record the snapshot that the keeper has saved, if it has. If it `waits`, the keeper first writes all that it has.
    pub fn record_snapshot(&mut self, waits: bool) -> Result<()> {
        let (Some(saved), Some(cluster)) = (self.keeper.saved(waits)?, &mut self.cluster) else { return Ok(()) };
        let tasks = self.snapshots.saving.take().unwrap_or_default().into_iter().zip(&saved.sizes);
        let snapshot = |((task, after, log_bytes), &size)| {
            (task, Snapshot { after, manifest: saved.manifest.clone(), size, log_bytes })
        };
        let snapshots: Vec<_> =
            tasks.map(snapshot).filter(|(task, _)| cluster.member.view().has_state(*task)).collect();
        // No later snapshot will displace the older ones, and expired state must not stay for ever.
        let is_last = waits || !self.snapshots.is_busy;
        let kept = if self.worker.graph.state_ttl.is_some() && is_last && is_mostly_past(cluster, &snapshots) {
            1
        } else {
            KEPT
        };
        block_on(cluster.member.record(cluster.services, &snapshots, kept))?;
        kill_points::reached("recorded");
        for (task, snapshot) in &snapshots {
            let previous = cluster.copies.rebase(*task, &snapshot.manifest, snapshot.log_bytes);
            previous.into_iter().for_each(|previous| self.worker.disk.folder().remove(&previous.name));
        }
        (self.snapshots.last, cluster.has_more) = (Instant::now(), true);
        self.control.notify(Notice::Saved { size: saved.sizes.iter().sum(), uploaded: saved.uploaded });
        if !waits {
            self.keeper.ask(Chore::Collect);
        }
        Ok(())
    }
}
