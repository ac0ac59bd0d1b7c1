//! The conversions that happen with no `CAST`.

use arrow::datatypes::{DataType, Field};
use leat_core::types::map_type;
use leat_core::{Error, Result};

use super::types::{MAX_PRECISION, decimal_type, exact_digits, is_binary, map_parts, type_name};

/// The type in which values of all of `types` can stand side by side, as in `CASE` or `UNION`.
pub(super) fn common_type<'a>(place: &str, types: impl IntoIterator<Item = &'a DataType>) -> Result<DataType> {
    types.into_iter().try_fold(DataType::Null, |so_far, next| {
        common(&so_far, next).ok_or_else(|| {
            Error::invalid(format!("{place} cannot mix {} and {}; CAST one", type_name(&so_far), type_name(next)))
        })
    })
}

fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        (Null, Null) => Null,
        (Null, other) | (other, Null) => return common(other, other),
        _ if a.is_string() && b.is_string() => Utf8View,
        _ if is_binary(a) && is_binary(b) => BinaryView,
        (UInt64, other) | (other, UInt64) => return common(&Int64, other),
        _ if a == b => a.clone(),
        _ if a.is_integer() && b.is_integer() => std::cmp::max_by_key(a, b, |t| t.primitive_width()).clone(),
        (Float32, other) | (other, Float32) if other.is_integer() => Float32,
        (Float32 | Float64, other) | (other, Float32 | Float64) if other.is_numeric() => Float64,
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) => {
            Timestamp(*unit.max(other_unit), zone.clone().or(other_zone.clone()))
        }
        (timestamp @ Timestamp(..), Date32) | (Date32, timestamp @ Timestamp(..)) => timestamp.clone(),
        (List(a), List(b)) => DataType::new_list(common(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let field =
                |(a, b): (&_, &_)| Some(Field::new(Field::name(a), common(a.data_type(), Field::data_type(b))?, true));
            Struct(a.iter().map(AsRef::as_ref).zip(b.iter().map(AsRef::as_ref)).map(field).collect::<Option<_>>()?)
        }
        (Map(..), Map(..)) => {
            let (a, b) = (map_parts(a)?, map_parts(b)?);
            map_type(common(a.0, b.0)?, common(a.1, b.1)?)
        }
        _ => {
            let (whole, scale) = digits_for_both(a, b)?;
            let scale = scale.min(i32::from(MAX_PRECISION) - whole);
            decimal_type(whole + scale, scale)
        }
    })
}

/// The digits before and after the point that hold two exact types.
fn digits_for_both(a: &DataType, b: &DataType) -> Option<(i32, i32)> {
    let (a, b) = (exact_digits(a)?, exact_digits(b)?);
    Some(((a.0 - a.1).max(b.0 - b.1), a.1.max(b.1)))
}

/// Whether two exact types have no common type that holds every value of both.
pub(super) fn are_too_wide_to_unite(a: &DataType, b: &DataType) -> bool {
    digits_for_both(a, b).is_some_and(|(whole, scale)| whole + scale > MAX_PRECISION.into())
}

/// The type in which values of `types` are compared. A string beside a date or time is read as one.
pub(super) fn comparison_type<'a>(types: impl IntoIterator<Item = &'a DataType> + Clone) -> Result<DataType> {
    let is_time = |t: &DataType| matches!(t, DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(..));
    let has_time = types.clone().into_iter().any(is_time);
    let common = common_type("a comparison", types.into_iter().filter(|t| !(has_time && t.is_string())))?;
    if holds_map(&common) {
        return Err(Error::invalid(format!("values of type {} cannot be compared", type_name(&common))));
    }
    Ok(if common.is_null() { DataType::Boolean } else { common })
}

pub(crate) fn holds_map(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(element) => holds_map(element.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_map(field.data_type())),
        other => matches!(other, DataType::Map(..)),
    }
}

/// Whether `INSERT` may write a value of type `from` to a column of type `to`.
pub(super) fn is_assignable(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) | (Timestamp(..), Timestamp(..)) | (Timestamp(_, None), Date32 | Time64(_)) => true,
        (_, Decimal128(..) | Float64) => from.is_numeric(),
        (_, Float32) => from.is_numeric() && from != &Float64,
        // A script for Flink puts the SUM of an INT in an INT. A value that does not fit is an error.
        (_, Int8 | Int16 | Int32 | Int64) => from.is_integer(),
        (_, Utf8View) => from.is_string(),
        (_, BinaryView) => is_binary(from),
        (List(from), List(to)) => is_assignable(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| is_assignable(from.data_type(), to.data_type()))
        }
        _ => match (map_parts(from), map_parts(to)) {
            (Some(from), Some(to)) => is_assignable(from.0, to.0) && is_assignable(from.1, to.1),
            _ => from == to,
        },
    }
}

/// Whether a cast only widens. Such a cast stays an ordinary node, which the planner can see through.
pub(super) fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to, exact_digits(from), exact_digits(to)) {
        (DataType::Timestamp(from, from_zone), DataType::Timestamp(to, to_zone), ..) => {
            from <= to && from_zone == to_zone
        }
        (_, _, Some(narrow), Some(wide)) => {
            (from.is_integer() || !to.is_integer()) && narrow.1 <= wide.1 && narrow.0 - narrow.1 <= wide.0 - wide.1
        }
        _ => from == &DataType::Float32 && to == &DataType::Float64,
    }
}
