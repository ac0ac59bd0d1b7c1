//! Moves tasks towards the plan, one by one and with no pause for the others.

use std::collections::BTreeMap;

use leat_core::Result;

use super::{ACCEPTABLE_LAG, Member, Tasks};
use crate::{Log, Progress, Replica, Request, TaskId, Tenure, View, World};

/// All side tasks move together, or none does.
fn whole_units(view: &View, mut tasks: Vec<TaskId>) -> Vec<TaskId> {
    let is_side = |task: &TaskId| view.roster.tasks[*task].kind.is_side;
    if tasks.iter().copied().filter(is_side).count() < view.tasks().filter(is_side).count() {
        tasks.retain(|task| !is_side(task));
    }
    tasks
}

impl Member {
    /// The tasks of which it should keep a copy, or is to get one before it runs them.
    pub fn wanted(&self) -> impl Iterator<Item = TaskId> {
        let tasks = self.view.roster.tasks.iter().enumerate().filter(|(task, _)| !self.owns(*task));
        let includes = |placement: &crate::Placement| placement.includes(&self.own.worker.id);
        let wanted = tasks.filter(move |(_, task)| {
            task.placement.as_ref().is_some_and(|placement| task.kind.is_side || includes(placement))
        });
        wanted.map(|(task, _)| task)
    }

    /// Whether a task waits for this worker to restore it.
    pub fn is_awaited(&self, task: TaskId) -> bool {
        self.view.roster.tasks.get(task).is_some_and(|task| task.is_awaiting(&self.own.worker.id))
    }

    /// The tasks to release with the next commit: the plan has them elsewhere, and they are warm there.
    pub fn surplus(&self, tasks: &impl Tasks) -> Vec<TaskId> {
        let is_warm_elsewhere = |&task: &TaskId| {
            let placement = self.view.roster.tasks[task].placement.as_ref();
            let is_heir = |log: &&Log| placement.is_some_and(|placement| placement.active == log.worker.id);
            let heir =
                self.view.open_logs().find(is_heir).filter(|log| log.head.log != self.own.head.log && !log.is_leaving);
            heir.and_then(|log| log.lags.get(&task)).is_some_and(|&lag| lag <= ACCEPTABLE_LAG)
        };
        let may_move = self.check().is_ok() && !self.is_suspending() && !tasks.is_loading();
        whole_units(
            &self.view,
            self.own.tasks.keys().copied().filter(|task| may_move && is_warm_elsewhere(task)).collect(),
        )
    }

