//! `IN` with several columns and a subquery.

use datafusion_common::Result;
use sqlparser::ast::{BinaryOperator, Expr, Ident, SetExpr, TableFactor};
use sqlparser::parser::Parser;

use crate::scalar::FlinkDialect;

/// In a condition that must hold, `(a, b) IN (query)` is `EXISTS` of a row of the query that equals `a` and `b`.
pub(super) fn respell(condition: &mut Expr) -> Result<()> {
    match condition {
        Expr::Nested(inner) => respell(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => respell(left).and_then(|()| respell(right)),
        Expr::InSubquery { expr, subquery, negated: false } => {
            let Expr::Tuple(values) = &**expr else { return Ok(()) };
            let names: Vec<_> = (1..=values.len()).map(|nth| format!("`IN {nth}`")).collect();
            let template = format!("SELECT 1 FROM (SELECT 1) AS `IN` ({})", names.join(", "));
            let mut exists = Parser::new(&FlinkDialect).try_with_sql(&template)?.parse_query()?;
            if let SetExpr::Select(select) = &mut *exists.body
                && let TableFactor::Derived { subquery: rows, alias: Some(alias), .. } = &mut select.from[0].relation
            {
                let binary = |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
                let columns = alias.columns.iter().map(|column| Expr::Identifier(Ident::new(&column.name.value)));
                let equal =
                    columns.zip(values).map(|(column, value)| binary(column, BinaryOperator::Eq, value.clone()));
                select.selection = equal.reduce(|all, next| binary(all, BinaryOperator::And, next));
                std::mem::swap(rows, subquery);
            }
            *condition = Expr::Exists { subquery: exists, negated: false };
            Ok(())
        }
        _ => Ok(()),
    }
}
