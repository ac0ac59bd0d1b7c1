//! A worker's tasks: their roles, inboxes and watermarks, and the cut that ends an epoch.

use std::collections::BTreeMap;

use leat_core::time::{END, START};
use leat_core::{Error, ErrorKind, Result};
use leat_protocol::{Delivery, Progress, Replica, TaskId, Tasks, Totals};

use super::Session;
use crate::job::{Job, Row, SIDE_ROWS, Sent, Stage, State};
use crate::services::{Commit, Saved};
use crate::sim::Mishap;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Away,
    Behind,
    Connected,
}

#[derive(Default)]
pub struct Desk {
    pub role: Role,
    /// Its state, or the worker's copy of that.
    pub saved: Saved,
    /// Its state at the last cut.
    cut: State,
    inbox: Vec<Row>,
    outbox: Vec<Row>,
    watermark: i64,
}

#[derive(Default)]
pub struct Board {
    pub desks: Vec<Desk>,
    pub is_loading: bool,
    pub is_draining: bool,
    /// Whether reading is paused because tasks are being started.
    is_rearranging: bool,
    is_congested: bool,
    /// Whether the side input was found to be out of date.
    pub is_outdated: bool,
    sent: Sent,
    pub totals: Totals,
}

impl Board {
    pub fn new(job: &Job) -> Self {
        let desks = job.tasks.iter().map(|_| Desk { watermark: START, ..Desk::default() }).collect();
        Self { desks, is_loading: job.has_side(), ..Self::default() }
    }

    pub fn is_finished(&self) -> bool {
        !self.is_loading && self.desks.iter().all(|desk| desk.watermark == END)
    }

    /// Lets reading go on after tasks were started.
    pub fn resume(&mut self, is_congested: bool) {
        (self.is_rearranging, self.is_congested) = (false, is_congested);
    }

    fn watermark(&self, job: &Job, stage: Stage) -> i64 {
        let desks = job.tasks.iter().zip(&self.desks).filter(|((other, _), _)| *other == stage);
        desks.map(|(_, desk)| desk.watermark).min().unwrap_or(END)
    }

    fn look_up(&self, job: &Job) {
        let rows = job.find((Stage::SideTable, 0)).map(|table| self.desks[table].saved.state.taken[0]);
        assert!(rows.is_none_or(|rows| rows >= SIDE_ROWS), "a row was looked up in a side table of {rows:?} rows");
    }

    fn route(&mut self, job: &Job) {
        for (to, row) in self.sent.rows.drain(..) {
            let desk = &mut self.desks[job.find(to).unwrap()];
            if desk.role == Role::Connected { &mut desk.inbox } else { &mut desk.outbox }.push(row);
        }
    }

    /// Reads a row, if the reader has one of the `present` and `all` rows to read.
    fn read(&mut self, job: &Job, task: TaskId, present: u32, all: u32) {
        let (name, position) = (job.tasks[task], self.desks[task].saved.state.position);
        let (present, has_ended) = match name.0 {
            Stage::SideReader if self.is_loading => (SIDE_ROWS, false),
            Stage::SideReader => (SIDE_ROWS + (present / 8).min(2), self.watermark(job, Stage::Reader) == END),
            _ if self.is_loading || self.is_congested => return,
            _ => (present, self.is_draining || position == all),
        };
        if has_ended {
            self.desks[task].watermark = END;
        } else if position < present {
            if !name.0.is_side() {
                self.look_up(job);
            }
            job.read(name, &mut self.desks[task].saved.state, &mut self.sent);
            self.desks[task].watermark = i64::from(position) + 1;
            self.route(job);
        }
    }

    /// Has a keyed task empty its inbox, and then act on the watermark.
    fn step(&mut self, job: &Job, task: TaskId, sender: Stage) {
        let (name, watermark) = (job.tasks[task], self.watermark(job, sender));
        if !name.0.is_side() && !self.desks[task].inbox.is_empty() {
            self.look_up(job);
        }
        let desk = &mut self.desks[task];
        for row in desk.inbox.drain(..) {
            job.take(name, &mut desk.saved.state, desk.watermark, row, &mut self.sent);
        }
        if desk.role == Role::Connected && (!self.is_loading || name.0.is_side()) && watermark > desk.watermark {
            desk.saved.state.fire(name, watermark, &mut self.sent);
            desk.watermark = watermark;
        }
        self.route(job);
    }

