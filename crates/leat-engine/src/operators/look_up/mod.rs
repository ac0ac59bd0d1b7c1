//! Looks stream rows up in side inputs: in their present rows, or in the versions of a time.

mod as_of;
mod table;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use leat_core::{Batch, Result};
use leat_state::codec::Rows;

pub(super) use as_of::AsOf;
pub(super) use table::Table;

use super::Columns;
use super::join::{self, Output};
use crate::graph::{Join, JoinKind, Stream};

/// The side rows that were found for a batch, each with all its columns.
#[derive(Default)]
pub(crate) struct Found {
    /// The stream row that each was found for.
    rows: Vec<u32>,
    values: Rows,
}

impl Found {
    pub fn into_values(self) -> Rows {
        self.values
    }

    fn push(&mut self, row: usize, value: &[u8]) {
        self.rows.push(row as u32);
        self.values.push(value);
    }
}

/// Turns a batch, and what was found for it, into the output.
pub(crate) struct Matcher {
    keys: Columns,
    /// The keys in which NULL finds nothing.
    strict_keys: Vec<usize>,
    side_row: Columns,
    kept: [Vec<usize>; 2],
    keeps_unmatched: bool,
    output: Output,
}

impl Matcher {
    pub fn new(spec: &Join, inputs: [&Stream; 2], output: &Stream) -> Self {
        let (output, kept) = Output::new(spec, inputs, output);
        Self {
            keys: Columns::key(inputs[0], &spec.sides[0].keys),
            strict_keys: join::strict_columns(spec, 0),
            side_row: Columns::whole(inputs[1]),
            kept,
            keeps_unmatched: spec.kind == JoinKind::Left,
            output,
        }
    }

    /// Each row's key, and the rows that can find something.
    pub fn keys(&self, batch: &Batch) -> Result<(Rows, Vec<usize>)> {
        let present = join::without_nulls(batch, &self.strict_keys);
        let rows = (0..batch.len()).filter(|&row| present.as_ref().is_none_or(|present| present.is_valid(row)));
        Ok((self.keys.encode(batch)?, rows.collect()))
    }

    /// The output, in the order of the batch, and with what is known of its rows' origins.
    pub fn finish(&self, batch: &Batch, found: Found) -> Result<Batch> {
        let pick = |columns: &[ArrayRef], side: usize, rows: &UInt32Array| -> Result<Vec<ArrayRef>> {
            self.kept[side].iter().map(|&column| Ok(take(&columns[column], rows, None)?)).collect()
        };
        let (count, side) = (found.rows.len(), self.side_row.decode(found.values)?);
        let mut pairs: Vec<(u32, Option<u32>)> = found.rows.iter().copied().zip((0..).map(Some)).collect();
        if self.output.has_condition() && count > 0 {
            let own = pick(batch.rows.columns(), 0, &found.rows.into())?;
            let passes =
                self.output.test(&[own, self.kept[1].iter().map(|&column| side[column].clone()).collect()], count)?;
            pairs.retain(|&(_, pair)| {
                passes.as_ref().zip(pair).is_none_or(|(passes, pair)| passes.value(pair as usize))
            });
        }
        if self.keeps_unmatched {
            let mut is_matched = vec![false; batch.len()];
            pairs.iter().for_each(|&(row, _)| is_matched[row as usize] = true);
            pairs.extend((0..batch.len()).filter(|&row| !is_matched[row]).map(|row| (row as u32, None)));
        }
        pairs.sort_by_key(|&(row, _)| row);
        let is_one_each = pairs.len() == batch.len() && pairs.iter().zip(0..).all(|(&(row, _), place)| row == place);
        let own = if is_one_each { batch.clone() } else { batch.take(&pairs.iter().map(|&(row, _)| row).collect())? };
        let columns = [own.columns(&self.kept[0]), pick(&side, 1, &pairs.iter().map(|&(_, pair)| pair).collect())?];
        Ok(Batch { rows: self.output.pairs(&columns, own.len())?.rows, ..own })
    }
}
