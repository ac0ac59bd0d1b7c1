//! The names of a query's columns.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion_common::Result;
use sqlparser::ast::{
    AccessExpr, Expr, Ident, OrderByExpr, SelectItem, TableFactor, TableWithJoins, Value, WildcardAdditionalOptions,
};

use super::Binder;
use super::syntax::{factors, unsupported};
use super::visit::{visit_expressions, visit_expressions_mut};

/// Separates a column's name from a number that makes it unique for DataFusion.
const NAME_END: char = '\0';

/// The name that the query gave to a column of DataFusion's plan.
pub(super) fn given_name(field: &str) -> &str {
    field.split(NAME_END).next().unwrap_or(field)
}

/// Gives each column Flink's name for it. DataFusion needs those names to differ.
pub(super) fn name(items: &mut [SelectItem]) -> Result<()> {
    let has_wildcard =
        items.iter().any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
    let mut taken = HashSet::new();
    for (index, item) in items.iter_mut().enumerate() {
        let (expr, mut alias, may_repeat) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone(), false),
            SelectItem::UnnamedExpr(expr) => {
                let own = own_name(expr).cloned();
                (expr, own.unwrap_or_else(|| Ident::new(unnamed(index))), has_wildcard)
            }
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                unsupported(*options != WildcardAdditionalOptions::default(), "an option after *")?;
                continue;
            }
            SelectItem::ExprWithAliases { .. } => return unsupported(true, "more than one name for a column"),
        };
        if may_repeat || !taken.insert(alias.value.clone()) {
            alias.value = format!("{}{NAME_END}{index}", alias.value);
        }
        *item = SelectItem::ExprWithAlias { expr: std::mem::replace(expr, Expr::value(Value::Null)), alias };
    }
    Ok(())
}

/// The name of a column that the query does not name.
pub(super) fn unnamed(index: usize) -> String {
    format!("EXPR${index}")
}

/// Sets apart each named column that a `*` of the same list gives too.
pub(super) fn set_apart_from_wildcards(binder: &Binder, items: &mut [SelectItem], from: &[TableWithJoins]) {
    let is_starred = |table: &Ident| {
        items.iter().any(|item| match item {
            SelectItem::QualifiedWildcard(name, _) => name.to_string() == format!("{table}.*"),
            other => matches!(other, SelectItem::Wildcard(_)),
        })
    };
    let starred = from.iter().flat_map(factors).filter_map(|factor| match factor {
        TableFactor::Table { name, alias: Some(alias), .. } if is_starred(&alias.name) => {
            binder.leaf(&name.to_string()).ok()
        }
        _ => None,
    });
    let taken: HashSet<_> = starred.flat_map(|leaf| &leaf.names).collect();
    for (index, item) in items.iter_mut().enumerate() {
        if let SelectItem::ExprWithAlias { alias, .. } = item
            && taken.contains(&alias.value)
        {
            alias.value = format!("{}{NAME_END}{index}", alias.value);
        }
    }
}

/// DataFusion puts a column that only the sort needs beside the selected ones, where `t.a` would clash with
/// another column that is called `a`.
pub(super) fn set_apart_from_order(items: &mut [SelectItem], order: &mut Vec<OrderByExpr>) -> Result<()> {
    name(items)?;
    for (index, item) in items.iter_mut().enumerate() {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let clashes = |key: &Expr| {
            matches!(key, Expr::CompoundIdentifier(_))
                && own_name(key).is_some_and(|name| name.value == alias.value)
                && key != expr
        };
        let search =
            visit_expressions(
                order,
                |key| if clashes(key) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
            );
        if search.is_continue() || matches!(expr, Expr::Identifier(column) if column.value == alias.value) {
            continue;
        }
        let unique = format!("{}{NAME_END}{index}", alias.value);
        _ = visit_expressions_mut(order, |key| {
            if let Expr::Identifier(name) = key
                && name.value == alias.value
            {
                name.value.clone_from(&unique);
            }
            ControlFlow::<()>::Continue(())
        });
        alias.value = unique;
    }
    Ok(())
}

fn own_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(names) => names.last(),
        Expr::Nested(inner) => own_name(inner),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(field) => own_name(field),
            AccessExpr::Subscript(_) => None,
        },
        _ => None,
    }
}
