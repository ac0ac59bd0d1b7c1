//! Brings a worker's tasks to where a run's commits left them.

use leat_core::time::END;
use leat_core::{Context, Error, Result};
use leat_state::log::{Commit, TaskCut};
use leat_state::tables::apply_changes;

use super::layout::TaskId;
use super::{Task, Worker};

impl Worker<'_> {
    /// Applies the next commit of the run.
    pub fn restore(&self, commit: &Commit) -> Result<()> {
        for cut in &commit.tasks {
            let task = self.task_of(cut)?;
            self.restore_task(task, cut).context(|| format!("cannot restore {}", cut.state))?;
            self.board.lock().advance(&self.layout, task, cut.watermark);
        }
        Ok(())
    }

    /// Refuses an upgrade that gives new input to an operator that has already ended.
    pub fn check_restored(&self) -> Result<()> {
        let board = self.board.lock();
        let has_ended = |task: TaskId| board.tasks[task].watermark == END;
        for stage in self.layout.stages.iter().filter(|stage| stage.tasks.clone().any(has_ended)) {
            if !stage.senders.iter().flatten().all(|&sender| self.layout.stages[sender].tasks.clone().all(has_ended)) {
                let name = &self.graph.nodes()[stage.head].name;
                return Err(Error::invalid(format!(
                    "{name} has ended, and cannot take new input; --new-run starts again"
                )));
            }
        }
        Ok(())
    }

    fn task_of(&self, cut: &TaskCut) -> Result<TaskId> {
        let stage = self.layout.stages.iter().find(|stage| self.graph.nodes()[stage.head].name == cut.state);
        let task = stage.and_then(|stage| stage.tasks.clone().nth(cut.index));
        task.ok_or_else(|| {
            Error::corrupt(format!("the run has state for {}, and the job has no place for it", cut.state))
        })
    }

    fn restore_task(&self, task: TaskId, cut: &TaskCut) -> Result<()> {
        match &self.tasks[task] {
            Task::Reader(reader) => reader.restore(cut.watermark, &cut.changes),
            Task::Keyed(keyed) => {
                let mut keyed = keyed.lock();
                keyed.watermark = cut.watermark;
                if cut.watermark == END {
                    keyed.finish();
                }
                keyed.state().map_or(Ok(()), |state| apply_changes(state, &cut.changes))
            }
        }
    }
}
