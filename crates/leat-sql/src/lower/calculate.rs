//! Filters and projections, as a chain of `Calculate` nodes.
//!
//! One node does unless a condition guards another that can fail, or something costly is needed twice.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Schema};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{Expr, ExprSchemable, Operator as Sign};
use leat_engine::graph::{Calculate, NodeId, Operator, Stream, TimeColumn};

use super::{Lowering, schema};
use crate::algebra::expr::{self, column};
use crate::scalar::{Parts, type_name};

/// An expression that is ready to run.
pub(super) struct Compiled {
    pub expr: leat_core::Expr,
    pub data_type: DataType,
    pub text: String,
}

impl Lowering<'_> {
    /// The node that gives `values` for the rows of `node` that pass `filter`.
    pub(super) fn calculate(
        &mut self,
        mut node: NodeId,
        filter: Vec<Expr>,
        mut values: Vec<Expr>,
        names: Option<Vec<String>>,
        time_columns: Vec<TimeColumn>,
    ) -> Result<NodeId> {
        let mut filter = expr::conjuncts(filter);
        loop {
            let unguarded = filter.iter().skip(1).position(expr::can_fail).map_or(filter.len(), |at| at + 1);
            let all: Vec<_> = filter.iter().chain(&values).collect();
            let shared = repeated(if filter.is_empty() { &values } else { &filter[..unguarded] }, &all);
            if shared.is_empty() && unguarded == filter.len() && repeated(&values, &all[filter.len()..]).is_empty() {
                break;
            }
            let applied = if shared.is_empty() { filter.drain(..unguarded).collect() } else { vec![] };
            let mut carried = Vec::new();
            for value in filter.iter_mut().chain(&mut values) {
                *value = expr::replace(value, |part| {
                    let is_carried = matches!(part, Expr::Column(_)) || shared.contains(part);
                    is_carried.then(|| column(expr::position_or_push(&mut carried, part)))
                });
            }
            let input = &self.nodes[node].output;
            let lead = |(index, value)| Some(TimeColumn { index, lead: input.lead(expr::as_column(value)?)? });
            let times = carried.iter().enumerate().filter_map(lead).collect();
            node = self.add_calculate(node, applied, &carried, None, times)?;
        }
        let input = &self.nodes[node].output;
        let is_identity = filter.is_empty() && values == expr::columns(0..input.schema.fields().len());
        if is_identity && names.is_none() && input.time_columns == time_columns {
            return Ok(node);
        }
        self.add_calculate(node, filter, &values, names, time_columns)
    }

    fn add_calculate(
        &mut self,
        node: NodeId,
        filter: Vec<Expr>,
        values: &[Expr],
        names: Option<Vec<String>>,
        time_columns: Vec<TimeColumn>,
    ) -> Result<NodeId> {
        let input = &self.nodes[node].output;
        let filter = self.compile(filter.into_iter().reduce(Expr::and).as_slice(), &input.schema)?.pop();
        let columns = self.compile(values, &input.schema)?;
        let texts = columns.iter().enumerate().map(|(index, column)| match &names {
            Some(names) => format!("{} AS {} {}", column.text, names[index], type_name(&column.data_type)),
            None => column.text.clone(),
        });
        let condition = filter.as_ref().map(|filter| format!(" where {}", filter.text)).unwrap_or_default();
        let detail = format!("select {}{condition}", list(texts));
        let position = |&key: &usize| values.iter().position(|value| expr::as_column(value) == Some(key));
        let stream = Stream {
            schema: match names {
                Some(names) => schema(&names, columns.iter().map(|column| column.data_type.clone())),
                None => schema_of(&columns),
            },
            append_only: input.append_only,
            unique_key: input.unique_key.as_ref().and_then(|key| key.iter().map(position).collect()),
            time_columns,
        };
        let columns = columns.into_iter().map(|column| column.expr).collect();
        let operator = Operator::Calculate(Calculate { filter: filter.map(|filter| filter.expr), columns });
        Ok(self.add("calculate".into(), &detail, operator, vec![node], stream))
    }

    /// Columns get their names here, so that errors and plans show those.
    pub(super) fn compile(&self, values: &[Expr], input: &Schema) -> Result<Vec<Compiled>> {
        let schema = DFSchema::try_from(input.clone())?;
        let compile = |value| {
            let named = expr::substitute(value, |index| expr::named(input.field(index).name().clone()));
            let expr = self.algebra.scalars.compile(&named, &schema)?;
            Ok(Compiled { expr, data_type: named.get_type(&schema)?, text: expr::text(&named) })
        };
        values.iter().map(compile).collect()
    }
}

/// Names each column by its expression.
pub(super) fn schema_of(columns: &[Compiled]) -> arrow::datatypes::SchemaRef {
    let names: Vec<_> = columns.iter().map(|column| expr::shorten(column.text.clone())).collect();
    schema(&names, columns.iter().map(|column| column.data_type.clone()))
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { "()".to_owned() } else { items.join(", ") }
}

/// The costly parts that `next` computes for every row, and that are in more than one of `all`.
/// Within one expression, compiling shares them.
#[allow(clippy::mutable_key_type, reason = "no expression is changed while it is a key")]
fn repeated<'a>(next: &'a [Expr], all: &[&'a Expr]) -> Vec<Expr> {
    let (mut keys, mut counts) = (Parts::default(), HashMap::<_, usize>::new());
    for value in all {
        let parts: HashSet<_> = expr::nodes(value).filter(|part| is_costly(part)).map(|part| keys.of(part)).collect();
        parts.into_iter().for_each(|part| *counts.entry(part).or_default() += 1);
    }
    let mut count = |part: &'a Expr| if is_costly(part) { counts[&keys.of(part)] } else { 0 };
    let mut found = Vec::new();
    let mut parts: Vec<_> = next.iter().rev().collect();
    while let Some(part) = parts.pop() {
        // A part of it that is needed more often comes first.
        let times = count(part);
        if times > 1 && !expr::is_volatile(part) && always_computed(part).into_iter().all(|inner| count(inner) <= times)
        {
            expr::position_or_push(&mut found, part);
        } else {
            parts.extend(always_computed(part).into_iter().rev());
        }
    }
    found
}

fn is_costly(part: &Expr) -> bool {
    matches!(part, Expr::ScalarFunction(_) | Expr::Case(_))
}

/// The operands that can be computed ahead for every row.
fn always_computed(part: &Expr) -> Vec<&Expr> {
    let mut operands = expr::children(part);
    let has_branches = match part {
        Expr::Case(_) => true,
        Expr::ScalarFunction(call) => call.func.short_circuits(),
        Expr::BinaryExpr(binary) => matches!(binary.op, Sign::And | Sign::Or) && expr::can_fail(&binary.right),
        _ => false,
    };
    if has_branches {
        operands.truncate(1);
    }
    operands
}
