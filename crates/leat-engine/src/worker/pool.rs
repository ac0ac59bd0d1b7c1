//! The threads: what each does next, how output reaches other tasks, and how an epoch is cut.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use leat_core::{Context, Error, Result};
use leat_state::log::TaskCut;
use leat_state::tables::{Tables, discard_changes, take_changes};
use parking_lot::MutexGuard;

use super::board::{Board, Step};
use super::layout::TaskId;
use super::reader::Reader;
use super::tail::Delivery;
use super::{Task, Worker};

/// A reader that has rows gets a turn this often, however far ahead it is.
const PATIENCE: Duration = Duration::from_secs(1);

/// Why a worker has nothing more to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    /// Every task has finished.
    Finished,
    /// All input that was there has been processed.
    CaughtUp,
}

/// One task at a cut.
pub(crate) struct TaskReport {
    pub label: String,
    pub cut: TaskCut,
    pub waiting_for: Option<String>,
}

type Guard<'b> = MutexGuard<'b, Board>;

impl<'a> Worker<'a> {
    /// Runs the tasks on `threads` threads for as long as `steer` runs.
    pub fn run<T>(&self, threads: usize, steer: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Stop<'w, 'a>(&'w Worker<'a>);
        impl Drop for Stop<'_, '_> {
            fn drop(&mut self) {
                self.0.board.lock().stopping = true;
                self.0.work.notify_all();
                self.0.room.notify_all();
            }
        }
        std::thread::scope(|scope| {
            let _stop = Stop(self);
            for number in 0..threads {
                let builder = std::thread::Builder::new().name(format!("leat-{number}")).stack_size(16 << 20);
                builder.spawn_scoped(scope, || self.serve()).context(|| "cannot start a thread")?;
            }
            steer()
        })
    }

    /// Waits until `deadline`, or until the worker has nothing more to do.
    pub fn wait(&self, deadline: Instant) -> Result<Option<Halt>> {
        let mut board = self.board.lock();
        loop {
            board.failure.clone().map_or(Ok(()), Err)?;
            if board.is_still() && self.readers().all(|(_, reader)| reader.wants_turn().is_none()) {
                return Ok(Some(if board.is_finished() { Halt::Finished } else { Halt::CaughtUp }));
            }
            if self.news.wait_until(&mut board, deadline).timed_out() {
                return Ok(None);
            }
        }
    }

    /// Ends the epoch. Reading pauses, and the stages empty their inboxes and report, one after
    /// another. Then `at_rest` runs. Given a `limit`, the next epoch begins, and reads for that long
    /// at the most, so that slow commits slow the sources.
    pub fn cut<T>(
        &self,
        limit: Option<Duration>,
        at_rest: impl FnOnce(bool) -> Result<T>,
    ) -> Result<(Vec<TaskReport>, T)> {
        let mut board = self.board.lock();
        board.cutting = Some(0);
        self.wait_for(&mut board, |board| board.reading == 0)?;
        for (task, reader) in self.readers() {
            let (changes, waiting_for) = reader.cut(|state| self.changes(state))?;
            board.tasks[task].report = Some(self.report(task, board.tasks[task].watermark, changes, waiting_for));
        }
        board.advance_cut(&self.layout);
        self.work.notify_all();
        self.wait_for(&mut board, |board| board.cutting == Some(self.layout.stages.len()))?;
        let result = at_rest(board.is_finished())?;
        if let Some(limit) = limit {
            (board.cutting, board.pause_at) = (None, Instant::now().checked_add(limit));
            self.work.notify_all();
        }
        Ok((board.tasks.iter_mut().filter_map(|desk| desk.report.take()).collect(), result))
    }

    fn wait_for(&self, board: &mut Guard<'_>, done: impl Fn(&Board) -> bool) -> Result<()> {
        self.news.wait_while(board, |board| board.failure.is_none() && !done(board));
        board.failure.clone().map_or(Ok(()), Err)
    }

