//! Rows, arrays and maps.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, StringViewBuilder, StructArray, UInt32Array, make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use leat_core::text::quoted;
use leat_core::types::map_type;
use leat_core::{Error, Result};

use super::Table;
use super::strings::join;
use crate::scalar::evaluate::Value;
use crate::scalar::function::{Bound, Call};
use crate::scalar::implicit::{common_type, comparison_type};
use crate::scalar::nested::{Lists, field_of};
use crate::scalar::types::{map_parts, type_name};

pub(super) const FUNCTIONS: Table = &[
    ("row", row),
    ("$array", array),
    ("$map", map),
    ("$item", item),
    ("cardinality", |call| {
        let [given @ (DataType::List(_) | DataType::Map(..))] = call.types.as_slice() else {
            return Err(call.mismatch("an array or a map"));
        };
        Ok(over_lists(vec![given.clone()], DataType::Int32, |_, ranges, _| {
            Ok(Arc::new(ranges.map(|range| Some(range?.len() as i32)).collect::<Int32Array>()))
        }))
    }),
    ("element", |call| {
        let element = element_type(call, 1, "an array")?;
        Ok(over_lists(call.types.clone(), element, |lists, ranges, _| {
            let only = |range: Option<Range<usize>>| match range.unwrap_or_default() {
                range if range.len() > 1 => Err(Error::data(format!("ELEMENT was given {} elements", range.len()))),
                mut range => Ok(range.next()),
            };
            pick(&lists.elements, ranges.map(only))
        }))
    }),
    ("array_contains", |call| {
        search(call, DataType::Boolean, |found, _| {
            Arc::new(found.iter().map(|found| found.map(|place| place > 0)).collect::<BooleanArray>())
        })
    }),
    ("array_position", |call| {
        search(call, DataType::Int32, |found, needle| {
            let is_given = |row| needle.array.is_valid(needle.index(row));
            Arc::new(
                found.iter().enumerate().map(|(row, found)| found.filter(|_| is_given(row))).collect::<Int32Array>(),
            )
        })
    }),
    ("array_join", array_join),
    ("array_distinct", |call| {
        let returns = DataType::new_list(comparison_type([&element_type(call, 1, "an array")?])?, true);
        Ok(over_lists(vec![returns.clone()], returns.clone(), move |lists, ranges, _| {
            let distinct = lists.pick(distinct_places(&lists.elements, ranges, false)?.into_iter())?;
            distinct.rebuild(&returns, vec![distinct.elements.clone()])
        }))
    }),
    ("map_keys", |call| of_map(call, |key, _| key.clone(), |maps, _| Ok(maps.entry_part(0).clone()))),
    ("map_values", |call| of_map(call, |_, value| value.clone(), |maps, _| Ok(maps.entry_part(1).clone()))),
    ("map_entries", |call| {
        let entry = |key: &_, value: &_| DataType::Struct(fields([("key".into(), key), ("value".into(), value)]));
        of_map(call, entry, |maps, entry| rows_of(entry, maps.elements.as_struct().columns().to_vec()))
    }),
];

/// Where each row's elements are, or `None` for a NULL.
type Ranges<'a> = &'a mut dyn Iterator<Item = Option<Range<usize>>>;

/// A kernel whose first argument is an array or a map.
fn over_lists(
    parameters: Vec<DataType>,
    returns: DataType,
    kernel: impl Fn(&Lists, Ranges<'_>, &[Value]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Bound {
    Bound::columns(parameters, returns, move |values, rows| {
        let lists = Lists::of(&values[0].array)?;
        kernel(&lists, &mut (0..rows).map(|row| lists.range(values[0].index(row))), values)
    })
}

fn element_type(call: &Call<'_>, arguments: usize, usage: &str) -> Result<DataType> {
    match call.types.first() {
        Some(DataType::List(element)) if call.types.len() == arguments => Ok(element.data_type().clone()),
        _ => Err(call.mismatch(usage)),
    }
}

fn pick(elements: &ArrayRef, places: impl Iterator<Item = Result<Option<usize>>>) -> Result<ArrayRef> {
    let places: UInt32Array = places.map(|place| Ok(place?.map(|place| place as u32))).collect::<Result<_>>()?;
    Ok(take(elements, &places, None)?)
}

fn fields<'a>(fields: impl IntoIterator<Item = (String, &'a DataType)>) -> Fields {
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true)).collect()
}

fn rows_of(row_type: &DataType, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let DataType::Struct(fields) = row_type else { return Err(Error::internal(format!("{row_type} is no row"))) };
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
}

