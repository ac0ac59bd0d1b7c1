//! Rows, arrays and maps, packed into one field of bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, ListArray, MapArray, StructArray};
use arrow::array::{UInt32Array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use leat_core::{Error, Result};

use super::variable::{Content, read_one};
use super::{Codec, Order, Rows};

/// Each value as the encoding of its parts.
pub(super) fn pack(column: &ArrayRef, order: Order) -> Result<ArrayRef> {
    let mut packed = BinaryViewBuilder::with_capacity(column.len());
    let mut append = |row: usize, value: &[u8]| packed.append_option(column.is_valid(row).then_some(value));
    let (elements, offsets): (ArrayRef, _) = match column.data_type() {
        DataType::Struct(fields) => {
            let codec = Codec::uniform(fields.iter().map(|field| field.data_type().clone()), order);
            let rows = codec.encode(column.as_struct().columns(), column.len())?;
            rows.iter().enumerate().for_each(|(row, value)| append(row, value));
            return Ok(Arc::new(packed.finish()));
        }
        DataType::List(_) => (column.as_list::<i32>().values().clone(), column.as_list::<i32>().offsets()),
        DataType::Map(..) => (Arc::new(column.as_map().entries().clone()), column.as_map().offsets()),
        other => return Err(Error::internal(format!("{other} cannot be kept in state"))),
    };
    let (first, last) = (offsets[0] as usize, offsets[column.len()] as usize);
    let count = last - first;
    let elements =
        Codec::uniform([elements.data_type().clone()], order).encode(&[elements.slice(first, count)], count)?;
    // As fields of bytes, the elements can be told apart without knowing their type.
    let elements: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(elements.iter()));
    let elements = Codec::uniform([DataType::BinaryView], order).encode(&[elements], count)?;
    let mut value = Vec::new();
    for (row, bounds) in offsets.windows(2).enumerate() {
        value.clear();
        (bounds[0]..bounds[1]).for_each(|element| value.extend_from_slice(elements.get(element as usize - first)));
        append(row, &value);
    }
    Ok(Arc::new(packed.finish()))
}

/// The inverse of [`pack`].
pub(super) fn unpack(packed: &BinaryViewArray, data_type: &DataType, order: Order) -> Result<ArrayRef> {
    let nulls = packed.nulls().cloned();
    let element = match data_type {
        DataType::Struct(_) if packed.null_count() == packed.len() => {
            return Ok(new_null_array(data_type, packed.len()));
        }
        DataType::Struct(fields) => {
            let codec = Codec::uniform(fields.iter().map(|field| field.data_type().clone()), order);
            let present = codec.decode(packed.iter().flatten().collect())?;
            let present =
                StructArray::try_new_with_length(fields.clone(), present, None, packed.len() - packed.null_count())?;
            let mut numbers = 0..;
            let places: UInt32Array = packed.iter().map(|value| value.and_then(|_| numbers.next())).collect();
            return Ok(take(&present, &places, None)?);
        }
        DataType::List(element) | DataType::Map(element, _) => element.clone(),
        other => return Err(Error::internal(format!("{other} cannot be kept in state"))),
    };
    let (mut elements, mut lengths) = (Rows::default(), Vec::with_capacity(packed.len()));
    for value in packed {
        let (mut value, mut cursor, before) = (value.unwrap_or_default().to_vec(), 0, elements.len());
        while cursor < value.len() {
            let (start, len) = read_one(Content::Bytes, order, &mut value, &mut cursor)?.unwrap_or_default();
            elements.push(&value[start..start + len]);
        }
        lengths.push(elements.len() - before);
    }
    let values = Codec::uniform([element.data_type().clone()], order).decode_column(elements)?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(match data_type {
        DataType::Map(_, sorted) => {
            Arc::new(MapArray::try_new(element, offsets, values.as_struct().clone(), nulls, *sorted)?)
        }
        _ => Arc::new(ListArray::try_new(element, offsets, values, nulls)?),
    })
}
