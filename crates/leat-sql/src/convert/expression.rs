//! Expressions and conditions. Their subqueries become joins.

use std::ops::Not;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema, Result};
use datafusion_expr::expr::SetQuantifier;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Between, Expr, Operator, Subquery, lit, when};
use leat_engine::graph::JoinKind;

use super::{Converter, null_of};
use crate::algebra::Rel;
use crate::algebra::expr::{self, column, columns};
use crate::bind::Marker;
use crate::error::{NOT_A_CONDITION, invalid};

/// `EXISTS`, or a comparison with `ANY` row of a subquery. `IN` and `ALL` are forms of the latter.
struct Test<'a> {
    subquery: &'a Subquery,
    comparison: Option<(&'a Expr, Operator)>,
    negated: bool,
}

impl<'a> Test<'a> {
    fn of(condition: &'a Expr) -> Option<Self> {
        let (subquery, comparison, negated) = match condition {
            Expr::Not(inner) => return Self::of(inner).map(|test| Self { negated: !test.negated, ..test }),
            Expr::Exists(exists) => (&exists.subquery, None, exists.negated),
            Expr::InSubquery(among) => (&among.subquery, Some((&*among.expr, Operator::Eq)), among.negated),
            Expr::SetComparison(set) => match set.quantifier {
                SetQuantifier::Any => (&set.subquery, Some((&*set.expr, set.op)), false),
                SetQuantifier::All => (&set.subquery, Some((&*set.expr, set.op.negate()?)), true),
            },
            _ => return None,
        };
        Some(Self { subquery, comparison, negated })
    }
}

fn is_subquery(node: &Expr) -> bool {
    matches!(node, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) | Expr::ScalarSubquery(_))
}

pub(super) fn has_subquery(value: &Expr) -> bool {
    expr::nodes(value).any(is_subquery)
}

impl Converter<'_> {
    /// An expression over `schema`, in a place that cannot have a subquery.
    pub fn plain(&self, value: &Expr, schema: &DFSchema) -> Result<Expr> {
        self.convert(value, schema, |_| Err(invalid("a subquery is not supported here")))
    }

    /// An expression over `rows`, whose first columns are `schema`. Its subqueries add columns to `rows`.
    pub(super) fn value(&self, rows: &mut Rel, value: &Expr, schema: &DFSchema) -> Result<Expr> {
        self.convert(value, schema, |node| {
            if let Expr::ScalarSubquery(subquery) = node {
                let value;
                (*rows, value) = self.algebra.scalar(rows, &self.subquery(subquery, schema)?)?;
                return Ok(value);
            }
            let test = Test::of(node).ok_or_else(|| invalid("this comparison with a subquery is not supported"))?;
            let found = column(rows.width());
            *rows = self.test(JoinKind::Mark, rows, &test, test.comparison.map(|(value, _)| value.clone()), schema)?;
            let truth = match test.comparison {
                None => found,
                Some(_) => when(found, lit(true))
                    .when(column(rows.width() - 1), null_of(&DataType::Boolean)?)
                    .otherwise(lit(false))?,
            };
            Ok(if test.negated { truth.not() } else { truth })
        })
    }

    pub(super) fn values(&self, rows: &mut Rel, values: &[Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
        values.iter().map(|value| self.value(rows, value, schema)).collect()
    }

    /// The rows that pass `predicate`. Plain conditions go first, and those that read the outer row last.
    pub(super) fn filter(&self, rows: Rel, predicate: &Expr, schema: &DFSchema) -> Result<Rel> {
        let width = rows.width();
        let (nested, plain): (Vec<_>, Vec<_>) =
            split_conjunction(predicate).into_iter().partition(|part| has_subquery(part));
        let plain = plain.into_iter().map(|part| self.condition(part, schema)).collect::<Result<Vec<_>>>()?;
        let (mut ties, own): (Vec<_>, _) = expr::conjuncts(plain).into_iter().partition(expr::is_correlated);
        let mut rows = self.algebra.filter(&rows, own)?;
        for part in nested {
            if let Some(test) = Test::of(part) {
                let value = test.comparison.map(|(value, _)| self.value(&mut rows, value, schema)).transpose()?;
                rows =
                    self.test(if test.negated { JoinKind::Anti } else { JoinKind::Semi }, &rows, &test, value, schema)?;
                continue;
            }
            match self.value(&mut rows, part, schema)? {
                tie if expr::is_correlated(&tie) => ties.push(tie),
                condition => rows = self.algebra.filter(&rows, vec![condition])?,
            }
        }
        self.algebra.project(&self.algebra.filter(&rows, ties)?, columns(0..width))
    }

    pub(super) fn condition(&self, condition: &Expr, schema: &DFSchema) -> Result<Expr> {
        match datafusion_expr::ExprSchemable::get_type(condition, schema)? {
            DataType::Boolean => self.plain(condition, schema),
            DataType::Null => Ok(lit(false)),
            _ => Err(invalid(NOT_A_CONDITION)),
        }
    }

    /// Joins `rows` with the subquery of `test`, which compares `value` if it compares anything.
    fn test(&self, kind: JoinKind, rows: &Rel, test: &Test, value: Option<Expr>, schema: &DFSchema) -> Result<Rel> {
        let subquery = self.subquery(test.subquery, schema)?;
        match value.zip(test.comparison) {
            Some((value, (_, op))) => self.algebra.any(kind, rows, &value, op, &subquery),
            None => self.algebra.exists(kind, rows, &subquery),
        }
    }

    fn subquery(&self, subquery: &Subquery, outer: &DFSchema) -> Result<Rel> {
        Converter { outer: Some(outer), ..*self }.relation(&subquery.subquery, false)
    }

    /// Names columns by position and computes constants, children first.
    fn convert(
        &self,
        value: &Expr,
        schema: &DFSchema,
        mut subquery: impl FnMut(&Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let converted = value.clone().transform_up(|node| {
            Ok(Transformed::yes(match node {
                Expr::Alias(alias) => *alias.expr,
                Expr::Column(name) => column(schema.index_of_column(&name)?),
                Expr::Literal(value, _) => lit(value),
                Expr::OuterReferenceColumn(field, name) => {
                    let index = self.outer.and_then(|outer| outer.maybe_index_of_column(&name)).ok_or_else(|| {
                        invalid(format!(
                            "a subquery can read only the query right around it, and `{name}` is not from there"
                        ))
                    })?;
                    Expr::OuterReferenceColumn(field, Column::new_unqualified(index.to_string()))
                }
                // Each half may bound a join or a rank.
                Expr::Between(Between { expr, negated: false, low, high })
                    if !expr::is_volatile(&expr) && !expr::is_large(&expr) =>
                {
                    expr.clone().gt_eq(*low).and(expr.lt_eq(*high))
                }
                Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::GroupingSet(_) => {
                    return Err(invalid("an aggregate or window function is not allowed here"));
                }
                Expr::ScalarFunction(ref call) if Marker::of(&node).is_some() => {
                    return Err(invalid(format!(
                        "{} needs a GROUP BY of the window with the same arguments",
                        call.name()
                    )));
                }
                node if is_subquery(&node) => subquery(&node)?,
                node => self.fold(node),
            }))
        });
        Ok(converted?.data)
    }

    /// A constant that cannot be computed is left to fail if a row ever needs it.
    fn fold(&self, node: Expr) -> Expr {
        let is_constant =
            expr::children(&node).iter().all(|child| matches!(child, Expr::Literal(..))) && !expr::is_volatile(&node);
        is_constant.then(|| self.algebra.evaluate(&node).ok()).flatten().map_or(node, lit)
    }
}
