//! Ends an epoch at a point where no row is between two of the worker's tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use bytes::Bytes;
use leat_core::Result;
use leat_protocol::Progress;
use leat_state::disk::Layers;
use leat_state::tables::Flush;

use super::board::{Board, Role};
use super::layout::TaskId;
use super::pool::Guard;
use super::{Task, Worker};

/// One task at a cut.
#[derive(Default)]
pub(crate) struct TaskReport {
    pub progress: Progress,
    /// The records that changed.
    pub changes: Bytes,
    /// Its records on disk, unless it has finished.
    pub layers: Option<Arc<Layers>>,
}

/// A worker at a cut.
pub(crate) struct Cut {
    /// The tasks that it ran.
    pub reports: Vec<(TaskId, TaskReport)>,
    /// What they sent to other tasks.
    pub mail: Vec<(TaskId, Bytes)>,
    /// Whether its side inputs have caught up.
    pub has_loaded: bool,
}

impl Worker<'_> {
    /// Reading pauses, and the stages empty their inboxes and report, one after another. Then
    /// `at_rest` runs, and is told whether all the job's tasks have finished, and the tasks that are
    /// `leaving` stop. Given a `limit`, the next epoch begins, and reads for that long at the most, so
    /// that slow commits slow the sources.
    pub fn cut<T>(
        &self,
        flush: Flush,
        leaving: &[TaskId],
        limit: Option<Duration>,
        at_rest: impl FnOnce(bool) -> Result<T>,
    ) -> Result<(Cut, T)> {
        // This is dropped after the board is unlocked.
        let mut to_close = Vec::new();
        let mut board = self.board.lock();
        (board.cutting, board.flush) = (Some(0), flush);
        self.wait_for(&mut board, |board| board.reading == 0)?;
        self.readers().try_for_each(|(_, reader)| reader.save())?;
        for (task, desk) in board.tasks.iter_mut().enumerate().filter(|(_, desk)| desk.role != Role::Away) {
            if let Task::Reader(reader, _) = &self.tasks[task] {
                desk.report = Some(reader.cut(self.layout.index(task), desk.watermark, self.mode.keeps_state, flush));
            }
        }
        board.advance_cut(&self.layout);
        self.work.notify_all();
        self.wait_for(&mut board, |board| board.cutting == Some(self.layout.stages.len()))?;
        let result = at_rest(board.is_finished())?;
        leaving.iter().try_for_each(|&task| self.stop(&mut board, task, &mut to_close))?;
        let reports =
            board.tasks.iter_mut().enumerate().filter_map(|(task, desk)| Some((task, desk.report.take()?))).collect();
        let outboxes =
            (0..self.tasks.len()).map(|task| (task, board.take_outbox(task))).filter(|(_, mail)| !mail.is_empty());
        let mail = outboxes.map(|(task, mail)| (task, mail.into())).collect();
        self.outbox_bytes.store(0, SeqCst);
        board.has_worked = false;
        if let Some(limit) = limit {
            (board.cutting, board.pause_at) = (None, Instant::now().checked_add(limit));
            self.work.notify_all();
        }
        Ok((Cut { reports, mail, has_loaded: !board.loading }, result))
    }

    pub(super) fn wait_for(&self, board: &mut Guard<'_>, done: impl Fn(&Board) -> bool) -> Result<()> {
        self.news.wait_while(board, |board| board.failure.is_none() && !done(board));
        board.failure.clone().map_or(Ok(()), Err)
    }
}
