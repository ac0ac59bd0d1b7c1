//! Gives a source's records their event time, where each split has its own watermark.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use leat_core::arrow::array::{ArrayRef, RecordBatch, TimestampMillisecondArray};
use leat_core::arrow::datatypes::Field;
use leat_core::time::whole_millis;
use leat_core::{Batch, Expr, Expression};
use leat_engine::graph::{Operator, SourceTime};

use super::chain::{self, Chain, EventTime, Pass, Step};
use super::{Place, Stream};
use crate::timestamp::EVENT_TIMES;
use crate::{Error, Result, Timestamp, faults};

/// The name of the column that is added to the source's.
pub(super) const COLUMN: &str = "$time";

impl<T: 'static> Stream<T> {
    /// Gives each record an event time. The watermark of each split trails the greatest so far by
    /// `delay`, and a record that is too late for a window or a join becomes a reject.
    ///
    /// It must come straight after [`Flow::read`](crate::Flow::read). What later steps make of a record has its time.
    #[track_caller]
    pub fn event_time(self, delay: Duration, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        let (step, mut draft) = (Step::here("event_time"), self.flow.draft());
        // A fork shares the chain, and would not expect the new column.
        let is_fresh = self.steps.is_empty() && self.place.time.is_none() && Arc::strong_count(&self.chain) == 1;
        let idle_timeout = draft.idle_timeouts.get(&self.place.node).copied();
        let node = (is_fresh && draft.is_sound()).then(|| draft.graph.node_mut(self.place.node));
        let mut event_time = None;
        if let Some(node) = node
            && let Operator::Read(read) = &mut node.operator
            && read.computed.is_none()
        {
            let fields = node.output.schema.fields().iter().map(|field| Field::clone(field));
            let (column, lead) = (fields.len(), (!self.place.is_batch).then_some(0));
            event_time = Some(EventTime { column, shift: 0, lead });
            node.output = chain::output(fields.chain([chain::time_field(COLUMN)]).collect(), event_time);
            let mut columns: Vec<Expr> = (0..column).map(|index| Arc::new(Copied(index)) as Expr).collect();
            columns.push(Arc::new(Times { step, chain: self.chain.clone(), time }));
            read.computed = Some((columns, node.output.schema.clone()));
            read.time = lead.map(|_| SourceTime::Event { column, delay: whole_millis(delay), idle_timeout });
            node.detail += &format!("; event time, {} ms behind", whole_millis(delay));
        } else {
            draft.refuse(format!("{step} must come straight after read"));
        }
        drop(draft);
        Self { place: Place { time: event_time, ..self.place }, ..self }
    }
}

struct Copied(usize);

impl Expression for Copied {
    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        Ok(rows.column(self.0).clone())
    }
}

impl Display for Copied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {}", self.0 + 1)
    }
}

struct Times<T, F> {
    step: Step,
    chain: Chain<T>,
    time: F,
}

impl<T, F: Fn(&T) -> Timestamp + Send + Sync> Expression for Times<T, F> {
    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let (batch, mut times) = (Batch::from(rows.clone()), Vec::with_capacity(rows.num_rows()));
        faults::guarded(|| {
            (self.chain)(&Pass::plain(&batch), &mut |value| {
                let Timestamp(time) = (self.time)(&value);
                times.push(time);
                if EVENT_TIMES.contains(&time) {
                    Ok(())
                } else {
                    Err(Error::data(format!("{time} ms is out of range")))
                }
            })
        })?;
        Ok(Arc::new(TimestampMillisecondArray::from(times)))
    }
}

impl<T, F> Display for Times<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.step.fmt(f)
    }
}
