//! Decides when a running worker commits, moves tasks and stops.

use std::time::{Duration, Instant};

use leat_core::{EpochEnd, Reject, Result, SinkWriter};
use leat_protocol::{Request, TaskId};

use super::cluster::Cluster;
use super::errands::StateRead;
use super::keeper::Keeper;
use super::services::Outbox;
use super::snapshots::Snapshots;
use super::{Control, Ending, RunOptions};
use crate::worker::{Halt, Idle, Worker};

/// How often timers on the wall clock, and finished snapshots, are looked for.
pub(super) const POLL: Duration = Duration::from_millis(100);
/// How soon mail for which there was no room is offered again.
const MAIL_POLL: Duration = Duration::from_millis(2);
/// How long tasks that are to move wait for the keeper to be done with their files, before the worker does.
const KEEPER_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct CommitLoop<'a> {
    pub worker: &'a Worker<'a>,
    pub options: &'a RunOptions,
    pub writers: &'a [Box<dyn SinkWriter>],
    pub outbox: Outbox<'a>,
    pub control: &'a Control,
    /// Absent for a job that keeps no state: its output is published as it is cut.
    pub cluster: Option<Cluster<'a>>,
    pub keeper: Keeper,
    pub snapshots: Snapshots,
    /// Whether an epoch has finished the run, after which the sinks are not cut again.
    pub has_ended: bool,
    /// The reads that wait for the next commit.
    pub reads: Vec<StateRead>,
    pub first_rejects: &'a mut Vec<Reject>,
}

/// What a commit does beside committing.
#[derive(Default)]
pub(super) struct Occasion {
    /// Whether the worker stops with it.
    pub is_last: bool,
    /// Whether a snapshot of it follows.
    pub saves: bool,
    /// The tasks that stop at its cut, and go to other workers.
    pub leaving: Vec<TaskId>,
}

impl CommitLoop<'_> {
    pub fn run(&mut self) -> Result<Ending> {
        let (interval, mut surplus_since) = (self.options.commit_interval, None);
        let (mut next_commit, mut next_poll) = (Instant::now() + interval, Instant::now());
        loop {
            let is_restoring = self.cluster.as_ref().is_some_and(Cluster::is_restoring_alone);
            self.cluster.as_mut().map_or(Ok(()), Cluster::tend)?;
            if is_restoring {
                next_commit = Instant::now() + interval;
            }
            self.run_errands()?;
            if next_poll <= Instant::now() {
                next_poll = Instant::now() + POLL;
                self.worker.wake_processors();
                self.record_snapshot(false)?;
            }
            if self.must_stop()? {
                return self.suspend();
            }
            let has_more = self.cluster.as_ref().is_some_and(|cluster| cluster.has_more);
            let wake_at = if has_more { Instant::now() + MAIL_POLL } else { next_poll };
            if self.worker.graph.manual_commits {
                match self.commit_on_demand(self.worker.wait(wake_at, self.idle())?)? {
                    Some(ending) => return Ok(ending),
                    None => continue,
                }
            }
            let leaving = self.leaving(&mut surplus_since)?;
            if leaving.is_empty() {
                match self.worker.wait(next_commit.min(wake_at), self.idle())? {
                    Some(Halt::Finished) => return self.stop(Ending::Finished),
                    Some(Halt::CaughtUp) if self.options.catch_up => return self.stop(Ending::CaughtUp),
                    None if is_restoring => continue,
                    None if Instant::now() < next_commit && !self.control.signals.take_commit_request() => continue,
                    _ => {}
                }
            }
            next_commit = Instant::now() + interval;
            let saves = surplus_since.is_none() && leaving.is_empty() && self.is_snapshot_due();
            if self.commit(Occasion { saves, leaving, is_last: false })? {
                return self.stop(Ending::Finished);
            }
        }
    }

    /// Acts on requests, and returns whether the time has come to suspend.
    fn must_stop(&mut self) -> Result<bool> {
        match self.control.requested().or_else(|| self.cluster.as_ref()?.request()) {
            Some(Request::Suspend) => Ok(!self.cluster.as_mut().map_or(Ok(false), Cluster::hands_over)?),
            Some(Request::Drain) => {
                self.worker.drain();
                self.cluster.as_mut().map_or(Ok(()), Cluster::drain).map(|()| false)
            }
            None => Ok(false),
        }
    }

    /// When having nothing to do is a reason to act before the next commit is due.
    fn idle(&self) -> Idle {
        let is_ending =
            |cluster: &Cluster<'_>| self.worker.graph.is_bounded() || cluster.request() == Some(Request::Drain);
        match &self.cluster {
            Some(cluster) if !cluster.is_settled() => Idle::Never,
            _ if self.options.catch_up || self.worker.graph.manual_commits => Idle::Always,
            // The others are waiting for the end of what it sends them.
            Some(cluster) if cluster.has_company() && is_ending(cluster) => Idle::AfterWork,
            _ => Idle::Never,
        }
    }

    /// The tasks to release now. The keeper must be done with them first; they have waited for that `since` then.
    fn leaving(&mut self, since: &mut Option<Instant>) -> Result<Vec<TaskId>> {
        let surplus = self.cluster.as_mut().map(Cluster::surplus).unwrap_or_default();
        *since = (!surplus.is_empty()).then(|| since.unwrap_or_else(Instant::now));
        let Some(waited) = since.map(|since| since.elapsed()) else { return Ok(surplus) };
        self.record_snapshot(waited > KEEPER_PATIENCE)?;
        Ok(if self.keeper.is_done_with_tasks() { surplus } else { Vec::new() })
    }

    /// Commits for the last time, and leaves a snapshot if a later start can use one.
    pub fn stop(&mut self, ending: Ending) -> Result<Ending> {
        let has_side_tables = self.worker.layout.side_tables(self.worker.graph).next().is_some();
        let saves = self.cluster.is_some() && (ending != Ending::Finished || has_side_tables);
        if saves {
            self.record_snapshot(true)?;
        } else if self.has_ended {
            return Ok(Ending::Finished);
        }
        let has_finished = self.commit(Occasion { is_last: true, saves, leaving: Vec::new() })?;
        if saves {
            self.record_snapshot(true)?;
        }
        Ok(if has_finished { Ending::Finished } else { ending })
    }
}

impl Occasion {
    /// What follows its epoch.
    pub fn end(&self, has_finished: bool) -> EpochEnd {
        match (has_finished, self.is_last) {
            (true, _) => EpochEnd::Finishes,
            (_, true) => EpochEnd::Suspends,
            _ => EpochEnd::Continues,
        }
    }
}
