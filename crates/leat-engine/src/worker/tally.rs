//! Counts rows, and gathers the epoch's rejects.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use leat_core::{Batch, Reject, RejectKind, Unit};
use leat_protocol::Totals;
use parking_lot::Mutex;

/// What a worker has done so far, committed or not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// The records that the run has read.
    pub rows: u64,
    /// How much of the known input has been read: bytes, for files.
    pub done: u64,
    /// How much input is known.
    pub size: u64,
    /// While state is being restored: how many bytes of it are on this worker's disk, and how many are needed.
    pub restoring: Option<(u64, u64)>,
}

/// The input of a table that a worker knows of, and has yet to read.
#[derive(Clone, Debug)]
pub struct Backlog {
    /// The table.
    pub table: String,
    /// How much it is.
    pub unread: u64,
    /// What that counts.
    pub unit: Unit,
}

/// How much of a table a worker has to read, and has read.
#[derive(Default)]
pub(crate) struct Intake {
    unit: Option<Unit>,
    size: AtomicU64,
    done: AtomicU64,
}

const LATEST_REJECTS: usize = 20;

#[derive(Default)]
pub(crate) struct Tally {
    /// The rows of this start of the worker, and those that all others have committed.
    totals: Mutex<Totals>,
    others: Mutex<Totals>,
    rejects: Mutex<Vec<Reject>>,
    rejects_size: AtomicUsize,
    latest_rejects: Mutex<VecDeque<Reject>>,
    intakes: Mutex<BTreeMap<String, Arc<Intake>>>,
}

fn add(counts: &mut BTreeMap<String, u64>, table: &str, rows: u64) {
    match counts.get_mut(table) {
        Some(count) => *count += rows,
        None => drop(counts.insert(table.to_owned(), rows)),
    }
}

impl Tally {
    /// Starts again from nothing.
    pub fn reset(&self) {
        *self.totals.lock() = Totals::default();
        self.take_rejects();
        self.intakes.lock().clear();
    }

    pub fn set_others(&self, totals: Totals) {
        *self.others.lock() = totals;
    }

    pub fn own_totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    /// What has become of the run's rows.
    pub fn totals(&self) -> Totals {
        let mut totals = self.others.lock().clone();
        totals.add(&self.totals.lock());
        totals
    }

    pub fn activity(&self) -> Activity {
        let sum =
            |part: fn(&Intake) -> &AtomicU64| self.intakes.lock().values().map(|one| part(one).load(Relaxed)).sum();
        let (done, size) = (sum(|intake| &intake.done), sum(|intake| &intake.size));
        Activity { rows: self.totals().read.values().sum(), done, size, restoring: None }
    }

    pub fn backlogs(&self) -> Vec<Backlog> {
        let backlog = |(table, intake): (&String, &Arc<Intake>)| {
            let unread = intake.size.load(Relaxed).saturating_sub(intake.done.load(Relaxed));
            Some(Backlog { table: table.clone(), unread, unit: intake.unit? })
        };
        self.intakes.lock().iter().filter_map(backlog).collect()
    }

    pub fn latest_rejects(&self) -> Vec<Reject> {
        self.latest_rejects.lock().iter().cloned().collect()
    }

    pub fn take_rejects(&self) -> Vec<Reject> {
        self.rejects_size.store(0, Relaxed);
        std::mem::take(&mut self.rejects.lock())
    }

    /// About how much memory the epoch's rejects take.
    pub(super) fn rejects_size(&self) -> usize {
        self.rejects_size.load(Relaxed)
    }

    pub(super) fn read(&self, table: &str, records: usize) {
        add(&mut self.totals.lock().read, table, records as u64);
    }

    pub(super) fn written(&self, table: &str, batch: Option<&Batch>) {
        let (added, retracted) = match batch.map(|batch| (batch.len(), &batch.weights)) {
            None => (0, 0),
            Some((len, None)) => (len as u64, 0),
            Some((_, Some(weights))) => weights.iter().fold((0, 0), |(added, retracted), &weight| {
                (added + weight.max(0).unsigned_abs(), retracted + weight.min(0).unsigned_abs())
            }),
        };
        let mut totals = self.totals.lock();
        add(&mut totals.written, table, added);
        if retracted > 0 {
            add(&mut totals.retracted, table, retracted);
        }
    }

    pub(super) fn reject(&self, mut rejects: Vec<Reject>) {
        let mut totals = self.totals.lock();
        for reject in &rejects {
            *match reject.kind {
                RejectKind::Undecodable => &mut totals.undecodable,
                RejectKind::Uncomputable => &mut totals.uncomputable,
                RejectKind::Late => &mut totals.late,
            } += 1;
        }
        self.rejects_size
            .fetch_add(rejects.iter().map(|reject| 256 + reject.reason.len() + reject.record.len()).sum(), Relaxed);
        let mut latest = self.latest_rejects.lock();
        latest.extend(rejects[rejects.len().saturating_sub(LATEST_REJECTS)..].iter().cloned());
        let older = latest.len().saturating_sub(LATEST_REJECTS);
        latest.drain(..older);
        self.rejects.lock().append(&mut rejects);
    }

    pub(super) fn ahead_of_clock(&self, rows: usize, first: String) {
        let mut totals = self.totals.lock();
        totals.ahead_of_clock += rows as u64;
        totals.first_ahead_of_clock.get_or_insert(first);
    }

    pub(super) fn intake(&self, table: &str, unit: Option<Unit>) -> Arc<Intake> {
        let new = || Arc::new(Intake { unit, ..Intake::default() });
        self.intakes.lock().entry(table.to_owned()).or_insert_with(new).clone()
    }
}

impl Intake {
    /// Notes that some input is another worker's now.
    pub(super) fn forget(&self, size: u64, done: u64) {
        self.size.fetch_sub(size, Relaxed);
        self.done.fetch_sub(done, Relaxed);
    }

    /// Notes that more input is known, and that more has been read.
    pub(super) fn advance(&self, size: u64, done: u64) {
        self.size.fetch_add(size, Relaxed);
        self.done.fetch_add(done, Relaxed);
    }
}
