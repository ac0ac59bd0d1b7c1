//! `UNNEST` in `FROM`.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlanBuilder};
use sqlparser::ast::{self, AccessExpr, Join, JoinConstraint, JoinOperator, Spanned, TableFactor, TableWithJoins};

use super::Marker;
use super::syntax::unsupported;
use crate::algebra::element_type;
use crate::error::Locate;

/// Spells the comma before an `UNNEST` or a `LATERAL` query as `CROSS JOIN`, so that all it may read is on its left.
pub(super) fn join_to_left(from: &mut Vec<TableWithJoins>) {
    let is_lateral = |factor: &TableFactor| {
        matches!(factor, TableFactor::UNNEST { .. } | TableFactor::Derived { lateral: true, .. })
    };
    let has_lateral = |table: &TableWithJoins| {
        is_lateral(&table.relation) || table.joins.iter().any(|join| is_lateral(&join.relation))
    };
    let Some(last) = from.iter().rposition(has_lateral) else { return };
    for TableWithJoins { relation, joins } in from.drain(1..last + 1).collect::<Vec<_>>() {
        let cross = Join { relation, global: false, join_operator: JoinOperator::CrossJoin(JoinConstraint::None) };
        from[0].joins.extend(std::iter::once(cross).chain(joins));
    }
}

/// Plans `UNNEST` as one row of markers.
#[derive(Debug)]
pub(super) struct Unnests;

impl RelationPlanner for Unnests {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::UNNEST { alias, array_exprs, with_offset, with_ordinality: numbered, .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let span = relation.span();
        unsupported(*with_offset, "WITH OFFSET, unlike WITH ORDINALITY,").at(span)?;
        unsupported(array_exprs.len() != 1, "UNNEST of several values").at(span)?;
        let collection = outer_value(&array_exprs[0], context).at(span)?;
        let mut columns = match element_type(&collection.get_type(&DFSchema::empty())?).at(span)? {
            DataType::Struct(fields) => {
                fields.iter().map(|field| (field.name().clone(), field.data_type().clone())).collect()
            }
            element => vec![(alias.as_ref().map_or("EXPR$0".to_owned(), |alias| alias.name.value.clone()), element)],
        };
        columns.extend(numbered.then(|| ("ORDINALITY".to_owned(), DataType::Int32)));
        let marker = |(name, returns): (String, _)| {
            Marker::Unnest { numbered: *numbered, returns }.function().call(vec![collection.clone()]).alias(name)
        };
        let plan = LogicalPlanBuilder::empty(true).project(columns.into_iter().map(marker))?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

/// DataFusion finds a field of an outer row's column only if the column is set apart, as in `(t.row).field`.
fn outer_value(value: &ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<Expr> {
    let mut planned = context.sql_to_expr(value.clone(), &DFSchema::empty());
    let ast::Expr::CompoundIdentifier(names) = value else { return planned };
    for (column, fields) in (1..names.len().min(3)).map(|length| names.split_at(length)) {
        let root = if let [name] = column {
            ast::Expr::Identifier(name.clone())
        } else {
            ast::Expr::CompoundIdentifier(column.into())
        };
        let access_chain = fields.iter().map(|field| AccessExpr::Dot(ast::Expr::Identifier(field.clone()))).collect();
        let access = ast::Expr::CompoundFieldAccess { root: Box::new(ast::Expr::Nested(Box::new(root))), access_chain };
        planned = planned.or_else(|error| context.sql_to_expr(access, &DFSchema::empty()).map_err(|_| error));
    }
    planned
}