fn row(call: &Call<'_>) -> Result<Bound> {
    if call.types.is_empty() {
        return Err(call.mismatch("one or more values"));
    }
    let types = call.types.iter().map(|given| common_type("ROW", [given])).collect::<Result<Vec<_>>>()?;
    let returns = DataType::Struct(fields(types.iter().enumerate().map(|(index, t)| (format!("EXPR${index}"), t))));
    Ok(Bound::columns(types, returns.clone(), move |values, rows| {
        rows_of(&returns, values.iter().map(|value| value.to_column(rows)).collect::<Result<_>>()?)
    }))
}

/// Lists that hold each row's `values` in turn.
fn side_by_side<'a>(values: impl Iterator<Item = &'a Value>, rows: usize) -> Result<Lists> {
    let values: Vec<_> = values.collect();
    let columns: Vec<_> = values.iter().map(|value| value.array.as_ref()).collect();
    let of_row = |row| values.iter().enumerate().map(move |(source, value)| (source, value.index(row)));
    let elements = interleave(&columns, &(0..rows).flat_map(of_row).collect::<Vec<_>>())?;
    Ok(Lists { offsets: OffsetBuffer::from_repeated_length(values.len(), rows), elements, nulls: None })
}

fn array(call: &Call<'_>) -> Result<Bound> {
    if call.types.is_empty() {
        return Err(call.mismatch("one or more values"));
    }
    let element = common_type("ARRAY", &call.types)?;
    let returns = DataType::new_list(element.clone(), true);
    Ok(Bound::columns(vec![element; call.types.len()], returns.clone(), move |values, rows| {
        let lists = side_by_side(values.iter(), rows)?;
        lists.rebuild(&returns, vec![lists.elements.clone()])
    }))
}

/// Of equal keys the last counts.
fn map(call: &Call<'_>) -> Result<Bound> {
    if call.types.is_empty() || call.types.len() % 2 == 1 {
        return Err(call.mismatch("keys and values in turn"));
    }
    let key = comparison_type([&common_type("the keys of MAP", call.types.iter().step_by(2))?])?;
    let value = common_type("the values of MAP", call.types.iter().skip(1).step_by(2))?;
    let parameters = [&key, &value].into_iter().cycle().take(call.types.len()).cloned().collect();
    let returns = map_type(key, value);
    Ok(Bound::columns(parameters, returns.clone(), move |arguments, rows| {
        let keys = side_by_side(arguments.iter().step_by(2), rows)?;
        let values = side_by_side(arguments.iter().skip(1).step_by(2), rows)?;
        let kept = distinct_places(&keys.elements, &mut (0..rows).map(|row| keys.range(row)), true)?;
        let (keys, values) = (keys.pick(kept.iter().cloned())?, values.pick(kept.into_iter())?);
        keys.rebuild(&returns, vec![keys.elements.clone(), values.elements])
    }))
}

/// For each row, the places of the first or last of each set of equal elements.
fn distinct_places(elements: &ArrayRef, ranges: Ranges<'_>, keeps_last: bool) -> Result<Vec<Vec<usize>>> {
    let order = make_comparator(elements, elements, SortOptions::default())?;
    let distinct = |range: Option<Range<usize>>| {
        let mut places: Vec<_> = range.unwrap_or_default().collect();
        places.sort_unstable_by(|a, b| order(*a, *b).then(if keeps_last { b.cmp(a) } else { a.cmp(b) }));
        places.dedup_by(|a, b| order(*a, *b).is_eq());
        places.sort_unstable();
        places
    };
    Ok(ranges.map(distinct).collect())
}

