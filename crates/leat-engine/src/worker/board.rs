//! What the threads share: each task's inbox and watermark, and the progress of a cut.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use leat_core::time::{END, START};
use leat_core::{BATCH_ROWS, Error};

use leat_state::Memory;
use leat_state::tables::Flush;

use super::TaskReport;
use super::layout::{Layout, TaskId};
use crate::operators::Payload;

/// An inbox with this many rows, or payloads, takes no more until it has been emptied.
const INBOX_ROWS: usize = 64 << 10;
const INBOX_PAYLOADS: usize = 64;
/// A payload can keep the whole chunk that it was decoded from in memory.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Board {
    pub tasks: Vec<Desk>,
    /// The least watermark of each stage's tasks.
    stage_watermarks: Vec<i64>,
    /// The number of threads that are reading.
    pub reading: usize,
    /// The stage that is being cut. Nothing is read meanwhile, so earlier stages stay still.
    pub cutting: Option<usize>,
    /// What that cut does beside committing.
    pub flush: Flush,
    /// Whether side inputs are still catching up. Until they have, nothing else emits.
    pub loading: bool,
    /// Whether reading is paused because tasks are being started.
    pub is_rearranging: bool,
    /// Whether the main sources wait for other workers to take their mail.
    pub is_congested: bool,
    /// The size of the mail in all inboxes.
    pub unread_bytes: usize,
    /// Whether anything has been done since the last cut.
    pub has_worked: bool,
    memory: Arc<Memory>,
    /// When reading stops because the next cut is long overdue.
    pub pause_at: Option<Instant>,
    pub failure: Option<Error>,
    pub stopping: bool,
}

/// What a task is to this worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Another worker runs it, or nobody does.
    Away,
    /// It runs here, and is catching up on its mail. Rows for it queue behind that, and it acts on no watermark.
    Behind,
    Connected,
}

pub(super) struct Desk {
    pub role: Role,
    /// The open epoch's rows for it, while it is not connected.
    pub outbox: Vec<u8>,
    /// Mail for it, which is older than all else in its inbox from the same sender.
    mail: Vec<Bytes>,
    inbox: Vec<(usize, Payload)>,
    inbox_rows: usize,
    /// Whether its inbox takes only one payload, since a cut has to wait for all that is in it.
    is_slow: bool,
    /// The watermark that the task has sent, behind all its output.
    pub watermark: i64,
    /// Whether a watermark of its inputs has moved since its last step.
    pub stirred: bool,
    /// Whether it has work left from its last step.
    pub has_due: bool,
    /// Whether a thread is working on it.
    pub busy: bool,
    /// Its part of the cut in progress.
    pub report: Option<TaskReport>,
    /// When a reader last had a turn.
    pub last_read: Instant,
}

/// A keyed task's next step.
pub(super) struct Step {
    pub task: TaskId,
    pub mail: Vec<Bytes>,
    pub payloads: Vec<(usize, Payload)>,
    /// `None` while it may not fire.
    pub watermarks: Option<Vec<i64>>,
    /// Whether, and how, the task is to be cut after it.
    pub cut: Option<Flush>,
}

