//! What the process that hosts a job asks of its commit loop, and commits on demand.

use std::time::Instant;

use leat_core::{EpochEnd, Error, ErrorKind, Result};

use super::Ending;
use super::commit_loop::CommitLoop;
use crate::KeyedStore;
use crate::worker::{Halt, Worker};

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
    /// What to read.
    pub visit: Visit,
    /// Takes what was found.
    pub reply: Reply<Pairs>,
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

/// Answers the reads that can be answered, and returns the replies to make.
pub(super) fn answer(worker: &Worker<'_>, reads: &mut Vec<StateRead>, waits: bool) -> Sequels {
    let mut replies = Sequels::new();
    for read in std::mem::take(reads) {
        match worker.read_state(&read, waits).transpose() {
            Some(answer) => replies.push(Box::new(move || (read.reply)(answer))),
            None => reads.push(read),
        }
    }
    replies
}

impl CommitLoop<'_, '_> {
    pub(super) fn run_errands(&mut self, worker: &Worker<'_>) -> Result<()> {
        let control = self.parts.control;
        if control.is_aborted() {
            return Err(Error::new(ErrorKind::Superseded, "the job was stopped at its last commit"));
        }
        for errand in control.take_errands() {
            match errand {
                Errand::Read(read) => {
                    let mut unanswered = vec![read];
                    answer(worker, &mut unanswered, false).into_iter().for_each(|reply| reply());
                    self.reads.append(&mut unanswered);
                }
                Errand::Settle { commits, reply } if worker.settle()? && worker.wait(Instant::now())?.is_none() => {
                    if commits && (control.signals.take_commit_request() || !self.parts.graph.manual_commits) {
                        self.commit_now(worker)?;
                    }
                    answer(worker, &mut self.reads, true).into_iter().for_each(|reply| reply());
                    reply(Ok(()));
                }
                // The loop first deals with why the worker has halted.
                unsettled => control.defer(unsettled),
            }
        }
        Ok(())
    }

    /// One turn of the loop when automatic commits are off. Returns how the run ends, if it does.
    pub(super) fn commit_on_demand(&mut self, worker: &Worker<'_>, halt: Option<Halt>) -> Result<Option<Ending>> {
        let signals = &self.parts.control.signals;
        match halt {
            Some(Halt::Finished) if signals.commits_tail() => return self.stop(worker, Ending::Finished).map(Some),
            Some(Halt::Finished) => return Ok(Some(Ending::Discarded)),
            _ if signals.take_commit_request() => self.commit_now(worker)?,
            Some(Halt::Full) => {
                return Err(Error::invalid(
                    "state has outgrown its memory, and only a commit can move it to disk, but automatic commits \
                     are off; ask for commits more often, or allow more memory",
                ));
            }
            Some(Halt::CaughtUp) if self.parts.options.catch_up => return Ok(Some(Ending::CaughtUp)),
            Some(Halt::CaughtUp) => {
                signals.release_hooks();
                worker.wake_processors();
            }
            None => {}
        }
        Ok(None)
    }

    /// Stops when asked to. With manual commits, what no task has asked to commit is read again later.
    pub(super) fn suspend(&mut self, worker: &Worker<'_>) -> Result<Ending> {
        let commits = !self.parts.graph.manual_commits || self.parts.control.signals.take_commit_request();
        if commits { self.stop(worker, Ending::Suspended) } else { Ok(Ending::Suspended) }
    }

    fn commit_now(&mut self, worker: &Worker<'_>) -> Result<()> {
        self.commit(worker, EpochEnd::Continues, self.is_snapshot_due()).map(drop)
    }
}
