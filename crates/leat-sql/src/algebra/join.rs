//! Joins: their keys, and the conditions that can run before or after them.

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::{Expr, Operator};
use leat_engine::graph::JoinKind;

use super::bounds::{self, Bounds};
use super::expr::{self, column};
use super::{Algebra, Column, LookUp, Op, Rel, Relation, Role};

/// Emits the left columns, then the right ones or the mark, if its kind has them.
#[derive(Clone, PartialEq)]
pub(crate) struct Join {
    pub kind: JoinKind,
    /// All that partners must satisfy, over the left and then the right columns.
    pub on: Vec<Expr>,
    /// The equalities of `on`.
    pub keys: Vec<Key>,
    /// The rest of `on`.
    pub residual: Vec<Expr>,
    pub bounds: [Bounds; 2],
    /// Set if the right side is a side input.
    pub look_up: Option<LookUp>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Key {
    /// For each side, over its own columns.
    pub values: [Expr; 2],
    pub nulls_match: bool,
}

/// Tells the two inputs' columns apart by the number of columns on the left.
#[derive(Clone, Copy)]
pub(super) struct Sides(pub usize);

impl Sides {
    /// The side whose columns are the only ones that `value` reads, and `value` over that side alone.
    pub fn only(self, value: &Expr) -> Option<(usize, Expr)> {
        let used = expr::used([value]);
        match (used.first(), used.last()) {
            _ if expr::is_volatile(value) || expr::is_correlated(value) => None,
            (_, Some(&last)) if last < self.0 => Some((0, value.clone())),
            (Some(&first), _) if first >= self.0 => Some((1, expr::substitute(value, |index| column(index - self.0)))),
            _ => None,
        }
    }

    pub fn key(self, condition: &Expr) -> Option<Key> {
        let (left, op @ (Operator::Eq | Operator::IsNotDistinctFrom), right) = expr::as_binary(condition)? else {
            return None;
        };
        let values = match (self.only(left)?, self.only(right)?) {
            ((0, left), (1, right)) | ((1, right), (0, left)) => [left, right],
            _ => return None,
        };
        Some(Key { values, nulls_match: op == Operator::IsNotDistinctFrom })
    }

    /// Splits off the conditions that filter a side for which `allowed` is set.
    fn split(self, conditions: Vec<Expr>, allowed: [bool; 2], even_failing: bool) -> ([Vec<Expr>; 2], Vec<Expr>) {
        let (mut filters, mut rest) = ([vec![], vec![]], vec![]);
        for condition in conditions {
            match self.only(&condition) {
                Some((side, own)) if allowed[side] && (even_failing || !expr::can_fail(&own)) => {
                    filters[side].push(own)
                }
                _ => rest.push(condition),
            }
        }
        (filters, rest)
    }
}

impl Join {
    /// For each side, whether its rows are emitted without a partner.
    pub(super) fn preserved(kind: JoinKind) -> [bool; 2] {
        use JoinKind::{Anti, Full, Left, Mark, Right};
        [matches!(kind, Left | Full | Anti | Mark), matches!(kind, Right | Full)]
    }

    /// The columns of a side that a look-up needs although its condition may not read them.
    pub fn kept_unasked(&self, side: usize) -> Vec<usize> {
        match &self.look_up {
            Some(LookUp::Latest { replaces_by: Some(columns) }) if side == 1 => columns.clone(),
            Some(LookUp::AsOf) => expr::used(&self.bounds[side].time).into_iter().collect(),
            _ => vec![],
        }
    }
}

impl Algebra<'_> {
    pub fn join(&self, kind: JoinKind, left: &Rel, right: &Rel, on: Vec<Expr>) -> Result<Rel> {
        let (sides, on, preserved) = (Sides(left.width()), expr::conjuncts(on), Join::preserved(kind));
        if let Some(joined) = self.joined_by_closing(kind, [left, right], &on)? {
            return Ok(joined);
        }
        // Keys are computed before the join, so whatever guards a key that can fail goes there too.
        let keys_can_fail = on.iter().any(|part| sides.key(part).is_some() && expr::can_fail(part));
        let ([on_left, on_right], on) = sides.split(on, preserved.map(|preserved| !preserved), keys_can_fail);
        let inputs = [self.filter(left, on_left)?, self.filter(right, on_right)?];
        let (on, after): (Vec<_>, Vec<_>) = on
            .into_iter()
            .partition(|part| kind != JoinKind::Inner || sides.key(part).is_some() || expr::is_movable(part));

        let (mut keys, mut residual) = (vec![], vec![]);
        for part in &on {
            match sides.key(part) {
                Some(key) if inputs[0].type_of(&key.values[0])? == inputs[1].type_of(&key.values[1])? => keys.push(key),
                _ => residual.push(part.clone()),
            }
        }
        let bounds = bounds::derive(&inputs, &on)?;
        let expires = |side: usize| self.batch || bounds[1 - side].clock.is_some();
        let append_only = (0..2).all(|side| inputs[side].append_only && (!preserved[side] || expires(side)));
        if !append_only {
            expr::check_repeatable(&on)?;
        }
        let mut columns = bounds::columns(kind, &inputs, &bounds, 0);
        if kind.emits_pairs() {
            columns.extend(bounds::columns(kind, &inputs, &bounds, 1));
        } else if kind == JoinKind::Mark {
            let partner = inputs[1].columns.iter().map(Column::label).collect::<Vec<_>>().join(", ");
            columns.push(Column::named(format!("EXISTS({partner})"), DataType::Boolean));
        }
        let join = Op::Join(Box::new(Join { kind, on, keys, residual, bounds, look_up: None }));
        self.filter_here(&self.add(Relation::new(join, inputs.into(), columns, append_only))?, after)
    }

