//! How a worker leaves its run, and how a run ends.

use std::collections::BTreeMap;

use leat_core::time::END;
use leat_core::{Error, ErrorKind, Result};

use super::Member;
use crate::{Request, Run, RunStatus, SourcePlan, Task, TaskId, View, World};

/// Why a worker closes its log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// All tasks have finished.
    Finished,
    /// It was asked to.
    Stopped,
    /// The job has this fault, which any worker would meet. The run fails.
    JobFailed(String),
    /// It has this fault of its own. The run fails only if it has no other worker.
    WorkerFailed(String),
}

impl Member {
    /// Asks the leader to move its tasks elsewhere.
    pub async fn start_leaving(&mut self, world: &impl World) -> Result<()> {
        self.write(world, |view, own| view.log_mut(own).is_leaving = true).await
    }

    /// Whether another worker is there to take its tasks.
    pub fn has_heirs(&self) -> bool {
        let is_heir = |log: &crate::Log| log.head.log != self.own.head.log && !log.is_leaving;
        !self.is_suspending() && self.view.open_logs().any(is_heir)
    }

    /// Ends the input of all the run's workers.
    pub async fn drain(&mut self, world: &impl World) -> Result<()> {
        self.write(world, |view, _| view.run_mut().into_iter().for_each(|run| run.ask(Request::Drain))).await
    }

    /// Has tasks begin again with empty state, and their sources with these plans. All logs are sealed,
    /// so that no worker goes on with its copies of them.
    pub async fn start_anew(
        &mut self,
        world: &impl World,
        tasks: &[TaskId],
        plans: &BTreeMap<String, SourcePlan>,
    ) -> Result<()> {
        self.write(world, |view, _| {
            view.seal_where(|_| Some("had a side input that was out of date"));
            for &task in tasks {
                let task = &mut view.roster_mut().tasks[task];
                *task = Task::new(task.kind.clone());
            }
            view.run_mut().into_iter().for_each(|run| run.sources.clone_from(plans));
        })
        .await?;
        self.check()
    }

    /// Seals its own log, and sees to it that all it has committed is published.
    pub async fn close(&mut self, world: &impl World, exit: &Exit) -> Result<()> {
        self.refresh(world).await?;
        self.fence_the_dead(world).await?;
        let closed = self.write(world, |view, own| {
            view.seal(own, if matches!(exit, Exit::Finished | Exit::Stopped) { "was stopped" } else { "failed" });
            let is_last = view.open_logs().next().is_none();
            let Some(run) = view.run_mut() else { return };
            match exit {
                Exit::JobFailed(reason) => run.stop(RunStatus::Failed, Some(reason.clone())),
                Exit::WorkerFailed(reason) if is_last => run.stop(RunStatus::Failed, Some(reason.clone())),
                Exit::Stopped if is_last => run.stop(RunStatus::Suspended, None),
                _ => {}
            }
        });
        match closed.await {
            Err(error) if error.kind() != ErrorKind::Superseded || !self.own.head.sealed => Err(error),
            _ => self.view.settle(world).await,
        }
    }

    /// Having closed its log with all tasks finished, stays until every worker's output is published.
    /// Whoever sees that first finishes the run, with the version of its `output`.
    pub async fn finish(&mut self, world: &impl World, output: impl AsyncFn() -> Result<String>) -> Result<()> {
        let is_own = |run: &&Run| run.id == self.run.id && run.job.fingerprint == self.run.job.fingerprint;
        loop {
            match self.view.run.as_deref().filter(is_own).map(|run| run.status) {
                Some(RunStatus::Finished) => return Ok(()),
                Some(RunStatus::Running | RunStatus::Suspended) if self.view.is_complete() => {}
                _ => return Err(Error::new(ErrorKind::Superseded, "the run has changed")),
            }
            if self.view.own_logs().all(|log| log.head.is_settled()) {
                let (mut next, output) = (self.view.clone(), output().await?);
                if let Some(run) = next.run_mut() {
                    run.job.output = output;
                    run.stop(RunStatus::Finished, None);
                }
                self.view.propose(world, next).await?;
                continue;
            }
            world.pause().await?;
            self.view = world.view().await?;
            seal_the_dead(world, &mut self.view).await?;
            self.view.settle(world).await?;
        }
    }
}

impl View {
    /// Whether every task has finished.
    pub fn is_complete(&self) -> bool {
        self.tasks().all(|task| self.progress(task).watermark == END)
    }

    fn unfinished_run(&mut self) -> Result<&mut Run> {
        let run = self.run_mut().ok_or_else(|| Error::invalid("no run has started with this state"))?;
        if run.status.is_final() {
            return Err(Error::invalid(format!("run {} is already {}", run.id, run.status)));
        }
        Ok(run)
    }
}

async fn seal_the_dead(world: &impl World, view: &mut View) -> Result<()> {
    let seen: Vec<_> = view.open_logs().map(|log| log.head.log.clone()).collect();
    let members = world.members().await?;
    view.update(world, |view| {
        seen.iter().filter(|log| !members.contains(log)).for_each(|log| view.seal(log, "was lost"));
        Ok(())
    })
    .await
}

/// Asks a run's workers to suspend or drain, and waits until they have stopped. With no live worker
/// the run is marked suspended, and a drain is left for the next worker to carry out.
pub async fn ask(world: &impl World, request: Request) -> Result<()> {
    let mut view = View::latest(world).await?;
    let id = view.clone().unfinished_run()?.id.clone();
    let going = |view: &mut View| view.unfinished_run().is_ok_and(|run| run.id == id);
    view.update(world, |view| if going(view) { view.unfinished_run().map(|run| run.ask(request)) } else { Ok(()) })
        .await?;
    // A worker that starts once a suspend is over is not waited for.
    let asked: Vec<_> = view.open_logs().map(|log| log.head.log.clone()).collect();
    let is_asked = |log: &crate::Log| request == Request::Drain || asked.contains(&log.head.log);
    loop {
        seal_the_dead(world, &mut view).await?;
        view.settle(world).await?;
        let is_finishing = !asked.is_empty() && view.is_complete() && !world.members().await?.is_empty();
        if !going(&mut view) || !(is_finishing || view.open_logs().any(is_asked)) {
            break;
        }
        world.pause().await?;
        view = world.view().await?;
    }
    view.update(world, |view| {
        if going(view) && view.open_logs().next().is_none() {
            let run = view.unfinished_run()?;
            run.status = if run.status == RunStatus::Running { RunStatus::Suspended } else { run.status };
        }
        Ok(())
    })
    .await
}

/// Stops the run for good at its last commits, and finishes publishing those.
pub async fn cancel(world: &impl World) -> Result<()> {
    let mut view = View::latest(world).await?;
    view.update(world, |view| match view.run.as_ref().map(|run| run.status) {
        Some(RunStatus::Cancelled) => Ok(()),
        _ => view.unfinished_run().map(|run| run.stop(RunStatus::Cancelled, None)),
    })
    .await?;
    view.settle(world).await
}
