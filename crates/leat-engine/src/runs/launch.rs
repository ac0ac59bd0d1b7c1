//! A worker's life: take the run, restore, work, and leave the run as it ended.

use std::ops::ControlFlow;
use std::sync::Arc;

use leat_core::{ErrorKind, Result, SinkContext, SinkWriter, Split};
use leat_protocol::{JobShape, Request, Run, RunStatus};
use leat_state::Memory;
use leat_state::disk::{Disk, Folder};

use super::choice::{self, Taken};
use super::commit_loop::{CommitLoop, Parts};
use super::journal::Journal;
use super::keeper::Keeper;
use super::ledger::Ledger;
use super::outbox::Outbox;
use super::restore::Restore;
use super::{Control, Ending, Notice, Outcome, RunOptions, kill_points, new_id, plans};
use crate::graph::Graph;
use crate::worker::{Layout, Mode, Worker};

/// How often a worker restores again because its own disk has damaged a file.
const REPAIRS: usize = 3;

/// Runs a job until it finishes, catches up, is suspended or fails.
pub fn run(graph: &Graph, options: &RunOptions, control: &Control) -> Result<Outcome> {
    let launch = Launch { graph, options, control, outbox: Outbox { graph: Some(graph), fallback: options.publisher } };
    Layout::new(graph, graph.keyed_tasks())?;
    graph.reads().for_each(|read| read.source.attach(&control.supervisor));
    graph.sinks().for_each(|(_, sink)| sink.attach(&control.supervisor));
    let Some(state) = &options.state else {
        plans::resolve(graph, &Default::default())?;
        return launch.without_state(choice::discover(graph)?);
    };
    let mut splits = choice::discover(graph)?;
    let (ledger, mut options) = (Ledger::create(state, &options.name)?, options.clone());
    let mut repairs = 0;
    loop {
        let Taken { mut journal, run, splits: found } =
            match choice::take_run(graph, &options, control, &ledger, splits)? {
                ControlFlow::Continue(taken) => taken,
                ControlFlow::Break(outcome) => return Ok(outcome),
            };
        kill_points::reached("started");
        let root = options.local_dir.clone().unwrap_or_else(|| state.folder.join("local"));
        let disk = Folder::claim(&root, &ledger.binding.id).map(|folder| launch.disk(folder, &journal.head().log));
        let result = disk.clone().and_then(|disk| launch.resume(&ledger, &mut journal, &run, &disk, found));
        kill_points::reached("ending");
        match (launch.leave(&ledger, &journal, result), disk) {
            (Err(error), Ok(disk)) if disk.is_damaged() && repairs < REPAIRS => {
                control.notify(Notice::Repairing(error.to_string()))
            }
            (Ok(outcome), Ok(disk)) if outcome.ending == Ending::Finished && !run.job.has_side_tables => {
                return disk.folder().sweep(|_| false).map(|()| outcome);
            }
            (result, _) => return result,
        }
        (repairs, options.new_run, splits) = (repairs + 1, false, choice::discover(graph)?);
    }
}

struct Launch<'a> {
    graph: &'a Graph,
    options: &'a RunOptions,
    control: &'a Control,
    outbox: Outbox<'a>,
}

