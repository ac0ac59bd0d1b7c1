//! Joins, `UNNEST`, and the set operations that DataFusion plans as joins.

use std::rc::Rc;

use datafusion_common::{DFSchema, NullEquality, Result};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Join, JoinType, LogicalPlan, Operator, binary_expr};
use leat_engine::graph::{JoinKind, Ranking};
use sqlparser::tokenizer::Span;

use super::Converter;
use super::expression::has_subquery;
use crate::algebra::expr::{self, column, columns};
use crate::algebra::{At, Rel};
use crate::bind::Marker;
use crate::catalog::Table;
use crate::error::invalid;

impl Converter<'_> {
    pub(super) fn join(&self, join: &Join) -> Result<Rel> {
        let kind = match join.join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Left,
            JoinType::Right => JoinKind::Right,
            JoinType::Full => JoinKind::Full,
            JoinType::LeftSemi => JoinKind::Semi,
            JoinType::LeftAnti => JoinKind::Anti,
            _ => return Err(invalid("this kind of join is not supported")),
        };
        let left = self.relation(&join.left, false)?;
        let mut on = Vec::new();
        for (own, other) in &join.on {
            let op = if join.null_equality == NullEquality::NullEqualsNull {
                Operator::IsNotDistinctFrom
            } else {
                Operator::Eq
            };
            let other =
                expr::substitute(&self.plain(other, join.right.schema())?, |index| column(left.width() + index));
            on.push(binary_expr(self.plain(own, join.left.schema())?, op, other));
        }
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            return self.set_operation(kind, join, &left, on);
        }
        if let Some(table) = self.side_input(&join.right) {
            let Some((condition, Operator::And, Expr::IsNotNull(time))) =
                join.filter.as_ref().and_then(expr::as_binary)
            else {
                return Err(invalid("FOR SYSTEM_TIME AS OF has lost its time"));
            };
            let (on, time) = (vec![self.condition(condition, &join.schema)?], self.plain(time, &join.schema)?);
            return self.algebra.look_up(kind, &left, table, expr::conjuncts(on), time);
        }
        let conditions = join.filter.iter().flat_map(split_conjunction);
        let (after, before): (Vec<_>, Vec<_>) =
            conditions.partition(|part| kind == JoinKind::Inner && has_subquery(part));
        for part in before {
            on.push(self.condition(part, &join.schema)?);
        }
        let joined = self.join_with(kind, &left, join, expr::conjuncts(on))?;
        after.into_iter().try_fold(joined, |rows, part| self.filter(rows, part, &join.schema))
    }

    fn side_input(&self, plan: &LogicalPlan) -> Option<&Rc<Table>> {
        match plan {
            LogicalPlan::TableScan(scan) => self.binder.side_input(scan.table_name.table()),
            LogicalPlan::SubqueryAlias(alias) => self.side_input(&alias.input),
            LogicalPlan::Projection(projection) if is_renaming(projection) => self.side_input(&projection.input),
            _ => None,
        }
    }

    fn join_with(&self, kind: JoinKind, left: &Rel, join: &Join, on: Vec<Expr>) -> Result<Rel> {
        let lateral = Converter { outer: Some(join.left.schema()), ..*self };
        let mut is_lateral = false;
        let mut right = &*join.right;
        loop {
            right = match right {
                LogicalPlan::SubqueryAlias(alias) => &alias.input,
                LogicalPlan::Subquery(subquery) => {
                    is_lateral = true;
                    &subquery.subquery
                }
                LogicalPlan::Projection(projection) if is_renaming(projection) => &projection.input,
                _ => break,
            }
        }
        if !is_lateral {
            return self.algebra.join(kind, left, &self.relation(&join.right, false)?, on);
        }
        let first = if let LogicalPlan::Projection(projection) = right { projection.expr.first() } else { None };
        let Some((Marker::Unnest { numbered, .. }, [collection])) = first.and_then(Marker::of) else {
            return self.algebra.lateral(kind, left, &lateral.relation(&join.right, false)?, on);
        };
        if kind == JoinKind::Left && !on.is_empty() {
            return Err(invalid("LEFT JOIN UNNEST takes only ON TRUE"));
        }
        let collection = lateral.plain(collection, &DFSchema::empty())?;
        let collection = expr::replace(&collection, |node| expr::as_outer_column(node).map(column));
        self.algebra.filter(&self.algebra.unnest(left, collection, kind == JoinKind::Left, *numbered)?, on)
    }

    /// `INTERSECT` and `EXCEPT`. Unless they have `ALL`, DataFusion has made the left side distinct.
    fn set_operation(&self, kind: JoinKind, join: &Join, left: &Rel, on: Vec<Expr>) -> Result<Rel> {
        let right = self.relation(&join.right, false)?;
        if matches!(*join.left, LogicalPlan::Distinct(_)) {
            return self.algebra.existence_join(kind, left, &right, on);
        }
        // The nth copy of a row on the left pairs with the nth copy on the right.
        let width = left.width();
        let number =
            |rows: &Rel| self.algebra.number(rows, &columns(0..width), &[], Ranking::RowNumber, At(Span::empty()));
        let on = on.iter().map(|equal| expr::substitute(equal, |index| column(index + usize::from(index >= width))));
        let on = on.chain([column(width).eq(column(2 * width + 1))]).collect();
        self.algebra.project(&self.algebra.join(kind, &number(left)?, &number(&right)?, on)?, columns(0..width))
    }
}

fn is_renaming(projection: &datafusion_expr::Projection) -> bool {
    let kept = projection.expr.iter().map(|value| value.clone().unalias());
    kept.eq(projection.input.schema().columns().into_iter().map(Expr::Column))
}
