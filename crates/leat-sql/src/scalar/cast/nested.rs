//! Casts between rows, arrays and maps, part by part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use leat_core::Result;

use super::{Converter, impossible};
use crate::scalar::function::{Bound, Call};
use crate::scalar::nested::{Lists, field_of};
use crate::scalar::types::map_parts;

pub(super) fn bind(call: &Call<'_>, from: &DataType, to: &DataType) -> Result<Bound> {
    let pairs: Vec<_> = match (from, to, map_parts(from), map_parts(to)) {
        (DataType::List(from), DataType::List(to), ..) => vec![(from.data_type(), to.data_type())],
        (DataType::Struct(from), DataType::Struct(to), ..) if from.len() == to.len() => {
            from.iter().zip(to).map(|(from, to)| (from.data_type(), to.data_type())).collect()
        }
        (.., Some(from), Some(to)) => vec![(from.0, to.0), (from.1, to.1)],
        _ => return Err(impossible(from, to)),
    };
    let parts = pairs.into_iter().map(|(from, to)| Converter::new(from, to, call.zone)).collect::<Result<Vec<_>>>()?;
    let (target, is_forgiving) = (to.clone(), call.is_forgiving);
    Ok(Bound::columns(vec![from.clone()], to.clone(), move |value, rows| {
        let column = &value[0].array;
        match convert(column, &parts, &target) {
            Err(_) if is_forgiving => {
                let each = |row| convert(&column.slice(row, 1), &parts, &target).unwrap_or(new_null_array(&target, 1));
                let rows: Vec<_> = (0..rows).map(each).collect();
                Ok(concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
            }
            outcome => outcome,
        }
    }))
}

fn convert(column: &ArrayRef, parts: &[Converter], to: &DataType) -> Result<ArrayRef> {
    if let DataType::Struct(fields) = to {
        let columns = parts.iter().enumerate().map(|(index, part)| part.apply(&field_of(column.as_struct(), index)?));
        let columns = columns.collect::<Result<_>>()?;
        return Ok(Arc::new(StructArray::try_new(fields.clone(), columns, column.nulls().cloned())?));
    }
    let lists = Lists::of(column)?;
    let converted = match parts {
        [keys, values] => vec![keys.apply(lists.entry_part(0))?, values.apply(lists.entry_part(1))?],
        _ => vec![parts[0].apply(&lists.elements)?],
    };
    lists.rebuild(to, converted)
}