    fn serve(&self) {
        let mut board = self.board.lock();
        while !board.stopping && board.failure.is_none() {
            if let Some(task) = board.ready_task(&self.layout) {
                self.step(&mut board, task);
                continue;
            }
            match self.next_reader(&board) {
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
        if board.cutting.is_some() || board.pause_at.is_some_and(|moment| moment <= now) {
            return Err(None);
        }
        let wishes: Vec<_> =
            self.readers().filter_map(|(task, reader)| Some((reader.wants_turn()?, task, reader))).collect();
        let is_patient = |task: TaskId| now - board.tasks[task].last_read < PATIENCE;
        let ready = wishes.iter().filter(|(wish, ..)| wish.at.is_none_or(|moment| moment <= now));
        let chosen = ready.min_by_key(|(wish, task, _)| (is_patient(*task), wish.urgency));
        chosen
            .map(|&(_, task, reader)| (task, reader))
            .ok_or_else(|| wishes.iter().filter_map(|(wish, ..)| wish.at).min())
    }

    /// Does `work` with the board unlocked, after waking another thread to see what else there is.
    fn unlocked<T>(&self, board: &mut Guard<'_>, work: impl FnOnce() -> Result<T>) -> Option<T> {
        self.work.notify_one();
        let result = MutexGuard::unlocked(board, || catch_unwind(AssertUnwindSafe(work)));
        let result = result.unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::internal(format!("a task panicked: {}", message.unwrap_or("no message"))))
        });
        result.map_err(|error| self.fail(board, error)).ok()
    }

    fn fail(&self, board: &mut Board, error: Error) {
        board.failure.get_or_insert(error);
        for waiters in [&self.work, &self.room, &self.news] {
            waiters.notify_all();
        }
    }

    fn read(&self, task: TaskId, reader: &Reader<'a>) -> Result<()> {
        let head = self.layout.stage(task).1.head;
        let Some(mut turn) = reader.claim()? else { return Ok(()) };
        let result = turn.read(&self.tail, head, &mut |delivery| self.deliver(delivery));
        // This is still the chunk's turn, so watermarks follow their rows, and the first fault in a file is the one reported.
        let mut board = self.board.lock();
        match result {
            Ok(watermark) => board.advance(&self.layout, task, watermark),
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

    fn work_on(&self, Step { task, payloads, watermarks, cuts }: Step) -> Result<(bool, i64, Option<TaskReport>)> {
        let Task::Keyed(keyed) = &self.tasks[task] else { unreachable!("a reader has no inbox") };
        let (mut keyed, head) = (keyed.lock(), self.layout.stage(task).1.head);
        let sent = keyed.watermark;
        let out = &mut |batch| self.tail.push(head, &batch, sent, &mut |delivery| self.deliver(delivery));
        let has_due = keyed.step(payloads, &watermarks, out)?;
        if !cuts {
            return Ok((has_due, keyed.watermark, None));
        }
        keyed.flush(out)?;
        let changes = keyed.state().map(|state| self.changes(state)).unwrap_or_default();
        Ok((has_due, keyed.watermark, Some(self.report(task, keyed.watermark, changes, keyed.waiting_for()?))))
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
            // A sender empties a full inbox itself. Senders only wait for later stages, so never in a circle.
            while board.tasks[task].is_full() {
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

    fn changes(&self, state: &mut dyn Tables) -> Vec<u8> {
        if self.mode.keeps_state {
            return take_changes(state);
        }
        discard_changes(state);
        Vec::new()
    }

    fn report(&self, task: TaskId, watermark: i64, changes: Vec<u8>, waiting_for: Option<String>) -> TaskReport {
        let stage = self.layout.stage(task).1;
        let state = self.graph.nodes()[stage.head].name.clone();
        let cut = TaskCut { state, index: task - stage.tasks.start, watermark, changes: changes.into() };
        TaskReport { label: self.layout.label(task), cut, waiting_for }
    }
}
