//! A worker's dealings with its run: carries out on its tasks what the protocol decides.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use leat_coordinator::Watch;
use leat_core::{Error, ErrorKind, Result, kill_points};
use leat_protocol::{Delivery, Epoch, Member, Payload, Place, Progress, Replica, Request, TaskId, Tasks};
use leat_state::log::{Location, Part};
use pollster::block_on;

use super::copies::Copies;
use super::services::Services;
use super::shape::{self, Found};
use super::{Control, Notice};
use crate::graph::Operator;
use crate::worker::Worker;

/// The records are read at least this often, in case a notification was lost.
const REFRESH: Duration = Duration::from_secs(1);
/// How long a worker that is asked to stop waits for others to get warm copies of its tasks.
const HANDOVER: Duration = Duration::from_secs(20);

pub(super) struct Cluster<'a> {
    pub member: &'a mut Member,
    pub services: &'a Services<'a>,
    pub copies: &'a Copies<'a>,
    worker: &'a Worker<'a>,
    control: &'a Control,
    /// The splits that were found when it joined, while it has been alone with them.
    found: Found,
    /// Whether the coordinator has said that something changed.
    is_stale: Arc<AtomicBool>,
    refreshed: Instant,
    /// Whether mail, or tasks that are catching up on theirs, are left to see to.
    pub has_more: bool,
    /// The last log of another worker whose staged output has been discarded.
    discarded: Vec<String>,
    leaving_since: Option<Instant>,
    _watch: Watch,
}

/// The worker's side of the protocol's calls.
struct Local<'c, 'a> {
    worker: &'a Worker<'a>,
    copies: &'a Copies<'a>,
    location: &'a Location,
    found: &'c mut Found,
    /// The tasks of the side tables whose sources have lost records that they had not read.
    stale: Vec<TaskId>,
}

impl<'a> Cluster<'a> {
    pub fn new(
        member: &'a mut Member,
        services: &'a Services<'a>,
        copies: &'a Copies<'a>,
        worker: &'a Worker<'a>,
        control: &'a Control,
        found: Found,
    ) -> Self {
        let is_stale = Arc::new(AtomicBool::new(true));
        let (flag, signals) = (is_stale.clone(), control.signals.clone());
        let _watch = services.ledger.coordinator.watch(Arc::new(move || {
            flag.store(true, SeqCst);
            signals.ring();
        }));
        let discarded =
            member.view().logs.values().filter(|log| log.head.is_settled()).map(|log| log.head.log.clone()).collect();
        let (refreshed, has_more, leaving_since) = (Instant::now(), true, None);
        Self {
            member,
            services,
            copies,
            worker,
            control,
            found,
            is_stale,
            refreshed,
            has_more,
            discarded,
            leaving_since,
            _watch,
        }
    }

    /// Does what the records, the copies and the mail call for, if anything has happened to them.
    pub fn tend(&mut self) -> Result<()> {
        let is_stale = self.is_stale.swap(false, SeqCst) || self.refreshed.elapsed() >= REFRESH;
        let has_news = self.copies.take_news().or_else(|error| self.drop_damaged_seed(error))?;
        if is_stale {
            block_on(self.member.refresh(self.services))?;
            self.refreshed = Instant::now();
        } else if !has_news && !self.has_more {
            return Ok(());
        }
        if self.has_company() {
            self.found.clear();
        }
        let (member, services, mut local) = self.split();
        let tended = block_on(member.tend(services, &mut local));
        let stale = local.stale;
        if let Some(&table) = stale.last() {
            let name = self.worker.layout.name(self.worker.graph, table);
            self.control.notify(Notice::Warning(format!("{name} is out of date, and is built again")));
            return self.start_anew(&stale);
        }
        self.has_more = tended?;
        self.worker.resume(self.member.view().open_logs().any(|log| log.is_congested));
        self.discard_for_the_dead();
        self.share(&[]);
        Ok(())
    }

    /// Commits an epoch, and then releases the tasks that stopped at its cut.
    pub fn commit(&mut self, epoch: Epoch<impl Payload>, leaving: &[TaskId]) -> Result<()> {
        let (member, services, local) = self.split();
        block_on(member.commit(services, epoch, &local))?;
        let places: Vec<_> = leaving.iter().filter_map(|&task| Some((task, member.place(task)?))).collect();
        if !leaving.is_empty() {
            kill_points::reached("releasing");
            block_on(member.release(services, leaving))?;
            kill_points::reached("released");
        }
        self.has_more = true;
        self.share(&places);
        Ok(())
    }

    /// The tasks to stop at the next cut.
    pub fn surplus(&mut self) -> Vec<TaskId> {
        let (member, _, local) = self.split();
        member.surplus(&local)
    }

    /// What the run's workers have been asked to do.
    pub fn request(&self) -> Option<Request> {
        self.member.view().run.as_ref().and_then(|run| run.request)
    }

    /// Passes on to the other workers that the input is to end.
    pub fn drain(&mut self) -> Result<()> {
        if self.member.log().worker.is_solo || self.request() == Some(Request::Drain) {
            Ok(())
        } else {
            block_on(self.member.drain(self.services))
        }
    }

