//! The sending end of a shuffle: sets late rows aside, combines, and deals the rest out by key group.

use std::ops::Range;

use arrow::array::{Array, BooleanArray, UInt32Array};
use leat_core::{Batch, Reject, RejectKind, Result, time};
use leat_state::codec::{KEY_GROUPS, key_group};

use super::layout::TaskId;
use super::tail::{Deliver, Delivery};
use crate::graph::{Stream, Windows};
use crate::operators::{Columns, Combiner, Needs, Payload};

pub(super) struct Edge {
    tasks: Range<TaskId>,
    port: usize,
    keys: Columns,
    gate: Option<Gate>,
    combiner: Option<Combiner>,
    keeps_origins: bool,
}

/// Judges lateness by the sender's watermark, which is never behind the receiver's. For a reader
/// that is the watermark of the row's own split, so the verdict does not depend on timing.
struct Gate {
    column: usize,
    lead: i64,
    windows: Option<Windows>,
}

impl Edge {
    pub fn new(needs: Needs, input: &Stream, tasks: Range<TaskId>, port: usize) -> Self {
        let judged = needs.time.filter(|_| !needs.takes_late_rows);
        let gate = judged.and_then(|column| Some(Gate { column, lead: input.lead(column)?, windows: needs.windows }));
        Self {
            tasks,
            port,
            keys: Columns::key(input, &needs.keys),
            gate,
            combiner: needs.combiner,
            keeps_origins: needs.keeps_origins,
        }
    }

    pub fn send<'a>(&self, mut batch: Batch, watermark: i64, deliver: Deliver<'a, '_>) -> Result<()> {
        if let Some(gate) = &self.gate
            && let Some((on_time, rejects)) = gate.judge(&batch, watermark)?
        {
            deliver(Delivery::Rejects(rejects))?;
            batch = batch.filter(&on_time)?;
        }
        (batch.origins, batch.watermarks) = (batch.origins.filter(|_| self.keeps_origins), None);
        let task_of = |key: &[u8]| task_of(key, self.tasks.len());
        let combined = self.combiner.as_ref().map(|combiner| combiner.combine(&batch, self.tasks.len(), task_of));
        let payloads: Vec<Payload> = match combined.transpose()?.flatten() {
            Some(partials) => partials.into_iter().map(Payload::Partials).collect(),
            None if self.tasks.len() == 1 => vec![Payload::Rows(batch)],
            None => {
                let targets: Vec<usize> = self.keys.encode(&batch)?.iter().map(task_of).collect();
                deal(&batch, &targets, self.tasks.len())?
            }
        };
        let parcels = self.tasks.clone().zip(payloads).filter(|(_, payload)| payload.len() > 0).collect();
        deliver(Delivery::Parcels { port: self.port, parcels })
    }
}

/// The place, among `tasks`, of the task that owns a key.
#[inline]
pub(super) fn task_of(key: &[u8], tasks: usize) -> usize {
    key_group(key) * tasks / KEY_GROUPS
}

/// The rows for each task, in their order.
fn deal(batch: &Batch, targets: &[usize], tasks: usize) -> Result<Vec<Payload>> {
    let mut counts = vec![0; tasks];
    targets.iter().for_each(|&target| counts[target] += 1);
    let starts: Vec<usize> =
        counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    let sorted = if counts.contains(&batch.len()) {
        batch.clone()
    } else {
        let (mut cursors, mut order) = (starts.clone(), vec![0; targets.len()]);
        for (row, &target) in targets.iter().enumerate() {
            order[cursors[target]] = row as u32;
            cursors[target] += 1;
        }
        batch.take(&UInt32Array::from(order))?
    };
    Ok(starts.into_iter().zip(counts).map(|(start, count)| Payload::Rows(sorted.slice(start, count))).collect())
}

impl Gate {
    /// If any row is late: which rows are not, and the rejects.
    fn judge(&self, batch: &Batch, watermark: i64) -> Result<Option<(BooleanArray, Vec<Reject>)>> {
        let times = time::millis(batch.rows.column(self.column))?;
        let watermark_at = |row: usize| batch.watermarks.as_ref().map_or(watermark, |watermarks| watermarks[row]);
        let (mut on_time, mut rejects) = (Vec::new(), Vec::new());
        for (row, &time) in times.values().iter().enumerate() {
            let passed = time::shift(watermark_at(row), self.lead);
            if time >= passed || times.is_null(row) {
                continue;
            }
            let name = batch.rows.schema_ref().field(self.column).name();
            let subject = match self.windows.map(|windows| windows.containing(time).next()) {
                None => format!("{name} is {}", time::display(time)),
                Some(Some((_, end))) if end <= passed => format!("its first window ends at {}", time::display(end)),
                Some(_) => continue,
            };
            let reason = format!("late: {subject}, and the watermark was already {}", time::display(watermark_at(row)));
            rejects.push(batch.reject(row, RejectKind::Late, reason)?);
            on_time.resize(batch.len(), true);
            on_time[row] = false;
        }
        Ok((!rejects.is_empty()).then(|| (on_time.into(), rejects)))
    }
}
