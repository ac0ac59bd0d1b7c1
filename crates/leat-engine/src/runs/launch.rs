//! A worker's life: join the run, work, leave it as it ended, and join again after a fault that passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::{Error, ErrorKind, Reject, Result, SinkContext, SinkWriter, kill_points};
use leat_protocol::{Exit, Joined, Member, Past, Progress, Request, Run, View};
use leat_state::Memory;
use leat_state::disk::{Disk, Folder};
use pollster::block_on;

use super::applicant::Applicant;
use super::cluster::Cluster;
use super::commit_loop::CommitLoop;
use super::copies::Copies;
use super::keeper::Keeper;
use super::ledger::Ledger;
use super::services::{Outbox, Services};
use super::shape::{self, Found};
use super::snapshots::Snapshots;
use super::{Control, Ending, Notice, Outcome, RunOptions, State, new_id};
use crate::graph::Graph;
use crate::worker::{Layout, Mode, Plans, Worker};

/// A worker gives up if its own disk damages files more often than this within a minute.
const REPAIRS: usize = 3;
const REPAIR_WINDOW: Duration = Duration::from_secs(60);
/// How long a worker waits before it joins again, if a service was unavailable.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a starting worker tries to reach its coordinator. The address may be wrong, so it does not go on.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// Runs a job until it finishes, catches up, is suspended or fails.
pub fn run(graph: &Graph, options: &RunOptions, control: &Control) -> Result<Outcome> {
    Layout::new(graph, graph.keyed_tasks(), &Plans::new())?;
    graph.reads().for_each(|read| read.source.attach(&control.supervisor));
    graph.sinks().for_each(|(_, sink)| sink.attach(&control.supervisor));
    let (outbox, found) = (Outbox { graph: Some(graph), fallback: options.publisher }, shape::discover(graph)?);
    let (launch, mut first_rejects) = (Launch { graph, options, control, outbox }, Vec::new());
    let outcome = match &options.state {
        Some(state) => launch.with_state(state, found, &mut first_rejects),
        None => launch.without_state(found, &mut first_rejects),
    };
    outcome.map(|outcome| Outcome { first_rejects, ..outcome })
}

struct Launch<'a> {
    graph: &'a Graph,
    options: &'a RunOptions,
    control: &'a Control,
    outbox: Outbox<'a>,
}

fn outcome(ending: Ending, view: &View) -> Outcome {
    let run = view.run.as_ref().map(|run| run.id.clone()).unwrap_or_default();
    Outcome { ending, run, totals: view.totals(None), first_rejects: Vec::new() }
}

