//! Publishes committed receipts through their sinks.

use leat_core::{Context, Result};
use leat_state::log::Receipt;

use super::Publisher;
use crate::graph::Graph;

pub(super) struct Outbox<'a> {
    /// The job, if it is at hand.
    pub graph: Option<&'a Graph>,
    pub fallback: Publisher,
}

impl Outbox<'_> {
    pub fn publish(&self, receipts: &[Receipt]) -> Result<()> {
        for Receipt { sink: name, kind, bytes } in receipts {
            let sink =
                self.graph.and_then(|graph| graph.sinks().find(|(other, sink)| other == name && sink.kind() == kind));
            let published = sink.map_or_else(|| (self.fallback)(kind, bytes), |(_, sink)| sink.publish(bytes));
            published.context(|| format!("cannot publish to {name}"))?;
        }
        Ok(())
    }
}
