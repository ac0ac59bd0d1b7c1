//! Cuts and commits a running worker's epochs, until it ends or is asked to stop.

use std::time::{Duration, Instant};

use leat_core::time::END;
use leat_core::{Context, EpochEnd, Reject, Result, SinkWriter, Staged};
use leat_protocol::Request;
use leat_state::disk::Disk;
use leat_state::log::{Commit, Receipt, TaskCut};
use leat_state::tables::Flush;

use super::errands::{self, Sequels, StateRead};
use super::journal::{Epoch, Journal};
use super::keeper::{Chore, Keeper};
use super::ledger::{Progress, TaskProgress};
use super::outbox::Outbox;
use super::snapshots::Snapshot;
use super::{Control, Ending, Notice, RunOptions, kill_points};
use crate::graph::Graph;
use crate::worker::{Halt, TaskReport, Worker};

/// How often requests are looked for.
pub(super) const POLL: Duration = Duration::from_millis(100);
/// How far beyond its interval an epoch may read while the one before it is being committed.
const GRACE: Duration = Duration::from_secs(2);
/// A worker that is asked to stop merges no more state than this first.
const MERGED_AT_STOP: u64 = 256 << 20;
const REJECTS_SHOWN: usize = 3;

/// What a commit loop works with.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub graph: &'a Graph,
    pub options: &'a RunOptions,
    pub writers: &'a [Box<dyn SinkWriter>],
    pub outbox: &'a Outbox<'a>,
    pub control: &'a Control,
    pub disk: &'a Disk,
}

pub(super) struct CommitLoop<'a, 'j> {
    pub parts: Parts<'a>,
    /// Absent for a job that keeps no state: its output is published as it is cut.
    journal: Option<&'a mut Journal<'j>>,
    keeper: Keeper,
    /// The snapshot that the keeper is saving: the commit that it reflects, and the log's size before it.
    saving: Option<((String, u64), u64)>,
    last_snapshot: Instant,
    /// Whether the last epoch changed any state.
    is_busy: bool,
    /// Whether an epoch has finished the run, after which the sinks are not cut again.
    has_ended: bool,
    /// The reads that wait for the next commit.
    pub reads: Vec<StateRead>,
    pub first_rejects: Vec<Reject>,
}

impl<'a, 'j> CommitLoop<'a, 'j> {
    pub fn new(parts: Parts<'a>, journal: Option<&'a mut Journal<'j>>, keeper: Keeper) -> Self {
        Self {
            parts,
            journal,
            keeper,
            saving: None,
            last_snapshot: Instant::now(),
            is_busy: false,
            has_ended: false,
            reads: Vec::new(),
            first_rejects: Vec::new(),
        }
    }

    pub fn run(&mut self, worker: &Worker<'_>) -> Result<Ending> {
        let interval = self.parts.options.commit_interval;
        let (mut next_commit, mut next_poll) = (Instant::now() + interval, Instant::now());
        loop {
            let requested = self.parts.control.requested();
            self.run_errands(worker)?;
            if next_poll <= Instant::now() || requested.is_some() {
                next_poll = Instant::now() + POLL;
                worker.wake_processors();
                self.record_snapshot(false)?;
                let recorded = self.journal.as_ref().map(|journal| journal.request()).transpose()?.flatten();
                match requested.or(recorded) {
                    Some(Request::Suspend) => return self.suspend(worker),
                    Some(Request::Drain) => worker.drain(),
                    None => {}
                }
            }
            if self.parts.graph.manual_commits {
                match self.commit_on_demand(worker, worker.wait(next_poll)?)? {
                    Some(ending) => return Ok(ending),
                    None => continue,
                }
            }
            match worker.wait(next_commit.min(next_poll))? {
                Some(Halt::Finished) => return self.stop(worker, Ending::Finished),
                Some(Halt::CaughtUp) => return self.stop(worker, Ending::CaughtUp),
                None if Instant::now() < next_commit && !self.parts.control.signals.take_commit_request() => {}
                None | Some(Halt::Full) => {
                    next_commit = Instant::now() + interval;
                    let saves = self.is_snapshot_due();
                    if self.commit(worker, EpochEnd::Continues, saves)? {
                        return self.stop(worker, Ending::Finished);
                    }
                }
            }
        }
    }

