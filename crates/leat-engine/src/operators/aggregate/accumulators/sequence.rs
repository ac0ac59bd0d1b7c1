//! The functions that keep values in their order of arrival: first, last, all, or the last few.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use leat_core::Result;
use leat_state::codec::{Order, Rows, word};

use super::super::cell::{Blob, Layout, Number};
use super::{Accumulator, Argument, Events, ValueCodec};
use crate::graph::Function;

pub(super) struct Sequence {
    function: Function,
    /// The values that a result may yet need, each after its length.
    kept: Blob,
    /// How many values have been added and not retracted, kept or not.
    count: Number<i64>,
    /// Whether the first value can be retracted, so that all must be kept to find the next.
    retracts: bool,
    values: ValueCodec,
    output: DataType,
}

/// The place of each value in a blob, length included.
fn items(kept: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let at =
        |start: usize| (start < kept.len()).then(|| start..start + 4 + u32::from_le_bytes(word(kept, start)) as usize);
    std::iter::successors(at(0), move |before| at(before.end))
}

fn values(kept: &[u8]) -> impl Iterator<Item = &[u8]> {
    items(kept).map(|item| &kept[item.start + 4..item.end])
}

impl Sequence {
    pub fn new(
        function: Function,
        input: &DataType,
        output: &DataType,
        retracts: bool,
        layout: &mut Layout,
    ) -> Result<Self> {
        let values = ValueCodec::new(input, Order::Plain)?;
        Ok(Self { function, kept: layout.blob(), count: layout.number(), retracts, values, output: output.clone() })
    }

    fn add(&self, cell: &mut Vec<u8>, value: &[u8]) {
        self.count.add(cell, 1);
        let (kept, count) = (self.kept.get(cell), self.count.get(cell) as usize);
        let dropped = match self.function {
            Function::First if !self.retracts && count > 1 => return,
            Function::Last => Some(0..kept.len()),
            Function::Lag(distance) if count - 1 > distance => items(kept).next(),
            _ => None,
        };
        if let Some(dropped) = dropped {
            self.kept.splice(cell, dropped, &[]);
        }
        let end = self.kept.get(cell).len();
        self.kept.splice(cell, end..end, &(value.len() as u32).to_le_bytes());
        self.kept.splice(cell, end + 4..end + 4, value);
    }

    /// `Last` is only retracted from by a frame, oldest first, so its one value stays the right one.
    fn retract(&self, cell: &mut Vec<u8>, value: &[u8]) {
        let kept = self.kept.get(cell);
        let item = items(kept).find(|item| kept[item.start + 4..item.end] == *value);
        match (self.function, item) {
            (Function::Last, _) => {}
            (_, Some(item)) => self.kept.splice(cell, item, &[]),
            (_, None) => return,
        }
        self.count.add(cell, -1);
    }
}

impl Accumulator for Sequence {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        Argument::encoded(&self.values.codec, column)
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, row, weight| {
            let change = if weight > 0 { Self::add } else { Self::retract };
            (0..weight.abs()).for_each(|_| change(self, cell, argument.encoded.get(row)));
        });
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        values(self.kept.get(later)).for_each(|value| self.add(cell, value));
        Ok(())
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        if let (Function::Collect, DataType::List(element)) = (self.function, &self.output) {
            let all = self.values.decode(cells.iter().flat_map(|cell| values(self.kept.get(cell))).map(Some))?;
            let counts = || cells.iter().map(|cell| self.count.get(cell) as usize);
            let present = counts().map(|count| count > 0).collect();
            return Ok(Arc::new(ListArray::try_new(
                element.clone(),
                OffsetBuffer::from_lengths(counts()),
                all,
                Some(present),
            )?));
        }
        let needed = if let Function::Lag(distance) = self.function { distance as u64 } else { 0 };
        let first = |cell| values(self.kept.get(cell)).next().filter(|_| self.count.get(cell) as u64 > needed);
        self.values.decode(cells.iter().map(first))
    }
}
