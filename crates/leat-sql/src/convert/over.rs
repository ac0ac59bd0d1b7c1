//! Calls with `OVER`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion_expr::{Expr, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, lit, when};
use leat_engine::graph::{Frame, Function};

use super::{Converter, span_of, whole_number};
use crate::algebra::expr::{self, column, columns};
use crate::algebra::{Aggregation, At, Rel};
use crate::bind::Callee;
use crate::error::invalid;

/// The calls that one operator computes.
struct Pass {
    keys: Vec<Expr>,
    order: Vec<SortExpr>,
    frame: Frame,
    calls: Vec<Aggregation>,
}

/// Where a call's result comes from.
struct Planned {
    pass: usize,
    call: usize,
    /// The default of `LAG` or `LEAD`. The next call of the pass then tells whether the row exists.
    default: Option<Expr>,
}

impl Converter<'_> {
    pub(super) fn over(&self, window: &Window) -> Result<Rel> {
        let (schema, width) = (window.input.schema(), window.input.schema().fields().len());
        let mut rows = self.relation(&window.input, false)?;
        let (mut passes, mut planned, mut rankings) = (Vec::new(), Vec::new(), Vec::new());
        for (index, call) in window.window_expr.iter().enumerate() {
            let Expr::WindowFunction(call) = call.clone().unalias_nested().data else {
                return Err(invalid(format!("{call} is not a window function")));
            };
            match Callee::named(call.fun.name()) {
                Some(Callee::Ranking(ranking)) => rankings.push((index, ranking, call.params)),
                _ => {
                    let data_type = window.schema.field(width + index).data_type();
                    planned.push((index, self.framed_call(&mut rows, &call, data_type, schema, &mut passes)?));
                }
            }
        }

        let mut starts = Vec::new();
        for Pass { keys, order, frame, calls } in &passes {
            starts.push(rows.width());
            rows = self.algebra.over(&rows, keys, order, *frame, calls)?;
        }
        let mut output = columns(0..window.schema.fields().len());
        for (index, Planned { pass, call, default }) in planned {
            let result = starts[pass] + call;
            output[width + index] = match default {
                Some(default) => when(column(result + 1).is_null(), default).otherwise(column(result))?,
                None => column(result),
            };
        }
        // Ranks come last, where a filter on them can reach them.
        for (index, ranking, params) in rankings {
            let span = span_of(params.order_by.iter().map(|key| &key.expr).chain(&params.partition_by));
            let keys = self.values(&mut rows, &params.partition_by, schema)?;
            let order = self.order(&mut rows, &params.order_by, schema)?;
            output[width + index] = column(rows.width());
            rows = self.algebra.number(&rows, &keys, &order, ranking, At(span))?;
        }
        self.algebra.project(&rows, output)
    }

    /// Adds a call to the pass that has its window.
    fn framed_call(
        &self,
        rows: &mut Rel,
        WindowFunction { fun, params }: &WindowFunction,
        data_type: &DataType,
        schema: &DFSchema,
        passes: &mut Vec<Pass>,
    ) -> Result<Planned> {
        let WindowFunctionParams { args, partition_by, order_by, window_frame, filter, distinct, .. } = params;
        let keys = self.values(rows, partition_by, schema)?;
        let mut order = self.order(rows, order_by, schema)?;
        order.retain(|key| !matches!(key.expr, Expr::Literal(..)));
        let arguments = self.values(rows, args, schema)?;
        let (mut calls, mut default) = (Vec::new(), None);
        let frame = if let Some(Callee::Aggregate(function)) = Callee::named(fun.name()) {
            let filter = filter.as_ref().map(|filter| self.value(rows, filter, schema)).transpose()?;
            calls.push(self.aggregation(rows, function, arguments, filter, *distinct, data_type)?);
            frame(rows, window_frame, function, &mut order)?
        } else {
            let distance = args.get(1).map_or(Ok(1), |distance| self.count(distance, "the offset of LAG or LEAD"))?;
            let lag = |argument, data_type| Aggregation {
                function: Function::Lag(distance as usize),
                argument: Some(argument),
                data_type,
                ..Aggregation::count()
            };
            calls.push(lag(arguments[0].clone(), data_type.clone()));
            if let Some(value) = arguments.get(2) {
                default = Some(self.algebra.assign(rows, value.clone(), data_type)?);
                calls.push(lag(lit(true), DataType::Boolean));
            }
            if Callee::named(fun.name()) == Some(Callee::Lead) {
                if order.is_empty() {
                    return Err(invalid("LEAD needs an ORDER BY"));
                }
                order = order.iter().map(SortExpr::reverse).collect();
            }
            Frame::Rows(None)
        };
        let is_same = |pass: &Pass| pass.keys == keys && pass.order == order && pass.frame == frame;
        let pass =
            passes.iter().position(is_same).filter(|_| !keys.iter().any(expr::is_volatile)).unwrap_or(passes.len());
        if pass == passes.len() {
            passes.push(Pass { keys, order, frame, calls: vec![] });
        }
        let call = passes[pass].calls.len();
        passes[pass].calls.extend(calls);
        Ok(Planned { pass, call, default })
    }
}

/// The engine's form of a frame. One that covers the whole partition needs no order.
fn frame(rows: &Rel, frame: &WindowFrame, function: Function, order: &mut Vec<SortExpr>) -> Result<Frame> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let distance = match (&frame.start_bound, &frame.end_bound) {
        (Preceding(start), Following(end)) if start.is_null() && end.is_null() => {
            if !order.is_empty() && matches!(function, Function::First | Function::Last | Function::Collect) {
                return Err(invalid("a function that depends on order must have a frame that ends at CURRENT ROW"));
            }
            order.clear();
            return Ok(Frame::Range(None));
        }
        (Preceding(start), CurrentRow) if start.is_null() => None,
        (Preceding(start), CurrentRow) => Some(whole_number(start).ok_or_else(|| invalid(RANGE_TYPES))?),
        (CurrentRow, CurrentRow) => Some(0),
        _ => return Err(invalid("a frame must end at CURRENT ROW, or cover the whole partition")),
    };
    let distance = match (frame.units, distance) {
        (WindowFrameUnits::Rows, rows) => return Ok(Frame::Rows(rows)),
        (_, Some(distance)) if !order.is_empty() => distance as i64,
        _ => return Ok(Frame::Range(None)),
    };
    let [key] = order.as_slice() else {
        return Err(invalid("a RANGE frame with a distance needs exactly one ORDER BY key"));
    };
    // An interval arrives as GROUPS of milliseconds.
    let is_interval = frame.units == WindowFrameUnits::Groups || distance == 0;
    Ok(Frame::Range(Some(match rows.type_of(&key.expr)? {
        number if number.is_integer() && frame.units == WindowFrameUnits::Range => distance,
        DataType::Date32 if is_interval => distance / 86_400_000,
        DataType::Timestamp(TimeUnit::Second, _) if is_interval => distance / 1000,
        DataType::Timestamp(TimeUnit::Millisecond, _) if is_interval => distance,
        DataType::Timestamp(TimeUnit::Microsecond, _) if is_interval => distance.saturating_mul(1000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) if is_interval => distance.saturating_mul(1_000_000),
        _ => return Err(invalid(RANGE_TYPES)),
    })))
}

const RANGE_TYPES: &str =
    "RANGE takes a whole number after ORDER BY an integer, and an INTERVAL after a date or timestamp";
