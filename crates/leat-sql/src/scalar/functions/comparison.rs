//! Comparisons, `GREATEST` and `LEAST`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, make_comparator};
use arrow::compute::kernels::{cmp, zip::zip};
use arrow::compute::{SortOptions, is_null, nullif};
use arrow::datatypes::DataType;
use leat_core::Result;

use super::Table;
use crate::scalar::decimal::widen;
use crate::scalar::evaluate::{Node, Value};
use crate::scalar::function::{Bound, Call, SessionZone};
use crate::scalar::implicit::{are_too_wide_to_unite, common_type, comparison_type};
use crate::scalar::parameter::{As, Double};
use crate::scalar::types::{decimal_type, exact_digits};

pub(super) const FUNCTIONS: Table = &[
    ("=", |call| compare(call, Ordering::is_eq, cmp::eq)),
    ("<>", |call| compare(call, Ordering::is_ne, cmp::neq)),
    ("<", |call| compare(call, Ordering::is_lt, cmp::lt)),
    ("<=", |call| compare(call, Ordering::is_le, cmp::lt_eq)),
    (">", |call| compare(call, Ordering::is_gt, cmp::gt)),
    (">=", |call| compare(call, Ordering::is_ge, cmp::gt_eq)),
    ("$canonical", |call| {
        // Equal floats get equal bits, so that they also meet as the keys of a join.
        let [given] = call.arguments("a float")?;
        Ok(call.map(Double, |value| if value.is_nan() { f64::NAN } else { value + 0.0 })?.cheap().narrowed(given))
    }),
    ("greatest", |call| extreme(call, cmp::gt)),
    ("least", |call| extreme(call, cmp::lt)),
];

type ArrowComparison =
    fn(&dyn arrow::array::Datum, &dyn arrow::array::Datum) -> Result<BooleanArray, arrow::error::ArrowError>;

pub(super) fn equals(a: Arc<Node>, b: Arc<Node>, zone: &SessionZone) -> Result<Arc<Node>> {
    let call = Call::of("=", vec![a.data_type.clone(), b.data_type.clone()], zone);
    compare(&call, Ordering::is_eq, cmp::eq)?.into_node(vec![a, b], zone, false)
}

fn compare(call: &Call<'_>, holds: fn(Ordering) -> bool, of_columns: ArrowComparison) -> Result<Bound> {
    let [left, right] = call.arguments("two values")?;
    let common = comparison_type([left, right])?;
    let is_equality = holds(Ordering::Less) == holds(Ordering::Greater);
    if common.is_floating() {
        let is_single = common == DataType::Float32;
        let bound = call.map((Double, Double), move |(a, b)| {
            let order = if is_single { (a as f32).partial_cmp(&(b as f32)) } else { a.partial_cmp(&b) };
            // NaN equals itself, and is neither below nor above anything.
            order.map_or_else(|| is_equality && holds(a.is_nan().cmp(&b.is_nan())), holds)
        });
        return Ok(bound?.cheap());
    }
    if let (Some(a), Some(b)) = (exact_digits(left), exact_digits(right))
        && are_too_wide_to_unite(left, right)
    {
        let operands = (As::<i128>::of(&decimal_type(a.0, a.1)), As::<i128>::of(&decimal_type(b.0, b.1)));
        return call.map(operands, move |(x, y)| holds(widen(x, b.1).cmp(&widen(y, a.1))));
    }
    if common.is_nested() && !is_equality {
        return Err(call.mismatch("values that have an order"));
    }
    let bound = Bound::columns(vec![common.clone(), common.clone()], DataType::Boolean, move |values, rows| {
        let (left, right) = (&values[0], &values[1]);
        Ok(Arc::new(if common.is_nested() {
            compare_nested(left, right, rows, holds)?
        } else {
            of_columns(left, right)?
        }))
    });
    Ok(bound.cheap())
}

/// NULLs inside the values are equal.
fn compare_nested(left: &Value, right: &Value, rows: usize, holds: fn(Ordering) -> bool) -> Result<BooleanArray> {
    let order = make_comparator(&left.array, &right.array, SortOptions::default())?;
    let compare = |(a, b)| (left.array.is_valid(a) && right.array.is_valid(b)).then(|| holds(order(a, b)));
    Ok((0..rows).map(|row| compare((left.index(row), right.index(row)))).collect())
}

/// The argument that `beats` the others, or NULL if any is NULL.
fn extreme(call: &Call<'_>, beats: ArrowComparison) -> Result<Bound> {
    let common = common_type(&call.name.to_uppercase(), &call.types)?;
    if common.is_null() || common.is_nested() {
        return Err(call.mismatch("values that have an order"));
    }
    Ok(Bound::columns(vec![common.clone(); call.types.len()], common, move |values, rows| {
        values[1..].iter().try_fold(values[0].to_column(rows)?, |best: ArrayRef, next| {
            let is_better = beats(next, &best)?;
            Ok(nullif(&zip(&is_better, next, &best)?, &is_null(&is_better)?)?)
        })
    }))
}