impl Launch<'_> {
    fn without_state(&self, splits: Vec<Vec<Split>>) -> Result<Outcome> {
        let context =
            SinkContext { job: self.options.name.clone(), location: new_id(), run: new_id(), log: new_id(), sink: 0 };
        let root = self.options.local_dir.clone().unwrap_or_else(std::env::temp_dir);
        let (writers, disk) = (
            self.writers(&context)?,
            self.disk(Folder::scratch(root.join(format!("leat-{}", context.log))), &context.log),
        );
        let worker = self.worker(self.graph.keyed_tasks(), &writers, &disk)?;
        self.work(&context, &worker, splits, &writers, &disk, None)
    }

    /// Goes on from the run's last commit.
    fn resume(
        &self,
        ledger: &Ledger,
        journal: &mut Journal<'_>,
        run: &Run,
        disk: &Arc<Disk>,
        splits: Vec<Vec<Split>>,
    ) -> Result<Outcome> {
        ledger.settle(&self.outbox)?;
        self.control.tally.resume(journal.standing.progress.totals.clone());
        let (job, location) = (ledger.binding.job.clone(), ledger.binding.id.clone());
        let context = SinkContext { job, location, run: run.id.clone(), log: journal.head().log.clone(), sink: 0 };
        let writers = self.writers(&context)?;
        let new_worker = &|| self.worker(run.parallelism, &writers, disk);
        let restore = Restore { ledger, run, disk, control: self.control, threads: self.options.threads, new_worker };
        let mut worker = restore.worker(journal, &splits)?;
        let stale = worker.stale_side_inputs()?;
        if !stale.is_empty() {
            drop(worker);
            let run = &journal.start_anew(self.graph, &stale)?;
            self.control.notify(Notice::Warning(format!("{} is out of date, and is built again", stale[1])));
            worker = Restore { run, ..restore }.worker(journal, &splits)?;
        }
        if run.request == Some(Request::Drain) {
            worker.drain();
        }
        let result = self.work(&context, &worker, splits, &writers, disk, Some((ledger, journal)));
        if result.is_err() && !journal.may_owe_output() {
            for (sink, (_, table)) in self.graph.sinks().enumerate() {
                // If this fails, the next start does it.
                table.discard(&SinkContext { sink, ..context.clone() }).ok();
            }
        }
        result
    }

    fn work(
        &self,
        context: &SinkContext,
        worker: &Worker<'_>,
        splits: Vec<Vec<Split>>,
        writers: &[Box<dyn SinkWriter>],
        disk: &Disk,
        durable: Option<(&Ledger, &mut Journal<'_>)>,
    ) -> Result<Outcome> {
        let (Self { graph, options, control, outbox }, (ledger, journal)) = (self, durable.unzip());
        worker.assign(splits)?;
        Keeper::run(disk, ledger.map(|ledger| (ledger, &*context.log)), |keeper| {
            let mut commits =
                CommitLoop::new(Parts { graph, options, writers, outbox, control, disk }, journal, keeper);
            let ending = worker.run(options.threads, || commits.run(worker))?;
            Ok(Outcome {
                ending,
                run: context.run.clone(),
                totals: control.tally.totals(),
                first_rejects: commits.first_rejects,
            })
        })
    }

    /// Records how the worker's part in the run ended.
    fn leave(&self, ledger: &Ledger, journal: &Journal<'_>, result: Result<Outcome>) -> Result<Outcome> {
        match &result {
            Ok(Outcome { ending: Ending::Finished, run, .. }) => {
                let output = choice::output_version(self.graph, run)?;
                let finished = |run: Run| Run {
                    job: JobShape { output: output.clone(), ..run.job.clone() },
                    ..run.stopped(RunStatus::Finished, None)
                };
                journal.close(true, finished)?;
            }
            Ok(_) => journal.close(true, |run| run.stopped(RunStatus::Suspended, None))?,
            Err(error) if error.kind() == ErrorKind::Superseded => return result,
            Err(error) => {
                return match journal.close(false, |run| run.stopped(RunStatus::Failed, Some(error.to_string()))) {
                    // A successor deletes this worker's files, which is then the cause of its fault.
                    Err(cause) if cause.kind() == ErrorKind::Superseded => Err(cause),
                    // The first fault is the one to report. If closing fails too, the next start finds a dead owner.
                    _ => result,
                };
            }
        }
        kill_points::reached("ended");
        ledger.settle(&self.outbox).and(result)
    }

    fn disk(&self, folder: Folder, log: &str) -> Arc<Disk> {
        Disk::new(folder, log, Memory::new(self.options.memory.unwrap_or_else(Memory::default_budget)))
    }

    fn writers(&self, context: &SinkContext) -> Result<Vec<Box<dyn SinkWriter>>> {
        self.graph
            .sinks()
            .enumerate()
            .map(|(sink, (_, table))| table.open(&SinkContext { sink, ..context.clone() }))
            .collect()
    }

    fn worker<'w>(
        &'w self,
        parallelism: usize,
        writers: &'w [Box<dyn SinkWriter>],
        disk: &Arc<Disk>,
    ) -> Result<Worker<'w>> {
        let mode = Mode { catches_up: self.options.catch_up, keeps_state: self.options.state.is_some() };
        Worker::new(
            self.graph,
            Layout::new(self.graph, parallelism)?,
            mode,
            writers,
            self.control.tally.clone(),
            self.control.signals.clone(),
            disk.clone(),
        )
    }
}
