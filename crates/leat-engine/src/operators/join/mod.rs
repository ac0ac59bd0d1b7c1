//! Joins. Each side's rows are kept by key, and a new row looks for partners among the other side's.

mod output;
mod side;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use leat_core::time::{self, AT_END, END};
use leat_core::{Batch, Result};
use leat_state::codec::Rows;
use leat_state::tables::{Expiry, Position, Tables, ValueTable};

use super::{Keyed, Needs, Out};
use crate::graph::{Join, Stream};
pub(super) use output::Output;
use output::Singles;
use side::Side;

pub(super) struct Joiner {
    sides: [Side; 2],
    emits_pairs: bool,
    output: Output,
}

/// Whether the other side's watermark frees this side's rows.
pub(super) fn expires(spec: &Join, side: usize, inputs: [&Stream; 2]) -> bool {
    let other_is_timed = spec.sides[1 - side].time.is_some_and(|time| inputs[1 - side].lead(time).is_some());
    inputs.iter().all(|input| input.append_only) && spec.sides[side].latest.is_some() && other_is_timed
}

pub(super) fn needs(spec: &Join, side: usize, inputs: [&Stream; 2]) -> Needs {
    let (keys, time) = (spec.sides[side].keys.clone(), spec.sides[side].time);
    Needs { keys, time, takes_late_rows: !expires(spec, 1 - side, inputs), ..Needs::default() }
}

/// The columns of a side in which a NULL leaves a row without partners.
pub(super) fn strict_columns(spec: &Join, side: usize) -> Vec<usize> {
    let side = &spec.sides[side];
    let keys = side.keys.iter().zip(&spec.nulls_match).filter(|(_, nulls_match)| !**nulls_match).map(|(key, _)| key);
    keys.chain(&side.time).chain(&side.earliest).chain(&side.latest).copied().collect()
}

/// Which rows have no NULL in `columns`; `None` if all.
pub(super) fn without_nulls(batch: &Batch, columns: &[usize]) -> Option<NullBuffer> {
    let nulls = |column: usize| batch.rows.column(column).logical_nulls();
    columns.iter().fold(None, |all, &column| NullBuffer::union(all.as_ref(), nulls(column).as_ref()))
}

/// A batch that is looking for partners.
struct Probe {
    port: usize,
    batch: Batch,
    /// Its columns that the output or the condition needs.
    columns: Vec<ArrayRef>,
    /// How many partners each row has found.
    partners: Vec<i64>,
}

/// Pairs of a new row and a kept one, which have equal keys and times in range.
#[derive(Default)]
struct Candidates {
    rows: Vec<u32>,
    places: Vec<Position>,
    copies: Vec<i64>,
    others: Rows,
}

impl Joiner {
    pub fn new(spec: &Join, inputs: [&Stream; 2], output: &Stream, expiry: &dyn Fn() -> Option<Expiry>) -> Self {
        let (layout, kept) = Output::new(spec, inputs, output);
        let sides = [0, 1].map(|side| Side::new(spec, side, inputs, &kept[side], output.append_only, expiry()));
        Self { sides, emits_pairs: spec.kind.emits_pairs(), output: layout }
    }

