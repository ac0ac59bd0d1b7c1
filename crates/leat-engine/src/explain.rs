//! A job's stages and state, as text.

use std::collections::BTreeSet;

use leat_core::Result;

use crate::graph::{Graph, NodeId, Operator, Stream};
use crate::operators::{self, state_grows};
use crate::worker::Layout;

/// Describes each stage: its operators, their output, and the state that it keeps.
pub fn explain(graph: &Graph) -> Result<String> {
    let layout = Layout::new(graph, graph.keyed_tasks(), &Default::default())?;
    let stage_of = |node: NodeId| layout.stages.iter().position(|stage| stage.head == node);
    let is_bounded = graph.is_bounded();
    let mut lines = Vec::new();
    for (number, stage) in layout.stages.iter().enumerate() {
        let (head, tasks) = (&graph.nodes()[stage.head], stage.tasks.len());
        lines.push(match tasks {
            _ if stage.senders.is_empty() => format!("stage {}, reading", number + 1),
            1 => format!("stage {}, 1 task", number + 1),
            _ => format!("stage {}, {tasks} tasks", number + 1),
        });
        lines.push(format!("  {}", head.detail));
        lines.push(match (&head.operator, state_grows(graph, stage.head), is_bounded) {
            (Operator::Read(_), ..) => format!("    positions: {}", head.name),
            (_, false, _) => format!("    state: {}; bounded, since the watermark frees it", head.name),
            _ if graph.expires(stage.head) => format!("    state: {}; bounded by its time to live", head.name),
            (_, true, true) => format!("    state: {}; grows until the input ends", head.name),
            (_, true, false) => format!("    state: {}; unbounded", head.name),
        });
        lines.push(format!("    output: {}", properties(&head.output)));
        let mut seen = BTreeSet::new();
        let mut stack: Vec<_> = graph.consumers(stage.head).rev().map(|consumer| (consumer, 1)).collect();
        while let Some(((node, port), depth)) = stack.pop() {
            let indent = "  ".repeat(depth);
            if port >= graph.nodes()[node].senders().len() {
                continue;
            } else if let (Some(target), Some(needs)) = (stage_of(node), operators::needs(graph, node, port)?) {
                let how = if needs.combiner.is_some() { "combine and send" } else { "send" };
                let keys = names(graph.input(node, port), needs.keys.into_iter());
                let keys = if keys.is_empty() { keys } else { format!(", by {keys}") };
                lines.push(format!("{indent}{how} to stage {}{keys}", target + 1));
            } else if matches!(graph.nodes()[node].operator, Operator::LookUp(_)) && port == 1 {
                continue;
            } else if seen.insert(node) {
                lines.push(format!("{indent}{}", graph.nodes()[node].detail));
                let depth = depth + usize::from(graph.consumers(node).count() > 1 || !stack.is_empty());
                stack.extend(graph.consumers(node).rev().map(|consumer| (consumer, depth)));
            }
        }
        lines.push(String::new());
    }
    Ok(lines.join("\n"))
}

fn properties(stream: &Stream) -> String {
    let mut text = if stream.append_only { "append-only" } else { "updating" }.to_owned();
    if let Some(key) = stream.unique_key.as_ref().filter(|key| !key.is_empty()) {
        text += &format!("; unique by {}", names(stream, key.iter().copied()));
    }
    if !stream.time_columns.is_empty() {
        text += &format!("; watermark on {}", names(stream, stream.time_columns.iter().map(|time| time.index)));
    }
    text
}

fn names(stream: &Stream, columns: impl Iterator<Item = usize>) -> String {
    columns.map(|column| stream.schema.field(column).name().as_str()).collect::<Vec<_>>().join(", ")
}
