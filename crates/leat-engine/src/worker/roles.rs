//! Starts and stops tasks while the others run, and lets in what other workers' tasks send.

use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use leat_core::time::END;
use leat_core::{Result, Split, SplitReader};
use leat_protocol::Progress;

use super::board::{Board, Role};
use super::layout::TaskId;
use super::{Task, Worker};

/// Mail is fetched for as long as less than this waits in the inboxes.
const MAX_UNREAD_BYTES: usize = 16 << 20;

impl Worker<'_> {
    /// Starts tasks from their copies. Reading then stays paused until [`resume`](Self::resume).
    /// `found` gives the splits that the source at a node has now.
    pub fn activate(
        &self,
        tasks: &[(TaskId, Progress)],
        mut found: impl FnMut(usize) -> Result<Vec<Split>>,
    ) -> Result<()> {
        let stage_of = |task: &(TaskId, Progress)| self.layout.stage(task.0).0;
        let mut readers = Vec::new();
        for shards in tasks.chunk_by(|a, b| stage_of(a) == stage_of(b)) {
            if let Task::Reader(reader, _) = &self.tasks[shards[0].0] {
                readers.push((reader, shards, found(self.layout.stage(shards[0].0).1.head)?));
            }
        }
        let mut board = self.board.lock();
        board.is_rearranging = true;
        self.wait_for(&mut board, |board| board.reading == 0)?;
        drop(board);
        for (task, progress) in tasks {
            self.active[*task].store(true, SeqCst);
            if let Task::Keyed(keyed) = &self.tasks[*task] {
                keyed.lock().start(progress.watermark);
            }
        }
        for (reader, shards, found) in readers {
            let shard = |(task, progress): &(TaskId, Progress)| {
                let Task::Reader(_, state) = &self.tasks[*task] else { unreachable!("a stage has one kind of task") };
                (self.layout.index(*task), state.clone(), progress.watermark)
            };
            reader.take_on(shards.iter().map(shard).collect(), found)?;
        }
        let mut board = self.board.lock();
        for (task, progress) in tasks {
            board.advance(&self.layout, *task, progress.watermark);
            let desk = &mut board.tasks[*task];
            (desk.role, desk.stirred) = (Role::Behind, self.tasks[*task].keyed().is_some());
        }
        self.end_side_inputs_if_due(&board);
        Ok(())
    }

    /// Lets reading go on after tasks were started, unless the main sources must wait for receivers to catch up.
    pub fn resume(&self, is_congested: bool) {
        let mut board = self.board.lock();
        if std::mem::take(&mut board.is_rearranging)
            | (std::mem::replace(&mut board.is_congested, is_congested) != is_congested)
        {
            self.work.notify_all();
        }
    }

    /// From now on a task is handed this worker's rows in memory, beginning with those of the open epoch.
    pub fn connect(&self, task: TaskId) {
        let mut board = self.board.lock();
        let held = board.take_outbox(task);
        self.outbox_bytes.fetch_sub(held.len(), SeqCst);
        board.post_mail(task, held.into());
        board.tasks[task].role = Role::Connected;
        self.work.notify_all();
    }

    /// Whether there is room for more mail.
    pub fn takes_mail(&self) -> bool {
        self.board.lock().unread_bytes < MAX_UNREAD_BYTES && !self.disk.memory().is_full()
    }

    pub fn post_mail(&self, task: TaskId, mail: Bytes) {
        self.board.lock().post_mail(task, mail);
        self.work.notify_one();
    }

    /// Learns how far another worker's task has got.
    pub fn hear(&self, task: TaskId, progress: &Progress) {
        if let Task::Reader(reader, _) = &self.tasks[task] {
            reader.hear(progress.reached);
        }
        let mut board = self.board.lock();
        if board.advance(&self.layout, task, progress.watermark) {
            board.has_worked |= progress.watermark == END;
            self.end_side_inputs_if_due(&board);
            self.work.notify_all();
        }
    }

    /// Whether it waits for its side inputs to catch up.
    pub fn is_loading(&self) -> bool {
        self.board.lock().loading
    }

    pub fn end_loading(&self) {
        self.board.lock().loading = false;
        self.work.notify_all();
    }

    /// Stops a task at a cut. Its state stays, as a copy, and its open splits are left to close.
    pub(super) fn stop(&self, board: &mut Board, task: TaskId, to_close: &mut Vec<Box<dyn SplitReader>>) -> Result<()> {
        board.tasks[task].role = Role::Away;
        match &self.tasks[task] {
            Task::Reader(reader, _) => to_close.extend(reader.give_up(self.layout.index(task))),
            Task::Keyed(keyed) => drop(keyed.lock().replace(self.operator(task)?, Option::take)),
        }
        self.active[task].store(false, SeqCst);
        Ok(())
    }
}