    /// Tests the candidates, emits the pairs, and tells the kept rows of their new or lost partners.
    fn settle(&mut self, probe: &mut Probe, candidates: &mut Candidates, out: Out<'_>) -> Result<()> {
        let len = candidates.rows.len();
        if len == 0 {
            return Ok(());
        }
        let (port, rows) = (probe.port, UInt32Array::from(std::mem::take(&mut candidates.rows)));
        let own = probe.columns.iter().map(|column| take(column, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        let other = self.sides[1 - port].kept.decode(candidates.others.take())?;
        let columns = if port == 0 { [own, other] } else { [other, own] };
        let passes = self.output.test(&columns, len)?;
        let (mut weights, mut changed) = (Vec::with_capacity(len), Singles::default());
        for (pair, (&row, &copies)) in rows.values().iter().zip(&candidates.copies).enumerate() {
            let weight = probe.batch.weight(row as usize);
            weights.push(weight * copies);
            if passes.as_ref().is_none_or(|passes: &BooleanArray| passes.value(pair)) {
                probe.partners[row as usize] += copies;
                self.sides[1 - port].add_partner(candidates.places[pair], weight, &mut changed);
            }
        }
        candidates.places.clear();
        candidates.copies.clear();
        if self.emits_pairs {
            let pairs = self.output.pairs(&columns, len)?.weighted(weights);
            out(passes.map_or(Ok(pairs.clone()), |passes| pairs.filter(&passes))?)?;
        }
        self.output.emit_singles(1 - port, &self.sides[1 - port].kept, changed, out)
    }
}

impl Keyed for Joiner {
    fn process(&mut self, port: usize, batch: Batch, watermarks: &[i64], out: Out<'_>) -> Result<()> {
        let side = &self.sides[port];
        let millis = |column: Option<usize>| column.map(|column| time::millis(batch.rows.column(column))).transpose();
        let (times, earliest, latest) =
            (millis(side.spec.time)?, millis(side.spec.earliest)?, millis(side.spec.latest)?);
        let value = |column: &Option<Int64Array>, row: usize| column.as_ref().map(|column| column.value(row));
        let (keys, matchable) = (side.keys.encode(&batch)?, without_nulls(&batch, &side.strict));
        let can_match = |row: usize| matchable.as_ref().is_none_or(|matchable| matchable.is_valid(row));

        let mut probe = Probe {
            port,
            columns: batch.columns(&side.kept.indices),
            partners: vec![0; batch.len()],
            batch: batch.clone(),
        };
        let mut candidates = Candidates::default();
        for row in (0..batch.len()).filter(|&row| can_match(row)) {
            let Some(mut cursor) = self.sides[1 - port].seek(keys.get(row), value(&earliest, row))? else { continue };
            while let Some((place, copies, other)) = self.sides[1 - port].next(&mut cursor, value(&latest, row))? {
                candidates.others.push(other);
                candidates.rows.push(row as u32);
                candidates.places.push(place);
                candidates.copies.push(copies);
                if candidates.others.is_full() {
                    self.settle(&mut probe, &mut candidates, out)?;
                    self.sides[1 - port].shed(&cursor);
                }
            }
        }
        self.settle(&mut probe, &mut candidates, out)?;

        // Once the other input has ended, no row need be kept for it.
        let (side, watermark) = (&mut self.sides[port], watermarks[1 - port]);
        if watermark == END && !side.emits_alone() {
            return Ok(());
        }
        let (rows, first, mut singles) = (side.kept.encode(&batch)?, side.arrivals(batch.len())?, Singles::default());
        for (row, &partners) in probe.partners.iter().enumerate() {
            let expiry = value(&latest, row).filter(|_| side.expires).unwrap_or(AT_END);
            let waits = can_match(row) && expiry >= watermark;
            if side.shows(partners > 0) && !(side.defers && partners == 0 && waits) {
                singles.push(rows.get(row), batch.weight(row), partners > 0);
            }
            if waits {
                let arrival = side::Arrival {
                    number: first + row as u64,
                    time: value(&times, row),
                    weight: batch.weight(row),
                    partners,
                };
                side.keep(keys.get(row), rows.get(row), &arrival, expiry)?;
            }
        }
        side.seal()?;
        self.output.emit_singles(port, &side.kept, singles, out)
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let mut more = false;
        for (port, side) in self.sides.iter_mut().enumerate() {
            let mut unmatched = Singles::default();
            more |= side.pass(watermarks[1 - port], &mut unmatched)?;
            self.output.emit_singles(port, &side.kept, unmatched, out)?;
        }
        Ok(more)
    }

    fn expire(&mut self, now: i64, _: Out<'_>) -> Result<bool> {
        Ok(self.sides[0].expire(now)? | self.sides[1].expire(now)?)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        Ok(self.sides[0].timers.earliest()?.into_iter().chain(self.sides[1].timers.earliest()?).min())
    }
}

impl Tables for Joiner {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.sides.iter_mut().for_each(|side| side.tables(all));
    }
}
