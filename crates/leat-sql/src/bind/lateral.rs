//! `UNNEST` in `FROM`.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{ExprSchemable, LogicalPlanBuilder};
use sqlparser::ast::{
    FunctionArg, FunctionArgExpr, Join, JoinConstraint, JoinOperator, Spanned, TableFactor, TableWithJoins,
};

use super::Marker;
use super::syntax::factors;
use crate::algebra::element_type;
use crate::error::Locate;

/// Spells the comma before an `UNNEST` or a `LATERAL` query as `CROSS JOIN`, so that all it may read is on its left.
pub(super) fn join_to_left(from: &mut Vec<TableWithJoins>) {
    let is_lateral = |factor: &TableFactor| {
        matches!(factor, TableFactor::UNNEST { .. } | TableFactor::Derived { lateral: true, .. })
    };
    let has_lateral = |table: &TableWithJoins| factors(table).any(is_lateral);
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
        let TableFactor::UNNEST { alias, array_exprs, with_ordinality: numbered, .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let span = relation.span();

        let collection = context.sql_to_expr(array_exprs[0].clone(), &DFSchema::empty()).at(span)?;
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

/// sqlparser takes `UNNEST(…)` in this dialect for a table with arguments.
pub(super) fn recognize_unnest(factor: &mut TableFactor) {
    let TableFactor::Table { name, alias, args: Some(arguments), with_ordinality, version: None, sample: None, .. } =
        factor
    else {
        return;
    };
    if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(collection))] = arguments.args.as_slice()
        && name.to_string().eq_ignore_ascii_case("UNNEST")
    {
        *factor = TableFactor::UNNEST {
            alias: alias.take(),
            array_exprs: vec![collection.clone()],
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: *with_ordinality,
        };
    }
}
