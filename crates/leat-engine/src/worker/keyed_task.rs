//! One stateful operator's share of the key groups.

use leat_core::time::{self, END, START};
use leat_core::{BATCH_ROWS, Batch, Result};
use leat_protocol::Progress;
use leat_state::codec::Rows;
use leat_state::tables::{Backing, Flush, Tables};

use super::{TaskReport, TaskState};
use crate::graph::{Graph, NodeId, Operator};
use crate::operators::{self, Found, Keyed, KeyedStore, Out, Payload};

pub(super) struct KeyedTask {
    /// Absent until the worker has a copy of it, and once it has finished, unless it is a side table.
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
    pub fn new(graph: &Graph, node: NodeId) -> Result<Self> {
        let lead = |port| {
            let column = operators::needs(graph, node, port)?.and_then(|needs| needs.time);
            Ok(column.map_or(Some(0), |column| graph.input(node, port).lead(column)).map_or(Lead::Untimed, Lead::By))
        };
        let leads: Vec<Lead> = (0..graph.nodes()[node].senders().len()).map(lead).collect::<Result<_>>()?;
        Ok(Self {
            state: None,
            is_side_table: matches!(graph.nodes()[node].operator, Operator::SideTable(_)),
            inputs: vec![START; leads.len()],
            leads,
            watermark: START,
        })
    }

    /// Gives it a new operator, with the state that `choose` takes from, or puts in place of, the old. Returns what is left.
    pub fn replace(
        &mut self,
        mut operator: Box<dyn Keyed>,
        choose: impl FnOnce(&mut Option<TaskState>) -> Option<TaskState>,
    ) -> Option<TaskState> {
        let mut old = self.state.take().map(|(mut operator, backing)| TaskState::take_from(&mut *operator, backing));
        self.state = choose(&mut old).map(|TaskState { tables, backing }| {
            let mut places = Vec::new();
            operator.tables(&mut places);
            places.into_iter().zip(tables).for_each(|(place, table)| *place = table);
            (operator, backing)
        });
        old
    }

    /// Begins to run, having sent `watermark` on.
    pub fn start(&mut self, watermark: i64) {
        self.inputs.fill(START);
        self.watermark = watermark;
        if watermark == END {
            self.finish();
        }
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
        let Some((table, backing)) = &mut self.state else {
            unreachable!("no row is taken before the side tables are there")
        };
        table.look_up(keys, rows, found)?;
        backing.measure(&mut **table);
        Ok(())
    }

    /// Emits what it holds back, and ends the epoch.
    pub fn cut(&mut self, commits: bool, flush: Flush, out: Out<'_>) -> Result<TaskReport> {
        // Looking at the timers may read from disk, so it comes before the tables spill.
        let progress = Progress { watermark: self.watermark, waiting_for: self.waiting_for()?, ..Progress::default() };
        let Some((operator, backing)) = &mut self.state else {
            return Ok(TaskReport { progress, ..TaskReport::default() });
        };
        operator.flush(out)?;
        let (state_bytes, changes) = (backing.size(), backing.cut(&mut **operator, commits, flush));
        Ok(TaskReport {
            progress: Progress { state_bytes, ..progress },
            changes,
            layers: Some(backing.layers().clone()),
        })
    }

    /// Marks the task finished, and drops the state that nothing will read again.
    fn finish(&mut self) {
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
    fn waiting_for(&mut self) -> Result<Option<String>> {
        let deadline = self.state.as_mut().map(|(operator, _)| operator.next_deadline()).transpose()?.flatten();
        Ok(deadline.map(|deadline| match deadline {
            time::AT_END => "the end of input".to_owned(),
            _ => format!("a watermark past {}", time::display(deadline)),
        }))
    }
}