    /// A semi, anti or mark join. Of the right side it keeps only the distinct values that `on` reads.
    pub fn existence_join(&self, kind: JoinKind, left: &Rel, right: &Rel, on: Vec<Expr>) -> Result<Rel> {
        let sides = Sides(left.width());
        let ([_, on_right], on) = sides.split(expr::conjuncts(on), [false, true], false);
        let mut values = Vec::new();
        let mut narrow = |node: &Expr| match sides.only(node) {
            Some((1, own)) if !expr::can_fail(&own) && !bounds::is_shifted(&own) => {
                Some(column(sides.0 + expr::position_or_push(&mut values, &own)))
            }
            _ => None,
        };
        let on = on.iter().map(|part| expr::replace(part, &mut narrow)).collect::<Vec<_>>();
        if values.is_empty() {
            values.push(datafusion_expr::lit(true));
        }
        let right = self.project(&self.filter(right, on_right)?, values)?;
        // A DISTINCT would keep for ever the rows that an interval join lets expire.
        let expires = bounds::derive(&[left.clone(), right.clone()], &on)?[0].clock.is_some();
        let is_windowed = right.columns.iter().any(|column| matches!(column.role, Role::Window(_)));
        let right = if expires && !is_windowed { right } else { self.distinct(&right)? };
        self.join(kind, left, &right, on)
    }

    /// Applies to a join the conditions on its output that it can take, and returns the others.
    pub(super) fn filter_join(&self, base: &Rel, join: &Join, conditions: Vec<Expr>) -> Result<(Rel, Vec<Expr>)> {
        let sides = Sides(base.inputs[0].width());
        if join.look_up.is_some() {
            // A filter must not hide a row of a side input that replaces another.
            let ([on_stream, _], rest) = sides.split(conditions, [true, false], false);
            let inputs = vec![self.filter(&base.inputs[0], on_stream)?, base.inputs[1].clone()];
            let filtered = Relation {
                bounded: base.bounded,
                ..Relation::new(base.op.clone(), inputs, base.columns.clone(), true)
            };
            return Ok((self.add(filtered)?, rest));
        }
        let required = |side: usize| {
            conditions.iter().flat_map(required_columns).any(|index| usize::from(index >= sides.0) == side)
        };
        let kind = match (join.kind, required(0), required(1)) {
            (JoinKind::Left, _, true) | (JoinKind::Right, true, _) | (JoinKind::Full, true, true) => JoinKind::Inner,
            (JoinKind::Full, true, _) => JoinKind::Left,
            (JoinKind::Full, _, true) => JoinKind::Right,
            (kind, ..) => kind,
        };
        let [left, right] = [&base.inputs[0], &base.inputs[1]];
        if kind == JoinKind::Inner {
            return Ok((self.join(kind, left, right, [join.on.clone(), conditions].concat())?, vec![]));
        }
        let unpadded = [!matches!(kind, JoinKind::Right | JoinKind::Full), kind == JoinKind::Right];
        let ([on_left, on_right], rest) = sides.split(conditions, unpadded, false);
        Ok((self.join(kind, &self.filter(left, on_left)?, &self.filter(right, on_right)?, join.on.clone())?, rest))
    }
}

/// Columns that cannot be NULL in a row that passes `condition`.
fn required_columns(condition: &Expr) -> Vec<usize> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let operands = match (condition, expr::as_binary(condition)) {
        (_, Some((left, Eq | NotEq | Lt | LtEq | Gt | GtEq, right))) => vec![left, right],
        (Expr::IsNotNull(operand), _) => vec![operand.as_ref()],
        (Expr::InList(list), _) => vec![list.expr.as_ref()],
        _ => vec![],
    };
    operands.into_iter().filter_map(expr::as_column).collect()
}
