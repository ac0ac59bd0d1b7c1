//! Functions whose result does not follow from their arguments. They are never computed at planning.

use std::sync::Arc;

use arrow::array::TimestampMillisecondArray;
use arrow::datatypes::{DataType, TimeUnit};
use leat_core::{Error, Result, time};

use super::Table;
use crate::scalar::clock::{TIME, TIMESTAMP};
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::Int;

pub(super) const FUNCTIONS: Table = &[
    ("now current_timestamp current_row_timestamp proctime", |call| now(call, 1)),
    ("localtimestamp", |call| Ok(now(call, 1)?.narrowed(&TIMESTAMP))),
    ("current_date", |call| Ok(now(call, 1)?.narrowed(&DataType::Date32))),
    ("current_time localtime", |call| Ok(now(call, 1000)?.narrowed(&TIME))),
    ("rand", |call| call.map((), |()| rand::random::<f64>())),
    ("rand_integer", |call| {
        call.map(Int, |bound| match i32::try_from(bound) {
            Ok(bound @ 1..) => Ok(rand::random_range(0..bound)),
            _ => Err(Error::data(format!("the bound of RAND_INTEGER must be a positive INT, not {bound}"))),
        })
    }),
    ("uuid", |call| call.write((), |(), out| *out = uuid::Uuid::new_v4().to_string())),
];

/// The wall clock, read once for each batch and rounded down to a multiple of `step_millis`.
fn now(call: &Call<'_>, step_millis: i64) -> Result<Bound> {
    call.arguments::<0>("no arguments")?;
    let zone = call.zone.clone();
    Ok(Bound::columns(Vec::new(), DataType::Timestamp(TimeUnit::Millisecond, Some(zone.clone())), move |_, rows| {
        let now = time::now() / step_millis * step_millis;
        Ok(Arc::new(TimestampMillisecondArray::from_value(now, rows).with_timezone(zone.clone())))
    }))
}
