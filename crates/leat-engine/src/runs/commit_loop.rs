//! Cuts and commits a running worker's epochs, until it ends or is asked to stop.

use std::time::{Duration, Instant};

use leat_core::time::END;
use leat_core::{Context, EpochEnd, Reject, Result, SinkWriter};
use leat_protocol::Request;
use leat_state::log::{Commit, Receipt};

use super::journal::{Epoch, Journal};
use super::ledger::{Progress, TaskProgress};
use super::outbox::Outbox;
use super::{Control, Ending, kill_points};
use crate::graph::Graph;
use crate::worker::{Halt, TaskReport, Worker};

/// How often requests are looked for.
pub(super) const POLL: Duration = Duration::from_millis(100);
/// How far beyond its interval an epoch may read while the one before it is being committed.
const GRACE: Duration = Duration::from_secs(2);
const REJECTS_SHOWN: usize = 3;

pub(super) struct CommitLoop<'a, 'j> {
    pub graph: &'a Graph,
    pub writers: &'a [Box<dyn SinkWriter>],
    pub outbox: &'a Outbox<'a>,
    pub control: &'a Control,
    /// Absent for a job that keeps no state: its output is published as it is cut.
    pub journal: Option<&'a mut Journal<'j>>,
    pub interval: Duration,
    pub first_rejects: Vec<Reject>,
}

impl CommitLoop<'_, '_> {
    pub fn run(&mut self, worker: &Worker<'_>) -> Result<Ending> {
        let (mut next_commit, mut next_poll) = (Instant::now() + self.interval, Instant::now());
        loop {
            if next_poll <= Instant::now() {
                next_poll = Instant::now() + POLL;
                let recorded = self.journal.as_ref().map(|journal| journal.request()).transpose()?.flatten();
                match self.control.requested().or(recorded) {
                    Some(Request::Suspend) => return self.stop(worker, Ending::Suspended),
                    Some(Request::Drain) => worker.drain(),
                    None => {}
                }
            }
            match worker.wait(next_commit.min(next_poll))? {
                Some(Halt::Finished) => return self.stop(worker, Ending::Finished),
                Some(Halt::CaughtUp) => return self.stop(worker, Ending::CaughtUp),
                None if next_commit <= Instant::now() => {
                    let began = Instant::now();
                    if self.commit(worker, EpochEnd::Continues)? {
                        return Ok(Ending::Finished);
                    }
                    next_commit = began + self.interval;
                }
                None => {}
            }
        }
    }

    fn stop(&mut self, worker: &Worker<'_>, ending: Ending) -> Result<Ending> {
        Ok(if self.commit(worker, EpochEnd::Suspends)? { Ending::Finished } else { ending })
    }

    /// Cuts an epoch, commits it and publishes it. Returns whether it finished the run.
    fn commit(&mut self, worker: &Worker<'_>, unless_finished: EpochEnd) -> Result<bool> {
        let reads_for = (unless_finished == EpochEnd::Continues).then(|| self.interval + GRACE);
        let tally = &self.control.tally;
        let (reports, (finished, staged, rejects, totals)) = worker.cut(reads_for, |finished| {
            let end = if finished { EpochEnd::Finishes } else { unless_finished };
            let staged = self.writers.iter().map(|writer| writer.cut(end)).collect::<Result<Vec<_>>>()?;
            Ok((finished, staged, tally.take_rejects(), tally.totals()))
        })?;
        kill_points::reached("cut");
        self.first_rejects.extend(rejects.iter().take(REJECTS_SHOWN - self.first_rejects.len()).cloned());

        let mut receipts = Vec::new();
        for ((name, sink), staged) in self.graph.sinks().zip(staged) {
            if let Some(staged) = staged {
                let bytes = staged.store().context(|| format!("cannot write to {name}"))?;
                receipts.push(Receipt { sink: name.to_owned(), kind: sink.kind().to_owned(), bytes });
            }
        }
        kill_points::reached("staged");
        let Some(journal) = &mut self.journal else { return self.outbox.publish(&receipts).map(|()| finished) };

        let progress = Progress { totals, tasks: reports.iter().map(progress_of).collect() };
        // A watermark that follows the clock is no news by itself: an idle job writes nothing.
        let ended = |progress: &Progress| progress.tasks.iter().filter(|task| task.watermark == END).count();
        let moved = if worker.follows_the_clock() {
            ended(&progress) != ended(journal.progress())
        } else {
            progress != *journal.progress()
        };
        let commit = Commit { tasks: reports.into_iter().map(|report| report.cut).collect(), outbox: receipts };
        let changed = moved
            || !rejects.is_empty()
            || !commit.outbox.is_empty()
            || commit.tasks.iter().any(|task| !task.changes.is_empty());
        journal.commit(changed.then_some(Epoch { commit, rejects, progress }), self.outbox)?;
        Ok(finished)
    }
}

fn progress_of(report: &TaskReport) -> TaskProgress {
    let (id, state, waiting_for) = (report.label.clone(), report.cut.state.clone(), report.waiting_for.clone());
    TaskProgress { id, state, watermark: report.cut.watermark, waiting_for }
}
