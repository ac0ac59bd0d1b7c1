//! Binds an analyzed expression to kernels.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{is_not_null, is_null, not};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DFSchema, DataFusionError, ScalarValue};
use datafusion_expr::expr::{InList, ScalarFunction};
use datafusion_expr::{Between, BinaryExpr, Case, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs};
use datafusion_physical_expr::expressions::{Column, in_list, lit};
use leat_core::{Error, Expression, Result};

use super::coerce::symbol_of;
use super::evaluate::{Node, Operation};
use super::function::{Bound, Function};
use super::functions::Library;
use super::implicit::{are_too_wide_to_unite, comparison_type};
use super::parts::{Part, Parts};
use super::{cast, sql_text};

pub(super) fn compile(library: &Library, expr: &Expr, input: &DFSchema) -> Result<leat_core::Expr> {
    let mut compiler = Compiler { library, input, parts: Parts::default(), known: HashMap::new() };
    let root = compiler.node(expr)?;
    let root = compiler.convert(root, &compiler.type_of(expr)?)?;
    Ok(Arc::new(Compiled { root, text: sql_text(expr) }))
}

struct Compiled {
    root: Arc<Node>,
    text: String,
}

impl Expression for Compiled {
    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        self.root.evaluate(rows.columns(), rows.num_rows())
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

struct Compiler<'a> {
    library: &'a Library,
    input: &'a DFSchema,
    parts: Parts<'a>,
    /// Equal parts share a node, and so are computed once.
    known: HashMap<Part<'a>, Arc<Node>>,
}

fn unplanned(error: DataFusionError) -> Error {
    Error::invalid(crate::error::cause(&error))
}

impl<'a> Compiler<'a> {
    fn node(&mut self, expr: &'a Expr) -> Result<Arc<Node>> {
        let part = self.parts.of(expr);
        if let Some(node) = self.known.get(&part) {
            return Ok(node.clone());
        }
        let node = self.build(expr)?;
        if !part.is_volatile {
            self.known.insert(part, node.clone());
        }
        Ok(node)
    }

