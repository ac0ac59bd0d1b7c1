//! Gathers groups, and emits them as batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use leat_core::{Batch, Result};
use leat_state::codec::{Codec, Order, Rows};

use super::calls::Calls;
use crate::graph::{Aggregate, Stream};
use crate::operators::{Columns, Out};

pub(super) struct Results {
    key_columns: Columns,
    schema: SchemaRef,
    keys: Rows,
    cells: Rows,
    /// The starts and the ends, if there are windows.
    windows: [Vec<i64>; 2],
    weights: Vec<i64>,
    /// The rows that are a group's former result, which its new one follows.
    replaced: Vec<usize>,
}

impl Results {
    pub fn new(spec: &Aggregate, input: &Stream, output: &Stream) -> Self {
        let (key_columns, schema) = (Columns::key(input, &spec.keys), output.schema.clone());
        let (keys, cells, windows, weights, replaced) = Default::default();
        Self { key_columns, schema, keys, cells, windows, weights, replaced }
    }

    pub fn is_full(&self) -> bool {
        self.cells.is_full()
    }

    pub fn push(&mut self, key: &[u8], cell: &[u8], weight: i64) {
        self.keys.push(key);
        self.cells.push(cell);
        self.weights.push(weight);
    }

    pub fn push_window(&mut self, key: &[u8], cell: &[u8], start: i64, end: i64) {
        self.push(key, cell, 1);
        self.windows[0].push(start);
        self.windows[1].push(end);
    }

    /// Replaces a group's row, unless its results turn out the same.
    pub fn push_update(&mut self, key: &[u8], before: &[u8], after: &[u8]) {
        self.replaced.push(self.keys.len());
        self.push(key, before, -1);
        self.push(key, after, 1);
    }

    pub fn emit(&mut self, calls: &Calls, out: Out<'_>) -> Result<()> {
        let len = self.keys.len();
        if len == 0 {
            return Ok(());
        }
        let results = calls.results(&self.cells.take())?;
        let changed = changed(&results, len, &std::mem::take(&mut self.replaced))?;
        let mut columns = self.key_columns.decode(self.keys.take())?;
        for times in std::mem::take(&mut self.windows).into_iter().filter(|times| !times.is_empty()) {
            let times: ArrayRef = Arc::new(Int64Array::from(times));
            let wanted = self.schema.field(columns.len()).data_type();
            let zone = if let DataType::Timestamp(_, zone) = wanted { zone.clone() } else { None };
            columns.push(cast(&cast(&times, &DataType::Timestamp(TimeUnit::Millisecond, zone))?, wanted)?);
        }
        columns.extend(results);
        let batch = Batch::new(self.schema.clone(), columns, len)?.weighted(std::mem::take(&mut self.weights));
        out(changed.map_or(Ok(batch.clone()), |changed| batch.filter(&changed))?)
    }
}

/// Marks all rows but the replacements that change nothing.
fn changed(results: &[ArrayRef], len: usize, replaced: &[usize]) -> Result<Option<BooleanArray>> {
    if replaced.is_empty() {
        return Ok(None);
    }
    let rows =
        Codec::uniform(results.iter().map(|column| column.data_type().clone()), Order::Plain).encode(results, len)?;
    let mut changed = vec![true; len];
    for &row in replaced.iter().filter(|&&row| rows.get(row) == rows.get(row + 1)) {
        changed[row..row + 2].fill(false);
    }
    Ok(Some(changed.into()))
}