    /// Ends an epoch, and stops the tasks that are `leaving`.
    pub fn cut(&mut self, job: &Job, leaving: &[TaskId]) -> (BTreeMap<TaskId, Progress>, Commit) {
        let (mut tasks, mut commit) = (BTreeMap::new(), Commit::default());
        for (task, &name) in job.tasks.iter().enumerate() {
            if self.desks[task].role == Role::Away {
                continue;
            }
            name.0.sender().into_iter().for_each(|sender| self.step(job, task, sender));
            let Desk { saved: Saved { state, .. }, cut, watermark, .. } = &mut self.desks[task];
            if state != cut {
                state.revision += 1;
                commit.changes.push((name, *state));
                *cut = *state;
            }
            tasks.insert(task, Progress { watermark: *watermark, ..Progress::default() });
        }
        leaving.iter().for_each(|&task| self.desks[task].role = Role::Away);
        for (desk, &name) in self.desks.iter_mut().zip(&job.tasks) {
            commit.mail.extend(desk.outbox.drain(..).map(|row| (name, row)));
        }
        let Sent { output, read, rejects, .. } = std::mem::take(&mut self.sent);
        self.totals.uncomputable += rejects;
        for (counts, rows) in [(&mut self.totals.read, read), (&mut self.totals.written, output.len() as u64)] {
            if rows > 0 {
                *counts.entry(String::new()).or_default() += rows;
            }
        }
        (tasks, Commit { output, read, rejects, ..commit })
    }
}

impl Session {
    /// Gives some tasks a turn. The engine's threads do that at any time, so this is called wherever it could matter.
    pub fn work(&self) {
        let (board, job, sim) = (&mut *self.board.borrow_mut(), &*self.job, &self.sim);
        for (task, (stage, _)) in job.tasks.iter().enumerate() {
            let desk = &board.desks[task];
            match stage.sender() {
                _ if desk.role == Role::Away || sim.dice.percent(50) => {}
                Some(sender) => board.step(job, task, sender),
                None if desk.watermark == END || board.is_rearranging => {}
                None => board.read(job, task, sim.input.get(), sim.settings.rows),
            }
        }
        let [reader, table, ..] = &board.desks[..] else { unreachable!() };
        let has_read = reader.role != Role::Away && reader.saved.state.position >= SIDE_ROWS;
        board.is_loading &= !(has_read && table.inbox.is_empty() && !board.is_rearranging);
    }
}

impl Tasks for &Session {
    fn replica(&self, task: TaskId) -> Option<Replica> {
        self.copies.borrow().replicas.get(&task).cloned()
    }

    fn is_loading(&self) -> bool {
        self.board.borrow().is_loading
    }

    fn end_loading(&mut self) {
        self.sim.reach("side inputs were loaded from another worker");
        self.board.borrow_mut().is_loading = false;
    }

    fn activate(&mut self, tasks: &[(TaskId, Progress)]) -> Result<()> {
        let (mut board, mishap) = (self.board.borrow_mut(), &self.link.process.mishap);
        if self.job.tasks[tasks[0].0].0.is_side() && mishap.get() == Some(Mishap::OutdatedSideInput) {
            board.is_outdated = mishap.take().is_some();
            return Err(Error::new(ErrorKind::Superseded, "a side input is out of date"));
        }
        board.is_rearranging = true;
        for (task, progress) in tasks {
            self.copies.borrow_mut().promote(*task);
            let desk = &mut board.desks[*task];
            assert!(desk.watermark <= progress.watermark, "the watermark of task {task} went back");
            (desk.role, desk.cut, desk.watermark) = (Role::Behind, desk.saved.state, progress.watermark);
        }
        drop(board);
        self.work();
        Ok(())
    }

    fn connect(&mut self, task: TaskId) {
        let desk = &mut self.board.borrow_mut().desks[task];
        desk.inbox.append(&mut desk.outbox);
        desk.role = Role::Connected;
    }

    async fn deliver(&mut self, mail: &[Delivery]) -> Result<usize> {
        let room = if self.sim.strikes(30) { self.sim.dice.below(mail.len()) } else { mail.len() };
        for Delivery { commit, tasks } in &mail[..room] {
            for &(to, row) in &self.link.commit(commit).await?.mail {
                if let Some(task) = self.job.find(to).filter(|task| tasks.contains(task)) {
                    let desk = &mut self.board.borrow_mut().desks[task];
                    desk.inbox.push(row);
                    if desk.role == Role::Behind && commit.log == self.log {
                        self.sim.reach("a task caught up on its own worker's mail");
                    }
                }
            }
            self.work();
        }
        Ok(room)
    }

    fn hear(&mut self, task: TaskId, progress: &Progress) {
        let watermark = &mut self.board.borrow_mut().desks[task].watermark;
        *watermark = progress.watermark.max(*watermark);
    }
}