impl Launch<'_> {
    fn without_state(&self, mut found: Found, first_rejects: &mut Vec<Reject>) -> Result<Outcome> {
        let sources = shape::plan(self.graph, &Plans::new(), |_| true, 1, &mut found)?;
        let (run, job) =
            (Run { sources, ..Run::new(new_id(), None, self.graph.keyed_tasks()) }, self.options.name.clone());
        let context =
            SinkContext { job, location: new_id(), run: run.id.clone(), log: new_id(), sink: 0, spared: Vec::new() };
        let root = self.options.local_dir.clone().unwrap_or_else(std::env::temp_dir);
        let disk = self.disk(Arc::new(Folder::scratch(root.join(format!("leat-{}", context.log)))), &context.log);
        let writers = self.writers(&context)?;
        let worker = self.worker(&run, &writers, disk)?;
        let tasks: Vec<_> = (0..worker.layout.task_count()).map(|task| (task, Progress::default())).collect();
        tasks.iter().try_for_each(|&(task, _)| worker.install(task, worker.blank(task)?).map(drop))?;
        worker.activate(&tasks, |node| Ok(found.remove(&node).unwrap_or_default()))?;
        tasks.iter().for_each(|&(task, _)| worker.connect(task));
        worker.resume(false);
        let ending = self.work(&worker, &writers, None, first_rejects)?;
        Ok(Outcome { ending, run: run.id, totals: self.control.totals(), first_rejects: Vec::new() })
    }

    fn with_state(&self, state: &State, mut found: Found, first_rejects: &mut Vec<Reject>) -> Result<Outcome> {
        let Self { graph, options, control, .. } = *self;
        let ledger = self.open_ledger(state)?;
        let services = &Services::new(&ledger, self.outbox, Some(&control.supervisor));
        let root = options.local_dir.clone().unwrap_or_else(|| state.folder.join("local"));
        let folder = &Arc::new(Folder::claim(&root, &ledger.binding.id)?);
        let (id, mut past, mut repairs) = (folder.identity(new_id())?, Past::None, Vec::<Instant>::new());
        // A worker that joins again stays enrolled until it has, so that the plan never goes without it.
        let mut _enrolment;
        loop {
            let mut applicant = Applicant {
                graph,
                options,
                control,
                services,
                folder,
                id: id.clone(),
                found,
                has_waited: false,
                membership: None,
            };
            let (mut member, resumes) = match block_on(leat_protocol::join(services, &mut applicant, past.clone()))? {
                Joined::Member(member, resumes) => (member, resumes),
                Joined::Suspended(view) => return Ok(outcome(Ending::Suspended, &view)),
                Joined::Finished(view) => {
                    let ending =
                        if matches!(past, Past::Worked { .. }) { Ending::Finished } else { Ending::AlreadyFinished };
                    return self.tidy(services, folder, outcome(ending, &view));
                }
            };
            _enrolment = applicant.membership.take();
            let (run, log) = (member.run().id.clone(), member.log().head.log.clone());
            match past {
                Past::Worked { why: LOST, .. } => control.notify(Notice::Rejoining(run.clone())),
                Past::None if resumes => control.notify(Notice::Resuming(run.clone())),
                _ => {}
            }
            kill_points::reached("started");
            let disk = self.disk(folder.clone(), &log);
            let result =
                self.take_part(services, &mut member, &disk, std::mem::take(&mut applicant.found), first_rejects);
            kill_points::reached("ending");
            let error = match result.and_then(|ending| self.leave(services, &mut member, ending)) {
                Ok(outcome) => return self.tidy(services, folder, outcome),
                Err(error) => error,
            };
            repairs.retain(|time| time.elapsed() < REPAIR_WINDOW);
            let why = if disk.wipe_damaged() && repairs.len() < REPAIRS && error.kind() != ErrorKind::Superseded {
                repairs.push(Instant::now());
                control.notify(Notice::Repairing(error.to_string()));
                "found its copy damaged"
            } else {
                self.recover(services, &mut member, error)?
            };
            (past, found) = (Past::Worked { run, log, why }, shape::discover(graph)?);
        }
    }

    fn open_ledger(&self, state: &State) -> Result<Ledger> {
        let (Self { options, control, .. }, began) = (self, Instant::now());
        let may_wait = || began.elapsed() < FIRST_CONTACT && control.requested() != Some(Request::Suspend);
        loop {
            let opened = Ledger::open(state, Some(&options.name), options.session_timeout);
            match opened.and_then(|ledger| ledger.migrate().map(|()| ledger)) {
                Err(error) if error.kind() == ErrorKind::Unavailable && may_wait() => std::thread::sleep(RETRY_PAUSE),
                result => return result,
            }
        }
    }

    /// Works in a run with an open log.
    fn take_part(
        &self,
        services: &Services<'_>,
        member: &mut Member,
        disk: &Arc<Disk>,
        found: Found,
        first_rejects: &mut Vec<Reject>,
    ) -> Result<Ending> {
        let (head, run) = (member.log().head.clone(), member.run().clone());
        let writers = self.writers(&services.sink_context(member.view(), &head.run, &head.log))?;
        let worker = &self.worker(&run, &writers, disk.clone())?;
        shape::check_endings(self.graph, &worker.layout, member.view())?;
        self.control.show(member, services.ledger);
        Copies::run(worker, services, self.options, self.control, |copies| {
            let cluster = Cluster::new(member, services, copies, worker, self.control, found);
            self.work(worker, &writers, Some(cluster), first_rejects)
        })
    }

    fn work<'w>(
        &'w self,
        worker: &'w Worker<'w>,
        writers: &'w [Box<dyn SinkWriter>],
        cluster: Option<Cluster<'w>>,
        first_rejects: &'w mut Vec<Reject>,
    ) -> Result<Ending> {
        let Self { options, control, outbox, .. } = *self;
        let log = cluster.as_ref().map(|cluster| (cluster.services, cluster.member.log().head.log.clone()));
        Keeper::run(&worker.disk, log, |keeper| {
            let (snapshots, reads) = (Snapshots::new(), Vec::new());
            let mut commits = CommitLoop {
                worker,
                options,
                writers,
                outbox,
                control,
                cluster,
                keeper,
                snapshots,
                has_ended: false,
                reads,
                first_rejects,
            };
            let ending = worker.run(options.threads, || commits.run());
            commits.reads.into_iter().for_each(|read| control.defer(super::Errand::Read(read)));
            ending
        })
    }

    /// Closes the log of a worker that has made its last commit.
    fn leave(&self, services: &Services<'_>, member: &mut Member, ending: Ending) -> Result<Outcome> {
        let (run, has_finished) = (member.run().clone(), ending == Ending::Finished);
        block_on(member.close(services, if has_finished { &Exit::Finished } else { &Exit::Stopped }))?;
        if has_finished {
            block_on(member.finish(services, async || shape::output_version(self.graph, &run.id)))?;
        }
        kill_points::reached("ended");
        let (view, own) = (member.view(), &member.log().head.log);
        if let Some(last) = view.logs.values().rfind(|log| log.head.is_settled()).filter(|_| view.logs.len() > 1) {
            services.discard(&services.sink_context(view, &run.id, &last.head.log.clone().max(own.clone())));
        }
        self.control.show(member, services.ledger);
        Ok(outcome(ending, view))
    }

    /// Deletes what a worker that has stopped leaves behind, and nobody needs.
    fn tidy(&self, services: &Services<'_>, folder: &Folder, outcome: Outcome) -> Result<Outcome> {
        block_on(leat_protocol::collect(services, None))?;
        let is_over = matches!(outcome.ending, Ending::Finished | Ending::AlreadyFinished);
        if is_over && !shape::shape(self.graph)?.has_side_tables { folder.clear() } else { Ok(()) }.map(|()| outcome)
    }

    /// Deals with a fault. Returns why the worker's log is to be sealed, if it should join again.
    fn recover(&self, services: &Services<'_>, member: &mut Member, error: Error) -> Result<&'static str> {
        if self.control.is_aborted() {
            return Err(error);
        }
        let head = member.log().head.clone();
        let discard = |view: &View| services.discard(&services.sink_context(view, &head.run, &head.log));
        // This comes first, since it may free the room that closing needs.
        if !member.may_owe_output() {
            discard(member.view());
        }
        let exit = match error.kind() {
            ErrorKind::Superseded => Exit::Stopped,
            ErrorKind::Unavailable if self.control.supervisor.keep_waiting(error.clone()).is_ok() => {
                std::thread::sleep(RETRY_PAUSE);
                return Ok("could not reach a service");
            }
            ErrorKind::Data | ErrorKind::Invalid | ErrorKind::Internal => Exit::JobFailed(error.to_string()),
            _ => Exit::WorkerFailed(error.to_string()),
        };
        let closed = if exit == Exit::Stopped { Err(error.clone()) } else { block_on(member.close(services, &exit)) };
        // Whoever sealed its log may have deleted its files, which is then the cause of its fault.
        let was_sealed = closed.is_err_and(|cause| cause.kind() == ErrorKind::Superseded);
        if was_sealed && member.may_owe_output() {
            let mut view = block_on(leat_protocol::World::view(services))?;
            block_on(view.settle(services))?;
            discard(&view);
        }
        // If closing has failed too, the next start finds a dead worker. The first fault is the one to report.
        if was_sealed { Ok(LOST) } else { Err(error) }
    }

    fn disk(&self, folder: Arc<Folder>, log: &str) -> Arc<Disk> {
        Disk::new(folder, log, Memory::new(self.options.budget()))
    }

    fn writers(&self, context: &SinkContext) -> Result<Vec<Box<dyn SinkWriter>>> {
        self.graph
            .sinks()
            .enumerate()
            .map(|(sink, (_, table))| table.open(&SinkContext { sink, ..context.clone() }))
            .collect()
    }

    fn worker<'w>(&'w self, run: &Run, writers: &'w [Box<dyn SinkWriter>], disk: Arc<Disk>) -> Result<Worker<'w>> {
        let mode = Mode { catches_up: self.options.catch_up, keeps_state: self.options.state.is_some() };
        self.control.tally.reset();
        Worker::new(self.graph, run, mode, writers, self.control.tally.clone(), self.control.signals.clone(), disk)
    }
}

const LOST: &str = "was lost";
