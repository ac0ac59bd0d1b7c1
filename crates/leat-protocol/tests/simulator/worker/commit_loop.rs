//! Decides when a worker commits, snapshots, moves tasks and stops.

use std::collections::BTreeMap;
use std::rc::Rc;

use leat_core::{Error, ErrorKind, Result};
use leat_protocol::{CommitId, Epoch, Member, Payload, Place, Request, Snapshot, StoredFile, TaskId};

use super::keeper::Chore;
use super::{Ending, Session};
use crate::executor::Ticks;
use crate::services::{Commit, Link};
use crate::sim::{Mishap, trace};

const REFRESH: Ticks = 40;
const HANDOVER: Ticks = 150;
pub const DAMAGED: &str = "found its copy damaged";

pub struct CommitLoop<'a> {
    session: &'a Session,
    link: &'a Link,
    member: &'a mut Member,
    refresh_at: Ticks,
    has_more: bool,
    /// The tasks of the snapshot that the keeper is saving.
    saving: Option<Vec<(TaskId, Place)>>,
    leaving_since: Option<Ticks>,
    has_ended: bool,
}

struct Contents<'a>(&'a Link, Rc<Commit>);

impl Payload for Contents<'_> {
    async fn store(&mut self, id: &CommitId) -> Result<()> {
        let Self(link, commit) = self;
        trace!(link.sim, "{} stores {id:?} {commit:?}", link.process.name);
        link.request(|sim| {
            sim.sink
                .borrow_mut()
                .staged
                .extend((!commit.output.is_empty()).then(|| (id.clone(), commit.output.clone().into())));
            let store = &mut *sim.store.borrow_mut();
            assert!(store.commits.insert(id.clone(), commit.clone()).is_none(), "{id:?} was written twice");
            store.create(StoredFile::Commit(id.clone()));
            store.files.extend((commit.rejects > 0).then(|| StoredFile::Rejects(id.clone())));
            Ok(())
        })
        .await
    }

    async fn publish(&mut self, id: &CommitId) -> Result<()> {
        self.0.reveal(id).await
    }

    /// Rows count as so large that a backlog of twenty is congestion.
    fn mail_bytes(&self) -> u64 {
        self.1.mail.len() as u64 * (13 << 20)
    }

    fn has_rejects(&self) -> bool {
        self.1.rejects > 0
    }
}

impl<'a> CommitLoop<'a> {
    pub fn new(session: &'a Session, member: &'a mut Member) -> Self {
        let (link, saving, leaving_since) = (&*session.link, None, None);
        Self { session, link, member, refresh_at: 0, has_more: true, saving, leaving_since, has_ended: false }
    }

    pub async fn run(&mut self) -> Result<Ending> {
        let (session, sim) = (self.session, &self.session.sim);
        let mut next_commit = sim.now() + sim.settings.commit_interval;
        loop {
            self.tend().await?;
            self.meet_mishap()?;
            self.record_snapshot(false).await?;
            if self.must_stop().await? {
                return self.stop(Ending::Suspended).await;
            }
            session.work();
            let surplus = self.member.surplus(&session);
            let (saves, leaving) = (surplus.is_empty(), if self.saving.is_none() { surplus } else { Vec::new() });
            if leaving.is_empty() && session.board.borrow().is_finished() {
                return self.stop(Ending::Finished).await;
            }
            if leaving.is_empty() && sim.now() < next_commit {
                let deadline = if self.has_more { next_commit.min(sim.now() + 2) } else { next_commit };
                sim.executor.wait(&self.link.process.bell, deadline).await;
                continue;
            }
            next_commit = sim.now() + sim.settings.commit_interval;
            let is_due = self.saving.is_none() && self.log_commits() >= sim.settings.commits_per_snapshot;
            if self.commit(saves && is_due, &leaving, false).await? {
                return self.stop(Ending::Finished).await;
            }
        }
    }

    async fn tend(&mut self) -> Result<()> {
        let (mut session, sim) = (self.session, &self.session.sim);
        let is_stale = self.link.process.has_news.take() || sim.now() >= self.refresh_at;
        if let Err(error) = session.check() {
            let tasks = &self.member.view().roster.tasks;
            let seeded: Vec<_> = (0..tasks.len()).filter(|&task| tasks[task].is_only_seeded()).collect();
            if error.kind() != ErrorKind::Corrupt || seeded.is_empty() {
                return Err(error);
            }
            sim.reach("a damaged seed was dropped");
            return self.member.start_anew(self.link, &seeded, &BTreeMap::new()).await;
        }
        let has_news = std::mem::take(&mut session.copies.borrow_mut().has_news);
        if is_stale {
            self.member.refresh(self.link).await?;
            self.refresh_at = sim.now() + REFRESH;
        } else if !has_news && !self.has_more {
            return Ok(());
        }
        let tended = self.member.tend(self.link, &mut session).await;
        if session.board.borrow().is_outdated {
            sim.reach("a side input was built anew");
            return self.member.start_anew(self.link, &[0, 1], &BTreeMap::new()).await;
        }
        self.has_more = tended?;
        let view = self.member.view();
        let is_congested = view.open_logs().any(|log| log.is_congested);
        if is_congested {
            sim.reach("sources paused for a backlog");
        }
        session.board.borrow_mut().resume(is_congested);
        let is_leader = view.open_logs().next().is_some_and(|leader| leader.head.log == session.log);
        if let Some(last) = view.logs.values().rfind(|log| log.head.is_settled()).filter(|_| is_leader) {
            sim.sink.borrow_mut().discard(view, &last.head.log);
        }
        session.copies.borrow_mut().update(self.member, &[]);
        Ok(())
    }

