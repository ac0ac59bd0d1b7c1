//! What a graph comes to in a run's records: its shape, the plans of its sources, and its tasks.

use std::collections::BTreeSet;

use leat_core::time::END;
use leat_core::{Context, Error, Result, Split};
use leat_protocol::{JobShape, Run, TaskKind, View};
use xxhash_rust::xxh3::Xxh3;

use crate::graph::{Graph, NodeId, Operator, Read};
use crate::worker::{Layout, Plans, deal};

/// For each source, by its node.
pub(super) type Found = std::collections::BTreeMap<NodeId, Vec<Split>>;

pub(super) fn reads(graph: &Graph) -> impl Iterator<Item = (NodeId, &Read)> {
    let nodes = graph.nodes().iter().enumerate();
    nodes.filter_map(|(id, node)| if let Operator::Read(read) = &node.operator { Some((id, read)) } else { None })
}

pub(super) fn discover(graph: &Graph) -> Result<Found> {
    reads(graph).map(|(node, read)| Ok((node, read.source.discover()?))).collect()
}

/// The part of a job's shape that its graph decides.
pub(super) fn shape(graph: &Graph) -> Result<JobShape> {
    let (nodes, layout) = (graph.nodes(), Layout::new(graph, 1, &Plans::new())?);
    let states: BTreeSet<_> = layout.stages.iter().map(|stage| nodes[stage.head].name.clone()).collect();
    let parts = nodes.iter().flat_map(|node| [node.name.clone(), node.detail.clone(), format!("{:?}", node.inputs)]);
    let fingerprint = digest(parts.chain(graph.state_ttl.map(|time| time.as_millis().to_string())));
    let has_side_tables = nodes.iter().any(|node| matches!(node.operator, Operator::SideTable(_)));
    let types = graph.stored_types.as_ref().map(|types| types.descriptions.clone()).unwrap_or_default();
    Ok(JobShape { fingerprint, states, types, has_side_tables, ..JobShape::default() })
}

pub(super) fn input_version(found: &Found) -> String {
    digest(found.values().flatten().flat_map(|split| [&split.id, &split.version]))
}

pub(super) fn output_version(graph: &Graph, run: &str) -> Result<String> {
    Ok(digest(graph.sinks().map(|(_, sink)| sink.output_version(run)).collect::<Result<Vec<_>>>()?))
}

/// Has each source follow the run's plan for it, and makes a plan for each that is `new` to the run, with up to `readers` tasks.
/// The splits of a source that is given a range are `found` again.
pub(super) fn plan(
    graph: &Graph,
    stored: &Plans,
    is_new: impl Fn(&str) -> bool,
    readers: usize,
    found: &mut Found,
) -> Result<Plans> {
    let (mut plans, is_side) = (Plans::new(), graph.side_nodes());
    for (node, read) in reads(graph) {
        let name = &graph.nodes()[node].name;
        let stored = (!is_new(name)).then(|| stored.get(name).cloned().unwrap_or_default());
        let range = read.source.resolve(stored.as_ref().and_then(|plan| plan.range.as_deref()));
        let range = range.context(|| format!("cannot read {}", read.table))?;
        if range.is_some() {
            found.insert(node, read.source.discover()?);
        }
        let plan =
            stored.unwrap_or_else(|| deal(&*read.source, &found[&node], if is_side[node] { 1 } else { readers }));
        plans.insert(name.clone(), leat_protocol::SourcePlan { range, ..plan });
    }
    Ok(plans)
}

pub(super) fn tasks(graph: &Graph, run: &Run) -> Result<Vec<TaskKind>> {
    let (layout, mut tasks) = (Layout::new(graph, run.parallelism, &run.sources)?, Vec::new());
    for (number, stage) in layout.stages.iter().enumerate() {
        let node = &graph.nodes()[stage.head];
        let inputs = (0..stage.senders.len()).flat_map(|port| graph.input(stage.head, port).schema.fields());
        let intake = (!stage.senders.is_empty())
            .then(|| digest(inputs.flat_map(|field| [field.name().clone(), field.data_type().to_string()])));
        // Readers that were dealt no split may never have one, so they are spread apart from the others.
        let is_idle = |index: usize| {
            run.sources.get(&node.name).is_some_and(|plan| !plan.dealt.values().any(|&reader| reader == index))
        };
        tasks.extend((0..stage.tasks.len()).map(|index| TaskKind {
            state: node.name.clone(),
            index,
            group: 2 * number + usize::from(is_idle(index)),
            intake: intake.clone(),
            is_side: stage.is_side,
        }));
    }
    Ok(tasks)
}

/// Refuses an upgrade that gives new input to an operator that has already ended.
pub(super) fn check_endings(graph: &Graph, layout: &Layout, view: &View) -> Result<()> {
    let has_ended = |task| view.progress(task).watermark == END;
    for stage in layout.stages.iter().filter(|stage| stage.tasks.clone().any(has_ended)) {
        if !stage.senders.iter().flatten().all(|&sender| layout.stages[sender].tasks.clone().all(has_ended)) {
            let name = &graph.nodes()[stage.head].name;
            return Err(Error::invalid(format!("{name} has ended, and cannot take new input; --new-run starts again")));
        }
    }
    Ok(())
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(part.as_ref().as_bytes());
        hasher.update(&[0xff]);
    }
    format!("{:016x}", hasher.digest())
}
