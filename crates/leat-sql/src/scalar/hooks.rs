//! Has DataFusion plan operators as our functions, so that it is our rules that type or refuse them.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion_common::{Column, DFSchema, Result, TableReference, plan_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr};
use datafusion_expr::{Expr, ExprSchemable, lit};
use sqlparser::ast::BinaryOperator;

use super::cast;
use super::coerce::{check_condition, with_literal_type};
use super::functions::Library;
use super::labels::shortened;

#[derive(Debug)]
pub(super) struct Hooks(pub Arc<Library>);

impl Hooks {
    fn call<T>(&self, name: &str, arguments: Vec<Expr>) -> Result<PlannerResult<T>> {
        Ok(PlannerResult::Planned(shortened(self.0.call(name, arguments.into_iter().map(with_literal_type).collect()))))
    }
}

impl ExprPlanner for Hooks {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let symbol = expr.op.to_string();
        if matches!(expr.op, BinaryOperator::And | BinaryOperator::Or) {
            // A chain's earlier terms are checked already. A name that is unknown yet is reported later.
            let terms = [&expr.left, &expr.right].into_iter().filter(|term| !matches!(term, Expr::BinaryExpr(_)));
            terms
                .filter_map(|term| with_literal_type(term.clone()).get_type(schema).ok())
                .try_for_each(|given| check_condition(&symbol, &given))?;
            return Ok(PlannerResult::Original(expr));
        }
        if symbol.starts_with(char::is_alphabetic) || self.0.get(&symbol).is_none() {
            return plan_err!("the operator {symbol} is not supported");
        }
        self.call(&symbol, vec![expr.left, expr.right])
    }

    fn plan_scalar(&self, call: RawScalarExpr, _: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let RawScalarExpr { mut func, mut args } = call;
        if let (name @ ("$cast" | "$try_cast"), [_, Expr::Cast(target)]) = (func.name(), args.as_slice()) {
            func = cast::function(target.field.data_type(), name == "$try_cast", &self.0.zone);
            args.pop();
        }
        Ok(PlannerResult::Planned(shortened(func.call(args.into_iter().map(with_literal_type).collect()))))
    }

    fn plan_struct_literal(&self, values: Vec<Expr>, _: bool) -> Result<PlannerResult<Vec<Expr>>> {
        self.call("row", values)
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let column = Expr::Column(Column::new(table.cloned(), field.name()));
        let step = |whole, name: &String| self.0.call("$item", vec![whole, with_literal_type(lit(name))]);
        Ok(PlannerResult::Planned(path.iter().fold(column, step)))
    }
}
