//! Copies of other workers' tasks. The restorer builds them, and the follower keeps them up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use leat_core::{Error, ErrorKind, Result};
use leat_protocol::{Builder as _, FileId, Member, Place, Replica, Snapshot, Step, TaskId, View};

use super::Session;
use crate::executor::Bell;
use crate::services::{Commit, Saved};

#[derive(Default)]
pub struct Copies {
    view: Rc<View>,
    wanted: BTreeSet<TaskId>,
    awaited: BTreeSet<TaskId>,
    pub replicas: BTreeMap<TaskId, Replica>,
    /// The tasks that it runs, each with the snapshot whose files it builds on.
    pub active: BTreeMap<TaskId, Option<FileId>>,
    /// The standbys that could not be built, each with the snapshots that its task had then.
    given_up: BTreeMap<TaskId, Vec<Snapshot>>,
    pub has_news: bool,
    restorer: Bell,
    follower: Bell,
}

struct Builder<'a> {
    session: &'a Session,
    built: BTreeMap<TaskId, Saved>,
}

impl Copies {
    pub fn wake(&self) {
        self.restorer.ring();
        self.follower.ring();
    }

    /// Takes what the records now say, and turns `released` tasks into copies.
    pub fn update(&mut self, member: &Member, released: &[(TaskId, Place)]) {
        for &(task, at) in released {
            self.replicas.insert(task, Replica { base: self.active.remove(&task).flatten(), at, ..Replica::default() });
        }
        (self.view, self.wanted) = (Rc::new(member.view().clone()), member.wanted().collect());
        self.awaited = self.wanted.iter().copied().filter(|&task| member.is_awaited(task)).collect();
        self.replicas.retain(|task, _| self.wanted.contains(task));
        self.wake();
    }

    pub fn promote(&mut self, task: TaskId) {
        self.active.insert(task, self.replicas.remove(&task).and_then(|copy| copy.base));
        self.wanted.remove(&task);
        self.awaited.remove(&task);
    }

    /// The copies to build next, and whether their tasks wait for that.
    fn to_build(&self) -> (Vec<TaskId>, bool) {
        let (view, copy) = (&self.view, |task| self.replicas.get(&task));
        let is_lacking = |&task: &TaskId| copy(task).is_none_or(|copy| !view.can_promote(task, copy));
        let is_awaited = self.awaited.iter().any(is_lacking);
        let is_next = |&task: &TaskId| {
            let history = &view.roster.tasks[task];
            if is_awaited {
                return (self.awaited.contains(&task) || history.kind.is_side) && is_lacking(&task);
            }
            copy(task).is_none_or(|copy| view.has_outdated(task, copy))
                && self.given_up.get(&task) != Some(&history.snapshots)
        };
        (self.wanted.iter().copied().filter(is_next).collect(), is_awaited)
    }
}

