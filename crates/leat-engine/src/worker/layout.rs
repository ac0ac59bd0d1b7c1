//! Cuts a graph into stages and tasks.

use std::collections::BTreeSet;
use std::ops::Range;

use leat_core::{Error, Result};
use leat_state::codec::KEY_GROUPS;

use crate::graph::{Graph, NodeId, Operator};
use crate::operators;

/// Numbers all tasks of a job, so that each follows those that send to it.
pub(crate) type TaskId = usize;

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
    pub fn new(graph: &Graph, parallelism: usize) -> Result<Self> {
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
                Operator::Read(_) => 1,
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

    /// How users know a task: its stage from 1, and its place in the stage from 0.
    pub fn label(&self, task: TaskId) -> String {
        let (number, stage) = self.stage(task);
        format!("{}.{}", number + 1, task - stage.tasks.start)
    }
}
