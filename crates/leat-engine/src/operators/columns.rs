//! Some of a stream's columns, with the codec that turns them into bytes.

use arrow::array::{Array, ArrayRef, Int64Array};
use leat_core::{Batch, Result, time};
use leat_state::codec::{Codec, Order, Rows};

use crate::graph::{SortKey, Stream};

#[derive(Clone)]
pub(crate) struct Columns {
    pub indices: Vec<usize>,
    pub codec: Codec,
}

impl Columns {
    /// Columns whose bytes are equal exactly when their values are.
    pub fn key(stream: &Stream, indices: &[usize]) -> Self {
        Self::new(stream, indices.iter().map(|&index| (index, Order::ASCENDING)))
    }

    /// Columns that are only stored.
    pub fn plain(stream: &Stream, indices: &[usize]) -> Self {
        Self::new(stream, indices.iter().map(|&index| (index, Order::Plain)))
    }

    /// All columns, to be stored.
    pub fn whole(stream: &Stream) -> Self {
        Self::new(stream, (0..stream.schema.fields().len()).map(|index| (index, Order::Plain)))
    }

    /// Columns whose bytes sort in the given order.
    pub fn sorted(stream: &Stream, keys: &[SortKey]) -> Self {
        let order = |key: &SortKey| Order::Sorted { descending: key.descending, nulls_first: key.nulls_first };
        Self::new(stream, keys.iter().map(|key| (key.column, order(key))))
    }

    fn new(stream: &Stream, columns: impl Iterator<Item = (usize, Order)> + Clone) -> Self {
        let codec =
            Codec::new(columns.clone().map(|(index, order)| (stream.schema.field(index).data_type().clone(), order)));
        Self { indices: columns.map(|(index, _)| index).collect(), codec }
    }

    pub fn encode(&self, batch: &Batch) -> Result<Rows> {
        self.codec.encode(&batch.columns(&self.indices), batch.len())
    }

    pub fn decode(&self, rows: Rows) -> Result<Vec<ArrayRef>> {
        self.codec.decode(rows)
    }
}

/// When each row falls due: at its time in a column or, lacking one, at the end of input.
pub(crate) struct Deadlines(Option<Int64Array>);

impl Deadlines {
    pub fn of(batch: &Batch, column: Option<usize>) -> Result<Self> {
        Ok(Self(column.map(|column| time::millis(batch.rows.column(column))).transpose()?))
    }

    pub fn is_known(&self, row: usize) -> bool {
        self.0.as_ref().is_some_and(|times| times.is_valid(row))
    }

    #[inline]
    pub fn get(&self, row: usize) -> i64 {
        self.0.as_ref().filter(|times| times.is_valid(row)).map_or(time::AT_END, |times| times.value(row))
    }
}