impl Session {
    pub async fn restore(&self) -> Result<()> {
        let bell = self.copies.borrow().restorer.clone();
        while !self.is_stopping.get() {
            let (tasks, is_awaited) = self.copies.borrow().to_build();
            if tasks.is_empty() {
                self.sim.executor.wait(&bell, u64::MAX).await;
                continue;
            }
            let view = self.copies.borrow().view.clone();
            let Err(error) = self.build(View::clone(&view), &tasks).await else { continue };
            let copies = &mut *self.copies.borrow_mut();
            match error.kind() {
                _ if tasks.iter().any(|task| copies.active.contains_key(task)) => {}
                ErrorKind::Corrupt if !is_awaited || copies.awaited.is_empty() => {
                    self.sim.reach("a standby was given up");
                    copies.given_up.extend(tasks.iter().map(|&task| (task, view.roster.tasks[task].snapshots.clone())));
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    async fn build(&self, mut view: View, tasks: &[TaskId]) -> Result<()> {
        let mut builder = Builder { session: self, built: BTreeMap::new() };
        let mut new = leat_protocol::restore(&*self.link, &mut view, tasks, &mut builder).await?;
        let steps = {
            let Copies { view, replicas, .. } = &*self.copies.borrow();
            let is_behind = |(task, copy): &(&TaskId, &Replica)| {
                replicas.get(task).is_some_and(|old| old.at > copy.at && view.can_follow(**task, copy))
            };
            view.steps(new.iter().filter(is_behind).map(|(&task, copy)| (task, copy.at)))
        };
        builder.apply(&steps).await?;
        steps.into_iter().flat_map(|step| step.tasks).for_each(|(task, at)| new.get_mut(&task).unwrap().at = at);
        let copies = &mut *self.copies.borrow_mut();
        for ((task, saved), copy) in builder.built.into_iter().zip(new.into_values()) {
            let is_ahead = |old: &Replica| copies.view.lag(task, copy.at) > copies.view.lag(task, old.at);
            if copies.wanted.contains(&task) && !copies.replicas.get(&task).is_some_and(is_ahead) {
                self.board.borrow_mut().desks[task].saved = saved;
                copies.replicas.insert(task, copy);
            }
        }
        self.tell(copies);
        Ok(())
    }

    pub async fn follow(&self) -> Result<()> {
        let bell = self.copies.borrow().follower.clone();
        while !self.is_stopping.get() {
            let (places, steps) = {
                let Copies { view, replicas, .. } = &*self.copies.borrow();
                let usable = replicas.iter().filter(|(task, copy)| view.can_follow(**task, copy));
                let places: BTreeMap<_, _> = usable.map(|(&task, copy)| (task, copy.at)).collect();
                (places.clone(), view.steps(places))
            };
            if steps.is_empty() {
                self.sim.executor.wait(&bell, u64::MAX).await;
            } else {
                self.advance(places, &steps).await?;
                self.tell(&mut self.copies.borrow_mut());
            }
        }
        Ok(())
    }

    /// Takes copies on from their `places`, except those that have been replaced or dropped meanwhile.
    async fn advance(&self, mut places: BTreeMap<TaskId, Place>, steps: &[Step]) -> Result<()> {
        for step in steps {
            let commit = self.link.commit(&step.commit).await;
            let replicas = &mut self.copies.borrow_mut().replicas;
            if commit.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
                self.sim.reach("collection overtook a follower");
                step.tasks.iter().for_each(|(task, _)| _ = replicas.remove(task));
                return Ok(());
            }
            let commit = commit?;
            for &(task, at) in &step.tasks {
                let place = places.remove(&task);
                if let Some(copy) = replicas.get_mut(&task).filter(|copy| Some(copy.at) == place) {
                    self.apply(&commit, task, &mut self.board.borrow_mut().desks[task].saved);
                    copy.at = at;
                    places.insert(task, at);
                }
            }
        }
        Ok(())
    }

    fn apply(&self, commit: &Commit, task: TaskId, saved: &mut Saved) {
        let changes = commit.changes.iter().filter(|(name, _)| *name == self.job.tasks[task]);
        changes.for_each(|(name, next)| saved.state.apply(*name, next));
    }

    pub fn tell(&self, copies: &mut Copies) {
        copies.has_news = true;
        copies.wake();
        self.link.process.bell.ring();
    }
}

impl leat_protocol::Builder for Builder<'_> {
    async fn open(&mut self, tasks: &[TaskId], manifest: Option<&FileId>) -> Result<()> {
        let Session { link, job, sim, .. } = self.session;
        self.built.extend(tasks.iter().map(|&task| (task, Saved::default())));
        let Some(manifest) = manifest else { return link.request(|_| Ok(())).await };
        let manifest = link.manifest(manifest).await?;
        self.built.extend(tasks.iter().map(|&task| (task, manifest[&job.tasks[task]].clone())));
        let mut files = tasks.iter().flat_map(|task| &self.built[task].files);
        let are_there = link.request(|sim| Ok(files.all(|file| sim.store.borrow().has_snapshot_file(file)))).await?;
        sim.reach(if are_there { "a snapshot was opened" } else { "collection overtook a download" });
        are_there.then_some(()).ok_or_else(|| Error::corrupt("a snapshot's file is missing"))
    }

    async fn apply(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            let commit = self.session.link.commit(&step.commit).await?;
            step.tasks
                .iter()
                .for_each(|(task, _)| self.session.apply(&commit, *task, self.built.get_mut(task).unwrap()));
        }
        Ok(())
    }

    fn skip(&mut self, fault: &Error) {
        let sim = &self.session.sim;
        sim.reach("a restore fell back from a damaged snapshot");
        let is_fenced = sim.truth().logs.get(&self.session.log).is_none_or(|log| !sim.truth().may_commit(log));
        assert!(is_fenced || !sim.store.borrow().damaged.is_empty(), "a sound snapshot was taken for damaged: {fault}");
    }
}
