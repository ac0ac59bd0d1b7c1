//! Looks at and steers a run from outside its worker.

use leat_core::{Error, Reject, Result, time};
use leat_protocol::{Request, Run, RunStatus};
use serde::Serialize;

use super::commit_loop::POLL;
use super::ledger::{Ledger, Standing, TaskProgress, View};
use super::outbox::Outbox;
use super::{Publisher, State, choice};
use crate::Totals;
use crate::graph::Graph;

/// The current run of a state folder.
pub struct Admin {
    ledger: Ledger,
    /// The job, if it is at hand.
    graph: Option<Graph>,
    publisher: Publisher,
}

/// A run as of its last commit.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// The run.
    pub run: RunSummary,
    /// The ids of its live workers.
    pub workers: Vec<String>,
    /// Its tasks.
    pub tasks: Vec<TaskStatus>,
    /// What has become of its rows.
    pub rows: Totals,
    /// The size in bytes of each snapshot that it keeps, oldest first.
    pub snapshot_sizes: Vec<u64>,
}

/// What an upgrade would do to the run's state, by name.
#[derive(Clone, Debug)]
pub struct Upgrade {
    /// The run's id.
    pub run: String,
    /// What carries over.
    pub kept: Vec<String>,
    /// What starts empty.
    pub new: Vec<String>,
    /// What the job has no place for.
    pub lost: Vec<String>,
}

/// A run's record.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    /// Its id.
    pub id: String,
    /// The name that it was asked for by.
    pub key: Option<String>,
    /// Where it stands. A run whose worker was killed is still running, with no workers.
    pub status: RunStatus,
    /// Why it failed.
    pub reason: Option<String>,
    /// The number of its commits.
    pub commits: u64,
}

/// A task as of the last commit.
#[derive(Clone, Debug, Serialize)]
pub struct TaskStatus {
    /// Its stage and its place there, as `2.0`.
    pub id: String,
    /// The name of its stage's state.
    pub operator: String,
    /// The live worker that runs it.
    pub owner: Option<String>,
    /// The workers that keep a warm copy of it.
    pub standbys: Vec<String>,
    /// Whether its input has ended and all its output is committed.
    pub finished: bool,
    /// The watermark that it has sent on.
    pub watermark: Option<String>,
    /// What must come before it can emit more.
    pub waiting_for: Option<String>,
}

fn run_of(view: &View) -> Result<Run> {
    view.run.clone().ok_or_else(|| Error::invalid("no run has started in this state folder"))
}

fn unfinished_run(view: &View) -> Result<Run> {
    let run = run_of(view)?;
    if run.status.is_final() {
        Err(Error::invalid(format!("run {} is already {}", run.id, run.status)))
    } else {
        Ok(run)
    }
}

impl Admin {
    /// Opens a state folder that a job has run in.
    pub fn open(state: &State, publisher: Publisher) -> Result<Self> {
        Ok(Self { ledger: Ledger::open(state)?, graph: None, publisher })
    }

    /// Publishes through this job's own sinks, which may be of kinds that the publisher does not know.
    #[must_use]
    pub fn with_graph(self, graph: Graph) -> Self {
        Self { graph: Some(graph), ..self }
    }

    fn outbox(&self) -> Outbox<'_> {
        Outbox { graph: self.graph.as_ref(), fallback: self.publisher }
    }

    /// The run as it stands.
    pub fn status(&self) -> Result<Status> {
        let view = self.ledger.view()?;
        let (run, Standing { progress, commits, points }) = (run_of(&view)?, view.standing());
        let owner = self.ledger.live_owner(&run)?;
        let task = |TaskProgress { id, state, watermark, waiting_for }| TaskStatus {
            id,
            operator: state,
            owner: owner.clone(),
            standbys: Vec::new(),
            finished: watermark == time::END,
            watermark: (watermark != time::START && watermark != time::END).then(|| time::display(watermark)),
            waiting_for,
        };
        Ok(Status {
            job: self.ledger.binding.job.clone(),
            run: RunSummary { id: run.id, key: run.key, status: run.status, reason: run.reason, commits },
            workers: self.ledger.coordinator.members()?,
            tasks: progress.tasks.into_iter().map(task).collect(),
            rows: progress.totals,
            snapshot_sizes: points.snapshots.iter().map(|snapshot| snapshot.size).collect(),
        })
    }

    /// What running `graph` with an upgrade would do; `None` if the run is over, or is of that very job.
    pub fn upgrade(&self, graph: &Graph) -> Result<Option<Upgrade>> {
        let now = choice::shape(graph)?;
        let run = self.ledger.current()?.filter(|run| !run.status.is_final() && run.job.fingerprint != now.fingerprint);
        Ok(run.map(|Run { id, job: before, .. }| Upgrade {
            run: id,
            kept: before.states.intersection(&now.states).cloned().collect(),
            new: now.states.difference(&before.states).cloned().collect(),
            lost: before.states.difference(&now.states).cloned().collect(),
        }))
    }

    /// Visits the run's committed rejects, in order.
    pub fn rejects(&self, mut visit: impl FnMut(Reject) -> Result<()>) -> Result<()> {
        let view = self.ledger.view()?;
        let (mut found, expected) = (0, view.standing().progress.totals.rejected());
        for id in self.ledger.location.with_rejects(&run_of(&view)?.id)? {
            if view.own_logs().any(|log| log.head.holds(&id)) {
                self.ledger.location.rejects(&id)?.into_iter().inspect(|_| found += 1).try_for_each(&mut visit)?;
            }
        }
        if found < expected {
            return Err(Error::corrupt(format!("the state folder holds only {found} of the run's {expected} rejects")));
        }
        Ok(())
    }

    /// Asks the run's worker to suspend or drain, and waits until it has stopped. With no live
    /// worker the run is marked suspended, and a drain is left for the next worker to carry out.
    pub fn ask(&self, request: Request) -> Result<Status> {
        self.ledger.update(|view| {
            let run = unfinished_run(view)?;
            // Input that was ended stays ended.
            let run =
                Run { request: run.request.filter(|&earlier| earlier == Request::Drain).or(Some(request)), ..run };
            match (self.ledger.live_owner(&run)?, run.status) {
                (None, RunStatus::Running) => view.take_over(&run.stopped(RunStatus::Suspended, None)),
                _ => Ok(vec![view.write_run(&run)?]),
            }
        })?;
        let asked = run_of(&self.ledger.view()?)?.owner;
        while asked.is_some() && self.ledger.live_owner(&run_of(&self.ledger.view()?)?)? == asked {
            std::thread::sleep(POLL / 4);
        }
        self.ledger.settle(&self.outbox())?;
        self.status()
    }

    /// Stops the run for good at its last commit, and finishes publishing that.
    pub fn cancel(&self) -> Result<Status> {
        self.ledger.update(|view| match run_of(view)?.status {
            RunStatus::Cancelled => Ok(Vec::new()),
            _ => view.take_over(&unfinished_run(view)?.stopped(RunStatus::Cancelled, None)),
        })?;
        self.ledger.settle(&self.outbox())?;
        self.status()
    }
}
