//! Turns DataFusion's analyzed plans into relations.
//!
//! None of DataFusion's optimizer rules run. They would prune the watermark's column, trust keys,
//! copy shared sub-plans, and move a condition that can fail ahead of the one that guards it.

mod aggregate;
mod expression;
mod join;
mod over;

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::{Distinct, Expr, LogicalPlan, SortExpr, lit};
use sqlparser::tokenizer::{Location, Span};

use crate::algebra::expr::{self, columns};
use crate::algebra::{Algebra, At, Rel};
use crate::bind::{Binder, Marker};
use crate::error::{Locate, invalid};

#[derive(Clone, Copy)]
pub(crate) struct Converter<'a> {
    binder: &'a Binder<'a>,
    algebra: &'a Algebra<'a>,
    /// The columns of the query around a subquery.
    outer: Option<&'a DFSchema>,
    /// The place of the query's `ORDER BY`, which DataFusion's plan does not keep.
    order_by: Span,
}

impl<'a> Converter<'a> {
    pub fn new(binder: &'a Binder<'a>, order_by: Span) -> Self {
        Self { binder, algebra: binder.algebra, outer: None, order_by }
    }

    /// The relation has the plan's columns, in order. Unless `ordered`, a sort without a limit is dropped.
    pub fn relation(&self, plan: &LogicalPlan, ordered: bool) -> Result<Rel> {
        match plan {
            LogicalPlan::TableScan(scan) => Ok(self.binder.leaf(scan.table_name.table())?.rows.clone()),
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input, false),
            LogicalPlan::Subquery(lateral) => self.relation(&lateral.subquery, false),
            LogicalPlan::EmptyRelation(_) => self.algebra.values(vec![vec![]]),
            LogicalPlan::Values(values) => {
                let row = |row: &Vec<Expr>| row.iter().map(|value| self.plain(value, &DFSchema::empty())).collect();
                self.algebra.values(values.values.iter().map(row).collect::<Result<_>>()?)
            }
            LogicalPlan::Projection(projection) => {
                let mut rows = self.relation(&projection.input, ordered)?;
                if let Some((Marker::Unnest { numbered, .. }, [collection])) =
                    projection.expr.first().and_then(Marker::of)
                {
                    return self.algebra.unnest(&rows, self.plain(collection, &DFSchema::empty())?, false, *numbered);
                }
                let values = self.values(&mut rows, &projection.expr, projection.input.schema())?;
                self.algebra.project(&rows, values)
            }
            LogicalPlan::Filter(filter) => {
                self.filter(self.relation(&filter.input, false)?, &filter.predicate, filter.input.schema())
            }
            LogicalPlan::Distinct(Distinct::All(input)) => self.algebra.distinct(&self.relation(input, false)?),
            LogicalPlan::Union(union) => {
                self.algebra.union(union.inputs.iter().map(|input| self.relation(input, false)).collect::<Result<_>>()?)
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.over(window),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Sort(sort) if !ordered => self.relation(&sort.input, false),
            LogicalPlan::Sort(_) => self.limit(plan, 0, None),
            LogicalPlan::Limit(limit) => {
                let count = |count: &Option<Box<Expr>>| {
                    count.as_deref().map(|count| self.count(count, "LIMIT or OFFSET")).transpose()
                };
                self.limit(&limit.input, count(&limit.skip)?.unwrap_or(0), count(&limit.fetch)?)
            }
            _ => Err(invalid("this form of query is not supported")),
        }
    }

    /// Sorts as `plan` says, if it does, and keeps a range of the rows.
    fn limit(&self, plan: &LogicalPlan, offset: u64, limit: Option<u64>) -> Result<Rel> {
        match plan {
            // It drops the columns that only the sort needs.
            LogicalPlan::Projection(projection) if matches!(*projection.input, LogicalPlan::Sort(_)) => {
                let mut rows = self.limit(&projection.input, offset, limit)?;
                let values = self.values(&mut rows, &projection.expr, projection.input.schema())?;
                self.algebra.project(&rows, values)
            }
            LogicalPlan::Sort(sort) => {
                let mut rows = self.relation(&sort.input, false)?;
                let width = rows.width();
                let order = self.order(&mut rows, &sort.expr, sort.input.schema())?;
                let span = self.order_by;
                self.algebra
                    .project(&self.algebra.sort(&rows, &order, offset, limit, At(span)).at(span)?, columns(0..width))
            }
            _ => self.algebra.sort(&self.relation(plan, false)?, &[], offset, limit, At(Span::empty())),
        }
    }

    fn order(&self, rows: &mut Rel, order: &[SortExpr], schema: &DFSchema) -> Result<Vec<SortExpr>> {
        order.iter().map(|key| Ok(key.with_expr(self.value(rows, &key.expr, schema)?))).collect()
    }

    /// A constant number of rows.
    fn count(&self, count: &Expr, what: &str) -> Result<u64> {
        let value = match self.plain(count, &DFSchema::empty()) {
            Ok(Expr::Literal(value, _)) => whole_number(&value),
            _ => None,
        };
        value.ok_or_else(|| invalid(format!("{what} must be a constant whole number, 0 or more")))
    }
}

fn whole_number(value: &ScalarValue) -> Option<u64> {
    let is_whole = value.data_type().is_integer() || value.data_type().is_string();
    let number = i64::try_from(value.cast_to(&DataType::Int64).ok().filter(|_| is_whole)?).ok()?;
    number.try_into().ok()
}

fn null_of(data_type: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(data_type)?))
}

/// The place of the first column in DataFusion's expressions.
fn span_of<'a>(exprs: impl Iterator<Item = &'a Expr>) -> Span {
    let first = exprs.flat_map(expr::nodes).find_map(|node| node.spans()?.first());
    first.map_or(Span::empty(), |span| {
        let start = Location::new(span.start.line, span.start.column);
        start.span_to(start)
    })
}
