//! Gives one expression its final types, and spells out the casts that the planner must see.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{Between, BinaryExpr, Cast, Expr, ExprSchemable, Operator, Subquery, binary_expr, lit};

use super::analyze::{analyze, project};
use super::cast;
use super::function::refusal;
use super::functions::Library;
use super::implicit::{are_too_wide_to_unite, comparison_type, is_widening};
use super::types::type_name;

/// The operators that are ordinary nodes in an analyzed plan, and the functions that compute them.
const OPERATORS: [(Operator, &str); 12] = [
    (Operator::Eq, "="),
    (Operator::NotEq, "<>"),
    (Operator::Lt, "<"),
    (Operator::LtEq, "<="),
    (Operator::Gt, ">"),
    (Operator::GtEq, ">="),
    (Operator::Plus, "+"),
    (Operator::Minus, "-"),
    (Operator::Multiply, "*"),
    (Operator::Divide, "/"),
    (Operator::Modulo, "%"),
    (Operator::StringConcat, "||"),
];

pub(super) fn operator_named(name: &str) -> Option<Operator> {
    OPERATORS.iter().find(|(_, symbol)| *symbol == name).map(|(op, _)| *op)
}

pub(super) fn symbol_of(op: Operator) -> Option<&'static str> {
    OPERATORS.iter().find(|(known, _)| *known == op).map(|(_, symbol)| *symbol)
}

/// Gives a literal the type that Flink reads it as.
pub(super) fn with_literal_type(expr: Expr) -> Expr {
    match expr {
        Expr::Literal(ScalarValue::Int64(Some(value)), _) if let Ok(value) = i32::try_from(value) => lit(value),
        Expr::Literal(ScalarValue::UInt64(value), _) => lit(ScalarValue::Decimal128(value.map(i128::from), 19, 0)),
        Expr::Literal(ScalarValue::Utf8(text), _) => lit(ScalarValue::Utf8View(text)),
        Expr::Literal(ScalarValue::Binary(bytes), _) => lit(ScalarValue::BinaryView(bytes)),
        other => other,
    }
}

pub(super) fn check_condition(place: &str, given: &DataType) -> Result<()> {
    match given {
        DataType::Boolean | DataType::Null => Ok(()),
        other => plan_err!("{place} needs a BOOLEAN, not {}", type_name(other)),
    }
}

pub(super) fn converted(library: &Library, expr: Expr, from: &DataType, to: &DataType) -> Expr {
    match from {
        _ if from == to => expr,
        _ if is_widening(from, to) => Expr::Cast(Cast::new(Box::new(expr), to.clone())),
        _ => cast::function(to, false, &library.zone).call(vec![expr]),
    }
}

pub(super) struct Coercer<'a> {
    pub library: &'a Library,
    /// The columns that the expression reads, then those of each query further out.
    pub scopes: &'a [&'a DFSchema],
}

