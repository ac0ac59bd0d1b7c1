//! The threads: what each does next, and how output reaches other tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use leat_core::{Context, Error, Result};
use parking_lot::MutexGuard;

use super::board::{Board, Role, Step};
use super::layout::TaskId;
use super::reader::Reader;
use super::tail::Delivery;
use super::{Task, TaskReport, Worker, mail};

/// A reader that has rows gets a turn this often, however far ahead it is.
const PATIENCE: Duration = Duration::from_secs(1);

/// Rejects, output and mail that wait in memory gain nothing from a larger epoch than this.
const MAX_HELD_BYTES: usize = 32 << 20;
/// This much mail is worth a commit of its own. Its receivers wait for it, and hold state until its watermark comes.
const MAIL_BATCH_BYTES: usize = 2 << 20;
/// How often a thread that waits for memory looks again.
const MEMORY_POLL: Duration = Duration::from_millis(2);

/// Why a worker does no more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    /// Every task of the job has finished.
    Finished,
    /// All input that was there has been processed.
    CaughtUp,
    /// It holds as much as it may, or as is worth sending, until it is cut.
    Full,
}

/// When it is news that a worker has caught up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Idle {
    Always,
    /// If it has done something since the last cut.
    AfterWork,
    Never,
}

pub(super) type Guard<'b> = MutexGuard<'b, Board>;

/// Turns a panic into an error.
pub(crate) fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(format!("a task panicked: {}", message.unwrap_or("no message"))))
    })
}

impl<'a> Worker<'a> {
    /// Runs the tasks on `threads` threads for as long as `steer` runs.
    pub fn run<T>(&self, threads: usize, steer: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Stop<'w, 'a>(&'w Worker<'a>);
        impl Drop for Stop<'_, '_> {
            fn drop(&mut self) {
                self.0.board.lock().stopping = true;
                self.0.work.notify_all();
                self.0.room.notify_all();
                self.0.signals.doorbell.ring();
            }
        }
        std::thread::scope(|scope| {
            let _stop = Stop(self);
            for number in 0..threads {
                let builder = std::thread::Builder::new().name(format!("leat-{number}")).stack_size(16 << 20);
                builder.spawn_scoped(scope, || self.serve()).context(|| "cannot start a thread")?;
            }
            let builder = std::thread::Builder::new().name("leat-doorbell".to_owned());
            builder.spawn_scoped(scope, || self.answer_doorbell()).context(|| "cannot start a thread")?;
            steer()
        })
    }

    fn answer_doorbell(&self) {
        let mut board = self.board.lock();
        while !board.stopping {
            MutexGuard::unlocked(&mut board, || self.signals.doorbell.wait());
            self.work.notify_one();
        }
    }

    /// Waits until `deadline`, or until the worker does no more and `idle` says that this is news.
    pub fn wait(&self, deadline: Instant, idle: Idle) -> Result<Option<Halt>> {
        let mut board = self.board.lock();
        loop {
            board.failure.clone().map_or(Ok(()), Err)?;
            if !board.loading
                && board.is_still(&self.layout)
                && self.readers().all(|(_, reader)| reader.wants_turn().is_none())
            {
                if board.is_finished() {
                    return Ok(Some(Halt::Finished));
                }
                if idle == Idle::Always || (idle == Idle::AfterWork && board.has_worked) {
                    return Ok(Some(Halt::CaughtUp));
                }
            }
            let is_full = self.needs_cut() || self.outbox_bytes.load(SeqCst) > MAIL_BATCH_BYTES;
            if is_full && board.tasks.iter().any(|desk| desk.role != Role::Away) {
                return Ok(Some(Halt::Full));
            }
            if self.signals.was_rung() || self.news.wait_until(&mut board, deadline).timed_out() {
                return Ok(None);
            }
        }
    }

    pub(super) fn needs_cut(&self) -> bool {
        let output: usize = self.writers.iter().map(|writer| writer.held_bytes()).sum();
        let held = output + self.tally.rejects_size() + self.outbox_bytes.load(SeqCst);
        self.disk.memory().wants_spill() || held > self.disk.memory().share(5).min(MAX_HELD_BYTES)
    }

    fn serve(&self) {
        let mut board = self.board.lock();
        while !board.stopping && board.failure.is_none() {
            let reader = self.next_reader(&board);
            if let Some(task) = board.ready_task(&self.layout, reader.is_ok()) {
                self.step(&mut board, task);
                continue;
            }
            if board.loading && self.side_inputs_are_read(&board) && board.is_still(&self.layout) {
                (board.loading, board.has_worked) = (false, true);
                self.signals.ring();
                self.end_side_inputs_if_due(&board);
                continue;
            }
            match reader {
                Ok((task, reader)) => {
                    (board.tasks[task].last_read, board.reading) = (Instant::now(), board.reading + 1);
                    self.unlocked(&mut board, || self.read(task, reader));
                    board.reading -= 1;
                }
                Err(wake_at) => {
                    self.news.notify_all();
                    match wake_at {
                        Some(moment) => drop(self.work.wait_until(&mut board, moment)),
                        None => self.work.wait(&mut board),
                    }
                }
            }
        }
    }

