//! One stateful operator's share of the key groups.

use std::sync::Arc;

use bytes::Bytes;
use leat_core::time::{self, END, START};
use leat_core::{BATCH_ROWS, Batch, Result};
use leat_state::codec::Rows;
use leat_state::disk::{Disk, Layers};
use leat_state::tables::{Backing, Flush, Tables};

use crate::graph::{Graph, NodeId, Operator};
use crate::operators::{self, Found, Keyed, KeyedStore, Out, Payload};

pub(super) struct KeyedTask {
    /// Gone once the task has finished, unless it is a side table.
    state: Option<(Box<dyn Keyed>, Backing)>,
    is_side_table: bool,
    /// For each input, the lead of the column that the operator judges time by.
    leads: Vec<Lead>,
    /// The watermarks that the operator has seen.
    inputs: Vec<i64>,
    /// The watermark that it has sent on.
    pub watermark: i64,
}

#[derive(Clone, Copy)]
enum Lead {
    By(i64),
    /// The column has no watermark, so only the end of input passes it.
    Untimed,
}

/// Copying batches together would lose their origins.
fn can_join(batch: &Batch) -> bool {
    batch.len() < BATCH_ROWS && batch.origins.is_none()
}

impl KeyedTask {
    pub fn new(graph: &Graph, node: NodeId, operator: Box<dyn Keyed>, disk: &Arc<Disk>) -> Result<Self> {
        let lead = |port| {
            let column = operators::needs(graph, node, port)?.and_then(|needs| needs.time);
            Ok(column.map_or(Some(0), |column| graph.input(node, port).lead(column)).map_or(Lead::Untimed, Lead::By))
        };
        let leads: Vec<Lead> = (0..graph.nodes()[node].senders().len()).map(lead).collect::<Result<_>>()?;
        Ok(Self {
            state: Some((operator, Backing::new(disk, false))),
            is_side_table: matches!(graph.nodes()[node].operator, Operator::SideTable(_)),
            inputs: vec![START; leads.len()],
            leads,
            watermark: START,
        })
    }

    /// Takes the payloads, and then the watermarks that came behind them, unless it is held back from
    /// firing. Returns whether work is still due; the task's own watermark moves only when none is.
    pub fn step(
        &mut self,
        payloads: Vec<(usize, Payload)>,
        watermarks: Option<&[i64]>,
        now: i64,
        out: Out<'_>,
    ) -> Result<bool> {
        let Some((operator, _)) = &mut self.state else { return Ok(false) };
        // No row may meet state that has expired.
        let mut has_due = operator.expire(now, out)?;
        while has_due && !payloads.is_empty() {
            has_due = operator.expire(now, out)?;
        }
        self.take(payloads, out)?;
        has_due |= watermarks.map_or(Ok(true), |watermarks| self.fire(watermarks, out))?;
        self.with_state(|state, backing| backing.measure(state));
        Ok(has_due)
    }

    fn take(&mut self, mut payloads: Vec<(usize, Payload)>, out: Out<'_>) -> Result<()> {
        let Some((operator, _)) = &mut self.state else { return Ok(()) };
        // Rows on different inputs have no order between them, so each input's can go together.
        payloads.sort_by_key(|(port, _)| std::cmp::Reverse(*port));
        let mut payloads = payloads.into_iter().peekable();
        while let Some((port, payload)) = payloads.next() {
            match payload {
                Payload::Partials(partials) => operator.merge(partials, out)?,
                Payload::Rows(mut batch) => {
                    let (mut rows, mut more) = (batch.len(), Vec::new());
                    let follows = |(other, payload): &(usize, Payload)| {
                        *other == port && matches!(payload, Payload::Rows(batch) if can_join(batch))
                    };
                    while (can_join(&batch) && rows < BATCH_ROWS)
                        && let Some((_, Payload::Rows(next))) = payloads.next_if(follows)
                    {
                        rows += next.len();
                        more.push(next);
                    }
                    if !more.is_empty() {
                        batch = Batch::concat(&batch, &more)?;
                    }
                    operator.process(port, batch, &self.inputs, out)?;
                }
            }
        }
        Ok(())
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let Some((operator, _)) = &mut self.state else { return Ok(false) };
        for ((input, &watermark), lead) in self.inputs.iter_mut().zip(watermarks).zip(&self.leads) {
            *input = match lead {
                Lead::By(lead) => time::shift(watermark, *lead),
                Lead::Untimed if watermark == END => END,
                Lead::Untimed => START,
            };
        }
        if operator.fire(&self.inputs, out)? {
            return Ok(true);
        }
        if operator.holds_watermark() {
            return Ok(false);
        }
        self.watermark = self.inputs.iter().copied().min().unwrap_or(END).max(self.watermark);
        if self.watermark == END {
            operator.flush(out)?;
            self.finish();
        }
        Ok(false)
    }

    pub fn look_up(&mut self, keys: &Rows, rows: &[usize], found: &mut Found) -> Result<()> {
        let Some((table, backing)) = &mut self.state else { unreachable!("a side table keeps its state") };
        table.look_up(keys, rows, found)?;
        backing.measure(&mut **table);
        Ok(())
    }

    /// Emits what it holds back, and ends the epoch. Returns its changes, and its records on disk.
    pub fn cut(&mut self, commits: bool, flush: Flush, out: Out<'_>) -> Result<(Bytes, Option<Arc<Layers>>)> {
        let Some((operator, backing)) = &mut self.state else { return Ok(Default::default()) };
        operator.flush(out)?;
        Ok((backing.cut(&mut **operator, commits, flush), Some(backing.layers().clone())))
    }

    /// Marks the task finished, and drops the state that nothing will read again.
    pub fn finish(&mut self) {
        self.watermark = END;
        if let Some((_, backing)) = self.state.take_if(|_| !self.is_side_table) {
            backing.layers().discard();
        }
    }

    pub fn store(&mut self) -> Option<&mut KeyedStore> {
        self.state.as_mut()?.0.store()
    }

    pub fn with_state<T>(&mut self, work: impl FnOnce(&mut dyn Tables, &mut Backing) -> T) -> Option<T> {
        self.state.as_mut().map(|(operator, backing)| work(&mut **operator, backing))
    }

    /// What it waits for, in words.
    pub fn waiting_for(&mut self) -> Result<Option<String>> {
        let deadline = self.state.as_mut().map(|(operator, _)| operator.next_deadline()).transpose()?.flatten();
        Ok(deadline.map(|deadline| match deadline {
            time::AT_END => "the end of input".to_owned(),
            _ => format!("a watermark past {}", time::display(deadline)),
        }))
    }
}
