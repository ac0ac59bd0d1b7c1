//! The work on one claim: decode, move the watermark, run the tail, deliver.

use std::sync::Arc;

use arrow::array::{Array, TimestampMillisecondArray};
use arrow::compute::is_not_null;
use arrow::datatypes::{DataType, Field, Schema};
use leat_core::time::{self, END};
use leat_core::types::UTC;
use leat_core::{Batch, Chunk, Decoded, Error, Reject, RejectKind, Result};

use super::{Claim, Reader};
use crate::graph::{NodeId, SourceTime};
use crate::operators::around_bad_rows;
use crate::operators::stateless::project;
use crate::worker::tail::{Deliver, Delivery, Tail};

const HOUR: i64 = 3_600_000;
/// A time this far ahead of the clock does not move the watermark.
const MAX_AHEAD: i64 = HOUR;
/// A timestamp without a zone may be a local time, and those are up to this far ahead of UTC.
const MAX_ZONE_OFFSET: i64 = 14 * HOUR;
/// Beyond this many deliveries, a thread waits for its turn rather than hold more.
const MAX_HELD: usize = 16;

/// Holds a ticket. Dropping it lets the next ticket through.
pub(crate) struct Turn<'r, 'a> {
    reader: &'r Reader<'a>,
    ticket: u64,
    claim: Claim,
    chunk: Option<Box<dyn Chunk>>,
    /// The time of the claim.
    stamp: i64,
}

impl<'r, 'a> Turn<'r, 'a> {
    pub(super) fn new(
        reader: &'r Reader<'a>,
        ticket: u64,
        claim: Claim,
        chunk: Option<Box<dyn Chunk>>,
        stamp: i64,
    ) -> Self {
        Self { reader, ticket, claim, chunk, stamp }
    }

