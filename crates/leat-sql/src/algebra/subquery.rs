//! Subqueries, as joins with the query around them.
//!
//! The conditions that tie a subquery to the outer row are pulled up through it until they can be
//! the condition of that join.

use datafusion_common::Result;
use datafusion_expr::{Expr, Operator, binary_expr, lit, when};
use leat_engine::graph::{Aggregate, Function, Grouping, JoinKind, Rank};

use super::expr::{self, column, columns};
use super::{Aggregation, Algebra, Builtin, Op, Rel};
use crate::error::invalid;

/// A subquery that no longer reads the outer row.
struct Pulled {
    /// The subquery's own columns, and then those that `ties` needs.
    rows: Rel,
    /// The conditions on `rows` and the outer row.
    ties: Vec<Expr>,
}

impl Pulled {
    /// The ties, as the condition of a join of the outer query with `rows`.
    fn on(&self, outer: &Rel) -> Vec<Expr> {
        self.ties.iter().map(|tie| joined(tie, outer.width())).collect()
    }
}

/// An expression of a subquery, over the outer query's `width` columns and then the subquery's.
fn joined(value: &Expr, width: usize) -> Expr {
    expr::replace(value, |node| {
        expr::as_column(node).map(|index| width + index).or(expr::as_outer_column(node)).map(column)
    })
}

