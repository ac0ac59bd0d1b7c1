//! Cuts a graph into stages and tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use leat_core::{Error, Result};
use leat_protocol::SourcePlan;
pub(crate) use leat_protocol::TaskId;
use leat_state::codec::KEY_GROUPS;

use crate::graph::{Graph, NodeId, Operator};
use crate::operators;

/// For each source, by the name of its state.
pub(crate) type Plans = BTreeMap<String, SourcePlan>;

pub(crate) struct Layout {
    pub stages: Vec<Stage>,
    /// The stage of each task.
    stage_of: Vec<usize>,
}

pub(crate) struct Stage {
    pub head: NodeId,
    pub tasks: Range<TaskId>,
    /// For each input of its head, the stages that send to it.
    pub senders: Vec<Vec<usize>>,
    /// Whether it is a side input, or feeds one.
    pub is_side: bool,
    /// Whether its head mostly waits for other systems.
    pub waits: bool,
}

impl Layout {
    pub fn new(graph: &Graph, parallelism: usize, plans: &Plans) -> Result<Self> {
        if !(1..=KEY_GROUPS).contains(&parallelism) {
            return Err(Error::invalid(format!(
                "the parallelism is {parallelism}, and must be from 1 to {KEY_GROUPS}"
            )));
        }
        let (mut stages, mut stage_of) = (Vec::new(), Vec::new());
        // The stages in which each node's output is made: several, after a union.
        let mut makers: Vec<BTreeSet<usize>> = Vec::new();
        let is_side = graph.side_nodes();
        for (id, node) in graph.nodes().iter().enumerate() {
            let stream_inputs = node.stream_inputs();
            if stream_inputs.iter().any(|&input| is_side[input] != is_side[id]) {
                return Err(Error::internal(format!(
                    "an input of {} feeds both a side input and the main stream",
                    node.name
                )));
            }
            let tasks = match &node.operator {
                Operator::Read(_) => 1 + plans.get(&node.name).map_or(0, |plan| plan.more_readers),
                _ => match operators::needs(graph, id, 0)? {
                    Some(needs) if needs.keys.is_empty() => 1,
                    Some(_) => parallelism,
                    None => {
                        makers.push(stream_inputs.iter().flat_map(|&input| makers[input].clone()).collect());
                        continue;
                    }
                },
            };
            let senders = node.senders().iter().map(|&input| makers[input].iter().copied().collect()).collect();
            makers.push(BTreeSet::from([stages.len()]));
            let first = stage_of.len();
            stage_of.resize(first + tasks, stages.len());
            let waits = matches!(&node.operator, Operator::Process(spec) if spec.waits);
            stages.push(Stage { head: id, tasks: first..first + tasks, senders, is_side: is_side[id], waits });
        }
        Ok(Self { stages, stage_of })
    }

    /// The stage that a source or a stateful node heads.
    pub fn headed_by(&self, node: NodeId) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.head == node)
    }

    pub fn task_count(&self) -> usize {
        self.stage_of.len()
    }

    /// The number of a task's stage, and that stage.
    pub fn stage(&self, task: TaskId) -> (usize, &Stage) {
        (self.stage_of[task], &self.stages[self.stage_of[task]])
    }

    /// A task's place in its stage.
    pub fn index(&self, task: TaskId) -> usize {
        task - self.stage(task).1.tasks.start
    }

    /// The name of a task's state.
    pub fn name<'g>(&self, graph: &'g Graph, task: TaskId) -> &'g str {
        &graph.nodes()[self.stage(task).1.head].name
    }

    /// The task with this place in the stage whose state has this name.
    pub fn find(&self, graph: &Graph, state: &str, index: usize) -> Option<TaskId> {
        self.stages.iter().find(|stage| graph.nodes()[stage.head].name == state)?.tasks.clone().nth(index)
    }

    /// The side tables that are fed straight from a source: the source's stage and the table's.
    pub fn side_tables(&self, graph: &Graph) -> impl Iterator<Item = (&Stage, &Stage)> {
        self.stages.iter().filter_map(|stage| {
            let (Operator::SideTable(_), [port]) = (&graph.nodes()[stage.head].operator, &stage.senders[..]) else {
                return None;
            };
            let &[sender] = &port[..] else { return None };
            let sender = &self.stages[sender];
            // No name can stand for what Rust code makes of the source's rows.
            let feeder = &graph.nodes()[graph.nodes()[stage.head].inputs[0]];
            (sender.senders.is_empty() && !matches!(feeder.operator, Operator::Transform(_))).then_some((sender, stage))
        })
    }
}
