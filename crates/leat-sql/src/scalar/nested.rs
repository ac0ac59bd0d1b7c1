//! Takes rows, arrays and maps apart, leaving out what lies under a NULL or outside a slice.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::DataType;
use leat_core::{Error, Result};

/// One field of each row. It is NULL where the row is.
pub(crate) fn field_of(rows: &StructArray, index: usize) -> Result<ArrayRef> {
    let field = rows.column(index);
    if rows.null_count() == 0 || field.data_type().is_null() {
        return Ok(field.clone());
    }
    Ok(nullif(field, &is_null(rows)?)?)
}

/// A column of arrays, or of maps as arrays of entries.
pub(super) struct Lists {
    pub offsets: OffsetBuffer<i32>,
    pub elements: ArrayRef,
    pub nulls: Option<NullBuffer>,
}

impl Lists {
    pub fn of(column: &dyn Array) -> Result<Self> {
        let (offsets, elements): (_, ArrayRef) = match column.as_map_opt() {
            Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
            None => (column.as_list::<i32>().offsets(), column.as_list::<i32>().values().clone()),
        };
        let whole = Self { offsets: offsets.clone(), elements, nulls: column.nulls().cloned() };
        let ranges = || (0..column.len()).map(|row| whole.range(row).unwrap_or_default());
        if ranges().map(|range| range.len()).sum::<usize>() == whole.elements.len() {
            return Ok(whole);
        }
        whole.pick(ranges())
    }

    /// Where the elements of `row` are, unless it is NULL.
    #[inline]
    pub fn range(&self, row: usize) -> Option<Range<usize>> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    /// Keeps the elements at the places given for each row.
    pub fn pick(&self, rows: impl Iterator<Item = impl IntoIterator<Item = usize>>) -> Result<Self> {
        let (mut offsets, mut places) = (vec![0], Vec::new());
        for row in rows {
            places.extend(row.into_iter().map(|place| place as u32));
            offsets.push(places.len() as i32);
        }
        let elements = take(&self.elements, &UInt32Array::from(places), None)?;
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), elements, nulls: self.nulls.clone() })
    }

    /// For maps, the keys at 0 or the values at 1.
    pub fn entry_part(&self, index: usize) -> &ArrayRef {
        self.elements.as_struct().column(index)
    }

    /// Puts an array or map column together from the elements, or from the keys and the values.
    pub fn rebuild(&self, data_type: &DataType, mut parts: Vec<ArrayRef>) -> Result<ArrayRef> {
        let (offsets, nulls) = (self.offsets.clone(), self.nulls.clone());
        match data_type {
            DataType::List(element) => {
                Ok(Arc::new(ListArray::try_new(element.clone(), offsets, parts.remove(0), nulls)?))
            }
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                if parts[0].logical_null_count() > 0 {
                    return Err(Error::data("the key of a MAP cannot be NULL"));
                }
                let entries = StructArray::try_new(fields.clone(), parts, None)?;
                Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?))
            }
            other => Err(Error::internal(format!("{other} is no array or map"))),
        }
    }
}
