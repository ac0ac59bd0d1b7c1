//! Takes a stage's output through the stateless operators after it, to its sinks and shuffles.

use std::sync::Arc;

use leat_core::{Append, Batch, Context, Reject, Result, SinkWriter};

use parking_lot::Mutex;

use super::Task;
use super::edge::{Edge, task_of};
use super::keyed_task::KeyedTask;
use super::layout::{Layout, TaskId};
use super::tally::Tally;
use crate::graph::{Graph, LookUp, NodeId, Operator};
use crate::operators::stateless::{calculate, unnest};
use crate::operators::{self, Found, Matcher, Payload, around_bad_rows};

/// An effect of a tail. All the work is done; what is left is quick, and must be done in order.
pub(super) enum Delivery<'a> {
    Append(Append<'a>),
    Parcels { port: usize, parcels: Vec<(TaskId, Payload)> },
    Rejects(Vec<Reject>),
}

pub(super) type Deliver<'a, 'b> = &'b mut dyn FnMut(Delivery<'a>) -> Result<()>;

/// The tails of all stages. It has no state, so all threads share it.
pub(super) struct Tail<'a> {
    graph: &'a Graph,
    /// What reads each node.
    consumers: Vec<Vec<Consumer<'a>>>,
    /// For each node, whether all the sources of its rows keep bad rows as rejects.
    keeps_bad_rows: Vec<bool>,
    tally: Arc<Tally>,
}

enum Consumer<'a> {
    Stateless(NodeId),
    Sink(&'a str, &'a dyn SinkWriter),
    Shuffle(Box<Edge>),
    /// A node that reads the shards of a side table.
    LookUp(NodeId, Box<Matcher>, Vec<Arc<Mutex<KeyedTask>>>),
}

impl<'a> Tail<'a> {
    pub fn new(
        graph: &'a Graph,
        layout: &Layout,
        tasks: &[Task<'a>],
        writers: &'a [Box<dyn SinkWriter>],
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let mut consumers: Vec<Vec<Consumer<'a>>> = graph.nodes().iter().map(|_| Vec::new()).collect();
        let (mut keeps_bad_rows, mut writers) = (Vec::<bool>::new(), writers.iter());
        for (id, node) in graph.nodes().iter().enumerate() {
            keeps_bad_rows.push(match &node.operator {
                Operator::Read(read) => read.keeps_bad_rows,
                _ => node.inputs.iter().all(|&input| keeps_bad_rows[input]),
            });
            if let (Operator::LookUp(LookUp::Latest(spec)), &[stream, table]) = (&node.operator, &node.inputs[..]) {
                let matcher = Matcher::new(spec, [graph.input(id, 0), graph.input(id, 1)], &node.output);
                let shards = layout
                    .headed_by(table)
                    .into_iter()
                    .flat_map(|stage| &tasks[stage.tasks.clone()])
                    .filter_map(Task::keyed);
                consumers[stream].push(Consumer::LookUp(id, Box::new(matcher), shards.cloned().collect()));
                continue;
            }
            let stage = layout.headed_by(id);
            for (port, &input) in node.senders().iter().enumerate() {
                let writer = if matches!(node.operator, Operator::Write(_)) { writers.next() } else { None };
                consumers[input].push(match (writer, stage.zip(operators::needs(graph, id, port)?)) {
                    (Some(writer), _) => {
                        tally.written(&node.name, None);
                        Consumer::Sink(&node.name, &**writer)
                    }
                    (_, Some((stage, needs))) => {
                        Consumer::Shuffle(Box::new(Edge::new(needs, graph.input(id, port), stage.tasks.clone(), port)))
                    }
                    _ => Consumer::Stateless(id),
                });
            }
        }
        Ok(Self { graph, consumers, keeps_bad_rows, tally })
    }

    /// Passes on a batch of `node`'s output. `watermark` is the last that its task sent.
    pub fn push(&self, node: NodeId, batch: &Batch, watermark: i64, deliver: Deliver<'a, '_>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        for consumer in &self.consumers[node] {
            match consumer {
                Consumer::Stateless(node) => self.apply(*node, batch, watermark, deliver)?,
                Consumer::Shuffle(edge) => edge.send(batch.clone(), watermark, deliver)?,
                Consumer::LookUp(node, matcher, shards) => {
                    self.push(*node, &look_up(matcher, shards, batch)?, watermark, deliver)?
                }
                Consumer::Sink(table, writer) => {
                    self.tally.written(table, Some(batch));
                    deliver(Delivery::Append(
                        writer.encode(batch.clone()).context(|| format!("cannot write to {table}"))?,
                    ))?;
                }
            }
        }
        Ok(())
    }

    fn apply(&self, id: NodeId, batch: &Batch, watermark: i64, deliver: Deliver<'a, '_>) -> Result<()> {
        let node = &self.graph.nodes()[id];
        let (schema, mut rejects) = (&node.output.schema, Vec::new());
        let kept = self.keeps_bad_rows[id].then_some(&mut rejects);
        let results = match &node.operator {
            Operator::Calculate(spec) => around_bad_rows(batch, &|rows| calculate(spec, schema, rows), kept)?,
            Operator::Transform(code) => vec![Some(code.apply(batch, watermark, kept)?)],
            Operator::Unnest(spec) => {
                return unnest(spec, schema, batch, &mut |rows| self.push(id, &rows, watermark, deliver));
            }
            _ => vec![Some(batch.with_columns(schema.clone(), batch.rows.columns().to_vec())?)],
        };
        if !rejects.is_empty() {
            deliver(Delivery::Rejects(rejects))?;
        }
        results.iter().flatten().try_for_each(|result| self.push(id, result, watermark, deliver))
    }
}

/// Holds one shard at a time, and only while reading it.
fn look_up(matcher: &Matcher, shards: &[Arc<Mutex<KeyedTask>>], batch: &Batch) -> Result<Batch> {
    let ((keys, rows), mut found) = (matcher.keys(batch)?, Found::default());
    let mut wanted = vec![Vec::new(); shards.len()];
    rows.into_iter().for_each(|row| wanted[task_of(keys.get(row), shards.len())].push(row));
    let mut left: Vec<_> = shards.iter().zip(wanted).filter(|(_, rows)| !rows.is_empty()).collect();
    while !left.is_empty() {
        let free = left.iter().position(|(shard, _)| !shard.is_locked());
        let (shard, rows) = left.swap_remove(free.unwrap_or(0));
        shard.lock().look_up(&keys, &rows, &mut found)?;
    }
    matcher.finish(batch, found)
}
