//! A job as a description: named operators, and what is known about the rows between them.
//!
//! Stateful operators refer to their input's columns by index; a [`Calculate`] before them computes
//! what they need. They judge time by a column. If it is one of the input's
//! [`time_columns`](Stream::time_columns) they follow its watermark and reject late rows, and if it
//! is not they wait for the end of input.

mod aggregate;
mod code;
mod dead_letters;
mod grid;
mod join;
mod look_up;
mod rank;
mod stateless;
mod windows;
mod zone;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use leat_core::Sink;

pub use aggregate::{Aggregate, Call, Frame, Function, Grouping, Over};
pub use code::{Fold, Merge, Process, Processor, StoredTypes, Transform};
pub use dead_letters::DeadLetters;
pub use grid::Grid;
pub use join::{Condition, Join, JoinKind, JoinSide};
pub use look_up::{LookUp, SideTable};
pub use rank::{Emit, Rank, Ranking, SortKey};
pub use stateless::{Calculate, Read, SourceTime, Unnest};
pub use windows::Windows;
pub use zone::Zone;

/// Operators in an order in which each follows its inputs.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    dead_letters: Option<DeadLetters>,
    /// The number of tasks in a keyed stage, if the job chooses it. It is fixed when a run starts.
    pub parallelism: Option<usize>,
    /// How long state that no watermark frees is kept after it was last written. It changes what operators
    /// store, so it must be part of the names of the nodes for which [`expires`](Self::expires) is true.
    pub state_ttl: Option<Duration>,
    /// Whether commits happen only when a [`Process`] asks.
    pub manual_commits: bool,
    /// What its Rust code stores.
    pub stored_types: Option<StoredTypes>,
}

/// The index of a node in its graph.
pub type NodeId = usize;

/// One operator and its place in the graph.
#[derive(Clone)]
pub struct Node {
    /// For a source or a stateful operator, the identity of its state: unique in the graph, and the
    /// same in an edited job exactly when the stored state still fits. For a sink, its table.
    pub name: String,
    /// All that decides what it does, on one line and free of secrets. It is shown by `explain`,
    /// and a job has changed when a name or a detail has.
    pub detail: String,
    /// What it does.
    pub operator: Operator,
    /// The nodes that it reads. Any number of nodes may read the same one.
    pub inputs: Vec<NodeId>,
    /// What it emits; for a sink, what it takes.
    pub output: Stream,
}

/// What a node does.
#[derive(Clone)]
pub enum Operator {
    /// Reads a source.
    Read(Read),
    /// Filters and projects.
    Calculate(Calculate),
    /// Makes a row of each element of an array.
    Unnest(Unnest),
    /// Passes on the rows of all its inputs, which have its column types.
    Union,
    /// Aggregates groups or windows.
    Aggregate(Aggregate),
    /// Aggregates a frame of rows up to each row.
    Over(Over),
    /// Joins two inputs.
    Join(Join),
    /// Keeps a side input's rows.
    SideTable(SideTable),
    /// Joins a stream with a side input.
    LookUp(LookUp),
    /// Orders, numbers and limits the rows of each partition.
    Rank(Rank),
    /// Runs stateless Rust code.
    Transform(Arc<dyn Transform>),
    /// Merges Rust accumulators over windows.
    Fold(Fold),
    /// Runs Rust code with state and timers.
    Process(Process),
    /// Writes to a sink.
    Write(Arc<dyn Sink>),
}

/// What is known about the rows that leave a node.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The columns.
    pub schema: SchemaRef,
    /// Whether no row is ever retracted.
    pub append_only: bool,
    /// Columns in which no two live rows agree.
    pub unique_key: Option<Vec<usize>>,
    /// The columns that have watermarks. Only an append-only stream, or a side input, has any.
    pub time_columns: Vec<TimeColumn>,
}

/// A timestamp column in which no row to come, unless late, is below the stream's watermark plus `lead`.
///
/// A stream has one watermark. A source's is that of its [`SourceTime`], and stateless operators
/// pass it on. A stateful operator's is the least, over its inputs, of the input's watermark plus
/// the lead of the column that it judges time by (or plus 0 if it names no column).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeColumn {
    /// The column's index.
    pub index: usize,
    /// In milliseconds: 0 for event time, 1 for a window's end, `1 - size` for its start.
    pub lead: i64,
}

