//! Finds each row's group. A combiner and the aggregate after it do this alike.

use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array};
use arrow::datatypes::DataType;
use leat_core::{Batch, Result, time};
use leat_state::codec::{Codec, Order, Rows};

use crate::graph::{Aggregate, Grouping, Stream};
use crate::operators::columns::Deadlines;

/// The size of a slice's start at the end of a key: a marker, and the time.
pub(super) const SLICE_BYTES: usize = 9;

pub(super) struct Intake {
    keys: Vec<usize>,
    codec: Codec,
    grouping: Grouping,
}

/// The rows that are in some group.
pub(super) struct Arrivals {
    pub batch: Batch,
    /// Each row's key. For sliced windows the slice follows it.
    pub keys: Rows,
    /// When each row's group closes, where its slice starts, or for sessions its own time.
    pub times: Vec<i64>,
}

impl Intake {
    pub fn new(spec: &Aggregate, input: &Stream) -> Self {
        let types = spec.keys.iter().map(|&key| input.schema.field(key).data_type().clone());
        let slice = matches!(spec.grouping, Grouping::Sliced { .. }).then_some(DataType::Int64);
        Self {
            keys: spec.keys.clone(),
            codec: Codec::uniform(types.chain(slice), Order::ASCENDING),
            grouping: spec.grouping.clone(),
        }
    }

    /// Whether all rows are in one group, which exists even if there are none.
    pub fn is_global(&self) -> bool {
        self.keys.is_empty() && matches!(self.grouping, Grouping::Updating | Grouping::Final { .. })
    }

    /// The part of a group's key that chooses its task.
    pub fn routing_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        if matches!(self.grouping, Grouping::Sliced { .. }) { &key[..key.len() - SLICE_BYTES] } else { key }
    }

    pub fn admit(&self, batch: &Batch) -> Result<Arrivals> {
        let (batch, times) = match self.grouping {
            Grouping::Updating => (batch.clone(), vec![time::AT_END; batch.len()]),
            Grouping::Final { closes_with } => {
                let deadlines = Deadlines::of(batch, closes_with)?;
                (batch.clone(), (0..batch.len()).map(|row| deadlines.get(row)).collect())
            }
            Grouping::Session { time, .. } => placed(batch, time, Some)?,
            Grouping::Sliced { time, windows } => {
                // Neighbours are mostly in one slice, which saves the divisions.
                let (grid, mut slice, mut length, mut place) = (windows.grid, 0, 0, None);
                placed(batch, time, |time| {
                    let time = windows.local(time);
                    if time.wrapping_sub(slice) as u64 >= length {
                        slice = grid.slice_of(time);
                        length = (grid.slice_after(time) - slice) as u64;
                        place = grid.containing(time).next().map(|_| windows.opening(slice));
                    }
                    place
                })?
            }
        };
        let mut columns = batch.columns(&self.keys);
        if matches!(self.grouping, Grouping::Sliced { .. }) {
            columns.push(Arc::new(Int64Array::from(times.clone())));
        }
        Ok(Arrivals { keys: self.codec.encode(&columns, batch.len())?, batch, times })
    }
}

/// The rows whose time is not NULL and is given a place, and their places.
fn placed(batch: &Batch, column: usize, mut place: impl FnMut(i64) -> Option<i64>) -> Result<(Batch, Vec<i64>)> {
    let times = time::millis(batch.rows.column(column))?;
    let places: Vec<i64> = times.iter().filter_map(|time| place(time?)).collect();
    if places.len() == batch.len() {
        return Ok((batch.clone(), places));
    }
    let kept: BooleanArray = times.iter().map(|time| Some(time.and_then(&mut place).is_some())).collect();
    Ok((batch.filter(&kept)?, places))
}
