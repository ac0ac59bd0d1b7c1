//! Fuses stateless steps. Values pass from one to the next as they are, and become columns again only
//! where a shuffle, a sink or SQL needs them.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;

use leat_core::Batch;
use leat_core::arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use leat_core::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimestampMillisecondType};
use leat_core::time;
use leat_engine::graph::{self, TimeColumn, Transform};

use crate::columns::TIMESTAMP;
use crate::{Record, Reject, RejectKind, Result, encoding, faults};

/// Decodes a batch, takes each value through the steps so far, and hands on what comes out.
pub(crate) type Chain<T> = Arc<dyn Fn(&Pass<'_>, &mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + Sync>;

/// Where a step is in the user's code.
#[derive(Clone, Copy)]
pub(crate) struct Step(pub &'static str, pub &'static Location<'static>);

impl Step {
    #[track_caller]
    pub fn here(kind: &'static str) -> Self {
        Self(kind, Location::caller())
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}:{}", self.0, self.1.file(), self.1.line())
    }
}

/// Where a node's output has event time.
#[derive(Clone, Copy)]
pub(crate) struct EventTime {
    pub column: usize,
    /// What to add to that column.
    pub shift: i64,
    /// See [`TimeColumn`]; none if the watermark waits for the end of input.
    pub lead: Option<i64>,
}

/// A batch on its way through a chain.
pub(crate) struct Pass<'a> {
    pub batch: &'a Batch,
    /// The row that the present value came from.
    pub row: Cell<usize>,
    /// The last step that was entered.
    pub step: Cell<Option<Step>>,
    watermark: i64,
    time: Option<(EventTime, Int64Array)>,
    rejects: RefCell<Option<&'a mut Vec<Reject>>>,
}

impl<'a> Pass<'a> {
    /// A pass that knows no time, and keeps no rejects.
    pub fn plain(batch: &'a Batch) -> Self {
        let (row, step, rejects) = Default::default();
        Self { batch, row, step, watermark: time::START, time: None, rejects }
    }

    /// Hands on each row that `decode` can make a value of, once for each unit of its weight.
    #[inline]
    pub fn each_row<T>(&self, decode: impl Fn(usize) -> Result<T>, out: &mut dyn FnMut(T) -> Result<()>) -> Result<()> {
        for row in 0..self.batch.len() {
            self.row.set(row);
            for _ in 0..self.batch.weight(row).unsigned_abs() {
                self.step.set(None);
                match decode(row) {
                    Ok(value) => out(value)?,
                    Err(error) => match self.rejects.borrow_mut().as_mut() {
                        Some(rejects) => {
                            rejects.push(self.batch.reject(row, RejectKind::Undecodable, error.to_string())?)
                        }
                        None => return Err(error),
                    },
                }
            }
        }
        Ok(())
    }

    /// The record in a column of encoded ones; `None` for a NULL.
    pub fn optional<T: Record>(&self, column: usize, row: usize) -> Result<Option<T>> {
        let column = self.batch.rows.column(column).as_binary_view();
        column.is_valid(row).then(|| encoding::read(column.value(row))).transpose()
    }

    /// The bytes in a column of encoded keys or records.
    #[inline]
    pub fn bytes(&self, column: usize, row: usize) -> &[u8] {
        self.batch.rows.column(column).as_binary_view().value(row)
    }

    /// The present value's event time, and whether that is behind the watermark.
    #[inline]
    pub fn time(&self) -> Option<(i64, bool)> {
        let (row, (EventTime { shift, lead, .. }, times)) = (self.row.get(), self.time.as_ref()?);
        let watermark = self.batch.watermarks.as_ref().map_or(self.watermark, |watermarks| watermarks[row]);
        let time = times.is_valid(row).then(|| times.value(row) + shift)?;
        Some((time, lead.is_some_and(|lead| time < time::shift(watermark, lead))))
    }
}

/// Columns, and for each of their rows the input row that it came from.
pub(crate) type Filled = (Vec<ArrayRef>, Vec<u32>);

/// A chain and the code that makes columns of its values. Event time, at each of some offsets, follows them.
pub(crate) struct Fused<F> {
    pub fill: F,
    pub time: Option<EventTime>,
    pub offsets: Vec<i64>,
    pub schema: SchemaRef,
}

impl<F: Fn(&Pass<'_>) -> Result<Filled> + Send + Sync> Transform for Fused<F> {
    fn apply(&self, batch: &Batch, watermark: i64, rejects: Option<&mut Vec<Reject>>) -> Result<Batch> {
        let times = self.time.map(|time| time::millis(batch.rows.column(time.column))).transpose()?;
        let pass = Pass { watermark, time: self.time.zip(times), rejects: RefCell::new(rejects), ..Pass::plain(batch) };
        let (mut columns, rows) = faults::guarded(|| (self.fill)(&pass)).map_err(|error| {
            let step = pass.step.get().map_or("cannot read a record".to_owned(), |step| step.to_string());
            faults::at_row(&error, step, batch, pass.row.get(), || "that a stateful step emitted".to_owned())
        })?;
        let kept = batch.rows.project(self.time.map(|time| time.column).as_slice())?;
        let mut sources = Batch { rows: kept, weights: None, ..batch.clone() };
        if !rows.iter().copied().eq(0..batch.len() as u32) {
            sources = sources.take(&UInt32Array::from(rows))?;
        }
        if let Some(EventTime { shift, .. }) = self.time {
            let times = time::millis(sources.rows.column(0))?;
            let shifted =
                |offset| times.unary::<_, TimestampMillisecondType>(|time| time.saturating_add(shift + offset));
            columns.extend(self.offsets.iter().map(|offset| Arc::new(shifted(offset)) as ArrayRef));
        }
        sources.with_columns(self.schema.clone(), columns)
    }
}

/// Columns of encoded keys or records.
pub(crate) fn binary(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, DataType::BinaryView, true)).collect()
}

pub(crate) fn time_field(name: &str) -> Field {
    Field::new(name, TIMESTAMP, true)
}

/// An append-only output.
pub(crate) fn output(fields: Vec<Field>, time: Option<EventTime>) -> graph::Stream {
    let watermark = time.and_then(|time| Some(TimeColumn { index: time.column, lead: time.lead? - time.shift }));
    let time_columns = watermark.into_iter().collect();
    graph::Stream { schema: Arc::new(Schema::new(fields)), append_only: true, unique_key: None, time_columns }
}

/// The output of encoded columns and then, if `time` is given, of event time with that lead.
pub(crate) fn timed(names: &[&str], lead: Option<Option<i64>>) -> (graph::Stream, Option<EventTime>) {
    let time = lead.map(|lead| EventTime { column: names.len(), shift: 0, lead });
    let fields = binary(names).into_iter().chain(time.map(|_| time_field("time")));
    (output(fields.collect(), time), time)
}
