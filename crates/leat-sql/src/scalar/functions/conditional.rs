//! The functions that choose among their arguments, and compute each only for the rows that need it.

use std::sync::Arc;

use arrow::array::NullArray;
use arrow::datatypes::DataType;
use leat_core::{Error, Result};

use super::Table;
use super::comparison::equals;
use crate::scalar::evaluate::{Node, Operation};
use crate::scalar::function::{Bound, Call};
use crate::scalar::implicit::{common_type, comparison_type};
use crate::scalar::types::type_name;

pub(super) const FUNCTIONS: Table = &[
    ("coalesce", coalesce),
    ("ifnull", |call| call.arguments::<2>("two values").and_then(|_| coalesce(call))),
    ("if", |call| choose("IF", call.arguments::<3>("a condition and two values")?)),
    ("$case", |call| choose("CASE", &call.types)),
    ("$case_of", case_of),
    ("nullif", |call| {
        let [value, other] = call.arguments("two values")?;
        comparison_type([value, other])?;
        Ok(choose("NULLIF", &[DataType::Boolean, DataType::Null, value.clone()])?.rearranged(|values, zone| {
            let null = Node::literal(Arc::new(NullArray::new(1)));
            Ok(vec![equals(values[0].clone(), values[1].clone(), zone)?, null, values[0].clone()])
        }))
    }),
];

fn coalesce(call: &Call<'_>) -> Result<Bound> {
    if call.types.is_empty() {
        return Err(call.mismatch("one or more values"));
    }
    let common = common_type(&call.name.to_uppercase(), &call.types)?;
    Ok(Bound::new(vec![common.clone(); call.types.len()], common, Operation::Coalesce))
}

/// `types` are those of pairs of a condition and a result, and perhaps of the result for all other rows.
fn choose(place: &str, types: &[DataType]) -> Result<Bound> {
    if let Some([given, _]) = types.chunks_exact(2).find(|pair| !matches!(pair[0], DataType::Boolean | DataType::Null))
    {
        return Err(Error::invalid(format!("a condition of {place} must be a BOOLEAN, not {}", type_name(given))));
    }
    let common = common_type(place, types.chunks(2).filter_map(<[_]>::last))?;
    let mut parameters = vec![common.clone(); types.len()];
    parameters.chunks_exact_mut(2).for_each(|pair| pair[0] = DataType::Boolean);
    Ok(Bound::new(parameters, common, Operation::Case))
}

/// `CASE operand WHEN value THEN …`, which computes the operand once.
fn case_of(call: &Call<'_>) -> Result<Bound> {
    let [operand, branches @ ..] = call.types.as_slice() else { return Err(call.mismatch("a value and branches")) };
    let mut branches = branches.to_vec();
    for pair in branches.chunks_exact_mut(2) {
        comparison_type([operand, &pair[0]])?;
        pair[0] = DataType::Boolean;
    }
    Ok(choose("CASE", &branches)?.rearranged(|mut branches, zone| {
        let operand = branches.remove(0);
        for pair in branches.chunks_exact_mut(2) {
            pair[0] = equals(operand.clone(), pair[0].clone(), zone)?;
        }
        Ok(branches)
    }))
}