impl Algebra<'_> {
    /// `EXISTS` as a semi, anti or mark join.
    pub fn exists(&self, kind: JoinKind, outer: &Rel, mut subquery: &Rel) -> Result<Rel> {
        while matches!(subquery.op, Op::Project(_)) {
            subquery = &subquery.inputs[0];
        }
        let pulled = self.pull_up(subquery, outer)?;
        self.existence_join(kind, outer, &pulled.rows, pulled.on(outer))
    }

    /// `value op ANY (subquery)`. A semi join keeps the rows for which it is true, and an anti join
    /// those for which it is false. A mark join appends whether it is true, and then whether it would
    /// otherwise be unknown.
    pub fn any(&self, kind: JoinKind, outer: &Rel, value: &Expr, op: Operator, subquery: &Rel) -> Result<Rel> {
        let pulled = self.pull_up(subquery, outer)?;
        let join = |outer: &Rel, test: Expr| {
            self.existence_join(kind, outer, &pulled.rows, [pulled.on(outer), vec![test]].concat())
        };
        let matched = join(outer, binary_expr(value.clone(), op, column(outer.width())))?;
        if kind == JoinKind::Semi {
            return Ok(matched);
        }
        // Apart from the equality, this has at most two rows on its right for each outer key.
        join(&matched, value.clone().is_null().or(column(matched.width()).is_null()))
    }

    /// A join with a subquery that may read the left row. Emits the left and the subquery's columns.
    pub fn lateral(&self, kind: JoinKind, left: &Rel, subquery: &Rel, on: Vec<Expr>) -> Result<Rel> {
        let pulled = self.pull_up(subquery, left)?;
        let rows = self.join(kind, left, &pulled.rows, [pulled.on(left), on].concat())?;
        self.project(&rows, columns(0..left.width() + subquery.width()))
    }

    /// Appends to `outer` what is needed for the value of a scalar subquery, and returns that value.
    pub fn scalar(&self, outer: &Rel, subquery: &Rel) -> Result<(Rel, Expr)> {
        let mut above = Vec::new();
        let mut base = subquery;
        while matches!(base.op, Op::Project(_) | Op::Filter(_)) {
            above.push(&base.op);
            base = &base.inputs[0];
        }
        let Some(aggregate) = as_global_aggregate(base) else {
            let data_type = subquery.columns[0].data_type().clone();
            expr::check_comparable(&data_type)?;
            let value = Aggregation {
                function: Function::Min,
                argument: Some(column(0)),
                data_type: data_type.clone(),
                ..Aggregation::count()
            };
            let counted = self.aggregate(subquery, vec![], vec![value, Aggregation::count()])?;
            return self.scalar(outer, &self.project(&counted, vec![Builtin::Single.call(columns(0..2), data_type)])?);
        };
        let pulled = self.pull_through_aggregate(base, aggregate, outer)?;
        let rows = self.join(JoinKind::Left, outer, &pulled.rows, pulled.on(outer))?;

        // An outer row without a partner gets what the aggregate gives for no rows.
        let mut values = Vec::new();
        for (index, call) in aggregate.calls.iter().enumerate() {
            let result = column(outer.width() + index);
            values.push(match call.function {
                Function::Count if base.correlated => when(result.clone().is_null(), lit(0_i64)).otherwise(result)?,
                _ => result,
            });
        }
        let mut having = Vec::new();
        for op in above.into_iter().rev() {
            let trace = |value| {
                expr::replace(value, |node| match expr::as_column(node) {
                    Some(index) => Some(values[index].clone()),
                    None => expr::as_outer_column(node).map(column),
                })
            };
            let traced: Vec<_> = op.expressions().into_iter().map(trace).collect();
            if matches!(op, Op::Filter(_)) { having.extend(traced) } else { values = traced }
        }
        let value = values.swap_remove(0);
        Ok((rows, having.into_iter().reduce(Expr::and).map_or(Ok(value.clone()), |having| when(having, value).end())?))
    }

    fn pull_up(&self, subquery: &Rel, outer: &Rel) -> Result<Pulled> {
        match &subquery.op {
            _ if !subquery.correlated => Ok(Pulled { rows: subquery.clone(), ties: vec![] }),
            Op::Filter(conditions) => {
                let below = self.pull_up(&subquery.inputs[0], outer)?;
                let (ties, own): (Vec<_>, Vec<_>) = conditions.iter().cloned().partition(expr::is_correlated);
                Ok(Pulled { rows: self.filter(&below.rows, own)?, ties: [below.ties, ties].concat() })
            }
            Op::Project(exprs) if !exprs.iter().any(expr::is_correlated) => {
                let below = self.pull_up(&subquery.inputs[0], outer)?;
                let rows = self.project(&below.rows, [exprs.clone(), columns(0..below.rows.width())].concat())?;
                let ties = below.ties.iter().map(|tie| expr::substitute(tie, |index| column(exprs.len() + index)));
                Ok(Pulled { rows, ties: ties.collect() })
            }
            Op::Aggregate(aggregate) if !aggregate.keys.is_empty() && !is_windowed(aggregate) => {
                self.pull_through_aggregate(subquery, aggregate, outer)
            }
            Op::Rank(rank, at) => {
                let width = subquery.inputs[0].width();
                let (rows, inner, ties) = self.equalities(&subquery.inputs[0], outer, subquery.width())?;
                let (rows, added) = self.operands(&rows, &inner)?;
                let ranks =
                    self.rank(&rows, Rank { keys: [rank.keys.clone(), added.clone()].concat(), ..rank.clone() }, *at)?;
                Ok(Pulled { rows: self.project(&ranks, columns((0..width).chain([rows.width()]).chain(added)))?, ties })
            }
            _ => Err(invalid(
                "this correlated subquery is not supported; it can use columns of the query around it in its own WHERE",
            )),
        }
    }

    fn pull_through_aggregate(&self, subquery: &Rel, aggregate: &Aggregate, outer: &Rel) -> Result<Pulled> {
        let (rows, inner, ties) = self.equalities(&subquery.inputs[0], outer, subquery.width())?;
        let (own, all) = (aggregate.keys.len(), aggregate.keys.len() + inner.len());
        let keys = [columns(aggregate.keys.iter().copied()), inner].concat();
        let grouped = self.aggregate(&rows, keys, Aggregation::of(&aggregate.calls, subquery))?;
        Ok(Pulled {
            rows: self.project(&grouped, columns((0..own).chain(all..grouped.width()).chain(own..all)))?,
            ties,
        })
    }

    /// Pulls up `input` so that its ties are equalities, which can pass an operator as extra keys.
    /// Returns the rows, those keys, and the ties for when the keys are the columns from `first` on.
    fn equalities(&self, input: &Rel, outer: &Rel, first: usize) -> Result<(Rel, Vec<Expr>, Vec<Expr>)> {
        let pulled = self.pull_up(input, outer)?;
        let (rows, equalities) = match pulled.ties.iter().map(as_equality).collect::<Option<Vec<_>>>() {
            Some(equalities) => (pulled.rows, equalities),
            None => self.join_outer_values(&pulled, outer)?,
        };
        let tie = |(index, (inner, op, outer))| (inner, binary_expr(column(first + index), op, outer));
        let (keys, ties) = equalities.into_iter().enumerate().map(tie).unzip();
        Ok((rows, keys, ties))
    }

    /// Settles any ties inside the subquery, by joining it with the distinct outer values that they read.
    fn join_outer_values(&self, pulled: &Pulled, outer: &Rel) -> Result<(Rel, Vec<Equality>)> {
        let width = pulled.rows.width();
        let mut read = Vec::new();
        let mut position =
            |node: &Expr| expr::as_outer_column(node).map(|_| column(width + expr::position_or_push(&mut read, node)));
        let on = pulled.ties.iter().map(|tie| expr::replace(tie, &mut position)).collect();
        let values = self.distinct(&self.project(outer, columns(read.iter().filter_map(expr::as_outer_column)))?)?;
        let equalities = read
            .into_iter()
            .enumerate()
            .map(|(index, outer)| (column(width + index), Operator::IsNotDistinctFrom, outer));
        Ok((self.join(JoinKind::Inner, &pulled.rows, &values, on)?, equalities.collect()))
    }
}

/// An expression of the subquery, how it is compared, and an expression of the outer row.
type Equality = (Expr, Operator, Expr);

fn as_equality(tie: &Expr) -> Option<Equality> {
    let (left, op @ (Operator::Eq | Operator::IsNotDistinctFrom), right) = expr::as_binary(tie)? else { return None };
    let mut orders = [(left, right), (right, left)].into_iter();
    let (inner, outer) =
        orders.find(|(inner, outer)| !expr::is_correlated(inner) && expr::used([*outer]).is_empty())?;
    Some((inner.clone(), op, outer.clone()))
}

fn is_windowed(aggregate: &Aggregate) -> bool {
    matches!(aggregate.grouping, Grouping::Sliced { .. } | Grouping::Session { .. })
}

fn as_global_aggregate(relation: &Rel) -> Option<&Aggregate> {
    match &relation.op {
        Op::Aggregate(aggregate) if aggregate.keys.is_empty() && !is_windowed(aggregate) => Some(aggregate),
        _ => None,
    }
}
