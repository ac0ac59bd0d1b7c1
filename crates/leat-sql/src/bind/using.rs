//! `USING` and `NATURAL` joins.
//!
//! In SQL each pair of joined columns becomes one, which comes first and has the value of either
//! side. DataFusion keeps both, and takes the bare name for one of them. That differs only where a
//! query has `*`, or the bare name after an outer join, and there the columns are merged.

use std::ops::ControlFlow;

use datafusion_common::Result;
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, when};
use sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator, Select, SelectItem, TableFactor, TableWithJoins};

use super::relations::named;
use super::syntax::factors_mut;
use super::visit::visit_expressions;
use crate::error::invalid;

/// The alias that marks a join for [`Merges`]. No script can spell it.
const MERGED: &str = "\0merged";

pub(super) fn mark_merges(select: &mut Select, order: &[&ast::Expr]) {
    let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let mut bare = Vec::new();
    let mut note = |expr: &ast::Expr| {
        if let ast::Expr::Identifier(name) = expr {
            bare.push(name.value.clone());
        }
        ControlFlow::<()>::Continue(())
    };
    _ = visit_expressions(&*select, &mut note);
    order.iter().for_each(|key| _ = visit_expressions(*key, &mut note));
    let must_merge = |operator: &JoinOperator| {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        match operator {
            Join(on) | Inner(on) => has_wildcard && matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural),
            Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => match on {
                JoinConstraint::Using(names) => {
                    has_wildcard || names.iter().any(|name| bare.contains(&name.to_string().replace('`', "")))
                }
                other => *other == JoinConstraint::Natural,
            },
            _ => false,
        }
    };
    select.from.iter_mut().for_each(|table| mark(table, &must_merge));
}

fn mark(table: &mut TableWithJoins, must_merge: &impl Fn(&JoinOperator) -> bool) {
    for factor in factors_mut(table) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            mark(table_with_joins, must_merge);
        }
    }
    // A later join of the same columns would bring a second one of each back.
    let mut merging = false;
    for join in std::mem::take(&mut table.joins) {
        merging |= must_merge(&join.join_operator);
        table.joins.push(join);
        if merging {
            let joined = TableWithJoins { relation: table.relation.clone(), joins: std::mem::take(&mut table.joins) };
            let alias = Some(named(Ident::new(MERGED)));
            table.relation = TableFactor::NestedJoin { table_with_joins: Box::new(joined), alias };
        }
    }
}

/// Merges the joined columns of the marked joins.
#[derive(Debug)]
pub(super) struct Merges;

impl RelationPlanner for Merges {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let plan = match relation {
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) } if alias.name.value == MERGED => {
                context.plan(TableFactor::NestedJoin { table_with_joins, alias: None })?
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let LogicalPlan::Join(join) = &plan else {
            return Err(invalid("USING cannot join columns of this type"));
        };
        let mut columns = Vec::new();
        for (left, right) in &join.on {
            let value = match join.join_type {
                JoinType::Right => right.clone(),
                JoinType::Full => when(left.clone().is_null(), right.clone()).otherwise(left.clone())?,
                _ => left.clone(),
            };
            let (table, name) = match join.join_type {
                JoinType::Right => right.qualified_name(),
                JoinType::Full => (Some(MERGED.into()), left.qualified_name().1),
                _ => left.qualified_name(),
            };
            columns.push(value.alias_qualified(table, name));
        }
        let is_joined = |column: &Expr| join.on.iter().any(|(left, right)| left == column || right == column);
        columns.extend(plan.schema().columns().into_iter().map(Expr::Column).filter(|column| !is_joined(column)));
        let mut join = join.clone();
        join.join_constraint = datafusion_expr::JoinConstraint::On;
        let merged = LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(columns)?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(merged, None))))
    }
}