    /// The reader to give a turn now, or else when one will want it.
    fn next_reader(&self, board: &Board) -> Result<(TaskId, &Reader<'a>), Option<Instant>> {
        let now = Instant::now();
        if board.cutting.is_some() || board.is_rearranging || board.pause_at.is_some_and(|moment| moment <= now) {
            return Err(None);
        }
        if self.needs_cut() || self.disk.memory().is_full() {
            return Err(Some(now + MEMORY_POLL));
        }
        let may_read = |task: TaskId, reader: &Reader<'_>| {
            if self.layout.stage(task).1.is_side {
                !(board.loading && reader.has_caught_up())
            } else {
                !(board.loading || board.is_congested)
            }
        };
        let wishes: Vec<_> = self
            .readers()
            .filter(|(task, reader)| may_read(*task, reader))
            .filter_map(|(task, reader)| Some((reader.wants_turn()?, task, reader)))
            .collect();
        let is_patient = |task: TaskId| now - board.tasks[task].last_read < PATIENCE;
        let ready = wishes.iter().filter(|(wish, ..)| wish.at.is_none_or(|moment| moment <= now));
        let chosen = ready.min_by_key(|(wish, task, _)| (is_patient(*task), wish.urgency));
        chosen
            .map(|&(_, task, reader)| (task, reader))
            .ok_or_else(|| wishes.iter().filter_map(|(wish, ..)| wish.at).min())
    }

    fn side_inputs_are_read(&self, board: &Board) -> bool {
        let is_side = |task: TaskId| self.layout.stage(task).1.is_side;
        self.readers().all(|(task, reader)| !is_side(task) || reader.has_caught_up())
            && board.tasks.iter().enumerate().all(|(task, desk)| !is_side(task) || desk.role == Role::Connected)
    }

    /// Does `work` with the board unlocked, after waking another thread to see what else there is.
    fn unlocked<T>(&self, board: &mut Guard<'_>, work: impl FnOnce() -> Result<T>) -> Option<T> {
        self.work.notify_one();
        let result = MutexGuard::unlocked(board, || catching_panics(work));
        board.has_worked = true;
        result.map_err(|error| self.fail(board, error)).ok()
    }

    fn fail(&self, board: &mut Board, error: Error) {
        board.failure.get_or_insert(error);
        for waiters in [&self.work, &self.room, &*self.news] {
            waiters.notify_all();
        }
    }

    fn read(&self, task: TaskId, reader: &Reader<'a>) -> Result<()> {
        let (stage, head) = (self.layout.stage(task).0, self.layout.stage(task).1.head);
        let Some(mut turn) = reader.claim()? else { return Ok(()) };
        let result = turn.read(&self.tail, head, &mut |delivery| self.deliver(delivery));
        // This is still the chunk's turn, so watermarks follow their rows, and the first fault in a file is the one reported.
        let mut board = self.board.lock();
        match result {
            Ok(watermark) => {
                board.advance_readers(&self.layout, stage, watermark);
                self.end_side_inputs_if_due(&board);
            }
            Err(error) => self.fail(&mut board, error),
        }
        Ok(())
    }

    fn step(&self, board: &mut Guard<'_>, task: TaskId) {
        let step = board.begin(&self.layout, task);
        self.room.notify_all();
        if let Some((has_due, watermark, report)) = self.unlocked(board, || self.work_on(step)) {
            let desk = &mut board.tasks[task];
            (desk.busy, desk.has_due, desk.report) = (false, has_due, report);
            board.advance(&self.layout, task, watermark);
            board.advance_cut(&self.layout);
            self.room.notify_all();
        }
    }

    fn work_on(
        &self,
        Step { task, mail, payloads: handed, watermarks, cut }: Step,
    ) -> Result<(bool, i64, Option<TaskReport>)> {
        let Task::Keyed(keyed) = &self.tasks[task] else { unreachable!("a reader has no inbox") };
        let (mut keyed, head) = (keyed.lock(), self.layout.stage(task).1.head);
        let (sent, mut payloads) = (keyed.watermark, Vec::new());
        mail.into_iter().try_for_each(|mail| mail::decode(self.graph, head, &mail, &mut payloads))?;
        payloads.extend(handed);
        let out = &mut |batch| self.tail.push(head, &batch, sent, &mut |delivery| self.deliver(delivery));
        let has_due = keyed.step(payloads, watermarks.as_deref(), self.signals.now(), out)?;
        let report = cut.map(|flush| keyed.cut(self.mode.keeps_state, flush, out)).transpose()?;
        Ok((has_due, keyed.watermark, report))
    }

    fn deliver(&self, delivery: Delivery<'a>) -> Result<()> {
        let (port, parcels) = match delivery {
            Delivery::Append(append) => return append(),
            Delivery::Rejects(rejects) => {
                self.tally.reject(rejects);
                return Ok(());
            }
            Delivery::Parcels { port, parcels } => (port, parcels),
        };
        let mut board = self.board.lock();
        for (task, payload) in parcels {
            if board.tasks[task].role != Role::Connected {
                let head = self.layout.stage(task).1.head;
                let bytes = MutexGuard::unlocked(&mut board, || mail::encode(self.graph, head, port, &payload))?;
                if board.tasks[task].role != Role::Connected {
                    if self.outbox_bytes.fetch_add(bytes.len(), SeqCst) + bytes.len() > MAIL_BATCH_BYTES {
                        self.news.notify_all();
                    }
                    board.tasks[task].outbox.extend_from_slice(&bytes);
                    continue;
                }
            }
            // A sender empties a full inbox itself. Senders only wait for later stages, so never in a circle.
            while board.is_full(task) {
                if board.stopping || board.failure.is_some() {
                    return Err(Error::internal("the worker is stopping"));
                }
                if board.tasks[task].busy { self.room.wait(&mut board) } else { self.step(&mut board, task) }
            }
            board.tasks[task].post(port, payload);
        }
        self.work.notify_one();
        Ok(())
    }
}