    pub fn is_snapshot_due(&self) -> bool {
        let (interval, in_memory) = (self.parts.options.snapshot_interval, self.parts.disk.memory().tables() as u64);
        let is_due = |journal: &&mut Journal<'_>| {
            journal.standing.points.is_due(self.last_snapshot, interval, self.is_busy, in_memory)
        };
        self.saving.is_none() && self.journal.as_ref().is_some_and(is_due)
    }

    /// Commits for the last time, and leaves a snapshot if a later start can use one.
    pub fn stop(&mut self, worker: &Worker<'_>, ending: Ending) -> Result<Ending> {
        let saves = self.journal.is_some() && (ending != Ending::Finished || worker.side_tables().next().is_some());
        if saves {
            self.record_snapshot(true)?;
        }
        let finished = self.commit(worker, EpochEnd::Suspends, saves)?;
        if saves {
            self.record_snapshot(true)?;
        }
        Ok(if finished { Ending::Finished } else { ending })
    }

    /// Cuts an epoch, commits it and publishes it; if `saves`, a snapshot of it follows. Returns
    /// whether the run is finished.
    pub fn commit(&mut self, worker: &Worker<'_>, unless_finished: EpochEnd, saves: bool) -> Result<bool> {
        let mut sequels = Sequels::new();
        let finished = self.commit_epoch(worker, unless_finished, saves, &mut sequels)?;
        sequels.into_iter().for_each(|sequel| sequel());
        Ok(finished)
    }

    fn commit_epoch(
        &mut self,
        worker: &Worker<'_>,
        unless_finished: EpochEnd,
        saves: bool,
        sequels: &mut Sequels,
    ) -> Result<bool> {
        let Parts { graph, options, writers, control, disk, outbox, .. } = self.parts;
        let goes_on = unless_finished == EpochEnd::Continues;
        let flush = match (goes_on && disk.memory().wants_spill(), saves) {
            (true, _) => Flush::Spill,
            (false, true) => Flush::Copy,
            (false, false) => Flush::No,
        };
        let (mut staged, has_ended) = (Vec::new(), self.has_ended);
        let limit = if graph.manual_commits { Duration::MAX } else { options.commit_interval + GRACE };
        let (reports, (finished, rejects, totals)) = worker.cut(flush, goes_on.then_some(limit), |finished| {
            sequels.extend(errands::answer(worker, &mut self.reads, true));
            sequels.extend(graph.reads().filter_map(|read| read.source.cut()));
            let end = if finished { EpochEnd::Finishes } else { unless_finished };
            let rejects = control.tally.take_rejects();
            graph.write_rejects(writers, &rejects)?;
            staged = writers.iter().filter(|_| !has_ended).map(|writer| writer.cut(end)).collect::<Result<_>>()?;
            Ok((finished, rejects, control.tally.totals()))
        })?;
        self.has_ended = finished;
        self.is_busy = reports.iter().any(|report| !report.cut.changes.is_empty());
        let saves = saves
            && (self.is_busy || self.journal.as_ref().is_some_and(|journal| journal.standing.points.log_commits > 0));
        kill_points::reached("cut");
        self.first_rejects.extend(rejects.iter().take(REJECTS_SHOWN - self.first_rejects.len()).cloned());
        if flush != Flush::No {
            let on_disk: u64 =
                reports.iter().filter_map(|report| report.layers.as_ref()).map(|layers| layers.runs().size()).sum();
            let compacts = goes_on || options.catch_up || on_disk <= MERGED_AT_STOP;
            let tasks = reports
                .iter()
                .map(|report| (TaskCut { changes: Default::default(), ..report.cut.clone() }, report.layers.clone()));
            self.keeper.ask(Chore::Round { tasks: tasks.collect(), compacts, saves });
        }
        let receipts = self.store(staged)?;
        let Some(journal) = &mut self.journal else { return outbox.publish(&receipts).map(|()| finished) };

        let (progress, before) =
            (Progress { totals, tasks: reports.iter().map(progress_of).collect() }, &journal.standing.progress);
        // A watermark that follows the clock is no news by itself: an idle job writes nothing.
        let ended = |progress: &Progress| progress.tasks.iter().filter(|task| task.watermark == END).count();
        let moved = if worker.follows_the_clock() { ended(&progress) != ended(before) } else { progress != *before };
        let commit = Commit { tasks: reports.into_iter().map(|report| report.cut).collect(), outbox: receipts };
        let changed = self.is_busy || moved || !rejects.is_empty() || !commit.outbox.is_empty();
        journal.commit(changed.then_some(Epoch { commit, rejects, progress }), outbox)?;
        if saves {
            self.saving =
                Some(((journal.head().log.clone(), journal.head().committed), journal.standing.points.log_bytes));
        }
        Ok(finished)
    }

    fn store(&self, staged: Vec<Option<Box<dyn Staged>>>) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for ((name, sink), staged) in self.parts.graph.sinks().zip(staged) {
            if let Some(staged) = staged {
                let bytes = staged.store().context(|| format!("cannot write to {name}"))?;
                receipts.push(Receipt { sink: name.to_owned(), kind: sink.kind().to_owned(), bytes });
            }
        }
        kill_points::reached("staged");
        Ok(receipts)
    }

    /// Puts on record the snapshot that the keeper has saved, if it has; `stops` waits for that.
    fn record_snapshot(&mut self, stops: bool) -> Result<()> {
        let (Some(saved), Some(journal)) = (self.keeper.saved(stops && self.saving.is_some())?, &mut self.journal)
        else {
            return Ok(());
        };
        let Some((after, log_bytes)) = self.saving.take() else { return Ok(()) };
        let (log_commits, points) = (journal.head().committed - after.1, &mut journal.standing.points);
        if let Some(previous) = points.snapshots.last() {
            self.parts.disk.folder().remove(&previous.manifest.name);
        }
        (points.log_commits, points.log_bytes) = (log_commits, points.log_bytes - log_bytes);
        points.add(Snapshot { after, manifest: saved.manifest, size: saved.size, log_bytes });
        // No later snapshot will displace the older ones, and expired state must not stay for ever.
        if self.parts.graph.state_ttl.is_some() && (stops || !self.is_busy) && points.is_mostly_past() {
            points.keep_newest(1);
        }
        journal.amend()?;
        kill_points::reached("recorded");
        self.last_snapshot = Instant::now();
        self.parts.control.notify(Notice::Saved { size: saved.size, uploaded: saved.uploaded });
        if !stops {
            self.keeper.ask(Chore::Collect);
        }
        Ok(())
    }
}

fn progress_of(report: &TaskReport) -> TaskProgress {
    let (id, state, waiting_for) = (report.label.clone(), report.cut.state.clone(), report.waiting_for.clone());
    TaskProgress { id, state, watermark: report.cut.watermark, waiting_for }
}
