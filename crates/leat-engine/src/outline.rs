//! A job's stages and how they are connected, as data.

use std::collections::BTreeSet;

use leat_core::Result;
use serde::Serialize;

use crate::graph::{Graph, Operator};
use crate::worker::Layout;

/// A stage of a job. Stages are numbered from 1, as in `explain` and in the ids of tasks.
#[derive(Clone, Debug, Serialize)]
pub struct StageOutline {
    /// A source's table, or else the name of the stage's state.
    pub name: String,
    /// What its first operator is, such as `source` or `join`.
    pub kind: &'static str,
    /// That operator's line in `explain`.
    pub detail: String,
    /// The numbers of the stages that feed it, all lower than its own.
    pub senders: BTreeSet<usize>,
    /// The tables that it writes.
    pub sinks: Vec<String>,
}

/// A job's stages, in order.
pub fn outline(graph: &Graph) -> Result<Vec<StageOutline>> {
    let layout = Layout::new(graph, 1, &Default::default())?;
    let mut stages: Vec<StageOutline> = Vec::new();
    // The numbers of the stages in which each node's output is made.
    let mut makers: Vec<BTreeSet<usize>> = Vec::new();
    for (id, node) in graph.nodes().iter().enumerate() {
        let senders: BTreeSet<_> = node.inputs.iter().flat_map(|&input| &makers[input]).copied().collect();
        if layout.headed_by(id).is_some() {
            let name = if let Operator::Read(read) = &node.operator { &read.table } else { &node.name };
            let (name, kind, detail) = (name.clone(), kind(&node.operator), node.detail.clone());
            stages.push(StageOutline { name, kind, detail, senders, sinks: Vec::new() });
            makers.push(BTreeSet::from([stages.len()]));
            continue;
        }
        if matches!(node.operator, Operator::Write(_)) {
            senders.iter().for_each(|number| stages[number - 1].sinks.push(node.name.clone()));
        }
        makers.push(senders);
    }
    Ok(stages)
}

fn kind(operator: &Operator) -> &'static str {
    match operator {
        Operator::Read(_) => "source",
        Operator::Aggregate(_) | Operator::Over(_) | Operator::Fold(_) => "aggregate",
        Operator::Join(_) => "join",
        Operator::SideTable(_) => "side input",
        Operator::LookUp(_) => "look-up",
        Operator::Rank(_) => "rank",
        Operator::Process(_) | Operator::Transform(_) => "process",
        Operator::Calculate(_) | Operator::Unnest(_) | Operator::Union | Operator::Write(_) => "calculate",
    }
}
