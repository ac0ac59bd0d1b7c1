//! Resolves the names in a query, with DataFusion's SQL planner.
//!
//! Tables, views, CTEs, derived tables and windows are planned first, each once. DataFusion then
//! sees only their columns, and so assumes nothing about their keys or NULLs.

mod blame;
mod calls;
mod columns;
mod depth;
mod lateral;
mod provider;
mod relations;
mod row_in;
mod shells;
mod syntax;
mod using;
mod versions;
mod visit;
mod windows;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::planner::RelationPlanner;
use datafusion_expr::{EmptyRelation, Expr, LogicalPlan, Projection};
use datafusion_sql::planner::{PlannerContext, SqlToRel};
use sqlparser::ast::{self, Ident, Query, SetExpr, Spanned};
use sqlparser::tokenizer::Span;

pub(crate) use depth::check as check_depth;
pub(crate) use shells::{Callee, Marker};
pub(crate) use visit::visit_expressions;

use crate::algebra::{Algebra, Rel, expr};
use crate::catalog::{Table, positions};
use crate::convert::Converter;
use crate::error::{invalid, refuse, unknown};
use crate::infer::Inference;
use crate::scalar::Scalars;

/// A relation with names for its columns.
#[derive(Clone)]
pub(crate) struct Bound {
    pub rows: Rel,
    pub names: Vec<String>,
}

impl Bound {
    pub fn fields(&self) -> Vec<Field> {
        let columns = self.names.iter().zip(&self.rows.columns);
        columns.map(|(name, column)| Field::new(name, column.data_type().clone(), true)).collect()
    }

    /// With the names in `columns`, if there are any.
    pub fn renamed<'a>(self, columns: impl Iterator<Item = &'a Ident>) -> Result<Self> {
        let columns: Vec<_> = columns.cloned().collect();
        let names: Vec<_> = columns.iter().map(|column| column.value.clone()).collect();
        positions(&columns, &names.iter().map(String::as_str).collect::<Vec<_>>())?;
        match names.len() {
            0 => Ok(self),
            count if count == self.names.len() => Ok(Self { names, ..self }),
            count => Err(invalid(format!("expected {} column names, found {count}", self.names.len()))),
        }
    }
}

/// What a name in `FROM` stands for.
#[derive(Clone)]
pub(crate) enum Named {
    Table(Rc<Table>),
    View(Bound),
}

pub(crate) struct Binder<'a> {
    pub algebra: &'a Algebra<'a>,
    pub inference: Inference<'a>,
    /// The names in scope. A later one hides an earlier one.
    scope: Vec<(String, Named)>,
    /// What DataFusion takes for tables, each named by its position here.
    leaves: Vec<Bound>,
    /// The leaves that are looked up in, by their names.
    side_inputs: HashMap<String, Rc<Table>>,
    /// The derived tables that cannot be planned alone. To try again at each level would take exponential time.
    dependent: HashSet<Span>,
    read: Vec<(Rc<Table>, Rel)>,
    config: ConfigOptions,
    relation_planners: Vec<Arc<dyn RelationPlanner>>,
}

impl<'a> Binder<'a> {
    pub fn new(algebra: &'a Algebra<'a>, inference: Inference<'a>) -> Self {
        let mut config = ConfigOptions::clone(algebra.scalars.config());
        config.sql_parser.default_null_ordering = "nulls_min".to_owned();
        config.sql_parser.enable_subquery_sort_elimination = false;
        let relation_planners: Vec<Arc<dyn RelationPlanner>> =
            vec![Arc::new(lateral::Unnests), Arc::new(using::Merges)];
        Self {
            algebra,
            inference,
            scope: vec![],
            leaves: vec![],
            side_inputs: HashMap::new(),
            dependent: HashSet::new(),
            read: vec![],
            config,
            relation_planners,
        }
    }

    pub fn scalars(&self) -> &'a Scalars {
        self.algebra.scalars
    }

    pub fn define(&mut self, name: &Ident, named: Named) {
        self.scope.push((name.value.clone(), named));
    }

    pub fn named(&self, name: &Ident) -> Result<&Named> {
        let found = self.scope.iter().rfind(|(known, _)| *known == name.value).map(|(_, named)| named);
        found.ok_or_else(|| {
            refuse(name.span, unknown("table", &name.value, self.scope.iter().map(|(name, _)| name.as_str())))
        })
    }

    /// The tables that queries have read so far, with their rows.
    pub fn tables_read(&self) -> impl Iterator<Item = (&Table, &Rel)> {
        self.read.iter().map(|(table, rows)| (&**table, rows))
    }

    /// The tables that queries have looked up in so far.
    pub fn side_inputs(&self) -> impl Iterator<Item = &Table> {
        self.side_inputs.values().map(|table| &**table)
    }

    /// The relation behind a table in DataFusion's plan.
    pub fn leaf(&self, name: &str) -> Result<&Bound> {
        let leaf = name.parse().ok().and_then(|index: usize| self.leaves.get(index));
        leaf.ok_or_else(|| invalid(format!("unknown table `{name}`")))
    }

    /// The table behind a leaf that had `FOR SYSTEM_TIME AS OF`.
    pub fn side_input(&self, name: &str) -> Option<&Rc<Table>> {
        self.side_inputs.get(name)
    }

    /// Plans a query. Unless `ordered`, an `ORDER BY` without a limit is dropped.
    pub fn query(&mut self, query: &Query, ordered: bool) -> Result<Bound> {
        depth::check(query)?;
        self.nested_query(query.clone(), ordered)
    }

    fn nested_query(&mut self, mut query: Query, ordered: bool) -> Result<Bound> {
        relations::resolve(self, &mut query)?;
        let order_by = query.order_by.as_ref().map_or(Span::empty(), Spanned::span);
        let is_values = matches!(*query.body, SetExpr::Values(_));
        blame::plan(&query, |mut query| {
            syntax::normalize(self, &mut query)?;
            let plan = SqlToRel::new(self).sql_statement_to_plan(ast::Statement::Query(Box::new(query)))?;
            let names = plan.schema().fields().iter().map(|field| columns::given_name(field.name()));
            let names = match is_values {
                true => (0..names.len()).map(columns::unnamed).collect(),
                false => expr::unique_names(names, |name, nth| format!("{name}{nth}")),
            };
            Ok(Bound { rows: Converter::new(self, order_by).relation(&self.scalars().analyze(plan)?, ordered)?, names })
        })
    }

    /// Plans an expression over `fields`.
    pub fn scalar(&self, value: &ast::Expr, fields: &[Field]) -> Result<Expr> {
        depth::check(value)?;
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields.to_vec()))?);
        let input =
            Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: schema.clone() }));
        blame::plan(value, |mut value| {
            syntax::normalize(self, &mut value)?;
            let value = SqlToRel::new(self).sql_to_expr(value, &schema, &mut PlannerContext::new())?;
            let plan =
                self.scalars().analyze(LogicalPlan::Projection(Projection::try_new(vec![value], input.clone())?))?;
            Converter::new(self, Span::empty()).plain(&plan.expressions()[0], &schema)
        })
    }

    pub fn constant(&self, value: &ast::Expr) -> Result<ScalarValue> {
        let value = self.scalar(value, &[])?;
        if expr::is_volatile(&value) { Err(invalid("expected a constant")) } else { self.algebra.evaluate(&value) }
    }
}
