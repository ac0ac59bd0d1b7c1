//! Decides which copies to build next, swaps them in, and clears the disk of what none needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use leat_core::{ErrorKind, Result};
use leat_protocol::{Builder as _, Snapshot, TaskId, View};
use leat_state::log::Transfer;
use pollster::block_on;

use super::builder::Builder;
use super::{Copies, Shared};
use crate::runs::{Notice, Restored};
use crate::worker::TaskState;

/// The standbys that could not be built, each with the snapshots that its task had then.
type GivenUp = BTreeMap<TaskId, Vec<Snapshot>>;

impl Shared {
    /// The copies to build next, and whether their tasks wait for that.
    fn to_build(&self, given_up: &GivenUp) -> (Vec<TaskId>, bool) {
        let view = &self.view;
        let is_lacking = |task: &TaskId| self.copies.get(task).is_none_or(|copy| !view.can_promote(*task, copy));
        let is_outdated = |task: &TaskId| self.copies.get(task).is_none_or(|copy| view.has_outdated(*task, copy));
        let is_worth_trying = |task: &TaskId| given_up.get(task) != Some(&view.roster.tasks[*task].snapshots);
        let is_awaited = self.awaited.iter().any(is_lacking);
        // No task starts before the side inputs are there.
        let is_urgent = |task: &TaskId| self.awaited.contains(task) || view.roster.tasks[*task].kind.is_side;
        let is_next = |task: &TaskId| {
            if is_awaited { is_urgent(task) && is_lacking(task) } else { is_outdated(task) && is_worth_trying(task) }
        };
        (self.wanted.iter().copied().filter(is_next).collect(), is_awaited)
    }
}

