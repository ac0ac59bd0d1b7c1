//! The names under which operators keep their state.

use std::collections::HashMap;
use std::time::Duration;

use leat_engine::graph::{Graph, LookUp, Node, Operator, Stream};

use super::Input;
use crate::algebra::expr::{digest, unique_names};

/// How many characters of an operator's keys its name shows.
const KEYS_LENGTH: usize = 40;

/// A name for what an operator computes and stores, whatever comes before it in the graph.
pub(super) fn of_state(
    kind: &str,
    keys: impl Iterator<Item = String>,
    description: &str,
    inputs: &[(&Input, &Stream)],
) -> String {
    let mut identity = format!("{kind} {description}");
    for (input, stream) in inputs {
        identity += &format!(" <- {} {}", input.identities.join(", "), stream.append_only);
    }
    let keys = keys.collect::<Vec<_>>().join(", ");
    let keys = match keys.char_indices().nth(KEYS_LENGTH) {
        _ if keys.is_empty() => keys,
        Some((end, _)) => format!(" by {}…", &keys[..end]),
        None => format!(" by {keys}"),
    };
    format!("{kind}{keys} {}", digest(&identity))
}

/// The graph, in which operators that would share a name are told apart by all that leads to them.
/// So state never passes from one to the other when statements change places.
pub(super) fn finish(mut nodes: Vec<Node>, state_ttl: Option<Duration>) -> Graph {
    let keeps_state = |node: &Node| {
        !matches!(
            node.operator,
            Operator::Calculate(_)
                | Operator::Unnest(_)
                | Operator::Union
                | Operator::Write(_)
                | Operator::LookUp(LookUp::Latest(_))
        )
    };
    for node in nodes.iter_mut().filter(|node| state_ttl.is_some() && node.operator.can_expire()) {
        node.name += " with TTL";
    }
    let mut counts = HashMap::<String, usize>::new();
    nodes.iter().for_each(|node| *counts.entry(node.name.clone()).or_default() += 1);
    let mut lineages: Vec<String> = Vec::new();
    for node in &mut nodes {
        let inputs: String = node.inputs.iter().map(|&input| lineages[input].as_str()).collect();
        let lineage = digest(&format!("{} {} {inputs}", node.name, node.detail));
        if keeps_state(node) && counts[&node.name] > 1 {
            node.name += &lineage[..7];
        }
        lineages.push(lineage);
    }
    let names = nodes.iter().filter(|node| keeps_state(node)).map(|node| node.name.as_str());
    let names = unique_names(names, |name, nth| format!("{name} ({})", nth + 2));
    nodes.iter_mut().filter(|node| keeps_state(node)).zip(names).for_each(|(node, name)| node.name = name);
    let mut graph = Graph::default();
    graph.state_ttl = state_ttl;
    nodes.into_iter().for_each(|node| _ = graph.add(node));
    graph
}

/// `text` with its control characters spelled out. Stored names depend on this spelling.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}
