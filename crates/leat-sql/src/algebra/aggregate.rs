//! Aggregates, and when their groups are complete.

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::{Expr, lit};
use leat_engine::graph::{Aggregate, Call, Function, Grid, Grouping, Ranking};
use sqlparser::tokenizer::Span;

use super::expr::{self, column, columns};
use super::view::View;
use super::{Algebra, At, Builtin, Column, Op, Rel, Relation, Role, Time, Window, WindowKind, order};

/// A [`Call`] whose operands are still expressions.
#[derive(Clone)]
pub(crate) struct Aggregation {
    pub function: Function,
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
    pub distinct: bool,
    pub data_type: DataType,
}

impl Aggregation {
    pub fn count() -> Self {
        Self { function: Function::Count, argument: None, filter: None, distinct: false, data_type: DataType::Int64 }
    }

    fn operands(&self) -> impl Iterator<Item = &Expr> {
        self.argument.iter().chain(&self.filter)
    }

    /// An argument that can fail is computed only for the rows that pass the filter.
    fn guarded(&self) -> Result<Self> {
        let (Some(argument), Some(filter)) = (&self.argument, &self.filter) else { return Ok(self.clone()) };
        if !expr::can_fail(argument) {
            return Ok(self.clone());
        }
        Ok(Self { argument: Some(datafusion_expr::when(filter.clone(), argument.clone()).end()?), ..self.clone() })
    }

    fn map(&self, change: impl Fn(&Expr) -> Expr) -> Self {
        Self {
            argument: self.argument.as_ref().map(&change),
            filter: self.filter.as_ref().map(&change),
            ..self.clone()
        }
    }

    /// The calls of an operator that is already built, which emits their results as its last columns.
    pub(super) fn of(calls: &[Call], output: &Rel) -> Vec<Self> {
        let results = &output.columns[output.width() - calls.len()..];
        let aggregation = |(call, result): (&Call, &Column)| Self {
            function: call.function,
            argument: call.argument.map(column),
            filter: call.filter.map(column),
            distinct: call.distinct,
            data_type: result.data_type().clone(),
        };
        calls.iter().zip(results).map(aggregation).collect()
    }
}

/// An operator's input with its operands computed.
pub(super) struct Operands {
    pub input: Rel,
    pub keys: Vec<usize>,
    pub calls: Vec<Call>,
    /// The column that each call makes.
    pub results: Vec<Column>,
}

