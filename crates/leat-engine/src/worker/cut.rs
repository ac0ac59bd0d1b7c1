//! Ends an epoch at a point where no row is between two tasks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use leat_core::Result;
use leat_state::disk::Layers;
use leat_state::log::TaskCut;
use leat_state::tables::Flush;

use super::Worker;
use super::board::Board;
use super::layout::TaskId;
use super::pool::Guard;

/// One task at a cut.
pub(crate) struct TaskReport {
    pub label: String,
    pub cut: TaskCut,
    /// Its records on disk, unless it has finished.
    pub layers: Option<Arc<Layers>>,
    pub waiting_for: Option<String>,
}

impl Worker<'_> {
    /// Reading pauses, and the stages empty their inboxes and report, one after another. Then
    /// `at_rest` runs, and is told whether all tasks have finished. Given a `limit`, the next epoch
    /// begins, and reads for that long at the most, so that slow commits slow the sources.
    pub fn cut<T>(
        &self,
        flush: Flush,
        limit: Option<Duration>,
        at_rest: impl FnOnce(bool) -> Result<T>,
    ) -> Result<(Vec<TaskReport>, T)> {
        let mut board = self.board.lock();
        (board.cutting, board.flush) = (Some(0), flush);
        self.wait_for(&mut board, |board| board.reading == 0)?;
        for (task, reader) in self.readers() {
            let (changes, layers) = reader.cut(self.mode.keeps_state, flush)?;
            board.tasks[task].report =
                Some(self.report(task, board.tasks[task].watermark, changes, Some(layers), reader.waiting_for()));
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

    pub(super) fn report(
        &self,
        task: TaskId,
        watermark: i64,
        changes: Bytes,
        layers: Option<Arc<Layers>>,
        waiting_for: Option<String>,
    ) -> TaskReport {
        let stage = self.layout.stage(task).1;
        let state = self.graph.nodes()[stage.head].name.clone();
        let cut = TaskCut { state, index: task - stage.tasks.start, watermark, changes };
        TaskReport { label: self.layout.label(task), cut, layers, waiting_for }
    }
}