    /// For a worker that is asked to stop: whether it should go on for now, while others take its tasks.
    pub fn hands_over(&mut self) -> Result<bool> {
        if self.member.log().tasks.is_empty() || !self.member.has_heirs() {
            return Ok(false);
        }
        if self.leaving_since.is_none() {
            block_on(self.member.start_leaving(self.services))?;
            self.has_more = true;
        }
        Ok(self.leaving_since.get_or_insert_with(Instant::now).elapsed() < HANDOVER)
    }

    pub fn has_company(&self) -> bool {
        self.member.view().open_logs().nth(1).is_some()
    }

    /// Whether it has no task yet, and nobody to report to. Its first epoch then has yet to begin.
    pub fn is_restoring_alone(&self) -> bool {
        self.member.log().tasks.is_empty() && !self.has_company()
    }

    /// Whether every task has an owner, and this worker's have all their mail.
    pub fn is_settled(&self) -> bool {
        let view = self.member.view();
        !self.has_more && view.tasks().all(|task| view.owner(task).is_some())
    }

    fn split(&mut self) -> (&mut Member, &'a Services<'a>, Local<'_, 'a>) {
        let (worker, copies, location) = (self.worker, self.copies, &self.services.ledger.location);
        (self.member, self.services, Local { worker, copies, location, found: &mut self.found, stale: Vec::new() })
    }

    /// Tells the worker's other threads what the records now say.
    fn share(&self, released: &[(TaskId, Place)]) {
        self.copies.update(self.member, released);
        self.control.show(self.member, self.services.ledger);
    }

    /// Deletes what the workers that were sealed since the last time had staged, and never committed.
    fn discard_for_the_dead(&mut self) {
        let (view, own) = (self.member.view(), &self.member.log().head);
        let settled = view.logs.values().filter(|log| log.head.is_settled()).map(|log| log.head.log.clone());
        let before = std::mem::replace(&mut self.discarded, settled.collect());
        let is_leader = view.open_logs().next().is_some_and(|leader| leader.head.log == own.log);
        if let Some(last) = self.discarded.iter().rfind(|log| !before.contains(log)).filter(|_| is_leader) {
            self.services.discard(&self.services.sink_context(view, &own.run, last));
        }
    }

    /// A snapshot that a new run was to start its side inputs from is only a short cut.
    fn drop_damaged_seed(&mut self, error: Error) -> Result<bool> {
        let tasks = self.member.view().roster.tasks.iter().enumerate();
        let seeded: Vec<_> = tasks.filter(|(_, task)| task.is_only_seeded()).map(|(id, _)| id).collect();
        if error.kind() != ErrorKind::Corrupt || seeded.is_empty() {
            Err(error)
        } else {
            self.start_anew(&seeded).map(|()| true)
        }
    }

    /// Ends this log, like all others, with an error that has the worker join again.
    fn start_anew(&mut self, tasks: &[TaskId]) -> Result<()> {
        let (graph, layout) = (self.worker.graph, &self.worker.layout);
        let is_new = |state: &str| tasks.iter().any(|&task| layout.name(graph, task) == state);
        let plans = shape::plan(graph, &self.member.run().sources, is_new, 1, &mut shape::discover(graph)?)?;
        block_on(self.member.start_anew(self.services, tasks, &plans))
    }
}

impl Tasks for Local<'_, '_> {
    fn replica(&self, task: TaskId) -> Option<Replica> {
        self.copies.get(task)
    }

    fn is_loading(&self) -> bool {
        self.worker.is_loading()
    }

    fn end_loading(&mut self) {
        self.worker.end_loading();
    }

    fn activate(&mut self, tasks: &[(TaskId, Progress)]) -> Result<()> {
        let Worker { graph, layout, .. } = self.worker;
        for (source, table) in layout.side_tables(graph) {
            if tasks.iter().any(|(task, _)| *task == source.tasks.start) && self.worker.has_lost(source.tasks.start)? {
                self.stale.extend(source.tasks.clone().chain(table.tasks.clone()));
            }
        }
        if !self.stale.is_empty() {
            return Err(Error::new(ErrorKind::Superseded, "a side input is out of date"));
        }
        kill_points::reached("acquired");
        self.copies.promote(tasks.iter().map(|(task, _)| *task));
        self.worker.activate(tasks, |node| match (self.found.remove(&node), &graph.nodes()[node].operator) {
            (None, Operator::Read(read)) => read.source.discover(),
            (found, _) => Ok(found.unwrap_or_default()),
        })
    }

    fn connect(&mut self, task: TaskId) {
        self.worker.connect(task);
    }

    async fn deliver(&mut self, mail: &[Delivery]) -> Result<usize> {
        let worker = self.worker;
        let receiver = |at: usize, part: &Part| {
            let Part::Mail(state, index) = part else { return None };
            worker.layout.find(worker.graph, state, *index).filter(|task| mail[at].tasks.contains(task))
        };
        let mut commits = self
            .location
            .commits(mail.iter().map(|delivery| &delivery.commit), |at, part| receiver(at, part).is_some());
        let mut delivered = 0;
        while worker.takes_mail()
            && let Some(commit) = commits.next()
        {
            for (part, bytes) in commit?.parts {
                receiver(delivered, &part).into_iter().for_each(|task| worker.post_mail(task, bytes.clone()));
            }
            delivered += 1;
        }
        Ok(delivered)
    }

    fn hear(&mut self, task: TaskId, progress: &Progress) {
        self.worker.hear(task, progress);
    }
}