impl Graph {
    /// Adds a node whose inputs are already in the graph.
    pub fn add(&mut self, node: Node) -> NodeId {
        assert!(node.inputs.iter().all(|&input| input < self.nodes.len()), "a node must follow its inputs");
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The number of tasks in a keyed stage of a new run. By default there are enough for the
    /// machine's cores, and for a few more than a small machine has.
    pub fn keyed_tasks(&self) -> usize {
        self.parallelism
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, |cores| cores.get()).clamp(8, 128))
    }

    /// The nodes, indexed by [`NodeId`].
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// A node that nothing reads yet, to change.
    pub fn node_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node]
    }

    /// The nodes that read a node, each with the number of the input on which it does.
    pub fn consumers(&self, node: NodeId) -> impl DoubleEndedIterator<Item = (NodeId, usize)> {
        self.nodes.iter().enumerate().flat_map(move |(consumer, candidate)| {
            let ports = candidate.inputs.iter().enumerate().filter(move |(_, input)| **input == node);
            ports.map(move |(port, _)| (consumer, port))
        })
    }

    /// Whether a time to live applies to a node's state.
    pub fn expires(&self, node: NodeId) -> bool {
        self.state_ttl.is_some() && self.nodes[node].operator.can_expire()
    }

    /// Whether the job ends by itself. A side input never keeps it running.
    pub fn is_bounded(&self) -> bool {
        let mut main = self.nodes.iter().zip(self.side_nodes()).filter(|(_, is_side)| !is_side);
        main.all(|(node, _)| !matches!(&node.operator, Operator::Read(read) if read.source.poll_interval().is_some()))
    }

    /// For each node, whether it is a side input or feeds one.
    pub fn side_nodes(&self) -> Vec<bool> {
        let mut is_side = vec![false; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().rev() {
            for (port, &input) in node.inputs.iter().enumerate() {
                is_side[input] |= is_side[id] || port >= node.stream_inputs().len();
            }
        }
        is_side
    }

    /// The sources.
    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.nodes.iter().filter_map(|node| if let Operator::Read(read) = &node.operator { Some(read) } else { None })
    }

    /// The sinks, with their names. That of the dead letters, which has no node, is the last.
    pub fn sinks(&self) -> impl Iterator<Item = (&str, &Arc<dyn Sink>)> {
        let written = self.nodes.iter().filter_map(|node| {
            if let Operator::Write(sink) = &node.operator { Some((&*node.name, sink)) } else { None }
        });
        written.chain(self.dead_letters.iter().map(|letters| (&*letters.table, &letters.sink)))
    }

    /// What a node receives on one of its inputs.
    pub fn input(&self, node: NodeId, port: usize) -> &Stream {
        &self.nodes[self.nodes[node].inputs[port]].output
    }
}

impl Operator {
    /// Whether it keeps state that a time to live would apply to.
    pub fn can_expire(&self) -> bool {
        match self {
            Self::Aggregate(spec) => matches!(spec.grouping, Grouping::Updating),
            Self::Rank(spec) => !matches!(spec.emit, Emit::Final { .. }),
            Self::Over(_) | Self::Join(_) => true,
            _ => false,
        }
    }
}

impl Node {
    /// The inputs whose rows it takes as they come. Any others are side inputs.
    pub fn stream_inputs(&self) -> &[NodeId] {
        match self.operator {
            Operator::LookUp(_) | Operator::Process(_) => &self.inputs[..1],
            _ => &self.inputs,
        }
    }

    /// The inputs that send it their rows and watermarks, if it is stateful.
    pub(crate) fn senders(&self) -> &[NodeId] {
        if matches!(self.operator, Operator::Process(_)) { self.stream_inputs() } else { &self.inputs }
    }
}

impl Stream {
    /// The lead of a column, if it has a watermark.
    pub fn lead(&self, column: usize) -> Option<i64> {
        self.time_columns.iter().find(|time| time.index == column).map(|time| time.lead)
    }
}
