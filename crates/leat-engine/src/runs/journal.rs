//! A worker's own log: carries out what the commit protocol decides.

use leat_coordinator::{Membership, Version};
use leat_core::{Error, ErrorKind, Reject, Result};
use leat_protocol::{Action, Committer, Event, Head, Request, Run, RunStatus};
use leat_state::log::Commit;

use super::ledger::{Ledger, Log, Progress, Standing};
use super::outbox::Outbox;
use super::{kill_points, plans};
use crate::graph::Graph;

/// How often a compare-and-set that gets no clear reply is tried.
const SWAP_TRIES: usize = 3;

pub(super) struct Journal<'a> {
    ledger: &'a Ledger,
    committer: Committer,
    /// The version of the head's record.
    version: Version,
    has_rejects: bool,
    /// Whether a commit was made, or may have been, whose output is not yet visible.
    may_owe_output: bool,
    /// Where the run stands. A change to it goes on record with the next change to the head.
    pub standing: Standing,
    _membership: Membership,
}

/// An epoch that changed something.
pub(super) struct Epoch {
    pub commit: Commit,
    pub rejects: Vec<Reject>,
    pub progress: Progress,
}

impl<'a> Journal<'a> {
    pub fn new(ledger: &'a Ledger, log: Log, version: Version, membership: Membership) -> Self {
        Self {
            ledger,
            committer: Committer::new(log.head),
            version,
            has_rejects: false,
            may_owe_output: false,
            standing: log.standing,
            _membership: membership,
        }
    }

    pub fn head(&self) -> &Head {
        self.committer.head()
    }

    pub fn may_owe_output(&self) -> bool {
        self.may_owe_output
    }

    /// Stores, commits and publishes an epoch; with none, notes that the last one is published.
    pub fn commit(&mut self, epoch: Option<Epoch>, outbox: &Outbox<'_>) -> Result<()> {
        let Some(Epoch { commit, rejects, progress }) = epoch else {
            return self.drive(Event::Idle, &Commit::default(), &[], None);
        };
        let standing = &mut self.standing;
        (standing.progress, standing.commits) = (progress, standing.commits + 1);
        standing.points.log_commits += 1;
        standing.points.log_bytes += commit.tasks.iter().map(|task| task.changes.len() as u64).sum::<u64>();
        self.has_rejects |= !rejects.is_empty();
        self.drive(Event::Cut, &commit, &rejects, Some(outbox))
    }

    /// Puts the run's standing on record, with no commit.
    pub fn amend(&mut self) -> Result<()> {
        self.drive(Event::Amend, &Commit::default(), &[], None)
    }

    fn drive(
        &mut self,
        mut event: Event,
        commit: &Commit,
        rejects: &[Reject],
        outbox: Option<&Outbox<'_>>,
    ) -> Result<()> {
        let mut tries = 0;
        loop {
            event = match self.committer.handle(event) {
                Action::Store(id) => {
                    self.ledger.location.write(&id, commit, rejects)?;
                    kill_points::reached("stored");
                    self.may_owe_output = true;
                    Event::Stored
                }
                Action::Swap(head) => {
                    tries += 1;
                    match self.swap(self.record(head)) {
                        Err(_) if tries < SWAP_TRIES => Event::Unclear,
                        result => result?,
                    }
                }
                Action::Publish(_) => {
                    kill_points::reached("committed");
                    outbox.map_or(Ok(()), |outbox| outbox.publish(&commit.outbox))?;
                    kill_points::reached("published");
                    self.may_owe_output = false;
                    Event::Published
                }
                Action::Rest => return Ok(()),
                Action::Stop => {
                    // After an unclear reply, the commit may have been made just before the seal.
                    self.may_owe_output &= tries > 1;
                    return Err(superseded(&self.head().run, self.ledger.current()?.as_ref()));
                }
            };
        }
    }

    fn record(&self, head: Head) -> Log {
        Log { head, has_rejects: self.has_rejects, standing: self.standing.clone() }
    }

    fn swap(&mut self, log: Log) -> Result<Event> {
        if let Some(version) = self.ledger.coordinator.swap(&[log.write(Some(self.version))?])? {
            self.version = version;
            return Ok(Event::Swapped);
        }
        let found = self.ledger.view()?.logs.into_iter().find(|(found, _)| found.head.log == log.head.log);
        // A head that looks unchanged is this worker's own earlier try: only a seal changes it otherwise.
        self.version = found.as_ref().map_or(self.version, |(_, version)| *version);
        Ok(Event::Conflict(found.map(|(found, _)| found.head)))
    }

    /// What this worker has been asked to do. An error if the run is no longer its own.
    pub fn request(&self) -> Result<Option<Request>> {
        match self.ledger.current()? {
            Some(run) if self.owns(&run) => Ok(run.request),
            other => Err(superseded(&self.head().run, other.as_ref())),
        }
    }

    /// Seals the log and leaves the run as `change` makes it, unless another has taken it over.
    pub fn close(&self, all_is_committed: bool, change: impl Fn(Run) -> Run) -> Result<()> {
        self.ledger.update(|view| {
            let run = view.run.clone().filter(|run| self.owns(run));
            let run = run.ok_or_else(|| superseded(&self.head().run, view.run.as_ref()))?;
            let recorded = view.logs.iter().find(|(log, _)| log.head.log == self.head().log);
            let Some((recorded, version)) = recorded.filter(|_| !self.may_owe_output) else {
                return view.take_over(&change(run));
            };
            let head = Head { published: self.head().committed, sealed: true, ..self.head().clone() };
            let log = if all_is_committed { self.record(head) } else { Log { head, ..recorded.clone() } };
            Ok(vec![log.write(Some(*version))?, view.write_run(&change(run))?])
        })
    }

    /// Has these states begin in this log, as if an upgrade had added them. Returns the run as it then is.
    pub fn start_anew(&self, graph: &Graph, states: &[String]) -> Result<Run> {
        let own = |run: Option<Run>| {
            run.clone().filter(|run| self.owns(run)).ok_or_else(|| superseded(&self.head().run, run.as_ref()))
        };
        self.ledger.update(|view| {
            let mut run = own(view.run.clone())?;
            run.additions.extend(states.iter().map(|state| (state.clone(), self.head().log.clone())));
            run.plans.retain(|state, _| !states.contains(state));
            Ok(vec![view.write_run(&Run { plans: plans::resolve(graph, &run.plans)?, ..run })?])
        })?;
        own(self.ledger.current()?)
    }

    fn owns(&self, run: &Run) -> bool {
        run.owner.as_ref() == Some(&self.head().log)
    }
}

/// Why a worker of the run with the id `own` has to stop, given the current run.
pub(super) fn superseded(own: &str, current: Option<&Run>) -> Error {
    let cause = match current {
        Some(run) if run.id != own => format!("was superseded by run {}", run.id),
        Some(run) if run.status == RunStatus::Cancelled => "was cancelled".to_owned(),
        _ => "was taken over by another worker".to_owned(),
    };
    Error::new(ErrorKind::Superseded, format!("run {own} {cause}; this worker stopped at its last commit"))
}
