//! A handle on a job that runs in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use leat_core::{Reject, Supervisor};
use leat_protocol::{Member, Request, View};
use leat_state::log::{Requests, Transfer};
use parking_lot::Mutex;

use super::ledger::Ledger;
use super::{Errand, Status};
use crate::worker::{Signals, Tally};
use crate::{Activity, Backlog, Totals};

/// Something that a worker's user may want to know of at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It goes on with the run that has this id.
    Resuming(String),
    /// Its log was sealed, as it is when its session has expired. It drops what it had not committed, and goes on with this run.
    Rejoining(String),
    /// Another worker, with this id, has the run, and one of the two must have it to itself. This one takes over when that one stops.
    StandingBy(String),
    /// It has restored state.
    Restored(Restored),
    /// A snapshot cannot be used, for this reason, so an older restore point is tried.
    SkippedSnapshot(String),
    /// Its own copy of state is damaged in this way, so it restores again.
    Repairing(String),
    /// A connector waits for a service, or goes on in spite of something.
    Warning(String),
    /// It has taken a snapshot.
    Saved {
        /// The size of the snapshot's files, in bytes.
        size: u64,
        /// How much of that no earlier snapshot had.
        uploaded: u64,
    },
}

/// What a restore took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The bytes that came from the state location.
    pub fetched: u64,
    /// The bytes that were on the worker's own disk, and verified.
    pub reused: u64,
    /// The commits that were applied after the snapshot.
    pub commits: usize,
    /// How long it all took.
    pub took: Duration,
}

/// What a worker has asked of the services that it shares with others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Its compare-and-sets at the coordinator, those that met a conflict included.
    pub coordinator_writes: u64,
    /// Its requests to the state location.
    pub store: Requests,
}

/// What a worker last knew of its run.
struct Seen {
    job: String,
    worker: String,
    view: View,
    counters: Counters,
}

/// A caller that never takes notices keeps only the last so many.
const MAX_NOTICES: usize = 1000;

/// Watches and steers one call of [`run`](crate::run), from any thread.
#[derive(Default)]
pub struct Control {
    request: Mutex<Option<Request>>,
    notices: Mutex<Vec<Notice>>,
    transfer: Mutex<Option<Arc<Transfer>>>,
    errands: Mutex<Vec<Errand>>,
    seen: Mutex<Option<Seen>>,
    is_aborted: AtomicBool,
    pub(super) supervisor: Supervisor,
    pub(super) tally: Arc<Tally>,
    pub(super) signals: Arc<Signals>,
}

impl Control {
    /// Asks the worker to suspend or drain.
    pub fn request(&self, request: Request) {
        *self.request.lock() = Some(request);
        if request == Request::Suspend {
            self.supervisor.ask_to_stop();
        }
        self.signals.ring();
    }

    /// Stops the worker at its last commit, as a crash would. Errands that are not done are dropped.
    pub fn abort(&self) {
        self.is_aborted.store(true, Relaxed);
        self.request(Request::Suspend);
        self.take_errands();
    }

    /// Hands the worker an errand.
    pub fn send(&self, errand: Errand) {
        self.defer(errand);
        self.signals.ring();
    }

    /// Stops the job's wall clock at this time, for a test.
    pub fn set_clock(&self, now: i64) {
        *self.signals.manual_clock.lock() = Some(now);
    }

    /// What has become of the run's rows so far, committed or not.
    pub fn totals(&self) -> Totals {
        self.tally.totals()
    }

    /// The part of that which is this worker's doing, since it last joined the run.
    pub fn own_totals(&self) -> Totals {
        self.tally.own_totals()
    }

    /// The last few rows that this worker has set aside, committed or not, oldest first.
    pub fn latest_rejects(&self) -> Vec<Reject> {
        self.tally.latest_rejects()
    }

    /// What this worker has yet to read, of each table whose source can tell.
    pub fn backlogs(&self) -> Vec<Backlog> {
        self.tally.backlogs()
    }

    /// How far the worker has got.
    pub fn activity(&self) -> Activity {
        let progress = |transfer: &Arc<Transfer>| {
            (transfer.reused.load(Relaxed) + transfer.fetched.load(Relaxed), transfer.needed.load(Relaxed))
        };
        Activity { restoring: self.transfer.lock().as_ref().map(progress), ..self.tally.activity() }
    }

    /// The id of its run, once it has one.
    pub fn run_id(&self) -> Option<String> {
        self.signals.run.lock().clone()
    }

    /// The worker's id, once it has joined a run. A job that keeps no state has none.
    pub fn worker_id(&self) -> Option<String> {
        self.seen.lock().as_ref().map(|seen| seen.worker.clone())
    }

    /// Its run as the worker last saw it, which takes no request. A job that keeps no state has none.
    pub fn status(&self) -> Option<Status> {
        let (job, view) = self.seen.lock().as_ref().map(|seen| (seen.job.clone(), seen.view.clone()))?;
        Some(Status::of(&job, view.run.as_deref()?, &view, |_| true))
    }

    /// What the worker has asked of the coordinator and the state location so far.
    pub fn counters(&self) -> Counters {
        self.seen.lock().as_ref().map(|seen| seen.counters).unwrap_or_default()
    }

    /// The notices since the last call.
    pub fn take_notices(&self) -> Vec<Notice> {
        let notices = std::mem::take(&mut *self.notices.lock());
        notices.into_iter().chain(self.supervisor.take_warnings().into_iter().map(Notice::Warning)).collect()
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.is_aborted.load(Relaxed)
    }

    pub(super) fn defer(&self, errand: Errand) {
        let mut errands = self.errands.lock();
        errands.extend((!self.is_aborted()).then_some(errand));
    }

    pub(super) fn take_errands(&self) -> Vec<Errand> {
        std::mem::take(&mut self.errands.lock())
    }

    pub(super) fn requested(&self) -> Option<Request> {
        *self.request.lock()
    }

    pub(super) fn notify(&self, notice: Notice) {
        let mut notices = self.notices.lock();
        if notices.len() == MAX_NOTICES {
            notices.remove(0);
        }
        notices.push(notice);
    }

    pub(super) fn show(&self, member: &Member, ledger: &Ledger) {
        let (view, log) = (member.view().clone(), member.log());
        if log.head.sealed {
            self.tally.reset();
        }
        self.tally.set_others(view.totals(Some(&log.head.log)));
        let counters = Counters { coordinator_writes: ledger.swaps.load(Relaxed), store: ledger.location.requests() };
        *self.seen.lock() =
            Some(Seen { job: ledger.binding.job.clone(), worker: log.worker.id.clone(), view, counters });
    }

    pub(super) fn show_transfer(&self, transfer: Option<Arc<Transfer>>) {
        *self.transfer.lock() = transfer;
    }
}