impl Board {
    pub fn new(layout: &Layout, memory: Arc<Memory>) -> Self {
        let desk = |task| Desk {
            role: Role::Away,
            outbox: Vec::new(),
            mail: Vec::new(),
            inbox: Vec::new(),
            inbox_rows: 0,
            is_slow: layout.stage(task).1.waits,
            watermark: START,
            stirred: false,
            has_due: false,
            busy: false,
            report: None,
            last_read: Instant::now(),
        };
        let (tasks, stage_watermarks) =
            ((0..layout.task_count()).map(desk).collect(), vec![START; layout.stages.len()]);
        Self {
            tasks,
            stage_watermarks,
            reading: 0,
            cutting: None,
            flush: Flush::No,
            loading: layout.stages.iter().any(|stage| stage.is_side),
            is_rearranging: false,
            is_congested: false,
            unread_bytes: 0,
            has_worked: false,
            memory,
            pause_at: None,
            failure: None,
            stopping: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.stage_watermarks.iter().all(|&watermark| watermark == END)
    }

    /// Whether no thread is working, and no keyed task has work.
    pub fn is_still(&self, layout: &Layout) -> bool {
        let is_idle = |(task, desk): (TaskId, &Desk)| {
            !desk.busy && !self.wants_to_fire(layout, task) && desk.inbox.is_empty() && desk.mail.is_empty()
        };
        self.reading == 0 && self.tasks.iter().enumerate().all(is_idle)
    }

    /// Whether a task's inbox takes no more until it has been emptied.
    pub fn is_full(&self, task: TaskId) -> bool {
        let payloads = if self.tasks[task].is_slow { 1 } else { self.inbox_payloads() };
        self.tasks[task].inbox_rows >= INBOX_ROWS || self.tasks[task].inbox.len() >= payloads
    }

    fn inbox_payloads(&self) -> usize {
        (self.memory.share(10) / CHUNK_BYTES).clamp(4, INBOX_PAYLOADS)
    }

    pub fn post_mail(&mut self, task: TaskId, mail: Bytes) {
        self.unread_bytes += mail.len();
        self.tasks[task].mail.extend((!mail.is_empty()).then_some(mail));
    }

    pub fn take_outbox(&mut self, task: TaskId) -> Vec<u8> {
        std::mem::take(&mut self.tasks[task].outbox)
    }

    /// Raises a task's watermark, and returns whether that moved its stage's.
    pub fn advance(&mut self, layout: &Layout, task: TaskId, watermark: i64) -> bool {
        let is_higher = watermark > self.tasks[task].watermark;
        self.tasks[task].watermark = self.tasks[task].watermark.max(watermark);
        is_higher && self.settle(layout, layout.stage(task).0)
    }

    /// Raises the watermarks of all the reader tasks of a stage that run here.
    pub fn advance_readers(&mut self, layout: &Layout, stage: usize, watermark: i64) {
        let own = self.tasks[layout.stages[stage].tasks.clone()].iter_mut().filter(|desk| desk.role != Role::Away);
        own.for_each(|desk| desk.watermark = desk.watermark.max(watermark));
        self.settle(layout, stage);
    }

    /// Whether all of a stage's tasks have finished.
    pub fn has_ended(&self, stage: usize) -> bool {
        self.stage_watermarks[stage] == END
    }

    /// Works out a stage's watermark and, if that has moved, stirs the tasks whose input it is.
    fn settle(&mut self, layout: &Layout, stage: usize) -> bool {
        let least =
            self.tasks[layout.stages[stage].tasks.clone()].iter().map(|desk| desk.watermark).min().unwrap_or(END);
        let has_moved = std::mem::replace(&mut self.stage_watermarks[stage], least) != least;
        for receiver in
            layout.stages.iter().filter(|other| has_moved && other.senders.iter().any(|port| port.contains(&stage)))
        {
            self.tasks[receiver.tasks.clone()].iter_mut().for_each(|desk| desk.stirred = true);
        }
        has_moved
    }

    /// A keyed task that has something to do. Later stages go first, so that little is in flight.
    /// If `patient`, a task that has few rows, and no watermark to act on, waits for more: it works faster on a large batch.
    pub fn ready_task(&self, layout: &Layout, patient: bool) -> Option<TaskId> {
        let has_room = !self.memory.is_full();
        (0..self.tasks.len()).rev().find(|&task| {
            let desk = &self.tasks[task];
            let has_work = match self.cutting {
                None => has_room && self.wants_to_fire(layout, task),
                Some(_) => self.is_to_cut(layout, task),
            };
            let has_few_rows =
                (1..self.inbox_payloads() / 2).contains(&desk.inbox.len()) && desk.inbox_rows < BATCH_ROWS;
            let can_wait = desk.mail.is_empty() && (desk.inbox.is_empty() || (patient && has_few_rows));
            !desk.busy && (has_work || !can_wait)
        })
    }

    /// Takes a task's inbox, and marks it busy.
    pub fn begin(&mut self, layout: &Layout, task: TaskId) -> Step {
        let least =
            |senders: &Vec<usize>| senders.iter().map(|&stage| self.stage_watermarks[stage]).min().unwrap_or(END);
        let watermarks = self.may_fire(layout, task).then(|| layout.stage(task).1.senders.iter().map(least).collect());
        let cut = self.is_to_cut(layout, task).then_some(self.flush);
        let desk = &mut self.tasks[task];
        (desk.busy, desk.stirred, desk.inbox_rows) = (true, false, 0);
        self.unread_bytes -= desk.mail.iter().map(Bytes::len).sum::<usize>();
        Step { task, mail: std::mem::take(&mut desk.mail), payloads: std::mem::take(&mut desk.inbox), watermarks, cut }
    }

    /// Moves the cut on past the stages that have reported.
    pub fn advance_cut(&mut self, layout: &Layout) {
        let Some(current) = self.cutting else { return };
        let has_reported = |tasks: &[Desk]| tasks.iter().all(|desk| desk.role == Role::Away || desk.report.is_some());
        let done =
            layout.stages[current..].iter().take_while(|stage| has_reported(&self.tasks[stage.tasks.clone()])).count();
        self.cutting = Some(current + done);
    }

    fn may_fire(&self, layout: &Layout, task: TaskId) -> bool {
        self.tasks[task].role == Role::Connected && (!self.loading || layout.stage(task).1.is_side)
    }

    fn wants_to_fire(&self, layout: &Layout, task: TaskId) -> bool {
        (self.tasks[task].stirred || self.tasks[task].has_due) && self.may_fire(layout, task)
    }

    fn is_to_cut(&self, layout: &Layout, task: TaskId) -> bool {
        let (number, stage) = layout.stage(task);
        let desk = &self.tasks[task];
        self.cutting == Some(number) && !stage.senders.is_empty() && desk.role != Role::Away && desk.report.is_none()
    }
}

impl Desk {
    pub fn post(&mut self, port: usize, payload: Payload) {
        self.inbox_rows += payload.len();
        self.inbox.push((port, payload));
    }
}
