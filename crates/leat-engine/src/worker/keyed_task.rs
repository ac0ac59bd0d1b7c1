//! One stateful operator's share of the key groups.

use leat_core::time::{self, END, START};
use leat_core::{BATCH_ROWS, Batch, Result};
use leat_state::tables::Tables;

use crate::graph::{Graph, NodeId};
use crate::operators::{self, Keyed, Out, Payload};

/// Batches below this size are worth copying together.
const SMALL_BATCH_ROWS: usize = 256;

pub(super) struct KeyedTask {
    /// Gone once the task has finished.
    operator: Option<Box<dyn Keyed>>,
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

impl KeyedTask {
    pub fn new(graph: &Graph, node: NodeId) -> Result<Self> {
        let lead = |port| {
            let column = operators::needs(graph, node, port)?.and_then(|needs| needs.time);
            Ok(column.map_or(Some(0), |column| graph.input(node, port).lead(column)).map_or(Lead::Untimed, Lead::By))
        };
        let leads: Vec<Lead> = (0..graph.nodes()[node].inputs.len()).map(lead).collect::<Result<_>>()?;
        Ok(Self {
            operator: Some(operators::build(graph, node)?),
            inputs: vec![START; leads.len()],
            leads,
            watermark: START,
        })
    }

    /// Takes the payloads, and then the watermarks that came behind them. Returns whether work is
    /// still due; the task's own watermark moves only when none is.
    pub fn step(&mut self, payloads: Vec<(usize, Payload)>, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let Some(operator) = &mut self.operator else { return Ok(false) };
        let mut payloads = payloads.into_iter().peekable();
        while let Some((port, payload)) = payloads.next() {
            match payload {
                Payload::Partials(partials) => operator.merge(partials, out)?,
                Payload::Rows(mut batch) => {
                    let (mut rows, mut more) = (batch.len(), Vec::new());
                    let is_small = |(other, payload): &(usize, Payload)| {
                        *other == port && matches!(payload, Payload::Rows(batch) if batch.len() < SMALL_BATCH_ROWS)
                    };
                    while (batch.len() < SMALL_BATCH_ROWS && rows < BATCH_ROWS)
                        && let Some((_, Payload::Rows(next))) = payloads.next_if(is_small)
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
        self.watermark = self.inputs.iter().copied().min().unwrap_or(END).max(self.watermark);
        if self.watermark == END {
            operator.flush(out)?;
            self.finish();
        }
        Ok(false)
    }

    pub fn flush(&mut self, out: Out<'_>) -> Result<()> {
        self.operator.as_mut().map_or(Ok(()), |operator| operator.flush(out))
    }

    /// Marks the task finished, and drops its state.
    pub fn finish(&mut self) {
        (self.operator, self.watermark) = (None, END);
    }

    pub fn state(&mut self) -> Option<&mut dyn Tables> {
        self.operator.as_mut().map(|operator| &mut **operator as &mut dyn Tables)
    }

    /// What it waits for, in words.
    pub fn waiting_for(&mut self) -> Result<Option<String>> {
        let deadline = self.operator.as_mut().map(|operator| operator.next_deadline()).transpose()?.flatten();
        Ok(deadline.map(|deadline| match deadline {
            time::AT_END => "the end of input".to_owned(),
            _ => format!("a watermark past {}", time::display(deadline)),
        }))
    }
}
