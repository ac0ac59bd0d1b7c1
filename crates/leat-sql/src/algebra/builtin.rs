//! Functions that the planner puts into plans, and that scripts cannot call.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, StructArray, make_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{max, min};
use arrow::datatypes::{DataType, Int64Type, TimestampMillisecondType};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use leat_engine::graph::{Grid, Windows, Zone};

use super::{WindowKind, span_text};
use crate::scalar::field_of;

/// Window arithmetic cannot overflow on times within this many milliseconds of 1970.
const MAX_TIME: u64 = 1 << 60;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    /// The closing of the tumbling window that a time is in.
    WindowEnd(Windows),
    /// The closings of all windows that a time is in.
    WindowEnds(Windows),
    /// The local end of the window with this closing.
    LocalEnd(Windows),
    /// The start of the window with this local end.
    WindowStart(Grid),
    /// A time plus this many milliseconds.
    Shift(i64),
    /// What clocks in this zone show at an instant.
    Local(Zone),
    /// A map as a list of rows.
    Entries,
    /// The field of a row at this position.
    Field(usize),
    /// Its arguments as a row, or NULL if any is NULL.
    Pack,
    /// The value of a scalar subquery, given its number of rows.
    Single,
    /// Its argument, which is written to the `NOT NULL` column of this name.
    Required(String),
}

impl Builtin {
    pub fn call(self, arguments: Vec<Expr>, returns: DataType) -> Expr {
        let windows = |windows: &Windows| WindowKind::Fixed(*windows);
        let name = match &self {
            Self::WindowEnd(of) | Self::WindowEnds(of) => {
                format!("{}_END[{}]", windows(of).name(), windows(of).spans())
            }
            Self::WindowStart(of) => format!("START[{}]", windows(&(*of).into()).spans()),
            Self::LocalEnd(of) => format!("LOCAL[{}]", of.zone.map_or_else(String::new, |zone| zone.to_string())),
            Self::Shift(by) => format!("SHIFT[{}]", span_text(*by)),
            Self::Local(zone) => format!("LOCAL[{zone}]"),
            Self::Entries => "ENTRIES".to_owned(),
            Self::Field(index) => format!("FIELD[{}]", index + 1),
            Self::Pack => "ALL_OF".to_owned(),
            Self::Single => "SINGLE_ROW".to_owned(),
            Self::Required(_) => "NOT_NULL".to_owned(),
        };
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::new_from_impl(Instance { builtin: self, name, returns, signature }).call(arguments)
    }

    /// The function that `expr` calls, and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((&call.func.inner().downcast_ref::<Instance>()?.builtin, &call.args))
    }

    pub fn can_fail(&self) -> bool {
        matches!(self, Self::Single | Self::Required(_))
    }

    fn evaluate(&self, arguments: &[ArrayRef], returns: &DataType) -> Result<ArrayRef> {
        let first = &arguments[0];
        Ok(match (self, returns) {
            (Self::WindowEnd(windows), _) => {
                let closing = remembering(|end| windows.closing(end));
                match windows.zone {
                    Some(_) => map_times(first, returns, |time| closing(windows.grid.end_after(windows.local(time))))?,
                    None => map_times(first, returns, |time| windows.grid.end_after(time))?,
                }
            }
            (Self::LocalEnd(windows), _) => map_times(first, returns, remembering(|closing| windows.end_of(closing)))?,
            (Self::WindowStart(grid), _) => map_times(first, returns, |end| grid.start_of(end))?,
            (Self::Shift(by), _) => map_times(first, returns, |time| time + by)?,
            (Self::Local(zone), _) => map_times(first, returns, |time| time + zone.offset(time))?,
            (Self::WindowEnds(windows), DataType::List(element)) => {
                let mut ends = Vec::new();
                let offsets = OffsetBuffer::from_lengths(times(first)?.iter().map(|time| {
                    let before = ends.len();
                    ends.extend(time.into_iter().flat_map(|time| windows.containing(time)).map(|(_, end)| end));
                    ends.len() - before
                }));
                let ends = Int64Array::from(ends).reinterpret_cast::<TimestampMillisecondType>();
                Arc::new(ListArray::try_new(element.clone(), offsets, Arc::new(ends), None)?)
            }
            (Self::Entries, DataType::List(element)) => {
                let map = first.as_map();
                let entries = Arc::new(map.entries().clone());
                Arc::new(ListArray::try_new(element.clone(), map.offsets().clone(), entries, map.nulls().cloned())?)
            }
            (Self::Field(index), _) => field_of(first.as_struct(), *index).map_err(failure)?,
            (Self::Pack, DataType::Struct(fields)) => {
                let nulls = arguments
                    .iter()
                    .fold(None, |nulls, value| NullBuffer::union(nulls.as_ref(), value.logical_nulls().as_ref()));
                Arc::new(StructArray::try_new(fields.clone(), arguments.to_vec(), nulls)?)
            }
            (Self::Single, _) => match max(arguments[1].as_primitive::<Int64Type>()) {
                Some(rows @ 2..) => return Err(failure(format!("a scalar subquery gave {rows} rows"))),
                _ => first.clone(),
            },
            (Self::Required(name), _) => match first.logical_null_count() {
                0 => first.clone(),
                _ => return Err(failure(format!("column {name} is NOT NULL, but its value is NULL"))),
            },
            _ => return Err(DataFusionError::Internal(format!("{self:?} cannot return {returns}"))),
        })
    }
}

/// Neighbours are mostly in one window, which saves looking its zone's changes up.
fn remembering(compute: impl Fn(i64) -> i64) -> impl Fn(i64) -> i64 {
    let last = Cell::new(None);
    move |time| {
        let result = last.get().filter(|(known, _)| *known == time).map_or_else(|| compute(time), |(_, result)| result);
        last.set(Some((time, result)));
        result
    }
}

fn failure(cause: impl ToString) -> DataFusionError {
    DataFusionError::Execution(cause.to_string())
}

fn times(column: &ArrayRef) -> Result<Int64Array> {
    let times = leat_core::time::millis(column).map_err(failure)?;
    match [min(&times), max(&times)].into_iter().flatten().find(|time| time.unsigned_abs() > MAX_TIME) {
        Some(time) => Err(failure(format!("the time {time} ms is out of range"))),
        None => Ok(times),
    }
}

fn map_times(column: &ArrayRef, returns: &DataType, change: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let times = times(column)?;
    // A NULL's slot can hold any number.
    let changed: Int64Array =
        if times.null_count() == 0 { times.unary(change) } else { times.unary_opt(|time| Some(change(time))) };
    Ok(make_array(changed.into_data().into_builder().data_type(returns.clone()).build()?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Instance {
    builtin: Builtin,
    name: String,
    returns: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Instance {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        self.builtin.evaluate(&arguments, &self.returns).map(ColumnarValue::Array)
    }
}
