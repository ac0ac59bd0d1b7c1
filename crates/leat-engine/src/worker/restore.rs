//! Brings a worker's tasks to where a snapshot, and the commits after it, left them.

use leat_core::time::END;
use leat_core::{Context, Error, Result, Split};
use leat_state::disk::Runs;
use leat_state::in_parallel;
use leat_state::log::TaskCut;
use leat_state::tables::{Backing, Flush, Tables};

use super::layout::{Stage, TaskId};
use super::{Task, Worker};
use crate::graph::Operator;

impl Worker<'_> {
    /// Starts tasks from their files, which are on the disk.
    pub fn open(&self, tasks: &[(TaskCut, Runs)], threads: usize) -> Result<()> {
        in_parallel(tasks.iter().collect(), threads, |(cut, runs)| {
            self.restore(cut, |state, backing| backing.open(state, runs))
        })
    }

    /// Applies the tasks' parts of the run's next commit.
    pub fn apply(&self, cuts: Vec<&TaskCut>, threads: usize) -> Result<()> {
        in_parallel(cuts, threads, |cut| {
            self.restore(cut, |state, backing| {
                backing.apply(state, &cut.changes)?;
                if !self.disk.memory().wants_spill() {
                    return Ok(());
                }
                backing.cut(state, false, Flush::Spill);
                backing.layers().flush()?;
                backing.layers().compact(&|| false)
            })
        })
    }

    /// The side tables that are fed straight from a source: the names of the source's state and of
    /// the table's, and the table's number of tasks.
    pub fn side_tables(&self) -> impl Iterator<Item = (&str, &str, usize)> {
        self.layout.stages.iter().filter_map(|stage| {
            let (Operator::SideTable(_), [port]) = (&self.graph.nodes()[stage.head].operator, &stage.senders[..])
            else {
                return None;
            };
            let &[sender] = &port[..] else { return None };
            let sender = &self.layout.stages[sender];
            // No name can stand for what Rust code makes of the source's rows.
            let feeder = &self.graph.nodes()[self.graph.nodes()[stage.head].inputs[0]];
            (sender.senders.is_empty() && !matches!(feeder.operator, Operator::Transform(_)))
                .then(|| (self.name(sender), self.name(stage), stage.tasks.len()))
        })
    }

    /// Whether the source whose state is called `name` can go on from its restored positions, given
    /// the splits that the graph's sources have now.
    pub fn can_continue(&self, name: &str, splits: &[Vec<Split>]) -> Result<bool> {
        let named = self.readers().zip(splits).find(|((task, _), _)| self.name(self.layout.stage(*task).1) == name);
        named.map_or(Ok(false), |((_, reader), found)| reader.can_continue(found))
    }

    /// The states of the side tables whose sources have lost records that they had not read: each source's, then its table's.
    pub fn stale_side_inputs(&self) -> Result<Vec<String>> {
        let mut stale = Vec::new();
        for (source, table, _) in self.side_tables() {
            let named = self.readers().find(|(task, _)| self.name(self.layout.stage(*task).1) == source);
            if named.map_or(Ok(false), |(_, reader)| reader.has_lost())? {
                stale.extend([source.to_owned(), table.to_owned()]);
            }
        }
        Ok(stale)
    }

    /// Refuses an upgrade that gives new input to an operator that has already ended.
    pub fn check_restored(&self) -> Result<()> {
        let board = self.board.lock();
        let has_ended = |task: TaskId| board.tasks[task].watermark == END;
        for stage in self.layout.stages.iter().filter(|stage| stage.tasks.clone().any(has_ended)) {
            if !stage.senders.iter().flatten().all(|&sender| self.layout.stages[sender].tasks.clone().all(has_ended)) {
                let name = self.name(stage);
                return Err(Error::invalid(format!(
                    "{name} has ended, and cannot take new input; --new-run starts again"
                )));
            }
        }
        Ok(())
    }

    fn name(&self, stage: &Stage) -> &str {
        &self.graph.nodes()[stage.head].name
    }

    fn restore(&self, cut: &TaskCut, work: impl FnOnce(&mut dyn Tables, &mut Backing) -> Result<()>) -> Result<()> {
        let stage = self.layout.stages.iter().find(|stage| self.name(stage) == cut.state);
        let task = stage.and_then(|stage| stage.tasks.clone().nth(cut.index));
        let task = task.ok_or_else(|| {
            Error::corrupt(format!("the run has state for {}, and the job has no place for it", cut.state))
        })?;
        self.board.lock().advance(&self.layout, task, cut.watermark);
        let restored = match &self.tasks[task] {
            Task::Reader(reader) => reader.restore(cut.watermark, work),
            Task::Keyed(keyed) => {
                let mut keyed = keyed.lock();
                keyed.watermark = cut.watermark;
                if cut.watermark == END {
                    keyed.finish();
                }
                keyed.with_state(work).unwrap_or(Ok(()))
            }
        };
        restored.context(|| format!("cannot restore {}", cut.state))
    }
}
