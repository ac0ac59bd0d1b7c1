//! Gives a column that came with a type of its own the type that the table declares.

use std::sync::Arc;

use leat_core::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, StructArray, UnionArray, make_array, new_empty_array, new_null_array,
};
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::compute::{CastOptions, cast, cast_with_options, interleave};
use leat_core::arrow::datatypes::{DataType, FieldRef, Fields, TimeUnit};
use leat_core::types::bare_type_name;
use leat_core::types::fraction_digits;
use leat_core::{Context, Error, Result};

use super::builder::list_or_map;
use super::{Builder, Style, scalar_writer};

/// The index of the field with this name, or else of one that differs only in case.
pub fn find_field(fields: &Fields, name: &str) -> Option<usize> {
    let loosely = || fields.iter().position(|field| field.name().eq_ignore_ascii_case(name));
    fields.find(name).map(|(index, _)| index).or_else(loosely)
}

/// Takes each of `fields` from `row` by name; one that is not there is NULL. A value that does not
/// fit is a data error, under the same rules as in the text formats.
pub fn conform(row: &StructArray, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let columns = fields.iter().map(|field| {
        let column = match find_field(row.fields(), field.name()) {
            Some(index) => convert(row.column(index), field),
            None => Ok(new_null_array(field.data_type(), row.len())),
        };
        let required = |column: ArrayRef| match column.logical_null_count() > row.null_count() && !field.is_nullable() {
            true => Err(Error::data(super::builder::NOT_NULL)),
            false => Ok(column),
        };
        column.and_then(required).context(|| format!("field {}", field.name()))
    });
    columns.collect()
}

/// The same for one column.
pub(super) fn convert(array: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    use DataType::{
        Binary, BinaryView, Dictionary, FixedSizeBinary, Float32, Float64, List, Map, Null, Struct, Timestamp, Union,
        Utf8, Utf8View,
    };
    let nulls = array.nulls().cloned();
    match (array.data_type(), field.data_type()) {
        (from, to) if from == to => Ok(array.clone()),
        (Null, to) => Ok(new_null_array(to, array.len())),
        (Union(..), _) => unite(array.as_union(), field),
        (Utf8 | Dictionary(..), _) => convert(&cast(array, &Utf8View)?, field),
        (Binary, _) => convert(&cast(array, &BinaryView)?, field),
        (Struct(_), Struct(fields)) => {
            let columns = conform(array.as_struct(), fields)?;
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?))
        }
        (List(_), to @ List(item)) => {
            let list = array.as_list::<i32>();
            list_or_map(to, list.offsets().clone(), convert(list.values(), item)?, nulls)
        }
        (Map(..), to @ Map(entry, _)) => {
            let (map, Struct(pair)) = (array.as_map(), entry.data_type()) else { unreachable!("entries are rows") };
            let columns = vec![convert(map.keys(), &pair[0])?, convert(map.values(), &pair[1])?];
            list_or_map(to, map.offsets().clone(), Arc::new(StructArray::try_new(pair.clone(), columns, None)?), nulls)
        }
        // As text, a number would be taken for base64.
        (from, to) if from.is_nested() || to.is_nested() || (to == &BinaryView && is_not_bytes(from)) => {
            Err(Error::invalid(format!(
                "the data has {}, and the table declares {}",
                bare_type_name(from),
                bare_type_name(to)
            )))
        }
        (Timestamp(from, _), to @ Timestamp(unit, _)) => {
            let rescaled = rescale(cast(array, &DataType::Int64)?.as_primitive(), *from, *unit)?;
            Ok(make_array(rescaled.into_data().into_builder().data_type(to.clone()).build()?))
        }
        (FixedSizeBinary(_), _) => convert(&cast(array, &Binary)?, field),
        (Float32, to @ Float64) | (Utf8View, to @ BinaryView) | (BinaryView, to @ Utf8View) => checked_cast(array, to),
        (from, to) if from.is_integer() && to.is_integer() => {
            checked_cast(array, to).or_else(|_| through_text(array, field))
        }
        _ => through_text(array, field),
    }
}

fn is_not_bytes(data_type: &DataType) -> bool {
    data_type.is_primitive() || *data_type == DataType::Boolean
}

/// Converts the branches that are in use, each by itself.
fn unite(union: &UnionArray, field: &FieldRef) -> Result<ArrayRef> {
    let mut branches =
        vec![new_empty_array(field.data_type()); union.type_ids().iter().max().map_or(1, |&id| id as usize + 1)];
    let mut places = Vec::with_capacity(union.len());
    for (row, &id) in union.type_ids().iter().enumerate() {
        if branches[id as usize].is_empty() {
            branches[id as usize] = convert(union.child(id), field).map_err(Error::data)?;
        }
        places.push((id as usize, union.value_offset(row)));
    }
    Ok(interleave(&branches.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
}

fn checked_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(Error::data)
}

/// A coarser unit rounds down, as the text formats do.
fn rescale(values: &Int64Array, from: TimeUnit, to: TimeUnit) -> Result<Int64Array> {
    let (from, to) = (fraction_digits(from), fraction_digits(to));
    let factor = 10i64.pow(from.abs_diff(to) as u32);
    if from > to {
        return Ok(values.unary(|value| value.div_euclid(factor)));
    }
    values
        .try_unary(|value| value.checked_mul(factor).ok_or_else(|| Error::data("it is out of range for its precision")))
}

fn through_text(array: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let write = scalar_writer(array, Style::Sql)?;
    let (mut column, mut text) = (Builder::new(field, &Buffer::default())?, String::new());
    for row in 0..array.len() {
        if array.is_null(row) {
            column.resize(row + 1);
        } else {
            text.clear();
            write(&mut text, row);
            column.push_text(&text)?;
        }
    }
    column.finish()
}
