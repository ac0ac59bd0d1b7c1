//! The limits that a join's condition puts on the times of partners.

use std::cmp::Reverse;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::Result;
use datafusion_expr::{Expr, Operator};
use leat_engine::graph::JoinKind;

use super::join::Sides;
use super::{Builtin, Clock, Column, Join, Rel, Role, Time, expr, window};

/// One side's part of [`leat_engine::graph::JoinSide`], over its own columns.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Bounds {
    pub time: Option<Expr>,
    /// Set if the other side's rows expire by the watermark of `time`.
    pub clock: Option<Clock>,
    pub earliest: Option<Shifted>,
    pub latest: Option<Shifted>,
}

/// A timestamp plus some milliseconds.
#[derive(Clone, PartialEq)]
pub(crate) struct Shifted {
    base: Expr,
    by: i64,
}

impl Shifted {
    pub fn value(&self) -> Expr {
        match self.by {
            0 => self.base.clone(),
            by => Builtin::Shift(by).call(vec![self.base.clone()], DataType::Timestamp(TimeUnit::Millisecond, None)),
        }
    }

    fn of(time: &Expr, side: &Rel) -> Result<Self> {
        match (time, shift_of(time)) {
            // In a zone with daylight saving, a day is not always 24 hours.
            (_, Some((base, by))) if by.abs() < window::DAY || window::zone_of(&side.type_of(base)?)?.is_none() => {
                let inner = Self::of(base, side)?;
                return Ok(Self { by: inner.by + by, ..inner });
            }
            (Expr::Cast(cast), _) => {
                if let (DataType::Timestamp(from, from_zone), DataType::Timestamp(to, to_zone)) =
                    (side.type_of(&cast.expr)?, cast.field.data_type())
                    && from < *to
                    && from_zone == *to_zone
                {
                    return Self::of(&cast.expr, side);
                }
            }
            _ => {}
        }
        Ok(Self { base: time.clone(), by: 0 })
    }
}

pub(super) fn is_shifted(time: &Expr) -> bool {
    shift_of(time).is_some()
}

fn shift_of(time: &Expr) -> Option<(&Expr, i64)> {
    match expr::as_binary(time)? {
        (base, Operator::Plus, Expr::Literal(by, _)) | (Expr::Literal(by, _), Operator::Plus, base) => {
            Some((base, window::millis(by)?))
        }
        (base, Operator::Minus, Expr::Literal(by, _)) => Some((base, -window::millis(by)?)),
        _ => None,
    }
}

/// Says that the time on side `lower` is at most that on the other side.
struct Comparison {
    times: [Shifted; 2],
    lower: usize,
    is_equality: bool,
}

fn comparisons(inputs: &[Rel; 2], on: &[Expr]) -> Result<Vec<Comparison>> {
    let sides = Sides(inputs[0].width());
    let mut found = Vec::new();
    for (left, op, right) in on.iter().filter_map(expr::as_binary) {
        let (values, first) = match (sides.only(left), sides.only(right)) {
            (Some((0, left)), Some((1, right))) => ([left, right], 0),
            (Some((1, left)), Some((0, right))) => ([right, left], 1),
            _ => continue,
        };
        if !matches!(inputs[0].type_of(&values[0])?, DataType::Timestamp(..)) {
            continue;
        }
        let lowers = match op {
            Operator::Lt | Operator::LtEq => vec![first],
            Operator::Gt | Operator::GtEq => vec![1 - first],
            Operator::Eq => vec![0, 1],
            _ => continue,
        };
        let times = [Shifted::of(&values[0], &inputs[0])?, Shifted::of(&values[1], &inputs[1])?];
        let is_equality = op == Operator::Eq;
        found.extend(lowers.into_iter().map(|lower| Comparison { times: times.clone(), lower, is_equality }));
    }
    Ok(found)
}

/// Chooses each side's time: first one that lets the other side's rows expire, then the best bounded.
pub(super) fn derive(inputs: &[Rel; 2], on: &[Expr]) -> Result<[Bounds; 2]> {
    let comparisons = comparisons(inputs, on)?;
    let append_only = inputs.iter().all(|input| input.append_only);
    let mut bounds = [Bounds::default(), Bounds::default()];
    for (side, other) in [(0, 1), (1, 0)] {
        let candidates = comparisons.iter().filter_map(|candidate| {
            let time = &candidate.times[side].base;
            let limit = |lower: usize| {
                let found = comparisons.iter().find(|known| known.lower == lower && known.times[side].base == *time)?;
                Some(Shifted {
                    base: found.times[other].base.clone(),
                    by: found.times[other].by - found.times[side].by,
                })
            };
            let (earliest, latest) = (limit(other), limit(side));
            let column = expr::as_column(time).map(|index| &inputs[side].columns[index]);
            let clock = column.and_then(|column| column.time).filter(|_| append_only && latest.is_some());
            let before_end = column.and_then(|column| if let Role::Window(at) = column.role { Some(at) } else { None });
            let score =
                (clock.is_none(), Reverse(earliest.is_some() && latest.is_some()), before_end.unwrap_or(i64::MAX));
            // An equality is a key, which finds partners better than a bound does.
            (clock.is_some() || !candidate.is_equality).then_some((score, time, clock, earliest, latest))
        });
        if let Some((_, time, clock, earliest, latest)) = candidates.min_by_key(|(score, ..)| *score) {
            (bounds[side].time, bounds[side].clock) = (Some(time.clone()), clock.map(|time| time.clock));
            (bounds[other].earliest, bounds[other].latest) = (earliest, latest);
        }
    }
    Ok(bounds)
}

/// The columns that one side gives to the join's output. Its time keeps a watermark if the join
/// holds no row for longer than a fixed span.
pub(super) fn columns(kind: JoinKind, inputs: &[Rel; 2], bounds: &[Bounds; 2], side: usize) -> Vec<Column> {
    let (own, other) = (&bounds[side], &bounds[1 - side]);
    let span = |of: &Bounds, limit: &Option<Shifted>| {
        limit.as_ref().filter(|limit| Some(&limit.base) == of.time.as_ref()).map(|limit| limit.by)
    };
    let preserved = Join::preserved(kind);
    let lead = || {
        let is_padded = preserved[1 - side] && kind.emits_pairs();
        let time = own.time.as_ref().and_then(expr::as_column)?;
        let waited = if preserved[side] { span(own, &own.latest)? } else { 0 };
        let lead = span(other, &other.earliest)?.min(-waited).min(0);
        (own.clock.is_some() && own.clock == other.clock && !is_padded).then_some((time, lead))
    };
    let Some((time, lead)) = lead() else {
        let mut columns = inputs[side].columns.clone();
        columns.iter_mut().for_each(Column::forget_time);
        return columns;
    };
    // The window columns of both sides may be in the output only if they are of the same windows.
    let is_window_join = (0..2).all(|side| {
        let bounds = &bounds[side];
        let role = bounds.time.as_ref().and_then(expr::as_column).map(|time| inputs[side].columns[time].role);
        role == Some(Role::Window(0))
            && span(bounds, &bounds.earliest) == Some(0)
            && span(bounds, &bounds.latest) == Some(0)
    });
    let mut columns = inputs[side].closed_by(time);
    for column in &mut columns {
        column.time = column.time.map(|time| Time { lead: time.lead + lead, ..time });
        if !(column.role == Role::EventTime || is_window_join && column.role != Role::Arrival) {
            column.role = Role::Plain;
        }
    }
    columns
}
