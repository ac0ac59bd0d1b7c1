//! The aggregate functions, as operations on cells.

mod exact;
mod float;
mod least;
mod opaque;
mod sequence;

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use leat_core::{Error, Result};
use leat_state::codec::{Codec, Rows};
use leat_state::tables::{Slot, ValueTable};

pub(super) use least::LeastBytes;
pub(super) use opaque::Opaque;

use super::cell::Layout;
use crate::graph::Function;

/// One function's part of a cell.
pub(super) trait Accumulator: Send + Sync {
    /// Turns a column into the form that [`update`](Self::update) reads.
    fn argument(&self, column: &ArrayRef) -> Result<Argument>;

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()>;

    /// Adds the rows of `later` to `cell`.
    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()>;

    fn results(&self, cells: &Rows) -> Result<ArrayRef>;
}

/// A column in the form that some accumulator reads. The other forms are empty.
#[derive(Default)]
pub(super) struct Argument {
    integers: ScalarBuffer<i64>,
    decimals: ScalarBuffer<i128>,
    floats: ScalarBuffer<f64>,
    encoded: Rows,
}

impl Argument {
    fn encoded(codec: &Codec, column: &ArrayRef) -> Result<Self> {
        Ok(Self { encoded: codec.encode(std::slice::from_ref(column), column.len())?, ..Self::default() })
    }
}

/// Rows to add to cells, or to retract from them.
pub(super) struct Events<'a> {
    pub cells: &'a mut ValueTable,
    /// The cell of each row.
    pub slots: &'a [Slot],
    pub rows: Selection<'a>,
}

pub(super) enum Selection<'a> {
    /// The rows of a range that are live.
    Range { rows: Range<usize>, live: Option<&'a BooleanBuffer>, weights: Option<&'a [i64]> },
    /// Rows with their weights.
    List(&'a [(usize, i64)]),
}

impl Events<'_> {
    /// Calls `apply` with each row's cell, index and weight.
    #[inline]
    pub fn for_each(self, mut apply: impl FnMut(&mut Vec<u8>, usize, i64)) {
        let mut visit = |row: usize, weight| apply(self.cells.write(self.slots[row]), row, weight);
        match self.rows {
            Selection::List(rows) => rows.iter().for_each(|&(row, weight)| visit(row, weight)),
            Selection::Range { rows, live: None, weights: None } => rows.for_each(|row| visit(row, 1)),
            Selection::Range { rows, live: Some(live), weights: None } if rows.len() == live.len() => {
                live.set_indices().for_each(|row| visit(row, 1));
            }
            Selection::Range { rows, live, weights } => rows
                .filter(|&row| live.is_none_or(|live| live.value(row)))
                .for_each(|row| visit(row, weights.map_or(1, |weights| weights[row]))),
        }
    }
}

/// The accumulator of a function from `input` to `output`. If `retracts`, weights can be negative,
/// and `Min` and `Max` need a set beside them instead.
pub(super) fn accumulator(
    function: Function,
    input: &DataType,
    output: &DataType,
    retracts: bool,
    layout: &mut Layout,
) -> Result<Box<dyn Accumulator>> {
    let mean = function == Function::Avg;
    Ok(match function {
        Function::Count => Box::new(exact::Count::new(layout)),
        Function::Sum | Function::Avg if input.is_floating() => Box::new(float::Sum::new(mean, layout)),
        Function::Sum | Function::Avg => Box::new(exact::Sum::new(input, output, mean, layout)),
        Function::Variance { sample, root } => Box::new(float::Variance::new(sample, root, layout)),
        Function::Min | Function::Max if least::fits_a_word(input) => {
            Box::new(least::LeastWord::new(input, function == Function::Max, layout))
        }
        Function::Min | Function::Max => Box::new(LeastBytes::new(input, function == Function::Max, layout)?),
        Function::First | Function::Last | Function::Collect | Function::Lag(_) => {
            Box::new(sequence::Sequence::new(function, input, output, retracts, layout)?)
        }
    })
}

fn values_as<T: ArrowPrimitiveType>(column: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    Ok(cast(column, &T::DATA_TYPE)?.as_primitive::<T>().values().clone())
}

/// Decodes values of one field, of which a missing one is NULL.
struct ValueCodec {
    codec: Codec,
    null: Vec<u8>,
}

impl ValueCodec {
    fn new(data_type: &DataType, order: leat_state::codec::Order) -> Result<Self> {
        let codec = Codec::uniform([data_type.clone()], order);
        let null = codec.encode(&[new_null_array(data_type, 1)], 1)?.get(0).to_vec();
        Ok(Self { codec, null })
    }

    fn decode<'a>(&'a self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Result<ArrayRef> {
        self.codec.decode_column(values.map(|value| value.unwrap_or(&self.null)).collect())
    }
}

fn overflow(what: &str) -> Error {
    Error::data(format!("overflow: a sum is out of the range of {what}"))
}
