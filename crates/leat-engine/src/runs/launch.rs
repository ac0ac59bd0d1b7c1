//! A worker's life: choose the run, take it over, restore, work, and leave it as it ended.

use std::ops::ControlFlow;

use leat_core::{Error, ErrorKind, Result, SinkContext, Split};
use leat_protocol::{Decision, Head, Intent, JobShape, Request, Run, RunStatus, decide};
use xxhash_rust::xxh3::Xxh3;

use super::commit_loop::{CommitLoop, POLL};
use super::journal::Journal;
use super::ledger::{Ledger, Log, View};
use super::outbox::Outbox;
use super::{Control, Ending, Notice, Outcome, RunOptions, kill_points, new_id};
use crate::graph::Graph;
use crate::worker::{Layout, Mode, Worker, default_parallelism};

/// Runs a job until it finishes, catches up, is suspended or fails.
pub fn run(graph: &Graph, options: &RunOptions, control: &Control) -> Result<Outcome> {
    let outbox = Outbox { graph: Some(graph), fallback: options.publisher };
    let parallelism = graph.parallelism.unwrap_or_else(default_parallelism);
    let launch = Launch { graph, options, control, outbox, parallelism, layout: Layout::new(graph, parallelism)? };
    let splits = launch.discover()?;
    let Some(folder) = &options.state else {
        let context =
            SinkContext { job: options.name.clone(), location: new_id(), run: new_id(), log: new_id(), sink: 0 };
        return launch.work(&context, parallelism, splits, None, |_| Ok(()));
    };
    let ledger = Ledger::create(folder, &options.name)?;
    let (mut journal, run, splits) = match launch.take_run(&ledger, splits)? {
        ControlFlow::Continue(taken) => taken,
        ControlFlow::Break(outcome) => return Ok(outcome),
    };
    kill_points::reached("started");
    let result = launch.resume(&ledger, &mut journal, &run, splits);
    kill_points::reached("ending");
    match &result {
        Ok(Outcome { ending: Ending::Finished, .. }) => {
            let output = launch.output_version(&run.id)?;
            journal.close(true, |run| Run {
                job: JobShape { output: output.clone(), ..run.job.clone() },
                ..run.stopped(RunStatus::Finished, None)
            })?;
        }
        Ok(_) => journal.close(true, |run| run.stopped(RunStatus::Suspended, None))?,
        Err(error) if error.kind() == ErrorKind::Superseded => return result,
        Err(error) => {
            // The first fault is the one to report. If this fails too, the next start finds a dead owner.
            journal.close(false, |run| run.stopped(RunStatus::Failed, Some(error.to_string()))).ok();
            return result;
        }
    }
    kill_points::reached("ended");
    ledger.settle(&launch.outbox).and(result)
}

struct Launch<'a> {
    graph: &'a Graph,
    options: &'a RunOptions,
    control: &'a Control,
    outbox: Outbox<'a>,
    /// What a new run gets.
    parallelism: usize,
    layout: Layout,
}

type Splits = Vec<Vec<Split>>;

