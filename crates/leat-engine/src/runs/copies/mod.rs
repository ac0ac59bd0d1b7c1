//! A worker's copies of the tasks that it does not run, and the two threads that look after them.
//!
//! The restorer builds new copies off to the side and swaps them in. The follower applies each new
//! commit to the copies that are there, so that no download ever makes them fall behind.

mod builder;
mod follower;
mod restorer;

use std::collections::{BTreeMap, BTreeSet};

use leat_core::{Error, Result};
use leat_protocol::{FileId, Member, Place, Replica, TaskId, View};
use parking_lot::{Condvar, Mutex};

use super::services::Services;
use super::{Control, RunOptions};
use crate::worker::Worker;

pub(super) struct Copies<'a> {
    worker: &'a Worker<'a>,
    services: &'a Services<'a>,
    options: &'a RunOptions,
    control: &'a Control,
    shared: Mutex<Shared>,
    /// Wakes both threads.
    changed: Condvar,
    /// Held while a copy is changed or replaced. It is taken before `shared`.
    changing: Mutex<()>,
}

#[derive(Default)]
struct Shared {
    view: View,
    /// The tasks to have copies of, and those of them that nobody runs until this worker does.
    wanted: BTreeSet<TaskId>,
    awaited: BTreeSet<TaskId>,
    /// Whether files on its disk that no copy has may yet be wanted, by this start or the next.
    expects_more: bool,
    is_solo: bool,
    copies: BTreeMap<TaskId, Replica>,
    /// The tasks that it runs, each with the snapshot whose files it builds on.
    active: BTreeMap<TaskId, Option<FileId>>,
    /// The tasks whose state is no longer a copy, and has yet to be freed.
    dropped: BTreeSet<TaskId>,
    /// For each task, the size of its changes since the snapshot that it builds on.
    log_bytes: BTreeMap<TaskId, u64>,
    has_news: bool,
    failure: Option<Error>,
    is_stopping: bool,
}

impl<'a> Copies<'a> {
    /// Keeps copies for as long as `work` runs.
    pub fn run<T>(
        worker: &'a Worker<'a>,
        services: &'a Services<'a>,
        options: &'a RunOptions,
        control: &'a Control,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        struct Stop<'c, 'a>(&'c Copies<'a>);
        impl Drop for Stop<'_, '_> {
            fn drop(&mut self) {
                self.0.shared.lock().is_stopping = true;
                self.0.changed.notify_all();
            }
        }
        let (shared, changed, changing) = Default::default();
        let copies = &Self { worker, services, options, control, shared, changed, changing };
        std::thread::scope(|scope| {
            let _stop = Stop(copies);
            for (name, job) in
                [("leat-restorer", Self::restore as fn(&Self) -> Result<()>), ("leat-follower", Self::follow)]
            {
                let body = move || {
                    let result = crate::worker::catching_panics(|| job(copies));
                    copies.tell(|shared| shared.failure = shared.failure.take().or(result.err()));
                };
                std::thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, body)?;
            }
            work(copies)
        })
    }

    /// Takes what the records now say, and with the same step turns `released` tasks into copies.
    pub fn update(&self, member: &Member, released: &[(TaskId, Place)]) {
        let (shared, view) = (&mut *self.shared.lock(), member.view());
        for &(task, at) in released {
            let base = shared.active.remove(&task).flatten();
            shared.copies.insert(task, Replica { base, at, ..Replica::default() });
        }
        (shared.view, shared.wanted) = (view.clone(), member.wanted().collect());
        shared.awaited = shared.wanted.iter().copied().filter(|&task| member.is_awaited(task)).collect();
        let unwanted: Vec<_> = shared.copies.extract_if(.., |task, _| !shared.wanted.contains(task)).collect();
        // A worker that is leaving keeps its files, so that it can come back warm.
        let is_leaving = member.log().is_leaving;
        shared.dropped.extend(unwanted.into_iter().map(|(task, _)| task).filter(|_| !is_leaving));
        let is_meant_for_it = |task: TaskId| {
            view.roster.tasks[task]
                .placement
                .as_ref()
                .is_some_and(|placement| placement.intended == member.log().worker.id)
        };
        shared.expects_more = is_leaving
            || view.tasks().any(|task| is_meant_for_it(task) && !member.owns(task) && !shared.wanted.contains(&task));
        shared.is_solo = member.log().worker.is_solo;
        self.changed.notify_all();
    }

    pub fn get(&self, task: TaskId) -> Option<Replica> {
        self.shared.lock().copies.get(&task).cloned()
    }

    /// Leaves tasks to the worker's own threads from now on.
    pub fn promote(&self, tasks: impl Iterator<Item = TaskId>) {
        let shared = &mut *self.shared.lock();
        for task in tasks {
            shared.active.insert(task, shared.copies.remove(&task).and_then(|copy| copy.base));
            [&mut shared.wanted, &mut shared.awaited].into_iter().for_each(|set| _ = set.remove(&task));
        }
    }

    /// Notes that a task which runs here has a new snapshot, with so many bytes of its changes. Returns the one that it built on.
    pub fn rebase(&self, task: TaskId, manifest: &FileId, log_bytes: u64) -> Option<FileId> {
        let shared = &mut *self.shared.lock();
        shared.log_bytes.entry(task).and_modify(|bytes| *bytes = bytes.saturating_sub(log_bytes));
        shared.active.get_mut(&task)?.replace(manifest.clone())
    }

    /// Adds to the size of a task's changes since its snapshot, and returns that.
    pub fn log_bytes(&self, task: TaskId, more: usize) -> u64 {
        let shared = &mut *self.shared.lock();
        let bytes = shared.log_bytes.entry(task).or_default();
        *bytes += more as u64;
        *bytes
    }

    /// Whether a copy has changed since the last call. An error is the fault that ended one of the threads.
    pub fn take_news(&self) -> Result<bool> {
        let shared = &mut *self.shared.lock();
        shared.failure.clone().map_or(Ok(std::mem::take(&mut shared.has_news)), Err)
    }

    /// Has the follower see whether memory is short.
    pub fn nudge(&self) {
        let _shared = self.shared.lock();
        self.changed.notify_all();
    }

    /// Changes what is shared, and wakes all who may care.
    fn tell(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = self.shared.lock();
        change(&mut shared);
        shared.has_news = true;
        self.changed.notify_all();
        self.control.signals.ring();
    }

    /// Waits until `find` finds something to do; `None` once the worker stops.
    fn next<T>(&self, mut find: impl FnMut(&mut Shared) -> Option<T>) -> Option<T> {
        let mut shared = self.shared.lock();
        while !shared.is_stopping {
            match find(&mut shared) {
                Some(found) => return Some(found),
                None => self.changed.wait(&mut shared),
            }
        }
        None
    }
}
