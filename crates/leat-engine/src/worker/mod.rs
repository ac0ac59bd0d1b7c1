//! One process's tasks, and the threads that run them.
//!
//! The graph is cut into stages. A stage is a head, which is a source or a stateful operator, and a
//! tail of the stateless operators, sinks and shuffles that follow it. A source has reader tasks,
//! on which all threads can work at once, and a stateful operator has a keyed task for each range
//! of key groups, on which one can. A worker has a place for every task of the job: it runs some,
//! keeps copies of others, and knows of the rest only their watermarks.

mod board;
mod cut;
mod doorbell;
mod edge;
mod hosting;
mod keyed_task;
mod layout;
mod mail;
mod pool;
mod reader;
mod roles;
mod signals;
mod state;
mod tail;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use leat_core::{Result, SinkWriter};
use leat_protocol::Run;
use leat_state::disk::Disk;
use parking_lot::{Condvar, Mutex};

pub(crate) use cut::{Cut, TaskReport};
pub(crate) use layout::{Layout, Plans};
pub(crate) use pool::{Halt, Idle, catching_panics};
pub(crate) use reader::deal;
pub(crate) use signals::Signals;
pub(crate) use state::TaskState;
pub(crate) use tally::Tally;
pub use tally::{Activity, Backlog};

use crate::graph::{Graph, Operator};
use board::Board;
use keyed_task::KeyedTask;
use reader::Reader;
use tail::Tail;

/// How a worker treats its input and state.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    /// Reads what is there, and lets no input end.
    pub catches_up: bool,
    /// Whether a cut encodes what changed.
    pub keeps_state: bool,
}

pub(crate) struct Worker<'a> {
    pub graph: &'a Graph,
    pub layout: Layout,
    mode: Mode,
    tail: Tail<'a>,
    writers: &'a [Box<dyn SinkWriter>],
    tasks: Vec<Task<'a>>,
    /// For each task, whether it runs here. This can be read while the task is locked.
    active: Vec<AtomicBool>,
    /// The size of the open epoch's mail.
    outbox_bytes: AtomicUsize,
    tally: Arc<Tally>,
    signals: Arc<Signals>,
    pub disk: Arc<Disk>,
    board: Mutex<Board>,
    /// Wakes threads that have nothing to do.
    work: Condvar,
    /// Wakes threads that wait for a full inbox to be taken.
    room: Condvar,
    /// Wakes the thread that commits.
    news: Arc<Condvar>,
}

enum Task<'a> {
    /// All the tasks of a source share its reader.
    Reader(Arc<Reader<'a>>, Arc<Mutex<TaskState>>),
    Keyed(Arc<Mutex<KeyedTask>>),
}

impl Task<'_> {
    fn keyed(&self) -> Option<&Arc<Mutex<KeyedTask>>> {
        if let Self::Keyed(task) = self { Some(task) } else { None }
    }
}

impl<'a> Worker<'a> {
    /// A worker that runs nothing yet. `writers` are in the order of the graph's sinks.
    pub fn new(
        graph: &'a Graph,
        run: &Run,
        mode: Mode,
        writers: &'a [Box<dyn SinkWriter>],
        tally: Arc<Tally>,
        signals: Arc<Signals>,
        disk: Arc<Disk>,
    ) -> Result<Self> {
        signals.reset(&run.id, graph.manual_commits);
        let (layout, mut tasks) = (Layout::new(graph, run.parallelism, &run.sources)?, Vec::new());
        for stage in &layout.stages {
            let node = &graph.nodes()[stage.head];
            if let Operator::Read(read) = &node.operator {
                let plan = run.sources.get(&node.name).cloned().unwrap_or_default();
                let reader = Arc::new(Reader::new(read, &node.output, mode, tally.clone(), signals.clone(), plan));
                tasks.extend(
                    stage
                        .tasks
                        .clone()
                        .map(|_| Task::Reader(reader.clone(), Arc::new(TaskState::of_reader(&disk).into()))),
                );
            } else {
                for _ in stage.tasks.clone() {
                    tasks.push(Task::Keyed(Arc::new(KeyedTask::new(graph, stage.head)?.into())));
                }
            }
        }
        let (tail, board) = (
            Tail::new(graph, &layout, &tasks, writers, tally.clone())?,
            Mutex::new(Board::new(&layout, disk.memory().clone())),
        );
        Ok(Self {
            graph,
            layout,
            mode,
            tail,
            writers,
            active: tasks.iter().map(|_| false.into()).collect(),
            outbox_bytes: 0.into(),
            tasks,
            tally,
            disk,
            board,
            work: Condvar::new(),
            room: Condvar::new(),
            news: signals.news.clone(),
            signals,
        })
    }

    /// Ends the main input where it stands.
    pub fn drain(&self) {
        self.readers().filter(|(task, _)| !self.layout.stage(*task).1.is_side).for_each(|(_, reader)| reader.drain());
        let _board = self.board.lock();
        self.work.notify_all();
    }

    /// Whether some watermark moves with the wall clock, and so even while nothing happens.
    pub fn follows_the_clock(&self) -> bool {
        self.readers().any(|(_, reader)| reader.follows_the_clock())
    }

    /// A side input never keeps a job running.
    fn end_side_inputs_if_due(&self, board: &Board) {
        let is_side = |task: usize| self.layout.stage(task).1.is_side;
        if !board.loading && self.readers().all(|(task, _)| is_side(task) || board.has_ended(self.layout.stage(task).0))
        {
            self.readers().filter(|(task, _)| is_side(*task)).for_each(|(_, reader)| reader.drain());
        }
    }

    /// Whether the source of a reader task has removed records that lay after the positions in its copy.
    pub fn has_lost(&self, task: usize) -> Result<bool> {
        match (&self.tasks[task], &self.graph.nodes()[self.layout.stage(task).1.head].operator) {
            (Task::Reader(_, state), Operator::Read(read)) => state.lock().has_lost(&*read.source),
            _ => Ok(false),
        }
    }

    /// Each source's reader, with its first task.
    fn readers(&self) -> impl Iterator<Item = (usize, &Reader<'a>)> {
        let firsts = self.layout.stages.iter().map(|stage| (stage.tasks.start, &self.tasks[stage.tasks.start]));
        firsts.filter_map(|(id, task)| if let Task::Reader(reader, _) = task { Some((id, &**reader)) } else { None })
    }
}