    /// Gives up tasks that have done nothing since the last cut, which is committed and published.
    pub async fn release(&mut self, world: &impl World, tasks: &[TaskId]) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let reason = if self.own.is_leaving { "was stopping" } else { "had more than its share" };
        let why = format!("worker {} {reason}", self.own.worker.id);
        self.write(world, |view, own| {
            for &task in tasks {
                view.release(own, task, &why);
                view.log_mut(own).lags.insert(task, 0);
            }
        })
        .await?;
        tasks.iter().for_each(|&task| self.mailbox.remove(task));
        Ok(())
    }

    /// How many commits each of its usable copies lacks.
    pub(super) fn lags(&self, tasks: &impl Tasks) -> BTreeMap<TaskId, u64> {
        let copies =
            self.view.tasks().filter(|&task| !self.owns(task)).filter_map(|task| Some((task, tasks.replica(task)?)));
        // Without its side inputs it could not run any other task.
        let is_of_use = |task: TaskId| !tasks.is_loading() || self.view.roster.tasks[task].kind.is_side;
        let usable = copies.filter(|(task, copy)| is_of_use(*task) && self.view.can_follow(*task, copy));
        usable.map(|(task, copy)| (task, self.view.lag(task, copy.at))).collect()
    }

    /// Tells the others at once what they act on. Exact lags wait for the next commit.
    pub(super) async fn report(&mut self, world: &impl World, tasks: &impl Tasks) -> Result<()> {
        let warmth = |lags: &BTreeMap<TaskId, u64>| -> Vec<_> {
            lags.iter().map(|(&task, &lag)| (task, lag <= ACCEPTABLE_LAG)).collect()
        };
        let (lags, is_congested) = (self.lags(tasks), self.mailbox.is_congested(&self.view, &self.own));
        let has_company = self.view.open_logs().nth(1).is_some();
        if is_congested == self.own.is_congested && !(has_company && warmth(&lags) != warmth(&self.own.lags)) {
            return Ok(());
        }
        self.write(world, |view, own| {
            let log = view.log_mut(own);
            (log.lags, log.is_congested) = (lags.clone(), is_congested);
        })
        .await
    }

    /// Takes the tasks that the plan gives it, as far as they are free and its copies are complete.
    /// Returns whether any of them has mail waiting.
    pub(super) async fn acquire(&mut self, world: &impl World, tasks: &mut impl Tasks) -> Result<bool> {
        let awaited =
            self.view.tasks().filter(|&task| self.is_awaited(task) && self.mailbox.is_ready_for(&self.view, task));
        let copies: BTreeMap<_, _> = awaited.filter_map(|task| Some((task, tasks.replica(task)?))).collect();
        if copies.is_empty() || self.own.is_leaving || self.is_suspending() {
            return Ok(false);
        }
        let (before, seen, is_loading) = (self.own.clone(), self.view.roster.clone(), tasks.is_loading());
        self.write(world, |view, own| {
            let is_as_seen = |task: TaskId| {
                let (now, then) = (&view.roster.tasks[task], &seen.tasks[task]);
                now.is_awaiting(&before.worker.id) && now.tenures == then.tenures && now.progress == then.progress
            };
            let ready = copies.iter().filter(|&(&task, copy)| is_as_seen(task) && view.is_ready(task, copy));
            let mut ready = whole_units(view, ready.map(|(&task, _)| task).collect());
            // Rows that were looked up in a side input that is still loading would get wrong answers.
            let is_side = |task: &TaskId| view.roster.tasks[*task].kind.is_side;
            if is_loading && !ready.iter().chain(before.tasks.keys()).any(is_side) {
                ready.clear();
            }
            view.grant(own, ready.into_iter().map(|task| (task, &copies[&task])));
        })
        .await?;
        let acquired = self.own.tasks.iter().filter(|(task, _)| !before.tasks.contains_key(task));
        let acquired: Vec<_> = acquired.map(|(&task, progress)| (task, progress.clone())).collect();
        if acquired.is_empty() {
            return Ok(false);
        }
        tasks.activate(&acquired)?;
        acquired.into_iter().for_each(|(task, progress)| self.mailbox.add(task, progress.cursor.unwrap_or_default()));
        self.catch_up(tasks).await.map(|()| true)
    }

    /// Whether the run's workers have been asked to stop.
    pub fn is_suspending(&self) -> bool {
        self.view.run.as_ref().is_some_and(|run| run.request == Some(Request::Suspend))
    }
}

impl View {
    /// Whether a copy has all of a free task's commits, and they are published: output must not overtake output.
    fn is_ready(&self, task: TaskId, copy: &Replica) -> bool {
        let is_published =
            |tenure: &Tenure| self.logs.get(&tenure.log).is_none_or(|log| Some(log.head.published) >= tenure.until);
        self.can_promote(task, copy)
            && self.lag(task, copy.at) == 0
            && self.roster.tasks[task].tenures.iter().all(is_published)
    }

    /// Opens a log's tenure of tasks, in a new term.
    fn grant<'a>(&mut self, log: &str, copies: impl Iterator<Item = (TaskId, &'a Replica)>) {
        let (term, after) = (self.roster.term + 1, self.logs[log].head.committed);
        for (id, copy) in copies {
            let task = &mut self.roster_mut().tasks[id];
            task.tenures.push(Tenure { term, log: log.to_owned(), after, until: None });
            task.snapshots.retain(|snapshot| !copy.damaged.contains(&snapshot.manifest));
            let progress =
                Progress { cursor: Some(task.progress.cursor.clone().unwrap_or_default()), ..task.progress.clone() };
            self.roster_mut().term = term;
            self.log_mut(log).tasks.insert(id, progress);
            self.log_mut(log).lags.remove(&id);
        }
        if self.roster.term == term {
            // An era is forgotten once nobody will read a commit of it again.
            let starts = self.tasks().flat_map(|task| self.stretches_after(task, self.roster.tasks[task].horizon()));
            let starts = starts.filter(|(other, ..)| other.head.log == log).map(|(.., range)| range.start);
            let first_needed = starts.chain([self.mail_taken(&self.logs[log]) + 1]).min().unwrap_or(0);
            let eras = &mut self.log_mut(log).eras;
            eras.retain(|&(earlier, _)| earlier < after);
            eras.push((after, term));
            let spent = eras.iter().rposition(|&(after, _)| after < first_needed).unwrap_or(0);
            eras.drain(..spent);
        }
    }
}
