//! The operators. Each works on a batch at a time, and knows nothing of threads or commits.

mod aggregate;
mod bad_rows;
mod columns;
mod counted;
mod join;
mod look_up;
mod process;
mod rank;
pub(crate) mod stateless;
mod touched;

use leat_core::time::whole_millis;
use leat_core::{Batch, Result};
use leat_state::codec::Rows;
use leat_state::tables::{Expiry, Tables};

pub(crate) use aggregate::{Combiner, Partials};
pub(crate) use bad_rows::around_bad_rows;
pub(crate) use columns::Columns;
pub(crate) use look_up::{Found, Matcher};
pub use process::{Clock, KeyedStore, Scope, StateId, Timer};
pub(crate) use process::{Host, Runner};
use touched::Touched;

use crate::graph::{Emit, Graph, LookUp, NodeId, Operator, Windows};

/// Takes an operator's output.
pub(crate) type Out<'a> = &'a mut dyn FnMut(Batch) -> Result<()>;

/// What crosses a shuffle.
pub(crate) enum Payload {
    Rows(Batch),
    Partials(Partials),
}

impl Payload {
    pub fn len(&self) -> usize {
        match self {
            Self::Rows(batch) => batch.len(),
            Self::Partials(partials) => partials.len(),
        }
    }
}

/// A stateful operator, for the keys of one task. Watermarks are given for each input, with the
/// lead of its time column already added.
pub(crate) trait Keyed: Tables + Send {
    /// Takes rows, none of which is late by `watermarks`.
    fn process(&mut self, port: usize, batch: Batch, watermarks: &[i64], out: Out<'_>) -> Result<()>;

    /// Takes what a [`Combiner`] made.
    fn merge(&mut self, _partials: Partials, _out: Out<'_>) -> Result<()> {
        unreachable!("only aggregates have combiners")
    }

    /// Does about a batch of the work that is due, and returns whether more is. A cut may fall
    /// between two calls, so all that is left to do must be in the state.
    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool>;

    /// Whether its watermark must stay where it is, though it has no work due.
    fn holds_watermark(&self) -> bool {
        false
    }

    /// Its state, if Rust code keeps it.
    fn store(&mut self) -> Option<&mut KeyedStore> {
        None
    }

    /// Drops about a batch of the state that has outlived its time to live, and returns whether more has.
    fn expire(&mut self, _now: i64, _out: Out<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Finds the side rows for these `rows` of `keys`.
    fn look_up(&mut self, _keys: &Rows, _rows: &[usize], _found: &mut Found) -> Result<()> {
        unreachable!("only side tables are looked up in")
    }

    /// Emits the updates that it has held back. Called before each cut.
    fn flush(&mut self, _out: Out<'_>) -> Result<()> {
        Ok(())
    }

    /// The earliest time that it waits for a watermark to pass.
    fn next_deadline(&mut self) -> Result<Option<i64>>;
}

/// What a stateful operator needs from the shuffle before one of its inputs.
#[derive(Default)]
pub(crate) struct Needs {
    /// The columns that choose a row's task.
    pub keys: Vec<usize>,
    /// The column that it judges time by.
    pub time: Option<usize>,
    /// Whether it can take a row that is behind that column's watermark.
    pub takes_late_rows: bool,
    /// Whether rows keep their origins, so that a fault can name its record.
    pub keeps_origins: bool,
    /// If given, a row is late only once the first of its windows has closed.
    pub windows: Option<Windows>,
    pub combiner: Option<Combiner>,
}

/// The needs of a node's input, if the node is stateful.
pub(crate) fn needs(graph: &Graph, node: NodeId, port: usize) -> Result<Option<Needs>> {
    let (input, output) = (graph.input(node, port), &graph.nodes()[node].output);
    Ok(Some(match &graph.nodes()[node].operator {
        Operator::Aggregate(spec) => aggregate::needs(spec, input, output)?,
        Operator::Over(spec) => aggregate::over::needs(spec),
        Operator::Join(spec) => join::needs(spec, port, [graph.input(node, 0), graph.input(node, 1)]),
        Operator::Rank(spec) => rank::needs(spec),
        Operator::Fold(spec) => aggregate::needs_of_fold(spec),
        Operator::Process(spec) => process::needs(spec),
        Operator::SideTable(spec) => Needs { keys: spec.keys.clone(), ..Needs::default() },
        Operator::LookUp(LookUp::AsOf(spec)) => {
            let (keys, time) = (spec.sides[port].keys.clone(), spec.sides[port].time);
            Needs { keys, time, takes_late_rows: port == 1, ..Needs::default() }
        }
        _ => return Ok(None),
    }))
}

/// One task's instance of a stateful node.
pub(crate) fn build(graph: &Graph, node: NodeId) -> Result<Box<dyn Keyed>> {
    let (input, output) = (graph.input(node, 0), &graph.nodes()[node].output);
    let time_to_live = graph.state_ttl.filter(|_| graph.expires(node));
    let expiry = || time_to_live.map(|time| Expiry::new(whole_millis(time)));
    Ok(match &graph.nodes()[node].operator {
        Operator::Aggregate(spec) => aggregate::build(spec, input, output, expiry())?,
        Operator::Over(spec) => Box::new(aggregate::over::Frames::new(spec, input, output, expiry())?),
        Operator::Join(spec) => Box::new(join::Joiner::new(spec, [input, graph.input(node, 1)], output, &expiry)),
        Operator::Rank(spec) => Box::new(rank::Ranker::new(spec, input, output, expiry())),
        Operator::Fold(spec) => aggregate::build_fold(spec, &graph.nodes()[node].name, input, output),
        Operator::SideTable(spec) => Box::new(look_up::Table::new(spec, input)),
        Operator::LookUp(LookUp::AsOf(spec)) => {
            Box::new(look_up::AsOf::new(spec, [input, graph.input(node, 1)], output))
        }
        _ => unreachable!("only stateful nodes have keyed tasks"),
    })
}

/// Whether a node keeps state that its watermark does not free.
pub(crate) fn state_grows(graph: &Graph, node: NodeId) -> bool {
    let timed = |column: Option<usize>| column.is_some_and(|column| graph.input(node, 0).lead(column).is_some());
    match &graph.nodes()[node].operator {
        Operator::Aggregate(spec) => !timed(spec.grouping.time()),
        Operator::Rank(spec) => !matches!(spec.emit, Emit::Final { closes_with } if timed(closes_with)),
        Operator::Join(spec) => {
            !(0..2).all(|side| join::expires(spec, side, [graph.input(node, 0), graph.input(node, 1)]))
        }
        Operator::Fold(spec) => !timed(spec.grouping.time()),
        Operator::Process(spec) => !spec.waits,
        Operator::Over(_) | Operator::SideTable(_) | Operator::LookUp(_) => true,
        _ => false,
    }
}