    fn build(&mut self, expr: &'a Expr) -> Result<Arc<Node>> {
        match expr {
            Expr::Alias(alias) => self.node(&alias.expr),
            Expr::Column(column) => {
                Ok(Node::column(self.input.index_of_column(column).map_err(unplanned)?, self.type_of(expr)?))
            }
            Expr::Literal(value, _) => literal(value),
            Expr::Cast(cast) => self.node(&cast.expr).and_then(|node| self.convert(node, cast.field.data_type())),
            Expr::ScalarFunction(call) => self.function(call, expr),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (left, right) = (self.node(left)?, self.node(right)?);
                self.binary(left, *op, right)
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let (value, low, high) = (self.node(expr)?, self.node(low)?, self.node(high)?);
                let (above, below) = (self.call(">=", [value.clone(), low])?, self.call("<=", [value, high])?);
                self.negated_if(*negated, self.binary(above, Operator::And, below)?)
            }
            Expr::InList(among) => self.among(among).and_then(|found| self.negated_if(among.negated, found)),
            Expr::Case(case) => {
                let arguments = case_arguments(case).map(|argument| self.node(argument)).collect::<Result<Vec<_>>>()?;
                self.call(if case.expr.is_some() { "$case_of" } else { "$case" }, arguments)
            }
            Expr::Not(operand) => self.node(operand).and_then(|node| self.negated_if(true, node)),
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => Ok(test(self.node(operand)?, is_null)),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => Ok(test(self.node(operand)?, is_not_null)),
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) | Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => {
                let operand = self.node(operand)?;
                let truth = self.negated_if(matches!(expr, Expr::IsFalse(_) | Expr::IsNotFalse(_)), operand)?;
                let is_known = self.call("coalesce", [truth, literal(&false.into())?])?;
                self.negated_if(matches!(expr, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)), is_known)
            }
            _ => Err(Error::invalid(format!("{} cannot be computed here", sql_text(expr)))),
        }
    }

    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.input).map_err(unplanned)
    }

    fn convert(&self, node: Arc<Node>, to: &DataType) -> Result<Arc<Node>> {
        cast::convert(node, to, &self.library.zone)
    }

    fn call(&self, name: &str, arguments: impl Into<Vec<Arc<Node>>>) -> Result<Arc<Node>> {
        let function = self.library.get(name).and_then(|udf| udf.inner().downcast_ref::<Function>());
        function.ok_or_else(|| Error::internal(format!("there is no function {name}")))?.node(arguments.into())
    }

    fn negated_if(&self, negated: bool, node: Arc<Node>) -> Result<Arc<Node>> {
        let node = self.convert(node, &DataType::Boolean)?;
        Ok(if negated { test(node, |truth| not(truth.as_boolean())) } else { node })
    }

    fn binary(&self, left: Arc<Node>, op: Operator, right: Arc<Node>) -> Result<Arc<Node>> {
        match op {
            Operator::And | Operator::Or => {
                let operation = if op == Operator::And { Operation::And } else { Operation::Or };
                let bound = Bound::new(vec![DataType::Boolean; 2], DataType::Boolean, operation);
                bound.into_node(vec![left, right], &self.library.zone, false)
            }
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
                let equal = self.call("=", [left.clone(), right.clone()])?;
                let both_null = self.binary(test(left, is_null), Operator::And, test(right, is_null))?;
                self.negated_if(op == Operator::IsDistinctFrom, self.call("coalesce", [equal, both_null])?)
            }
            _ => self.call(symbol_of(op).unwrap_or_default(), [left, right]),
        }
    }

    fn among(&mut self, InList { expr, list, .. }: &'a InList) -> Result<Arc<Node>> {
        let value = self.node(expr)?;
        let candidates = list.iter().map(|candidate| self.node(candidate)).collect::<Result<Vec<_>>>()?;
        let common = comparison_type(candidates.iter().chain([&value]).map(|node| &node.data_type))?;
        let constant = |node: &Arc<Node>| {
            let is_exact =
                !are_too_wide_to_unite(&node.data_type, &common) && !are_too_wide_to_unite(&value.data_type, &common);
            self.convert(node.clone(), &common).ok()?.constant().filter(|_| is_exact).map(lit)
        };
        match candidates.iter().map(constant).collect() {
            Some(constants) if !common.is_floating() && !common.is_nested() => {
                let schema = Arc::new(Schema::new(vec![Field::new("value", common.clone(), true)]));
                let set = in_list(Arc::new(Column::new("value", 0)), constants, &false, &schema).map_err(unplanned)?;
                let look_up = Bound::columns(vec![common], DataType::Boolean, move |values, rows| {
                    let batch = RecordBatch::try_new(schema.clone(), vec![values[0].array.clone()])?;
                    set.evaluate(&batch).and_then(|found| found.into_array(rows)).map_err(Error::internal)
                });
                look_up.cheap().into_node(vec![value], &self.library.zone, false)
            }
            _ => self.equals_any(&value, &candidates),
        }
    }

    /// A shallow tree, however many candidates there are.
    fn equals_any(&self, value: &Arc<Node>, candidates: &[Arc<Node>]) -> Result<Arc<Node>> {
        match candidates.split_at(candidates.len() / 2) {
            (_, []) => literal(&false.into()),
            ([], [only]) => self.call("=", [value.clone(), only.clone()]),
            (first, rest) => self.binary(self.equals_any(value, first)?, Operator::Or, self.equals_any(value, rest)?),
        }
    }

    fn function(&mut self, call: &'a ScalarFunction, whole: &Expr) -> Result<Arc<Node>> {
        let arguments = call.args.iter().map(|argument| self.node(argument)).collect::<Result<Vec<_>>>()?;
        if let Some(function) = call.func.inner().downcast_ref::<Function>() {
            return function.node(arguments);
        }
        // One of the functions that the relational planner adds.
        let field = |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
        let types: Vec<_> = arguments.iter().map(|node| node.data_type.clone()).collect();
        let (function, returns) = (call.func.clone(), self.type_of(whole)?);
        let (arg_fields, return_field): (Vec<_>, _) = (types.iter().map(field).collect(), field(&returns));
        let options = Arc::new(ConfigOptions::new());
        let bound = Bound::columns(types, returns, move |values, rows| {
            let args = values.iter().map(|value| value.to_column(rows).map(ColumnarValue::Array));
            let call = ScalarFunctionArgs {
                args: args.collect::<Result<_>>()?,
                arg_fields: arg_fields.clone(),
                number_rows: rows,
                return_field: return_field.clone(),
                config_options: options.clone(),
            };
            let result = function.invoke_with_args(call).and_then(|result| result.into_array(rows));
            result.map_err(|error| Error::data(crate::error::cause(&error)))
        });
        bound.into_node(arguments, &self.library.zone, whole.is_volatile_node())
    }
}

/// The parts of a `CASE` that the relational planner has built, in the order in which they are written.
pub(super) fn case_arguments(case: &Case) -> impl Iterator<Item = &Expr> {
    let branches = case.when_then_expr.iter().flat_map(|(when, then)| [when, then]);
    case.expr.iter().chain(branches).chain(&case.else_expr).map(AsRef::as_ref)
}

fn literal(value: &ScalarValue) -> Result<Arc<Node>> {
    value.to_array().map(Node::literal).map_err(unplanned)
}

fn test(operand: Arc<Node>, kernel: fn(&dyn Array) -> Result<arrow::array::BooleanArray, ArrowError>) -> Arc<Node> {
    let kernel =
        Box::new(move |values: &[super::evaluate::Value], _| Ok(Arc::new(kernel(&values[0].array)?) as ArrayRef));
    Node::new(Operation::Kernel { kernel, is_cheap: true }, vec![operand], DataType::Boolean, false)
}