impl Coercer<'_> {
    pub fn coerce(&self, expr: Expr) -> Result<Expr> {
        let expr = expr.transform_up(|node| self.node(node).map(Transformed::yes))?.data;
        self.type_of(&expr).and(Ok(expr))
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.scopes[0])
    }

    pub fn convert(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        let from = self.type_of(&expr)?;
        Ok(converted(self.library, expr, &from, to))
    }

    fn node(&self, expr: Expr) -> Result<Expr> {
        Ok(match expr {
            Expr::Literal(..) => with_literal_type(expr),
            Expr::OuterReferenceColumn(field, column) => {
                let current = self.scopes[1..].iter().find_map(|scope| scope.qualified_field_from_column(&column).ok());
                Expr::OuterReferenceColumn(current.map_or(field, |(_, field)| field.clone()), column)
            }
            Expr::ScalarFunction(call) => self.call(call)?,
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                binary_expr(self.condition("AND or OR", *left)?, op, self.condition("AND or OR", *right)?)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => {
                let [left, right] = self.comparable([*left, *right], is_equality(op))?;
                binary_expr(left, op, right)
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let [expr, low, high] = self.comparable([*expr, *low, *high], false)?.map(Box::new);
                Expr::Between(Between { expr, negated, low, high })
            }
            Expr::InList(ref among) => {
                self.check_comparable([&*among.expr].into_iter().chain(&among.list))?;
                expr
            }
            Expr::Not(ref operand)
            | Expr::IsTrue(ref operand)
            | Expr::IsFalse(ref operand)
            | Expr::IsUnknown(ref operand)
            | Expr::IsNotTrue(ref operand)
            | Expr::IsNotFalse(ref operand)
            | Expr::IsNotUnknown(ref operand) => {
                check_condition("a test of truth", &self.type_of(operand)?)?;
                expr
            }
            Expr::IsNull(ref operand) | Expr::IsNotNull(ref operand) => self.type_of(operand).and(Ok(expr))?,
            Expr::ScalarSubquery(subquery) => Expr::ScalarSubquery(self.subquery(subquery)?),
            Expr::Exists(mut exists) => {
                exists.subquery = self.subquery(exists.subquery)?;
                Expr::Exists(exists)
            }
            Expr::InSubquery(mut among) => {
                (*among.expr, among.subquery) = self.compared_with(*among.expr, among.subquery)?;
                Expr::InSubquery(among)
            }
            Expr::SetComparison(mut set) => {
                (*set.expr, set.subquery) = self.compared_with(*set.expr, set.subquery)?;
                Expr::SetComparison(set)
            }
            other => other,
        })
    }

    fn condition(&self, place: &str, expr: Expr) -> Result<Expr> {
        if matches!(&expr, Expr::BinaryExpr(binary) if binary.op.is_logic_operator()) {
            return Ok(expr);
        }
        check_condition(place, &self.type_of(&expr)?)?;
        self.convert(expr, &DataType::Boolean)
    }

    /// Turns the calls in which the planner looks for keys and time bounds back into ordinary nodes.
    fn call(&self, call: ScalarFunction) -> Result<Expr> {
        let operator = operator_named(call.name());
        let is_length = |expr: &Expr| matches!(expr, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(_)), _));
        let returns = || self.type_of(&Expr::ScalarFunction(call.clone()));
        Ok(match (operator, call.args.as_slice()) {
            (None, [value]) if call.name().starts_with(cast::CAST) => match (self.type_of(value)?, returns()?) {
                // Even a cast to its own type makes a time column a plain one.
                (from, to) if from == to && to.is_temporal() => Expr::Cast(Cast::new(Box::new(value.clone()), to)),
                (from, to) => converted(self.library, value.clone(), &from, &to),
            },
            (Some(op), [left, right])
                if is_comparison(op)
                    && returns().is_ok()
                    && !are_too_wide_to_unite(&self.type_of(left)?, &self.type_of(right)?) =>
            {
                let [left, right] = self.comparable([left.clone(), right.clone()], is_equality(op))?;
                binary_expr(left, op, right)
            }
            (Some(op), [time, length] | [length, time])
                if is_length(length) && matches!(returns()?, DataType::Timestamp(..)) =>
            {
                binary_expr(time.clone(), op, length.clone())
            }
            _ => Expr::ScalarFunction(call),
        })
    }

    fn check_comparable<'a>(&self, values: impl Iterator<Item = &'a Expr>) -> Result<Vec<DataType>> {
        let types = values.map(|value| self.type_of(value)).collect::<Result<Vec<_>>>()?;
        comparison_type(&types).map_err(refusal)?;
        Ok(types)
    }

    /// The values in one type, unless that would round some. `are_keys` if they may be matched by their bytes.
    pub fn comparable<const N: usize>(&self, values: [Expr; N], are_keys: bool) -> Result<[Expr; N]> {
        let types = self.check_comparable(values.iter())?;
        if types.iter().any(|a| types.iter().any(|b| are_too_wide_to_unite(a, b))) {
            return Ok(values);
        }
        let common = comparison_type(&types).map_err(refusal)?;
        let are_keys = are_keys && values.iter().all(|value| !value.column_refs().is_empty() || value.contains_outer());
        let mut types = types.iter();
        Ok(values.map(|value| self.key(value, types.next().unwrap_or(&common), &common, are_keys)))
    }

    fn key(&self, value: Expr, from: &DataType, to: &DataType, is_key: bool) -> Expr {
        let value = converted(self.library, value, from, to);
        if is_key && to.is_floating() { self.library.call("$canonical", vec![value]) } else { value }
    }

    fn subquery(&self, subquery: Subquery) -> Result<Subquery> {
        let plan = analyze(self.library, Arc::unwrap_or_clone(subquery.subquery), self.scopes)?;
        Ok(Subquery { subquery: Arc::new(plan), ..subquery })
    }

    fn compared_with(&self, value: Expr, subquery: Subquery) -> Result<(Expr, Subquery)> {
        let subquery = self.subquery(subquery)?;
        let [field] = &subquery.subquery.schema().fields()[..] else {
            return plan_err!("a subquery that is compared with a value must have one column");
        };
        let (own, other) = (self.type_of(&value)?, field.data_type().clone());
        if are_too_wide_to_unite(&own, &other) {
            return plan_err!("no DECIMAL holds both {} and {}; CAST one", type_name(&own), type_name(&other));
        }
        let common = comparison_type([&own, &other]).map_err(refusal)?;
        let plan = project(subquery.subquery.clone(), |_, column| self.key(column, &other, &common, true))?;
        Ok((self.key(value, &own, &common, true), Subquery { subquery: plan, ..subquery }))
    }
}

fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn is_equality(op: Operator) -> bool {
    matches!(op, Operator::Eq | Operator::IsNotDistinctFrom)
}