/// `row.name`, `array[index]` and `map[key]`.
fn item(call: &Call<'_>) -> Result<Bound> {
    let [whole, key] = call.arguments("a value and a key")?;
    match (whole, call.constant_text(1), map_parts(whole)) {
        (DataType::Struct(fields), Some(name), _) => {
            let (index, field) = fields
                .find(name)
                .ok_or_else(|| Error::invalid(format!("there is no field {} in {}", quoted(name), type_name(whole))))?;
            let get = move |values: &[Value], _| field_of(values[0].array.as_struct(), index);
            Ok(Bound::columns(call.types.clone(), field.data_type().clone(), get).cheap())
        }
        (DataType::List(element), ..) if key.is_integer() || key.is_null() => {
            if let Ok(Some(index @ ..=0)) = call.literal_integer(1) {
                return Err(Error::invalid(format!("an array's elements count from 1, so there is no [{index}]")));
            }
            Ok(over_lists(
                vec![whole.clone(), DataType::Int64],
                element.data_type().clone(),
                |lists, ranges, values| {
                    let indexes = values[1].array.as_primitive::<Int64Type>();
                    let place = |row, range: Option<Range<usize>>| {
                        let index = Some(values[1].index(row))
                            .filter(|at| indexes.is_valid(*at))
                            .map(|at| indexes.value(at))?;
                        range?.nth(usize::try_from(index).ok()?.checked_sub(1)?)
                    };
                    pick(&lists.elements, ranges.enumerate().map(|(row, range)| Ok(place(row, range))))
                },
            ))
        }
        (.., Some((map_key, value))) => {
            let key = comparison_type([map_key, key])?;
            Ok(over_lists(vec![map_type(key.clone(), value.clone()), key], value.clone(), |maps, ranges, values| {
                let order = make_comparator(maps.entry_part(0), &values[1].array, SortOptions::default())?;
                let place =
                    |row, range: Option<Range<usize>>| range?.rfind(|at| order(*at, values[1].index(row)).is_eq());
                pick(maps.entry_part(1), ranges.enumerate().map(|(row, range)| Ok(place(row, range))))
            }))
        }
        _ => Err(Error::invalid(format!(
            "{} has no field or element to look up by {}",
            type_name(whole),
            type_name(key)
        ))),
    }
}

/// `finish` is given each row's first position of the needle, from 1, or 0. A NULL needle finds a NULL.
fn search(call: &Call<'_>, returns: DataType, finish: fn(&[Option<i32>], &Value) -> ArrayRef) -> Result<Bound> {
    let element = comparison_type([&element_type(call, 2, "an array and a value")?, &call.types[1]])?;
    Ok(over_lists(vec![DataType::new_list(element.clone(), true), element], returns, move |lists, ranges, values| {
        let order = make_comparator(&lists.elements, &values[1].array, SortOptions::default())?;
        let position = |(row, range): (_, Option<Range<usize>>)| {
            Some(range?.position(|at| order(at, values[1].index(row)).is_eq()).map_or(0, |index| index as i32 + 1))
        };
        Ok(finish(&ranges.enumerate().map(position).collect::<Vec<_>>(), &values[1]))
    }))
}

/// NULL elements are skipped, unless a third argument stands in for them.
fn array_join(call: &Call<'_>) -> Result<Bound> {
    let usage = "an array of strings, a separator, and perhaps a string for NULL";
    let element = element_type(call, call.types.len().clamp(2, 3), usage)?;
    if !call.types[1..].iter().chain([&element]).all(|given| given.is_string() || given.is_null()) {
        return Err(call.mismatch(usage));
    }
    let mut parameters = vec![DataType::Utf8View; call.types.len()];
    parameters[0] = DataType::new_list(DataType::Utf8View, true);
    Ok(over_lists(parameters, DataType::Utf8View, |lists, ranges, values| {
        let (elements, mut joined, mut out) =
            (lists.elements.as_string_view(), StringViewBuilder::new(), String::new());
        for (row, range) in ranges.enumerate() {
            let text =
                |index: usize| values.get(index).map(|value| value.array.as_string_view().value(value.index(row)));
            match range.filter(|_| values.iter().all(|value| value.array.is_valid(value.index(row)))) {
                None => joined.append_null(),
                Some(range) => {
                    out.clear();
                    let parts =
                        range.filter_map(|at| elements.is_valid(at).then(|| elements.value(at)).or_else(|| text(2)));
                    join(&mut out, parts, text(1).unwrap_or_default())?;
                    joined.try_append_value(&out)?;
                }
            }
        }
        Ok(Arc::new(joined.finish()))
    }))
}

/// An array with one element for each entry of a map.
fn of_map(
    call: &Call<'_>,
    element_type: fn(&DataType, &DataType) -> DataType,
    elements: fn(&Lists, &DataType) -> Result<ArrayRef>,
) -> Result<Bound> {
    let [given] = call.arguments("a map")?;
    let element =
        map_parts(given).map(|(key, value)| element_type(key, value)).ok_or_else(|| call.mismatch("a map"))?;
    let returns = DataType::new_list(element.clone(), true);
    Ok(over_lists(call.types.clone(), returns.clone(), move |maps, _, _| {
        maps.rebuild(&returns, vec![elements(maps, &element)?])
    }))
}
