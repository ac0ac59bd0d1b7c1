//! Filters, and how far down they can go.
//!
//! A condition that can fail never moves below an operator that removes rows.

use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{Expr, Operator};
use leat_engine::graph::{Emit, Frame, Function, Grouping, Over, Rank, Ranking};
use sqlparser::tokenizer::Span;

use super::expr::{self, column};
use super::{Algebra, At, Op, Rel, Relation, WindowKind};

impl Algebra<'_> {
    /// The rows for which all conditions hold.
    pub fn filter(&self, input: &Rel, conditions: Vec<Expr>) -> Result<Rel> {
        let conditions = expr::conjuncts(conditions);
        if conditions.is_empty() {
            return Ok(input.clone());
        }
        let view = input.view();
        let traced = view.filter.iter().cloned().chain(conditions.iter().map(|condition| view.trace(condition)));
        let (base, rest) = self.absorb(&view.base, expr::conjuncts(traced.collect()))?;
        if base.id == view.base.id {
            return self.filter_here(input, conditions);
        }
        self.project(&self.filter_here(&base, rest)?, view.columns)
    }

    pub(super) fn filter_here(&self, input: &Rel, conditions: Vec<Expr>) -> Result<Rel> {
        if conditions.is_empty() {
            return Ok(input.clone());
        }
        input.check_repeatable(&conditions)?;
        self.add(Relation::new(Op::Filter(conditions), vec![input.clone()], input.columns.clone(), input.append_only))
    }

    /// Rebuilds `base` with the conditions that it can apply itself, and returns the others.
    fn absorb(&self, base: &Rel, conditions: Vec<Expr>) -> Result<(Rel, Vec<Expr>)> {
        let split_at = |width: usize| -> (Vec<Expr>, Vec<Expr>) {
            let is_below = |part: &Expr| expr::is_movable(part) && expr::used([part]).range(width..).next().is_none();
            conditions.iter().cloned().partition(is_below)
        };
        match &base.op {
            Op::Join(join) => self.filter_join(base, join, conditions),
            Op::Window(window) if matches!(window.kind, WindowKind::Fixed(_)) => {
                let (below, rest) = split_at(base.inputs[0].width());
                Ok((self.assign_windows(&self.filter(&base.inputs[0], below)?, window.clone())?, rest))
            }
            Op::Aggregate(aggregate)
                if !aggregate.keys.is_empty()
                    && matches!(aggregate.grouping, Grouping::Updating | Grouping::Final { closes_with: None }) =>
            {
                let (below, rest) = split_at(aggregate.keys.len());
                let below = below.iter().map(|part| expr::substitute(part, |key| column(aggregate.keys[key])));
                let input = self.filter(&base.inputs[0], below.collect())?;
                let filtered = Relation::new(base.op.clone(), vec![input], base.columns.clone(), base.append_only);
                Ok((self.add(filtered)?, rest))
            }
            Op::Rank(rank, at) => match limit_on(base.width() - 1, &conditions) {
                (Some(last), rest) => {
                    let last = Some(rank.last.map_or(last, |known| known.min(last)));
                    Ok((self.rank(&base.inputs[0], Rank { last, ..rank.clone() }, *at)?, rest))
                }
                _ => Ok((base.clone(), conditions)),
            },
            Op::Over(over) => match (as_row_number(over), limit_on(base.width() - 1, &conditions)) {
                (Some(first), (Some(1), rest)) => Ok((self.rank(&base.inputs[0], first, At(Span::empty()))?, rest)),
                _ => Ok((base.clone(), conditions)),
            },
            _ => Ok((base.clone(), conditions)),
        }
    }
}

/// The rank that keeps the rows to which a running `COUNT(*)` gives 1.
fn as_row_number(over: &Over) -> Option<Rank> {
    let [call] = over.calls.as_slice() else { return None };
    let counts_rows = call.function == Function::Count && call.argument.is_none() && call.filter.is_none();
    (counts_rows && over.frame == Frame::Rows(None)).then(|| Rank {
        last: Some(1),
        emit: Emit::Updating,
        ..super::order::ranked(over.keys.clone(), over.order.clone(), Ranking::RowNumber)
    })
}

/// The greatest rank that the conditions let through, and the conditions that it does not imply.
fn limit_on(rank: usize, conditions: &[Expr]) -> (Option<u64>, Vec<Expr>) {
    let (mut last, mut rest) = (None::<u64>, Vec::new());
    for condition in conditions {
        let limit = compared_with(rank, condition).and_then(|comparison| match comparison {
            (Operator::LtEq, most) => Some((most, true)),
            (Operator::Lt, above) => Some((above.saturating_sub(1), true)),
            (Operator::Eq, only) => Some((only, only == 1)),
            _ => None,
        });
        if let Some((most, _)) = limit {
            last = Some(last.unwrap_or(u64::MAX).min(most.max(1) as u64));
        }
        if !matches!(limit, Some((1.., true))) {
            rest.push(condition.clone());
        }
    }
    (last, rest)
}

fn compared_with(rank: usize, condition: &Expr) -> Option<(Operator, i64)> {
    let (left, op, right) = expr::as_binary(condition)?;
    let (op, limit) = match (expr::as_column(left), expr::as_column(right)) {
        (Some(index), _) if index == rank => (op, right),
        (_, Some(index)) if index == rank => (op.swap()?, left),
        _ => return None,
    };
    if let Expr::Literal(ScalarValue::Int64(Some(limit)), _) = limit { Some((op, *limit)) } else { None }
}
