//! Minimum and maximum. A maximum is the least value in the reverse order.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use leat_core::Result;
use leat_state::codec::{Codec, Order, Rows, compare};

use super::super::cell::{Blob, Layout, Number};
use super::{Accumulator, Argument, Events, ValueCodec, values_as};

pub(super) fn fits_a_word(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || matches!(data_type, DataType::Timestamp(..))
}

/// For values that are 64-bit integers underneath.
pub(super) struct LeastWord {
    /// The best value's distance from the worst that there can be, so that 0 is where to start.
    best: Number<u64>,
    count: Number<i64>,
    flip: u64,
    output: DataType,
}

impl LeastWord {
    pub fn new(data_type: &DataType, reversed: bool, layout: &mut Layout) -> Self {
        let flip = if reversed { i64::MIN } else { i64::MAX } as u64;
        Self { best: layout.number(), count: layout.number(), flip, output: data_type.clone() }
    }

    #[inline]
    fn offer(&self, cell: &mut [u8], candidate: u64, count: i64) {
        self.best.set(cell, self.best.get(cell).max(candidate));
        self.count.add(cell, count);
    }
}

impl Accumulator for LeastWord {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        Ok(Argument { integers: values_as::<Int64Type>(column)?, ..Argument::default() })
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, row, _| self.offer(cell, argument.integers[row] as u64 ^ self.flip, 1));
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        self.offer(cell, self.best.get(later), self.count.get(later));
        Ok(())
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        let result = |cell| (self.count.get(cell) > 0).then(|| (self.best.get(cell) ^ self.flip) as i64);
        let values: ArrayRef = Arc::new(cells.iter().map(result).collect::<Int64Array>());
        Ok(cast(&values, &self.output)?)
    }
}

/// For any value, by its sorted encoding.
pub(in super::super) struct LeastBytes {
    pub least: Blob,
    values: ValueCodec,
}

impl LeastBytes {
    pub fn new(data_type: &DataType, descending: bool, layout: &mut Layout) -> Result<Self> {
        Ok(Self {
            least: layout.blob(),
            values: ValueCodec::new(data_type, Order::Sorted { descending, nulls_first: true })?,
        })
    }

    pub fn codec(&self) -> &Codec {
        &self.values.codec
    }

    #[inline]
    fn offer(&self, cell: &mut Vec<u8>, candidate: &[u8]) {
        let least = self.least.get(cell);
        if !candidate.is_empty() && (least.is_empty() || compare(candidate, least).is_lt()) {
            self.least.set(cell, candidate);
        }
    }
}

impl Accumulator for LeastBytes {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        Argument::encoded(self.codec(), column)
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, row, _| self.offer(cell, argument.encoded.get(row)));
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        self.offer(cell, self.least.get(later));
        Ok(())
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        self.values.decode(cells.iter().map(|cell| Some(self.least.get(cell)).filter(|least| !least.is_empty())))
    }
}
