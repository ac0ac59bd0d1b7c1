//! A task's state apart from its operator, which is how copies are built, swapped in and kept up to date.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use leat_core::{Context, Result};
use leat_state::disk::{Disk, Runs};
use leat_state::tables::{Backing, Tables, ValueTable};

use super::hosting::Surroundings;
use super::layout::TaskId;
use super::{Task, Worker};
use crate::graph::Operator;
use crate::operators::{self, Keyed, Runner};

pub(crate) struct TaskState {
    pub tables: Vec<ValueTable>,
    pub backing: Backing,
}

impl TaskState {
    /// A reader's, which is one table of positions.
    pub fn of_reader(disk: &Arc<Disk>) -> Self {
        Self { tables: vec![ValueTable::default()], backing: Backing::new(disk, true) }
    }

    pub(super) fn take_from(operator: &mut dyn Tables, backing: Backing) -> Self {
        let mut tables = Vec::new();
        operator.tables(&mut tables);
        Self { tables: tables.into_iter().map(std::mem::take).collect(), backing }
    }
}

impl Worker<'_> {
    /// Empty state for a task.
    pub fn blank(&self, task: TaskId) -> Result<TaskState> {
        Ok(match &self.tasks[task] {
            Task::Reader(..) => TaskState::of_reader(&self.disk),
            Task::Keyed(_) => TaskState::take_from(&mut *self.operator(task)?, Backing::new(&self.disk, false)),
        })
    }

    /// Replaces the state of a task that it does not run, and returns the files of the old state.
    pub fn install(&self, task: TaskId, state: TaskState) -> Result<Runs> {
        let old = match &self.tasks[task] {
            Task::Reader(_, own) => Some(std::mem::replace(&mut *own.lock(), state)),
            Task::Keyed(keyed) => keyed.lock().replace(self.operator(task)?, |_| Some(state)),
        };
        Ok(old.map(|old| old.backing.layers().runs()).unwrap_or_default())
    }

    /// Applies a commit's changes to its copy of a task.
    pub fn apply(&self, task: TaskId, changes: &[u8]) -> Result<()> {
        let applied = self.with_copy(task, |tables, backing| backing.apply(tables, changes));
        applied.context(|| format!("cannot restore {}", self.layout.name(self.graph, task)))
    }

    /// Frees the memory of all its copies. A cut does that for the tasks that it runs.
    pub fn spill_copies(&self) -> Result<()> {
        (0..self.tasks.len()).try_for_each(|task| self.with_copy(task, |tables, backing| backing.spill(tables)))
    }

    /// The files that hold a task's state.
    pub fn files(&self, task: TaskId) -> Runs {
        self.with_state(task, |_, backing| backing.layers().runs()).unwrap_or_default()
    }

    /// A new operator for a keyed task. It knows nothing but what its tables are given.
    pub(super) fn operator(&self, task: TaskId) -> Result<Box<dyn Keyed>> {
        let head = self.layout.stage(task).1.head;
        let Operator::Process(spec) = &self.graph.nodes()[head].operator else {
            return operators::build(self.graph, head);
        };
        Ok(Box::new(Runner::new(spec, Box::new(Surroundings::new(self, task)))))
    }

    fn with_copy(&self, task: TaskId, work: impl FnOnce(&mut dyn Tables, &mut Backing) -> Result<()>) -> Result<()> {
        let unless_active = |tables: &mut dyn Tables, backing: &mut Backing| {
            if self.active[task].load(SeqCst) { Ok(()) } else { work(tables, backing) }
        };
        self.with_state(task, unless_active).unwrap_or(Ok(()))
    }

    fn with_state<T>(&self, task: TaskId, work: impl FnOnce(&mut dyn Tables, &mut Backing) -> T) -> Option<T> {
        match &self.tasks[task] {
            Task::Reader(_, state) => {
                let TaskState { tables, backing } = &mut *state.lock();
                Some(work(tables, backing))
            }
            Task::Keyed(keyed) => keyed.lock().with_state(work),
        }
    }
}
