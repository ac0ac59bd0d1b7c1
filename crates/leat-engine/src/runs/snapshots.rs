//! The points that a run can be restored from, and when to make another.

use std::time::{Duration, Instant};

use leat_protocol::CommitId;
use leat_state::disk::FileId;
use serde::{Deserialize, Serialize};

/// How many restore points are kept. The start of the run is one, until snapshots displace it.
const KEPT: usize = 3;
/// A snapshot is due when replaying the log would take much longer than fetching the state, or simply long.
const LOG_TO_STATE: u64 = 3;
const LOG_BYTES: std::ops::RangeInclusive<u64> = 128 << 20..=2 << 30;
const LOG_COMMITS: u64 = 1000;
/// Below this, a job that has gone idle does not bother.
const IDLE_BYTES: u64 = 64 << 10;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RestorePoints {
    /// Oldest first.
    pub snapshots: Vec<Snapshot>,
    /// Whether the log has been cut off behind the oldest. If not, it goes back to empty state.
    pub is_truncated: bool,
    /// An earlier run's snapshot, from which side inputs may start.
    pub seed: Option<FileId>,
    /// The commits since the newest point, and the size of their changes.
    pub log_commits: u64,
    pub log_bytes: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// The last commit that it reflects: a log, and a place in it.
    pub after: (String, u64),
    pub manifest: FileId,
    /// The size of its files, and of the changes in the log between the point before it and itself.
    pub size: u64,
    pub log_bytes: u64,
}

impl Snapshot {
    pub fn precedes(&self, id: &CommitId) -> bool {
        (&self.after.0, self.after.1) < (&id.log, id.sequence)
    }
}

impl RestorePoints {
    /// The points for a new run, which inherits the newest snapshot as its seed.
    pub fn handed_on(&self) -> Self {
        let seed = self.snapshots.last().map(|snapshot| snapshot.manifest.clone()).or_else(|| self.seed.clone());
        Self { seed, ..Self::default() }
    }

    pub fn add(&mut self, snapshot: Snapshot) {
        self.snapshots.push(snapshot);
        self.keep_newest(KEPT);
    }

    pub fn keep_newest(&mut self, count: usize) {
        self.is_truncated |= self.snapshots.len() >= count;
        self.snapshots.drain(..self.snapshots.len().saturating_sub(count));
    }

    /// Whether some restore point needs a commit.
    pub fn needs(&self, id: &CommitId) -> bool {
        !self.is_truncated || self.snapshots.first().is_some_and(|oldest| oldest.precedes(id))
    }

    /// Whether the older points take far more room than the newest, as they do once most state has expired.
    pub fn is_mostly_past(&self) -> bool {
        let Some((newest, older)) = self.snapshots.split_last() else { return false };
        let logs: u64 = self.snapshots.iter().skip(self.is_truncated.into()).map(|snapshot| snapshot.log_bytes).sum();
        logs + older.iter().map(|snapshot| snapshot.size).max().unwrap_or(0) > 4 * newest.size + IDLE_BYTES
    }

    /// Whether to take a snapshot now, of a job whose tables take `in_memory` bytes.
    pub fn is_due(&self, last: Instant, interval: Duration, is_busy: bool, in_memory: u64) -> bool {
        let stored = self.snapshots.last().map_or(0, |snapshot| snapshot.size);
        let is_long =
            self.log_bytes > (LOG_TO_STATE * stored.max(in_memory)).clamp(*LOG_BYTES.start(), *LOG_BYTES.end());
        let is_old = self.log_commits > 0 && last.elapsed() >= interval && (is_busy || self.log_bytes > IDLE_BYTES);
        is_long || is_old || self.log_commits >= LOG_COMMITS
    }
}