    /// Returns the reader's watermark after these rows. When it returns, with an error too, all
    /// earlier tickets are done, and no later one has delivered anything.
    pub(in crate::worker) fn read(&mut self, tail: &Tail<'a>, head: NodeId, deliver: Deliver<'a, '_>) -> Result<i64> {
        let (reader, ticket) = (self.reader, self.ticket);
        let mut held = Vec::new();
        let mut release = |held: &mut Vec<Delivery<'a>>| {
            reader.turnstiles[1].wait(ticket);
            held.drain(..).try_for_each(&mut *deliver)
        };
        let result = self.timed_rows(&mut held).and_then(|(batches, before, after)| {
            for batch in batches {
                tail.push(head, &batch, before, &mut |delivery| {
                    held.push(delivery);
                    if held.len() > MAX_HELD { release(&mut held) } else { Ok(()) }
                })?;
            }
            Ok(after)
        });
        reader.turnstiles[0].pass(ticket);
        release(&mut held).and(result)
    }

    /// The claim's rows, and the reader's watermark before and after them.
    fn timed_rows(&mut self, held: &mut Vec<Delivery<'a>>) -> Result<(Vec<Batch>, i64, i64)> {
        let (reader, mut rejects) = (self.reader, Vec::new());
        let mut batches =
            self.chunk.take().map(|chunk| self.decode(chunk, &mut rejects)).transpose()?.unwrap_or_default();
        held.extend((!rejects.is_empty()).then_some(Delivery::Rejects(rejects)));
        reader.turnstiles[0].wait(self.ticket);
        let before = reader.schedule.lock().watermark();
        match self.claim {
            Claim::Rows(split) => self.move_watermark(split, &mut batches)?,
            Claim::Quiet(split, peers) => reader.schedule.lock().adopt(split, peers),
            Claim::Ended(split) => reader.schedule.lock().end(split),
            Claim::Drain => reader.schedule.lock().raise(END),
            Claim::Tick => {}
        }
        let after = reader.schedule.lock().settle(self.stamp);
        reader.turnstiles[0].pass(self.ticket);
        Ok((batches, before, after))
    }

    fn decode(&self, chunk: Box<dyn Chunk>, rejects: &mut Vec<Reject>) -> Result<Vec<Batch>> {
        let (read, decoded) = (self.reader.read, chunk.decode()?);
        let Decoded { batches, rejects: undecodable } = decoded;
        self.reader.tally.read(&read.table, undecodable.len() + batches.iter().map(Batch::len).sum::<usize>());
        *rejects = undecodable;
        let mut rows = Vec::new();
        for mut batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            if read.stamps_rows {
                batch = stamped(&batch, self.stamp)?;
            }
            let computed = match &read.computed {
                Some((columns, schema)) => {
                    around_bad_rows(&batch, &|rows| project(columns, schema, rows), Some(rejects))?
                }
                None => vec![batch],
            };
            for batch in computed {
                rows.push(self.with_times(batch, rejects)?);
            }
        }
        match rejects.iter().min_by_key(|reject| reject.place.as_ref().map(|place| place.line)) {
            Some(first) if !read.keeps_bad_rows => Err(Error::data(first)),
            _ => Ok(rows),
        }
    }

    /// The rows that have an event time, if they need one.
    fn with_times(&self, batch: Batch, rejects: &mut Vec<Reject>) -> Result<Batch> {
        let Some(SourceTime::Event { column, .. }) = self.reader.read.time else { return Ok(batch) };
        let (times, name) = (batch.rows.column(column), self.reader.output.schema.field(column).name());
        if times.null_count() == 0 {
            return Ok(batch);
        }
        for row in (0..batch.len()).filter(|&row| times.is_null(row)) {
            rejects.push(batch.reject(
                row,
                RejectKind::Uncomputable,
                format!("{name} is NULL, so the row has no event time"),
            )?);
        }
        batch.filter(&is_not_null(times)?)
    }

    /// Moves the split's watermark past the rows. If some are behind it, each gets the watermark that it met.
    fn move_watermark(&self, split: usize, batches: &mut [Batch]) -> Result<()> {
        let Some(SourceTime::Event { column, delay, .. }) = self.reader.read.time else { return Ok(()) };
        let is_local = matches!(self.reader.output.schema.field(column).data_type(), DataType::Timestamp(_, None));
        // A test's clock may be far behind its rows.
        let limit = self.stamp.max(time::now()) + MAX_AHEAD + if is_local { MAX_ZONE_OFFSET } else { 0 };
        let next = |watermark: i64, time: i64| {
            if time > limit { watermark } else { watermark.max(time.saturating_sub(delay)) }
        };
        let mut watermark = self.reader.schedule.lock().split_watermark(split);
        let start = watermark;
        for batch in batches {
            let times = time::millis(batch.rows.column(column))?;
            let (first, mut any_behind, mut ahead) = (watermark, false, 0);
            for &time in times.values() {
                (any_behind, ahead) = (any_behind | (time < watermark), ahead + usize::from(time > limit));
                watermark = next(watermark, time);
            }
            if any_behind {
                let met = times
                    .values()
                    .iter()
                    .scan(first, |watermark, &time| Some(std::mem::replace(watermark, next(*watermark, time))));
                batch.watermarks = Some(met.collect());
            }
            if ahead > 0
                && let Some(row) = times.values().iter().position(|&time| time > limit)
            {
                let outlier =
                    batch.reject(row, RejectKind::Late, format!("its time is {}", time::display(times.value(row))))?;
                self.reader.tally.ahead_of_clock(ahead, outlier.to_string());
            }
        }
        if watermark > start {
            self.reader.schedule.lock().advance(split, watermark);
        }
        Ok(())
    }
}

fn stamped(batch: &Batch, stamp: i64) -> Result<Batch> {
    let stamps = TimestampMillisecondArray::from_value(stamp, batch.len()).with_timezone(UTC);
    let mut fields = batch.rows.schema_ref().fields().to_vec();
    fields.push(Arc::new(Field::new("proctime", stamps.data_type().clone(), true)));
    batch.with_columns(Arc::new(Schema::new(fields)), [batch.rows.columns(), &[Arc::new(stamps)]].concat())
}

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        self.reader.turnstiles.iter().for_each(|turnstile| turnstile.pass(self.ticket));
    }
}
