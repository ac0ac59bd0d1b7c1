//! Looks at and steers a run from outside its workers.

use leat_coordinator::DEFAULT_SESSION_TIMEOUT;
use leat_core::{Error, Reject, Result};
use leat_protocol::{Request, Run, View};
use pollster::block_on;

use super::ledger::Ledger;
use super::services::{Outbox, Services};
use super::{Publisher, State, Status, shape};
use crate::graph::Graph;

/// The current run of a job's state.
pub struct Admin {
    ledger: Ledger,
    /// The job, if it is at hand.
    graph: Option<Graph>,
    publisher: Publisher,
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

fn run_of(view: &View) -> Result<&Run> {
    view.run.as_deref().ok_or_else(|| Error::invalid("no run has started with this state"))
}

impl Admin {
    /// Opens state that a job has run with.
    pub fn open(state: &State, publisher: Publisher) -> Result<Self> {
        Ok(Self { ledger: Ledger::open(state, None, DEFAULT_SESSION_TIMEOUT)?, graph: None, publisher })
    }

    /// Publishes through this job's own sinks, which may be of kinds that the publisher does not know.
    #[must_use]
    pub fn with_graph(self, graph: Graph) -> Self {
        Self { graph: Some(graph), ..self }
    }

    /// The run as it stands.
    pub fn status(&self) -> Result<Status> {
        let (view, members) = (self.ledger.view()?, self.ledger.coordinator.members()?);
        Ok(Status::of(&self.ledger.binding.job, run_of(&view)?, &view, |log| members.contains(&log.head.log)))
    }

    /// What running `graph` with an upgrade would do; `None` if the run is over, or is of that very job.
    pub fn upgrade(&self, graph: &Graph) -> Result<Option<Upgrade>> {
        let now = shape::shape(graph)?;
        let run =
            self.ledger.view()?.run.filter(|run| !run.status.is_final() && run.job.fingerprint != now.fingerprint);
        Ok(run.map(|run| Upgrade {
            run: run.id.clone(),
            kept: run.job.states.intersection(&now.states).cloned().collect(),
            new: now.states.difference(&run.job.states).cloned().collect(),
            lost: run.job.states.difference(&now.states).cloned().collect(),
        }))
    }

    /// Visits the run's committed rejects: those of each start of a worker in order, and the earliest start's first.
    pub fn rejects(&self, mut visit: impl FnMut(Reject) -> Result<()>) -> Result<()> {
        let view = self.ledger.view()?;
        let (mut found, expected) = (0, view.totals(None).rejected());
        for id in self.ledger.location.with_rejects(&run_of(&view)?.id)? {
            if view.own_logs().any(|log| log.head.holds(&id)) {
                self.ledger.location.rejects(&id)?.into_iter().inspect(|_| found += 1).try_for_each(&mut visit)?;
            }
        }
        if found < expected {
            return Err(Error::corrupt(format!(
                "the state location holds only {found} of the run's {expected} rejects"
            )));
        }
        Ok(())
    }

    /// Asks the run's workers to suspend or drain, and waits until they have stopped. With no live
    /// worker the run is marked suspended, and a drain is left for the next worker to carry out.
    pub fn ask(&self, request: Request) -> Result<Status> {
        self.steer(async |services| leat_protocol::ask(services, request).await)
    }

    /// Stops the run for good at its last commits, and finishes publishing those.
    pub fn cancel(&self) -> Result<Status> {
        self.steer(async |services| leat_protocol::cancel(services).await)
    }

    fn steer(&self, act: impl AsyncFnOnce(&Services<'_>) -> Result<()>) -> Result<Status> {
        self.ledger.migrate()?;
        let services =
            Services::new(&self.ledger, Outbox { graph: self.graph.as_ref(), fallback: self.publisher }, None);
        block_on(act(&services))?;
        block_on(leat_protocol::collect(&services, None))?;
        self.status()
    }
}
