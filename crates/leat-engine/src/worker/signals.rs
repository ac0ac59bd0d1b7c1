//! What a worker's tasks, its commit loop and the process around them tell each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leat_core::{Error, Result, time};
use parking_lot::{Condvar, Mutex};

use super::doorbell::Doorbell;

#[derive(Default)]
pub(crate) struct Signals {
    /// Rung when a split has something new.
    pub(super) doorbell: Arc<Doorbell>,
    /// Wakes the thread that commits.
    pub(super) news: Arc<Condvar>,
    rung: AtomicBool,
    /// The time, if a test sets it.
    pub manual_clock: Mutex<Option<i64>>,
    commits: Mutex<Commits>,
    /// The id of the worker's run, once it has one.
    pub run: Mutex<Option<String>>,
}

#[derive(Default)]
struct Commits {
    are_manual: bool,
    is_requested: bool,
    /// Whether the end-of-stream hooks have been let go. Only the tail can be committed from then on.
    is_ending: bool,
    commits_tail: Option<bool>,
}

impl Signals {
    /// Forgets what an earlier worker's tasks said.
    pub(super) fn reset(&self, run: &str, manual_commits: bool) {
        *self.run.lock() = Some(run.to_owned());
        *self.commits.lock() = Commits { are_manual: manual_commits, ..Commits::default() };
    }

    pub fn now(&self) -> i64 {
        self.manual_clock.lock().unwrap_or_else(time::now)
    }

    /// Ends the commit loop's wait. It takes no lock, so it can just miss, and is then seen at the next poll.
    pub fn ring(&self) {
        self.rung.store(true, SeqCst);
        self.news.notify_all();
    }

    pub(super) fn was_rung(&self) -> bool {
        self.rung.swap(false, SeqCst)
    }

    pub fn request_commit(&self) {
        if !std::mem::replace(&mut self.commits.lock().is_requested, true) {
            self.ring();
        }
    }

    pub fn take_commit_request(&self) -> bool {
        let mut commits = self.commits.lock();
        std::mem::take(&mut commits.is_requested) && !commits.is_ending
    }

    /// With manual commits the hooks wait for each other, since a commit of some could not be discarded by the rest.
    pub fn hooks_may_run(&self) -> bool {
        let commits = self.commits.lock();
        !commits.are_manual || commits.is_ending
    }

    pub fn release_hooks(&self) {
        self.commits.lock().is_ending = true;
    }

    /// One hook that discards the tail overrules all that commit it.
    pub fn decide_tail(&self, commits_tail: bool) -> Result<()> {
        let mut commits = self.commits.lock();
        if !commits_tail && !commits.are_manual {
            return Err(Error::invalid("the tail can be discarded only when automatic commits are off"));
        }
        commits.commits_tail = Some(commits_tail && commits.commits_tail != Some(false));
        Ok(())
    }

    pub fn commits_tail(&self) -> bool {
        self.commits.lock().commits_tail == Some(true)
    }
}
