//! What the process that hosts a job asks of its commit loop, and commits on demand.

use std::time::Instant;

use leat_core::{Error, ErrorKind, Result};

use super::Ending;
use super::cluster::Cluster;
use super::commit_loop::{CommitLoop, Occasion};
use crate::KeyedStore;
use crate::worker::{Halt, Idle};

/// Keys or names, with their values.
pub type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// Takes an answer. It is dropped uncalled if the job stops first.
pub type Reply<T> = Box<dyn FnOnce(Result<T>) + Send>;

/// Adds what one task's state has to an answer.
pub type Visit = Box<dyn Fn(&mut KeyedStore, &mut Pairs) -> Result<()> + Send>;

/// A read of the committed state of a [`Process`](crate::graph::Process).
pub struct StateRead {
    /// The node's name.
    pub node: String,
    /// If given, only the task that owns this key is visited.
    pub key: Option<Vec<u8>>,
    /// If given, only the tasks at these places in the stage are visited.
    pub partitions: Option<Vec<usize>>,
    /// Whether a task that another worker runs is read from its copy here, if there is one.
    pub takes_copies: bool,
    /// What to read.
    pub visit: Visit,
    /// Takes what was found.
    pub reply: Reply<Answer>,
}

/// What a worker has of the state that was asked for.
#[derive(Debug, Default)]
pub struct Answer {
    /// What it found in the tasks that it runs or has copies of.
    pub pairs: Pairs,
    /// If it read any copy, the most commits that one of those was behind.
    pub lag: Option<u64>,
    /// The tasks of which it has nothing.
    pub elsewhere: Vec<Elsewhere>,
}

/// A task that another worker runs.
#[derive(Clone, Debug)]
pub struct Elsewhere {
    /// Its place in its stage.
    pub partition: usize,
    /// That worker's id.
    pub worker: String,
    /// Where that worker answers reads of state, if it does.
    pub address: Option<String>,
}

impl StateRead {
    pub(crate) fn is_too_late(&self) -> Error {
        Error::invalid(format!("{} has finished, and its state is gone", self.node))
    }
}

/// Something for the commit loop to do.
pub enum Errand {
    /// Answers at once if the state is as it was committed, and else with the next commit.
    Read(StateRead),
    /// Processes all that the sources have, and fires the timers that are due.
    Settle {
        /// Whether to commit then. With manual commits that takes a task's request too.
        commits: bool,
        /// Told when it is done, unless the run has ended.
        reply: Reply<()>,
    },
}

/// What to do once a cut is committed.
pub(super) type Sequels = Vec<Box<dyn FnOnce() + Send>>;

impl CommitLoop<'_> {
    pub(super) fn run_errands(&mut self) -> Result<()> {
        let (control, worker) = (self.control, self.worker);
        if control.is_aborted() {
            return Err(Error::new(ErrorKind::Superseded, "the job was stopped at its last commit"));
        }
        let is_settled = self.cluster.as_ref().is_none_or(Cluster::is_settled);
        for errand in control.take_errands() {
            match errand {
                Errand::Read(read) if self.is_placed(&read) => match self.answer(&read, false).transpose() {
                    Some(answer) => (read.reply)(answer),
                    None => self.reads.push(read),
                },
                Errand::Settle { commits, reply }
                    if is_settled && worker.settle()? && worker.wait(Instant::now(), Idle::Always)?.is_none() =>
                {
                    if commits && (control.signals.take_commit_request() || !worker.graph.manual_commits) {
                        self.commit_now()?;
                    }
                    self.answer_reads(true).into_iter().for_each(|reply| reply());
                    reply(Ok(()));
                }
                // The loop first deals with why the worker has halted, or has yet to start.
                unsettled => control.defer(unsettled),
            }
        }
        Ok(())
    }

    /// Answers the waiting reads that can be answered, and returns the replies to make.
    pub(super) fn answer_reads(&mut self, waits: bool) -> Sequels {
        let mut replies = Sequels::new();
        for read in std::mem::take(&mut self.reads) {
            match self.answer(&read, waits).transpose() {
                Some(answer) => replies.push(Box::new(move || (read.reply)(answer))),
                None => self.reads.push(read),
            }
        }
        replies
    }

    /// Whether all the tasks that a read visits have an owner, or a copy here. One that visits none waits for the whole job.
    fn is_placed(&self, read: &StateRead) -> bool {
        let (Some(cluster), Ok(tasks)) = (&self.cluster, self.worker.tasks_of(read)) else { return true };
        let is_placed =
            |&task: &usize| cluster.member.view().owner(task).is_some() || cluster.copies.get(task).is_some();
        if tasks.is_empty() { cluster.is_settled() } else { tasks.iter().all(is_placed) }
    }

    /// `None` if it must wait for the next cut.
    fn answer(&self, read: &StateRead, waits: bool) -> Result<Option<Answer>> {
        let mut answer = Answer::default();
        for task in self.worker.tasks_of(read)? {
            if let Some(cluster) = self.cluster.as_ref().filter(|cluster| !cluster.member.owns(task)) {
                let view = cluster.member.view();
                match (
                    cluster.copies.get(task).filter(|copy| read.takes_copies && view.can_follow(task, copy)),
                    view.owner(task),
                ) {
                    _ if !view.has_state(task) => return Err(read.is_too_late()),
                    (Some(copy), _) => answer.lag = answer.lag.max(Some(view.lag(task, copy.at))),
                    (None, Some(owner)) => {
                        let (worker, address) = (owner.worker.id.clone(), owner.worker.address.clone());
                        answer.elsewhere.push(Elsewhere { partition: self.worker.layout.index(task), worker, address });
                        continue;
                    }
                    (None, None) => return Ok(None),
                }
            }
            if !self.worker.read_state(task, read, waits, &mut answer.pairs)? {
                return Ok(None);
            }
        }
        Ok(Some(answer))
    }

    /// One turn of the loop when automatic commits are off. Returns how the run ends, if it does.
    pub(super) fn commit_on_demand(&mut self, halt: Option<Halt>) -> Result<Option<Ending>> {
        let signals = &self.control.signals;
        match halt {
            Some(Halt::Finished) if signals.commits_tail() => return self.stop(Ending::Finished).map(Some),
            Some(Halt::Finished) => return Ok(Some(Ending::Discarded)),
            _ if signals.take_commit_request() => self.commit_now()?,
            Some(Halt::Full) => {
                return Err(Error::invalid(
                    "state has outgrown its memory, and only a commit can move it to disk, but automatic commits \
                     are off; ask for commits more often, or allow more memory",
                ));
            }
            Some(Halt::CaughtUp) if self.options.catch_up => return Ok(Some(Ending::CaughtUp)),
            Some(Halt::CaughtUp) => {
                signals.release_hooks();
                self.worker.wake_processors();
            }
            None => {}
        }
        Ok(None)
    }

    /// Stops when asked to. With manual commits, what no task has asked to commit is read again later.
    pub(super) fn suspend(&mut self) -> Result<Ending> {
        let commits = !self.worker.graph.manual_commits || self.control.signals.take_commit_request();
        if commits { self.stop(Ending::Suspended) } else { Ok(Ending::Suspended) }
    }

    fn commit_now(&mut self) -> Result<()> {
        self.commit(Occasion { saves: self.is_snapshot_due(), ..Occasion::default() }).map(drop)
    }
}
