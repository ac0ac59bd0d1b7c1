//! One process's tasks, and the threads that run them.
//!
//! The graph is cut into stages. A stage is a head, which is a source or a stateful operator, and a
//! tail of the stateless operators, sinks and shuffles that follow it. A source has one reader
//! task, on which all threads can work at once, and a stateful operator has a keyed task for each
//! range of key groups, on which one can.

mod board;
mod cut;
mod doorbell;
mod edge;
mod hosting;
mod keyed_task;
mod layout;
mod pool;
mod reader;
mod restore;
mod signals;
mod tail;
mod tally;

use std::sync::Arc;

use leat_core::{Result, SinkWriter, Split};
use leat_state::disk::Disk;
use parking_lot::{Condvar, Mutex};

pub(crate) use cut::TaskReport;
pub(crate) use layout::Layout;
pub(crate) use pool::Halt;
pub(crate) use signals::Signals;
pub(crate) use tally::Tally;
pub use tally::{Activity, Totals};

use crate::graph::{Graph, Operator};
use crate::operators::{self, Runner};
use board::Board;
use hosting::Surroundings;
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
    graph: &'a Graph,
    layout: Layout,
    mode: Mode,
    tail: Tail<'a>,
    writers: &'a [Box<dyn SinkWriter>],
    tasks: Vec<Task<'a>>,
    tally: Arc<Tally>,
    signals: Arc<Signals>,
    disk: Arc<Disk>,
    board: Mutex<Board>,
    /// Wakes threads that have nothing to do.
    work: Condvar,
    /// Wakes threads that wait for a full inbox to be taken.
    room: Condvar,
    /// Wakes the thread that commits.
    news: Arc<Condvar>,
}

enum Task<'a> {
    Reader(Box<Reader<'a>>),
    Keyed(Arc<Mutex<KeyedTask>>),
}

impl Task<'_> {
    fn keyed(&self) -> Option<&Arc<Mutex<KeyedTask>>> {
        if let Self::Keyed(task) = self { Some(task) } else { None }
    }
}

impl<'a> Worker<'a> {
    /// Tasks with empty state. `writers` are in the order of the graph's sinks.
    pub fn new(
        graph: &'a Graph,
        layout: Layout,
        mode: Mode,
        writers: &'a [Box<dyn SinkWriter>],
        tally: Arc<Tally>,
        signals: Arc<Signals>,
        disk: Arc<Disk>,
    ) -> Result<Self> {
        signals.reset(graph.manual_commits);
        let mut tasks = Vec::new();
        for stage in &layout.stages {
            for _ in stage.tasks.clone() {
                let node = &graph.nodes()[stage.head];
                tasks.push(match &node.operator {
                    Operator::Read(read) => Task::Reader(Box::new(Reader::new(
                        read,
                        &node.output,
                        mode,
                        tally.clone(),
                        signals.clone(),
                        &disk,
                    ))),
                    other => {
                        let operator = if let Operator::Process(spec) = other {
                            let host = Surroundings::new(graph, &layout, &tasks, tally.clone(), signals.clone());
                            Box::new(Runner::new(spec, Box::new(host)))
                        } else {
                            operators::build(graph, stage.head)?
                        };
                        Task::Keyed(Arc::new(Mutex::new(KeyedTask::new(graph, stage.head, operator, &disk)?)))
                    }
                });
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

    /// Hands each reader the splits that its source has now, in the order of the graph's sources.
    pub fn assign(&self, splits: Vec<Vec<Split>>) -> Result<()> {
        self.readers().zip(splits).try_for_each(|((_, reader), splits)| reader.start(splits))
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
        if !board.loading
            && self.readers().all(|(task, _)| is_side(task) || board.tasks[task].watermark == leat_core::time::END)
        {
            self.readers().filter(|(task, _)| is_side(*task)).for_each(|(_, reader)| reader.drain());
        }
    }

    fn readers(&self) -> impl Iterator<Item = (usize, &Reader<'a>)> {
        self.tasks
            .iter()
            .enumerate()
            .filter_map(|(id, task)| if let Task::Reader(reader) = task { Some((id, &**reader)) } else { None })
    }
}
