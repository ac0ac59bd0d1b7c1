//! What a worker does for Rust code: side look-ups, wall-clock wake-ups, reads of state, and settling.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::DataType;
use leat_core::{Reject, Result};
use leat_state::codec::{Codec, Order, Rows};
use parking_lot::Mutex;

use super::edge::task_of;
use super::keyed_task::KeyedTask;
use super::layout::{Stage, TaskId};
use super::{Signals, Tally, Task, Worker};
use crate::graph::Operator;
use crate::operators::{Columns, Found, Host};
use crate::runs::{Pairs, StateRead};

/// How long a read that could wait for the next cut waits for a task's step to end instead.
const STEP_PATIENCE: Duration = Duration::from_millis(1);

type Shards = Vec<Arc<Mutex<KeyedTask>>>;

/// The surroundings of one task.
pub(super) struct Surroundings {
    partition: (usize, usize),
    sides: Vec<(Shards, Columns)>,
    tally: Arc<Tally>,
    signals: Arc<Signals>,
}

impl Surroundings {
    pub fn new(worker: &Worker<'_>, task: TaskId) -> Self {
        let (Worker { graph, layout, .. }, stage) = (worker, worker.layout.stage(task).1);
        let side = |table: &Stage| {
            let shards = worker.tasks[table.tasks.clone()].iter().filter_map(Task::keyed).cloned().collect();
            (shards, Columns::whole(&graph.nodes()[table.head].output))
        };
        let sides = graph.nodes()[stage.head].inputs[1..].iter().filter_map(|&table| layout.headed_by(table));
        let (partition, sides) = ((layout.index(task), stage.tasks.len()), sides.map(side).collect());
        Self { partition, sides, tally: worker.tally.clone(), signals: worker.signals.clone() }
    }
}

/// A key as a shuffle encodes it.
fn encoded(key: &[u8]) -> Result<Rows> {
    let column: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([key]));
    Codec::uniform([DataType::BinaryView], Order::ASCENDING).encode(&[column], 1)
}

impl Host for Surroundings {
    fn partition(&self) -> (usize, usize) {
        self.partition
    }

    fn look_up(&self, side: usize, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let ((shards, row), keys, mut found) = (&self.sides[side], encoded(key)?, Found::default());
        shards[task_of(keys.get(0), shards.len())].lock().look_up(&keys, &[0], &mut found)?;
        Ok(row.decode(found.into_values())?[1].as_binary_view().bytes_iter().next().map(<[u8]>::to_vec))
    }

    fn reject(&self, reject: Reject) {
        self.tally.reject(vec![reject]);
    }

    fn signals(&self) -> &Signals {
        &self.signals
    }
}

impl Worker<'_> {
    /// Gives each task that runs Rust code a step, in which it looks at the wall clock.
    pub fn wake_processors(&self) {
        let runs_code = |stage: &&Stage| matches!(self.graph.nodes()[stage.head].operator, Operator::Process(_));
        for stage in self.layout.stages.iter().filter(runs_code) {
            self.board.lock().tasks[stage.tasks.clone()].iter_mut().for_each(|desk| desk.stirred = true);
            self.work.notify_one();
        }
    }

    /// Processes all that the sources have now. Returns `false` if it needs a cut first.
    pub fn settle(&self) -> Result<bool> {
        // The second round lets quiet splits adopt the watermark that their peers reached in the first.
        for _ in 0..2 {
            self.readers().for_each(|(_, reader)| reader.rouse());
            self.wake_processors();
            let mut board = self.board.lock();
            self.work.notify_all();
            let have_read =
                || self.readers().all(|(_, reader)| reader.wants_turn().is_none_or(|wish| wish.at.is_some()));
            while board.loading || !board.is_still(&self.layout) || !have_read() {
                board.failure.clone().map_or(Ok(()), Err)?;
                if self.needs_cut() {
                    return Ok(false);
                }
                self.news.wait(&mut board);
            }
            board.failure.clone().map_or(Ok(()), Err)?;
        }
        Ok(true)
    }

    /// The tasks that a read of state visits.
    pub fn tasks_of(&self, read: &StateRead) -> Result<Vec<TaskId>> {
        let stage = self.layout.stages.iter().find(|stage| self.graph.nodes()[stage.head].name == read.node);
        let tasks = stage.map_or(0..0, |stage| stage.tasks.clone());
        let owner = read.key.as_deref().map(encoded).transpose()?.map(|key| task_of(key.get(0), tasks.len()));
        let is_asked = |index| {
            owner.is_none_or(|owner| owner == index) && read.partitions.as_ref().is_none_or(|all| all.contains(&index))
        };
        Ok(tasks.filter(|&task| is_asked(self.layout.index(task))).collect())
    }

    /// Reads a task's state, or its copy, as it was at the last cut. Returns `false` if that has changed
    /// since or, unless it `waits`, if the task is busy.
    pub fn read_state(&self, task: TaskId, read: &StateRead, waits: bool, pairs: &mut Pairs) -> Result<bool> {
        let Some(task) = self.tasks[task].keyed() else { return Ok(true) };
        let Some(mut task) = (if waits { Some(task.lock()) } else { task.try_lock_for(STEP_PATIENCE) }) else {
            return Ok(false);
        };
        let store = task.store().ok_or_else(|| read.is_too_late())?;
        if store.has_changes() {
            return Ok(false);
        }
        (read.visit)(store, pairs)?;
        task.with_state(|state, backing| backing.measure(state));
        Ok(true)
    }
}