impl Launch<'_> {
    fn discover(&self) -> Result<Splits> {
        self.graph.reads().map(|read| read.source.discover()).collect()
    }

    /// Becomes the owner of the right run, or returns how that run ended without this worker.
    fn take_run<'l>(
        &self,
        ledger: &'l Ledger,
        mut splits: Splits,
    ) -> Result<ControlFlow<Outcome, (Journal<'l>, Run, Splits)>> {
        let mut stood_by = false;
        loop {
            let view = ledger.view()?;
            let intent = self.intent(ledger, &view, &splits)?;
            let decision = decide(view.run.as_ref(), &intent);
            if view.run.as_ref().is_some_and(|run| run.status.is_final()) {
                ledger.settle(&self.outbox)?;
            }
            let leave = |ending, run: &Run| {
                Ok(ControlFlow::Break(Outcome {
                    ending,
                    run: run.id.clone(),
                    totals: view.progress().totals,
                    first_rejects: Vec::new(),
                }))
            };
            let run = match (decision, &view.run) {
                (Decision::Refuse(refusal), _) => return Err(Error::invalid(refusal)),
                (Decision::Report, Some(run)) => return leave(Ending::AlreadyFinished, run),
                (Decision::Resume, Some(run)) => {
                    let owner = ledger.live_owner(run)?.filter(|_| run.job.fingerprint == intent.job.fingerprint);
                    let is_suspended = stood_by && run.request == Some(Request::Suspend);
                    if is_suspended || (owner.is_some() && self.control.requested() == Some(Request::Suspend)) {
                        return leave(Ending::Suspended, run);
                    }
                    if let Some(owner) = owner {
                        if !std::mem::replace(&mut stood_by, true) {
                            self.control.notify(Notice::StandingBy(owner));
                        }
                        std::thread::sleep(POLL);
                        continue;
                    }
                    run.clone()
                }
                _ => Run::new(new_id(), intent.key.clone(), self.parallelism),
            };
            if stood_by {
                splits = self.discover()?;
            }
            let is_new = run.starts == 0;
            let log = Log {
                head: Head::open(&run.id, &run.next_log(&new_id()[..6])),
                progress: if is_new { Default::default() } else { view.progress() },
            };
            let (membership, run) = (ledger.coordinator.join(&log.head.log)?, run.started(&log.head.log, intent.job));
            if let Some(version) = ledger.coordinator.swap(&[view.take_over(&run)?, vec![log.write(None)?]].concat())? {
                if !is_new {
                    self.control.notify(Notice::Resuming(run.id.clone()));
                }
                return Ok(ControlFlow::Continue((Journal::new(ledger, log, version, membership), run, splits)));
            }
        }
    }

    fn intent(&self, ledger: &Ledger, view: &View, splits: &Splits) -> Result<Intent> {
        let RunOptions { key, new_run, upgrade, .. } = self.options.clone();
        let nodes = self.graph.nodes();
        let finished = view.run.as_ref().filter(|run| run.status == RunStatus::Finished);
        let job = JobShape {
            fingerprint: digest(
                nodes.iter().flat_map(|node| [node.name.clone(), node.detail.clone(), format!("{:?}", node.inputs)]),
            ),
            states: self.layout.stages.iter().map(|stage| nodes[stage.head].name.clone()).collect(),
            input: digest(splits.iter().flatten().flat_map(|split| [&split.id, &split.version])),
            output: finished.map(|run| self.output_version(&run.id)).transpose()?.unwrap_or_default(),
        };
        let key_is_superseded = key.as_ref().map_or(Ok(false), |key| ledger.is_retired(key))?;
        let only_overwrites = self.graph.sinks().all(|(_, sink)| sink.overwrites());
        Ok(Intent { key, key_is_superseded, new_run, upgrade, job, only_overwrites })
    }

    fn output_version(&self, run: &str) -> Result<String> {
        Ok(digest(self.graph.sinks().map(|(_, sink)| sink.output_version(run)).collect::<Result<Vec<_>>>()?))
    }

    /// Goes on from the run's last commit.
    fn resume(&self, ledger: &Ledger, journal: &mut Journal<'_>, run: &Run, splits: Splits) -> Result<Outcome> {
        ledger.settle(&self.outbox)?;
        self.control.tally.resume(journal.progress().totals.clone());
        let (job, location) = (ledger.binding.job.clone(), ledger.binding.id.clone());
        let context = SinkContext { job, location, run: run.id.clone(), log: journal.head().log.clone(), sink: 0 };
        self.work(&context, run.parallelism, splits, Some(journal), |worker| {
            for id in ledger.view()?.own_logs().flat_map(|log| log.head.commits()) {
                worker.restore(&ledger.location.commit(&id)?)?;
                kill_points::reached("restoring");
            }
            if run.request == Some(Request::Drain) {
                worker.drain();
            }
            worker.check_restored()
        })
    }

    fn work(
        &self,
        context: &SinkContext,
        parallelism: usize,
        splits: Splits,
        journal: Option<&mut Journal<'_>>,
        restore: impl FnOnce(&Worker<'_>) -> Result<()>,
    ) -> Result<Outcome> {
        let Self { graph, options, control, outbox, .. } = self;
        let open = |(sink, (_, table)): (usize, (&str, &std::sync::Arc<dyn leat_core::Sink>))| {
            table.open(&SinkContext { sink, ..context.clone() })
        };
        let writers = graph.sinks().enumerate().map(open).collect::<Result<Vec<_>>>()?;
        let mode = Mode { catches_up: options.catch_up, keeps_state: journal.is_some() };
        let worker = Worker::new(graph, Layout::new(graph, parallelism)?, mode, &writers, control.tally.clone())?;
        restore(&worker)?;
        worker.assign(splits)?;
        let (interval, first_rejects) = (options.commit_interval, Vec::new());
        let mut commits = CommitLoop { graph, writers: &writers, outbox, control, journal, interval, first_rejects };
        let ending = worker.run(options.threads, || commits.run(&worker))?;
        Ok(Outcome {
            ending,
            run: context.run.clone(),
            totals: control.tally.totals(),
            first_rejects: commits.first_rejects,
        })
    }
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(part.as_ref().as_bytes());
        hasher.update(&[0xff]);
    }
    format!("{:016x}", hasher.digest())
}
