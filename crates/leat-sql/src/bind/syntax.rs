//! Lets through only the syntax whose meaning is kept, and respells what DataFusion reads otherwise than Flink.

use std::ops::ControlFlow;

use datafusion_common::{DataFusionError, Result};
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, JoinConstraint, JoinOperator, LimitClause, NamedWindowExpr, OrderByKind, Query,
    Select, SelectFlavor, SetExpr, SetOperator, SetQuantifier, Spanned, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut,
};

use super::{Binder, calls, columns, lateral, row_in, using};
use crate::error::{Locate, invalid, refuse};

pub(super) fn flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

pub(super) fn outcome(flow: ControlFlow<DataFusionError>) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}

pub(super) fn unsupported(present: bool, what: &str) -> Result<()> {
    if present { Err(invalid(format!("{what} is not supported"))) } else { Ok(()) }
}

pub(super) fn normalize(binder: &Binder, syntax: &mut impl VisitMut) -> Result<()> {
    outcome(syntax.visit(&mut Normalizer(binder)))
}

struct Normalizer<'a, 'b>(&'a Binder<'b>);

impl VisitorMut for Normalizer<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        flow(normalize_query(query).or_else(|error| Err(error).at(query.span())))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        flow(normalize_select(self.0, select).at(select.select_token.0.span))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let is_row_in = matches!(expr, Expr::InSubquery { expr, .. } if matches!(**expr, Expr::Tuple(_)));
        let checked =
            unsupported(is_row_in, "NOT IN with several columns, or IN with several outside of WHERE … AND …,");
        flow(checked.and_then(|()| calls::normalize(self.0, expr)).or_else(|error| Err(error).at(expr.span())))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let checked = self.0.scalars().prepare(expr).and_then(|()| check_expr(self.0, expr));
        flow(checked.or_else(|error| Err(error).at(expr.span())))
    }
}

fn normalize_query(query: &mut Query) -> Result<()> {
    let Query {
        with: _,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    let has_more = for_clause.is_some() || settings.is_some() || format_clause.is_some();
    unsupported(has_more || !locks.is_empty() || !pipe_operators.is_empty(), "the clause at the end of this query")?;
    if let Some(fetch) = fetch.take() {
        unsupported(fetch.with_ties || fetch.percent, "FETCH with PERCENT or WITH TIES")?;
        let count = fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".into(), false)));
        match limit_clause.get_or_insert(LimitClause::LimitOffset { limit: None, offset: None, limit_by: vec![] }) {
            LimitClause::LimitOffset { limit: limit @ None, .. } => *limit = Some(count),
            _ => return unsupported(true, "LIMIT together with FETCH"),
        }
    }
    let order = match order_by.as_ref().map(|order| &order.kind) {
        Some(OrderByKind::Expressions(keys)) => keys.iter().map(|key| &key.expr).collect(),
        _ => vec![],
    };
    normalize_body(body, &order)?;
    match (&mut **body, order_by.as_mut().map(|order| &mut order.kind)) {
        (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) => {
            columns::set_apart_from_order(&mut select.projection, keys)
        }
        _ => Ok(()),
    }
}

fn normalize_body(body: &mut SetExpr, order: &[&Expr]) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, op, set_quantifier, right } => {
            use SetQuantifier::{All, Distinct, None};
            unsupported(!matches!(set_quantifier, All | Distinct | None), "BY NAME")?;
            unsupported(*op == SetOperator::Minus, "MINUS, which is spelled EXCEPT,")?;
            normalize_body(left, &[]).and_then(|()| normalize_body(right, &[]))
        }
        SetExpr::Select(select) => {
            using::mark_merges(select, order);
            Ok(())
        }
        SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
        _ => unsupported(true, "a statement within a query"),
    }
}

fn normalize_select(binder: &Binder, select: &mut Select) -> Result<()> {
    // Every field is named, so that a clause that sqlparser learns cannot pass unseen.
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let clauses = [
        (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (
            select_modifiers.is_some() || value_table_mode.is_some() || *flavor != SelectFlavor::Standard,
            "this form of SELECT",
        ),
    ];
    clauses.into_iter().try_for_each(|(present, what)| unsupported(present, what))?;
    match group_by {
        GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => calls::expand_group_windows(keys),
        _ => return unsupported(true, "GROUP BY ALL, or with a modifier,"),
    }
    for definition in named_window {
        if let NamedWindowExpr::WindowSpec(window) = &mut definition.1 {
            calls::normalize_frame(binder, window).at(definition.0.span)?;
        }
    }
    selection.iter_mut().try_for_each(row_in::respell)?;
    lateral::join_to_left(from);
    from.iter().try_for_each(check_joins)?;
    columns::name(projection)?;
    columns::set_apart_from_wildcards(binder, projection, from);
    Ok(())
}

pub(super) fn factors(table: &TableWithJoins) -> impl Iterator<Item = &TableFactor> {
    std::iter::once(&table.relation).chain(table.joins.iter().map(|join| &join.relation))
}

pub(super) fn factors_mut(table: &mut TableWithJoins) -> impl Iterator<Item = &mut TableFactor> {
    std::iter::once(&mut table.relation).chain(table.joins.iter_mut().map(|join| &mut join.relation))
}

fn check_joins(table: &TableWithJoins) -> Result<()> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    for join in &table.joins {
        match &join.join_operator {
            Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | Join(on) | Inner(on) => {
                if *on == JoinConstraint::None {
                    return Err(refuse(join.relation.span(), "this join needs ON or USING; CROSS JOIN pairs all rows"));
                }
            }
            CrossJoin(JoinConstraint::None) => {}
            _ => return unsupported(true, "this kind of join").at(join.relation.span()),
        }
    }
    factors(table).try_for_each(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
        _ => Ok(()),
    })
}

/// Checks what is left of an expression once it is prepared.
fn check_expr(binder: &Binder, expr: &Expr) -> Result<()> {
    use Expr::*;
    match expr {
        Function(call) => calls::check(binder, call),
        Value(value) => unsupported(matches!(value.value, sqlparser::ast::Value::Placeholder(_)), "a parameter"),
        AnyOp { right, .. } | AllOp { right, .. } => {
            unsupported(!matches!(**right, Subquery(_)), "ANY or ALL of an array")
        }
        IsFalse(_) | IsNotFalse(_) | IsTrue(_) | IsNotTrue(_) | IsUnknown(_) | IsNotUnknown(_) => Ok(()),
        IsNull(_) | IsNotNull(_) | IsDistinctFrom(..) | IsNotDistinctFrom(..) | InList { .. } => Ok(()),
        Identifier(_) | CompoundIdentifier(_) | CompoundFieldAccess { .. } | Nested(_) => Ok(()),
        TypedString(_) | Interval(_) | Tuple(_) | Struct { .. } | Array(_) | Map(_) => Ok(()),
        Between { .. } | BinaryOp { .. } | UnaryOp { .. } | Case { .. } | Cast { .. } => Ok(()),
        Like { .. } | ILike { .. } | SimilarTo { .. } | Position { .. } | Substring { .. } => Ok(()),
        Trim { .. } | Overlay { .. } | Extract { .. } | Ceil { .. } | Floor { .. } => Ok(()),
        Exists { .. } | InSubquery { .. } | Subquery(_) | GroupingSets(_) | Cube(_) | Rollup(_) => Ok(()),
        _ => unsupported(true, &format!("`{expr}`")),
    }
}
