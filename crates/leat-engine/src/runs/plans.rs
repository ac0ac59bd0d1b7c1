//! Where sources start and end, which is decided once and kept in the run's record.

use std::collections::BTreeMap;

use leat_core::{Context, Result};

use crate::graph::{Graph, Operator};

/// For each source that has one, its plan, under the name of its state.
pub(super) type Plans = BTreeMap<String, String>;

/// Has each source follow its `stored` plan or make one, and returns what the run must keep.
pub(super) fn resolve(graph: &Graph, stored: &Plans) -> Result<Plans> {
    let mut plans = Plans::new();
    for node in graph.nodes() {
        if let Operator::Read(read) = &node.operator {
            let plan = read.source.resolve(stored.get(&node.name).map(String::as_str));
            plans.extend(plan.context(|| format!("cannot read {}", read.table))?.map(|plan| (node.name.clone(), plan)));
        }
    }
    Ok(plans)
}
