//! A worker with an open log.
//!
//! One thread drives it, in a loop: [`tend`](Member::tend), let the tasks work, cut an epoch,
//! [`commit`](Member::commit) it, and [`release`](Member::release) the tasks that are to move.

mod commit;
mod ending;
mod mail;
mod moves;
mod plan;

use std::sync::Arc;

use leat_core::{Error, ErrorKind, Result};

pub use commit::{Epoch, Payload};
pub use ending::{Exit, ask, cancel};
pub use mail::Delivery;
pub use plan::ACCEPTABLE_LAG;

use crate::{Log, Place, Progress, Replica, Run, TaskId, View, World};
use mail::Mailbox;

/// A worker's tasks and copies, as the protocol sees them. All calls come between two cuts.
pub trait Tasks {
    /// Its copy of a task that it does not run.
    fn replica(&self, task: TaskId) -> Option<Replica>;

    /// Whether it still waits for its side inputs, so that no other row may be processed.
    fn is_loading(&self) -> bool;

    /// Learns that its copies of the side inputs have caught up.
    fn end_loading(&mut self);

    /// Starts running tasks from their copies. Until it is [`connected`](Self::connect), a task is sent
    /// rows through the log like any other worker's, and acts on no watermark.
    fn activate(&mut self, tasks: &[(TaskId, Progress)]) -> Result<()>;

    /// Hands a task the rows that the open epoch holds for it, and all later ones in memory.
    fn connect(&mut self, task: TaskId);

    /// Hands tasks their mail, commit by commit, for as long as they have room. Returns the number of commits.
    async fn deliver(&mut self, mail: &[Delivery]) -> Result<usize>;

    /// Learns how far another worker's task has got. All that it sent before has been delivered.
    fn hear(&mut self, task: TaskId, progress: &Progress);
}

/// Carries out the protocol for one log. An error of the kind [`ErrorKind::Superseded`] means that
/// the log can commit nothing more; [`join`](crate::join) then finds out why.
pub struct Member {
    view: View,
    /// Its record as it last wrote it, and its run as it joined it.
    own: Arc<Log>,
    run: Arc<Run>,
    /// Its last commit that is published. That goes on record with its next write.
    published: u64,
    /// The revision of its last write, or of the last that it gave up on, which may yet get through.
    revision: u64,
    /// Whether a commit may have been made that it does not know of.
    is_in_doubt: bool,
    mailbox: Mailbox,
    /// What it last made a plan from, if it leads.
    planned: Option<plan::Problem>,
}

impl Member {
    /// For the log that was just opened in `view`.
    pub(crate) fn new(view: View, log: &str) -> Self {
        let (own, run) = (view.logs[log].clone(), view.run.clone().expect("a log is opened with its run"));
        let mailbox = Mailbox::default();
        Self { view, own, run, published: 0, revision: 0, is_in_doubt: false, mailbox, planned: None }
    }

    /// The records as it last saw them.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Its own record.
    pub fn log(&self) -> &Log {
        &self.own
    }

    /// Its run, as of when it joined.
    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// Whether it runs a task.
    pub fn owns(&self, task: TaskId) -> bool {
        self.own.tasks.contains_key(&task)
    }

    /// Where its last commit has left a task that it runs.
    pub fn place(&self, task: TaskId) -> Option<Place> {
        let tenure = self.view.roster.tasks.get(task)?.tenure().filter(|_| self.owns(task))?;
        Some(Place { term: tenure.term, sequence: self.own.head.committed })
    }

    /// Reads the records anew.
    pub async fn refresh(&mut self, world: &impl World) -> Result<()> {
        self.view = world.view().await?;
        self.check()
    }

    /// Does all that the records, as last seen, call for. Returns whether mail is left to deliver.
    pub async fn tend(&mut self, world: &impl World, tasks: &mut impl Tasks) -> Result<bool> {
        self.check()?;
        self.fence_the_dead(world).await?;
        if tasks.is_loading() && self.has_side_inputs(tasks) {
            tasks.end_loading();
        }
        self.report(world, tasks).await?;
        if self.view.open_logs().next().is_some_and(|leader| leader.head.log == self.own.head.log) {
            self.plan(world).await?;
            self.view.settle(world).await?;
            self.check()?;
        }
        let has_mail = self.take_mail(tasks).await?;
        Ok(self.acquire(world, tasks).await? || has_mail)
    }

    fn check(&self) -> Result<()> {
        let is_open = self.view.logs.get(&self.own.head.log).is_some_and(|log| self.view.may_commit(log));
        if is_open { Ok(()) } else { Err(Error::new(ErrorKind::Superseded, "this worker's log was sealed")) }
    }

    /// Edits the records, for as long as its own log is open. The edit is made once, whatever replies are lost.
    async fn write(&mut self, world: &impl World, edit: impl Fn(&mut View, &str)) -> Result<()> {
        let id = self.own.head.log.clone();
        loop {
            self.check()?;
            let mut next = self.view.clone();
            edit(&mut next, &id);
            if self.view.changes_to(&next).is_empty() {
                return Ok(());
            }
            self.revision += 1;
            let own = next.log_mut(&id);
            (own.revision, own.head.published) = (self.revision, self.published);
            let own = next.logs[&id].clone();
            let was_made = self.view.propose(world, next).await?;
            if was_made || self.view.logs.get(&id).is_some_and(|found| found.revision == own.revision) {
                self.own = own;
                return if was_made { Ok(()) } else { self.check() };
            }
        }
    }

    /// A worker enrols before it opens its log, so one that is missing after the log was seen has lost its session.
    async fn fence_the_dead(&mut self, world: &impl World) -> Result<()> {
        let others: Vec<_> =
            self.view.open_logs().map(|log| log.head.log.clone()).filter(|id| *id != self.own.head.log).collect();
        if others.is_empty() {
            return Ok(());
        }
        let members = world.members().await?;
        // One that has lost its own session is in no position to judge.
        let is_dead = |id: &String| members.contains(&self.own.head.log) && !members.contains(id);
        let dead: Vec<_> = others.into_iter().filter(is_dead).collect();
        if dead.is_empty() {
            return Ok(());
        }
        self.write(world, |view, _| dead.iter().for_each(|log| view.seal(log, "was lost"))).await
    }

    /// Whether its copies of the side inputs reflect the commit with which their owner had loaded them.
    fn has_side_inputs(&self, tasks: &impl Tasks) -> bool {
        let view = &self.view;
        view.tasks().filter(|&task| view.roster.tasks[task].kind.is_side).all(|task| {
            let (Some(tenure), Some(copy)) = (view.roster.tasks[task].tenure(), tasks.replica(task)) else {
                return false;
            };
            let loaded =
                view.owner(task).and_then(|log| log.loaded_at).map(|sequence| Place { term: tenure.term, sequence });
            let lacks = view.commits_after(task, copy.at).next().map(|(_, place)| place);
            loaded.is_some_and(|loaded| view.can_follow(task, &copy) && lacks.is_none_or(|lacks| lacks > loaded))
        })
    }
}