impl Copies<'_> {
    pub(super) fn restore(&self) -> Result<()> {
        let mut given_up = GivenUp::new();
        while let Some((view, dropped, (tasks, is_awaited))) = self.next(|shared| {
            let (dropped, to_build) = (std::mem::take(&mut shared.dropped), shared.to_build(&given_up));
            (!dropped.is_empty() || !to_build.0.is_empty()).then(|| (shared.view.clone(), dropped, to_build))
        }) {
            for task in dropped {
                let _changing = self.changing.lock();
                self.replace(task, self.worker.blank(task)?)?;
            }
            let tasks = if is_awaited { self.quickest(&view, tasks) } else { tasks };
            if let Err(error) = self.build(view.clone(), &tasks, is_awaited) {
                let shared = self.shared.lock();
                match error.kind() {
                    _ if shared.is_stopping => return Ok(()),
                    // A task that has begun to run here may have merged its files away.
                    _ if tasks.iter().any(|task| shared.active.contains_key(task)) => {}
                    ErrorKind::Corrupt if !is_awaited || shared.awaited.is_empty() => {
                        self.control
                            .notify(Notice::Warning(format!("cannot keep a standby until the next snapshot: {error}")));
                        given_up.extend(tasks.iter().map(|&task| (task, view.roster.tasks[task].snapshots.clone())));
                    }
                    _ => return Err(error),
                }
            }
            self.sweep(&given_up)?;
        }
        Ok(())
    }

    /// Of tasks that are waited for, those whose files are here, if only some are: they need not wait for the rest.
    fn quickest(&self, view: &View, tasks: Vec<TaskId>) -> Vec<TaskId> {
        let (disk, mut manifests) = (&self.worker.disk, BTreeMap::new());
        let mut is_here = |task: TaskId| {
            let id = &view.restore_point(task, &BTreeSet::new())?.manifest;
            let manifest = manifests.entry(id).or_insert_with(|| disk.manifest(id).ok());
            let runs = manifest.as_ref().and_then(|manifest| manifest.runs(&view.roster.tasks[task].kind));
            Some(runs.is_some_and(|runs| runs.files().all(|file| disk.folder().has(&file.name))))
        };
        let here: Vec<_> = tasks.iter().map(|&task| is_here(task)).collect();
        let is_side = |task: TaskId| view.roster.tasks[task].kind.is_side;
        if self.shared.lock().is_solo || !here.contains(&Some(true)) {
            return tasks;
        }
        tasks
            .into_iter()
            .zip(here)
            .filter(|&(task, here)| here != Some(false) || is_side(task))
            .map(|(task, _)| task)
            .collect()
    }

    fn build(&self, mut view: View, tasks: &[TaskId], is_awaited: bool) -> Result<()> {
        let (began, transfer) = (Instant::now(), Arc::new(Transfer::default()));
        let is_news = is_awaited || tasks.iter().any(|&task| self.get(task).is_none());
        self.control.show_transfer(is_news.then(|| transfer.clone()));
        let mut builder = Builder {
            copies: self,
            view: view.clone(),
            transfer: &transfer,
            is_awaited,
            built: BTreeMap::new(),
            commits: 0,
        };
        let restored = block_on(leat_protocol::restore(self.services, &mut view, tasks, &mut builder));
        self.control.show_transfer(None);
        let mut copies = restored?;

        // The follower waits while the new copies catch up with those that they replace, so that none goes back in time.
        let changing = self.changing.lock();
        let (view, mut behind) = (self.shared.lock().view.clone(), Vec::new());
        for (&task, copy) in &copies {
            behind.extend(
                self.get(task).filter(|old| old.at > copy.at && view.can_follow(task, copy)).map(|_| (task, copy.at)),
            );
        }
        let steps = view.steps(behind);
        block_on(builder.apply(&steps))?;
        steps
            .into_iter()
            .flat_map(|step| step.tasks)
            .for_each(|(task, at)| _ = copies.entry(task).and_modify(|copy| copy.at = at));
        let (fetched, reused) = (transfer.fetched.load(Relaxed), transfer.reused.load(Relaxed));
        if is_news && fetched + reused > 0 {
            let restored = Restored { fetched, reused, commits: builder.commits, took: began.elapsed() };
            self.control.notify(Notice::Restored(restored));
        }
        let mut result = Ok(());
        self.tell(|shared| {
            result = builder.built.into_iter().zip(copies.into_values()).try_for_each(
                |((task, (state, log_bytes)), copy)| {
                    let is_behind =
                        |old: &leat_protocol::Replica| shared.view.lag(task, copy.at) > shared.view.lag(task, old.at);
                    if !shared.wanted.contains(&task) || shared.copies.get(&task).is_some_and(is_behind) {
                        let in_use = self.worker.files(task);
                        let own = state.backing.layers().runs();
                        let unused = own.files().filter(|file| {
                            self.worker.disk.has_made(&file.name) && !in_use.files().any(|used| used == *file)
                        });
                        unused.for_each(|file| self.worker.disk.folder().remove(&file.name));
                        return Ok(());
                    }
                    self.replace(task, state)?;
                    shared.dropped.remove(&task);
                    shared.copies.insert(task, copy);
                    shared.log_bytes.insert(task, log_bytes);
                    Ok(())
                },
            );
        });
        drop(changing);
        result
    }

    /// Swaps a task's state, and deletes the files that only the old state had.
    fn replace(&self, task: TaskId, state: TaskState) -> Result<()> {
        let new = state.backing.layers().runs();
        let old = self.worker.install(task, state)?;
        old.files()
            .filter(|file| !new.files().any(|kept| kept == *file))
            .for_each(|file| self.worker.disk.folder().remove(&file.name));
        Ok(())
    }

    /// Deletes what earlier workers left on the disk, once it is clear that no copy will want it.
    fn sweep(&self, given_up: &GivenUp) -> Result<()> {
        let (shared, disk) = (self.shared.lock(), &self.worker.disk);
        if shared.expects_more || !shared.to_build(given_up).0.is_empty() {
            return Ok(());
        }
        let bases = shared.copies.values().map(|copy| &copy.base).chain(shared.active.values()).flatten();
        let mut kept: BTreeSet<String> = bases.map(|manifest| manifest.name.clone()).collect();
        let tasks = shared.view.tasks();
        drop(shared);
        tasks.for_each(|task| kept.extend(self.worker.files(task).files().map(|file| file.name.clone())));
        disk.folder().sweep(|name| disk.has_made(name) || kept.contains(name))
    }
}