    fn meet_mishap(&self) -> Result<()> {
        let mishap = &self.link.process.mishap;
        match mishap.take() {
            Some(Mishap::DamagedState) => return Err(Error::corrupt(DAMAGED)),
            Some(Mishap::FullDisk) => return Err(Error::io("the disk is full")),
            Some(Mishap::BadRow) => return Err(Error::data("a row cannot be computed")),
            Some(Mishap::DamagedStandby) => {
                let copies = &mut *self.session.copies.borrow_mut();
                copies.replicas.pop_last();
                self.session.tell(copies);
            }
            later => mishap.set(later),
        }
        Ok(())
    }

    /// Acts on requests, and returns whether the time has come to suspend.
    async fn must_stop(&mut self) -> Result<bool> {
        let (process, now) = (&self.link.process, self.link.sim.now());
        let asked = self.member.view().run.as_ref().and_then(|run| run.request);
        let own = [(&process.is_asked_to_stop, Request::Suspend), (&process.is_asked_to_drain, Request::Drain)];
        match own.into_iter().find(|(flag, _)| flag.get()).map(|(_, request)| request).or(asked) {
            Some(Request::Suspend) if self.member.log().tasks.is_empty() || !self.member.has_heirs() => Ok(true),
            Some(Request::Suspend) => {
                if self.leaving_since.is_none() {
                    self.member.start_leaving(self.link).await?;
                    self.has_more = true;
                }
                Ok(now >= *self.leaving_since.get_or_insert(now) + HANDOVER)
            }
            Some(Request::Drain) => {
                self.session.board.borrow_mut().is_draining = true;
                if !self.member.log().worker.is_solo && asked != Some(Request::Drain) {
                    self.member.drain(self.link).await?;
                }
                Ok(false)
            }
            None => Ok(false),
        }
    }

    /// Returns whether all the job's tasks have finished.
    async fn commit(&mut self, saves: bool, leaving: &[TaskId], is_last: bool) -> Result<bool> {
        let session = self.session;
        let (tasks, commit) = session.board.borrow_mut().cut(&session.job, leaving);
        let (totals, has_loaded, has_ended) = {
            let board = session.board.borrow();
            (board.totals.clone(), !board.is_loading, board.is_finished())
        };
        let saves = saves && (!commit.changes.is_empty() || self.log_commits() > 0);
        let saved: Option<Vec<_>> = saves.then(|| tasks.keys().copied().collect());
        if let Some(saved) = &saved {
            let manifest = session.flush(saved);
            session.keeper.borrow_mut().ask(Chore::Save(manifest));
        }
        if !is_last {
            session.work();
        }
        let payload = (!commit.changes.is_empty()).then(|| Contents(self.link, Rc::new(commit)));
        self.member.commit(self.link, Epoch { tasks, totals, has_loaded, payload }, &session).await?;
        let places = |member: &Member, tasks: &[TaskId]| -> Vec<_> {
            tasks.iter().filter_map(|&task| Some((task, member.place(task)?))).collect()
        };
        let released = places(self.member, leaving);
        self.member.release(self.link, leaving).await?;
        if !leaving.is_empty() {
            session.sim.reach(if self.leaving_since.is_some() { "tasks were handed over" } else { "tasks were moved" });
        }
        session.copies.borrow_mut().update(self.member, &released);
        self.saving = saved.map(|saved| places(self.member, &saved)).or(self.saving.take());
        (self.has_more, self.has_ended) = (true, has_ended);
        Ok(has_ended)
    }

    /// Commits for the last time, and leaves a snapshot if a later start can use one.
    async fn stop(&mut self, ending: Ending) -> Result<Ending> {
        let saves = ending != Ending::Finished || self.session.job.has_side();
        if saves {
            self.record_snapshot(true).await?;
        } else if self.has_ended {
            return Ok(Ending::Finished);
        }
        let has_finished = self.commit(saves, &[], true).await?;
        if saves {
            self.record_snapshot(true).await?;
        }
        Ok(if has_finished { Ending::Finished } else { ending })
    }

    /// The most commits that any of its tasks has had since its newest snapshot.
    fn log_commits(&self) -> u64 {
        let view = self.member.view();
        let newest = |task: TaskId| view.roster.tasks[task].snapshots.last().map(|snapshot| snapshot.after);
        self.member.log().tasks.keys().map(|&task| view.lag(task, newest(task).unwrap_or_default())).max().unwrap_or(0)
    }

    async fn record_snapshot(&mut self, waits: bool) -> Result<()> {
        let Session { keeper, copies, sim, .. } = self.session;
        while waits && keeper.borrow().is_busy {
            self.session.check()?;
            sim.executor.wait(&self.link.process.bell, sim.now() + REFRESH).await;
        }
        let Some(manifest) = keeper.borrow_mut().saved.take() else { return Ok(()) };
        let tasks = self.saving.take().unwrap_or_default().into_iter();
        let snapshot = |(task, after)| (task, Snapshot { after, manifest: manifest.clone(), size: 0, log_bytes: 0 });
        let snapshots: Vec<_> = tasks.filter(|&(task, _)| self.member.view().has_state(task)).map(snapshot).collect();
        self.member.record(self.link, &snapshots, sim.settings.snapshots_kept).await?;
        copies.borrow_mut().active.extend(snapshots.iter().map(|(task, _)| (*task, Some(manifest.clone()))));
        self.has_more = true;
        if !waits {
            keeper.borrow_mut().ask(Chore::Collect);
        }
        Ok(())
    }
}