impl Algebra<'_> {
    pub fn distinct(&self, input: &Rel) -> Result<Rel> {
        self.aggregate(input, columns(0..input.width()), vec![])
    }

    /// Emits the keys and then the calls.
    ///
    /// Keys that follow from a window's end, as its start does, are computed from it afterwards.
    pub fn aggregate(&self, input: &Rel, keys: Vec<Expr>, calls: Vec<Aggregation>) -> Result<Rel> {
        let view = input.view();
        let traced: Vec<_> = keys.iter().map(|key| view.trace(key)).collect();
        let Some(end) = traced.iter().find_map(|key| window_end(&view.base, key)) else {
            return self.group(input, &keys, &calls, None);
        };
        let calls: Vec<_> = calls.iter().map(|call| call.map(|operand| view.trace(operand))).collect();
        let window = match &view.base.op {
            Op::Window(window) if !window.kind.is_tumbling() => Some(window),
            _ => None,
        };
        let boundaries = if window.is_some() { end..view.base.width() } else { end..end + 1 };
        let follows = |key: &Expr| {
            let used = expr::used([key]);
            !used.is_empty() && used.iter().all(|index| boundaries.contains(index)) && !expr::is_volatile(key)
        };
        let plain: Vec<_> = traced.iter().filter(|key| !follows(key)).cloned().collect();
        let operands = plain.iter().chain(&view.filter).chain(calls.iter().flat_map(Aggregation::operands));
        let count = calls.len();

        // `boundary` gives the output column of each of the `boundaries`.
        let (grouped, boundary, results) = match window {
            Some(window) if expr::used(operands).range(end..).next().is_none() && has_keys(window, &plain) => {
                (self.group_windows(&view, window, &plain, calls)?, [plain.len() + 1, plain.len()], plain.len() + 2)
            }
            _ => {
                let keys = [plain.clone(), columns(boundaries.clone())].concat();
                let input = self.filter_here(&view.base, view.filter.clone())?;
                (self.group(&input, &keys, &calls, None)?, [plain.len(), plain.len() + 1], keys.len())
            }
        };
        let mut positions = 0..;
        let keys = traced.iter().filter_map(|key| match follows(key) {
            true => Some(expr::substitute(key, |index| column(boundary[index - end]))),
            false => positions.next().map(column),
        });
        self.project(&grouped, keys.chain(columns(results..results + count)).collect())
    }

    /// Aggregates the rows below `window` with no copy of them for each window.
    fn group_windows(&self, view: &View, window: &Window, keys: &[Expr], mut calls: Vec<Aggregation>) -> Result<Rel> {
        let rows = &view.base.inputs[0];
        let passes = view.filter.iter().cloned().reduce(Expr::and);
        let (WindowKind::Session { .. }, Some(passes)) = (&window.kind, passes) else {
            return self.group(&self.filter(rows, view.filter.clone())?, keys, &calls, Some(window));
        };
        // Rows that a filter removes after SESSION still hold their sessions open.
        calls.push(Aggregation::count());
        for call in &mut calls {
            call.filter = Some(call.filter.take().into_iter().fold(passes.clone(), Expr::and));
        }
        let sessions = self.group(rows, keys, &calls, Some(window))?;
        self.filter_here(&sessions, vec![column(sessions.width() - 1).gt(lit(0_i64))])
    }

    fn group(&self, input: &Rel, keys: &[Expr], calls: &[Aggregation], window: Option<&Window>) -> Result<Rel> {
        let needs_order = calls.iter().any(|call| matches!(call.function, Function::First | Function::Last));
        let input = if needs_order { self.settled(input, "FIRST_VALUE or LAST_VALUE")? } else { input.clone() };
        let Operands { input, keys, calls, results } = self.call_operands(&input, keys, calls)?;
        let window_key = input.window_key(&keys);
        let closes_with = window_key.filter(|&key| input.clock(key).is_some());
        let grouping = match window {
            Some(&Window { time, kind: WindowKind::Fixed(windows), .. }) => Grouping::Sliced { time, windows },
            Some(&Window { time, kind: WindowKind::Session { gap, .. }, .. }) => Grouping::Session { time, gap },
            None if self.batch || closes_with.is_some() || window_key.is_some() && input.bounded => {
                Grouping::Final { closes_with }
            }
            None if calls.is_empty() && !keys.is_empty() && input.append_only => {
                let rows = self.project(&input, columns(keys))?;
                let mut first = order::ranked((0..rows.width()).collect(), vec![], Ranking::RowNumber);
                first.last = Some(1);
                return self.project(&self.rank(&rows, first, At(Span::empty()))?, columns(0..rows.width()));
            }
            None => Grouping::Updating,
        };

        let judged = closes_with.filter(|_| window.is_none());
        let all = judged.map_or_else(|| order::untimed(&input), |key| input.closed_by(key));
        let mut output: Vec<_> = keys.iter().map(|&key| all[key].clone()).collect();
        if let Some(window) = window {
            output.iter_mut().for_each(Column::forget_time);
            // The output's watermark already has the time column's lead. A row can still join the session that ends there.
            let shift = input.columns[window.time].time.map_or(0, |time| time.lead)
                + i64::from(matches!(window.kind, WindowKind::Session { .. }));
            output.extend(window.boundaries(&input).map(|mut boundary| {
                boundary.time = boundary.time.map(|time| Time { lead: time.lead - shift, ..time });
                boundary
            }));
        }
        output.extend(results);
        let append_only = grouping != Grouping::Updating;
        self.add(Relation::new(Op::Aggregate(Aggregate { keys, calls, grouping }), vec![input], output, append_only))
    }

    pub(super) fn call_operands(&self, input: &Rel, keys: &[Expr], calls: &[Aggregation]) -> Result<Operands> {
        let calls = calls.iter().map(Aggregation::guarded).collect::<Result<Vec<_>>>()?;
        let all: Vec<_> = keys.iter().chain(calls.iter().flat_map(Aggregation::operands)).cloned().collect();
        let (input, positions) = self.operands(input, &all)?;
        let mut positions = positions.into_iter();
        let keys = positions.by_ref().take(keys.len()).collect();
        let mut operands = Operands { input, keys, calls: vec![], results: vec![] };
        for Aggregation { function, argument, filter, distinct, data_type } in calls {
            let (argument, filter) = (argument.and_then(|_| positions.next()), filter.and_then(|_| positions.next()));
            let call = Call { function, argument, filter, distinct };
            operands
                .results
                .push(Column::named(call_text(&call, |index| operands.input.columns[index].label()), data_type));
            operands.calls.push(call);
        }
        Ok(operands)
    }
}

/// A call as SQL.
pub(crate) fn call_text(call: &Call, name: impl Fn(usize) -> String) -> String {
    let function = match call.function {
        Function::Count => "COUNT",
        Function::Sum => "SUM",
        Function::Avg => "AVG",
        Function::Min => "MIN",
        Function::Max => "MAX",
        Function::Variance { sample: true, root: true } => "STDDEV_SAMP",
        Function::Variance { sample: false, root: true } => "STDDEV_POP",
        Function::Variance { sample: true, root: false } => "VAR_SAMP",
        Function::Variance { sample: false, root: false } => "VAR_POP",
        Function::First => "FIRST_VALUE",
        Function::Last => "LAST_VALUE",
        Function::Collect => "ARRAY_AGG",
        Function::Lag(_) => "LAG",
    };
    let distinct = if call.distinct { "DISTINCT " } else { "" };
    let argument = call.argument.map_or("*".to_owned(), &name);
    let distance = if let Function::Lag(rows) = call.function { format!(", {rows}") } else { String::new() };
    let filter = call.filter.map(|filter| format!(" FILTER (WHERE {})", name(filter))).unwrap_or_default();
    format!("{function}({distinct}{argument}{distance}){filter}")
}

/// The column of a window's end, if no two windows agree in `key`.
pub(super) fn window_end(base: &Rel, key: &Expr) -> Option<usize> {
    match Builtin::of(key) {
        Some((
            Builtin::Shift(_) | Builtin::Local(_) | Builtin::LocalEnd(_) | Builtin::WindowStart(Grid::Hop { .. }),
            [inner],
        )) => window_end(base, inner),
        _ => expr::as_column(key).filter(|&index| base.columns[index].role == Role::Window(0)),
    }
}

/// Sessions are found for each group, so the groups must be the partitions.
fn has_keys(window: &Window, keys: &[Expr]) -> bool {
    let WindowKind::Session { keys: partition, .. } = &window.kind else { return true };
    partition.iter().all(|&key| keys.contains(&column(key)))
        && expr::used(keys).iter().all(|key| partition.contains(key))
}
