//! Scalar expressions and types, with Flink's meaning.
//!
//! An expression passes through these steps:
//!
//! 1. `tokens`, `dialect` and `syntax` make sqlparser read it.
//! 2. `prepare` and `hooks` turn operators and special syntax into calls of `functions`.
//! 3. `analyze` gives it its final types.
//! 4. `compile` binds each call to a kernel, and `evaluate` runs them. DataFusion only looks values up in `IN` lists.

mod analyze;
mod cast;
mod clock;
mod coerce;
mod compile;
mod decimal;
mod dialect;
mod display;
mod evaluate;
mod function;
mod functions;
mod hooks;
mod implicit;
mod interval;
mod labels;
mod nested;
mod parameter;
mod parts;
mod prepare;
mod rowwise;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod types;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::planner::{ExprPlanner, TypePlanner};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF};
use leat_core::Error;
use sqlparser::ast;

pub(crate) use dialect::FlinkDialect;
pub(crate) use display::sql_text;
use function::{SessionZone, refusal};
use functions::Library;
pub(crate) use implicit::holds_map;
pub(crate) use nested::field_of;
pub(crate) use parts::Parts;
pub(crate) use tokens::rewrite_tokens;
use types::Types;
pub(crate) use types::{type_name, type_name_with};

/// Plans and compiles the scalar expressions of one script.
pub(crate) struct Scalars {
    config: Arc<ConfigOptions>,
    types: Arc<Types>,
    library: Arc<Library>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

impl Scalars {
    /// For a session whose `table.local-time-zone` is `zone`.
    pub fn new(zone: &str) -> leat_core::Result<Self> {
        clock::Clock::in_zone(zone)?;
        let zone = SessionZone::from(clock::arrow_zone(zone));
        let library = Arc::new(Library::new(zone.clone()));
        let mut config = ConfigOptions::new();
        config.sql_parser.enable_ident_normalization = false;
        config.sql_parser.parse_float_as_decimal = true;
        config.sql_parser.collect_spans = true;
        config.set("datafusion.execution.time_zone", &zone).map_err(Error::invalid)?;
        Ok(Self {
            config: Arc::new(config),
            types: Arc::new(Types { zone }),
            planners: vec![Arc::new(hooks::Hooks(library.clone()))],
            library,
        })
    }

    /// With a Rust job's functions too.
    pub fn with_functions(self, added: &[crate::RustFunction]) -> leat_core::Result<Self> {
        let library = Arc::new(Library::extended(self.library.zone.clone(), added)?);
        Ok(Self { planners: vec![Arc::new(hooks::Hooks(library.clone()))], library, ..self })
    }

    /// The options that DataFusion must plan with.
    pub fn config(&self) -> &Arc<ConfigOptions> {
        &self.config
    }

    /// The function of this name, in any letter case.
    pub fn function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.library.get(&name.to_lowercase()).cloned()
    }

    /// The names that a script can call.
    pub fn function_names(&self) -> Vec<String> {
        self.library.public_names().map(str::to_uppercase).collect()
    }

    /// The hooks that DataFusion must plan expressions with.
    pub fn expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    /// The hook that DataFusion must plan types with.
    pub fn type_planner(&self) -> Arc<dyn TypePlanner> {
        self.types.clone()
    }

    /// The Arrow type that holds a SQL type.
    pub fn data_type(&self, sql: &ast::DataType) -> Result<DataType> {
        self.types.data_type(sql)
    }

    /// Rewrites one node, whose children are already prepared, so that DataFusion reads it as Flink does.
    pub fn prepare(&self, expr: &mut ast::Expr) -> Result<()> {
        prepare::prepare(&self.types, expr)
    }

    /// Gives every expression in `plan` and its subqueries Flink's types and implicit casts.
    pub fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        analyze::analyze(&self.library, plan, &[])
    }

    /// Makes an analyzed expression runnable over batches of `input`.
    pub fn compile(&self, expr: &Expr, input: &DFSchema) -> Result<leat_core::Expr> {
        compile::compile(&self.library, expr, input).map_err(refusal)
    }

    /// Converts an analyzed expression for a column of type `to`.
    pub fn assign(&self, expr: Expr, input: &DFSchema, to: &DataType) -> Result<Expr> {
        let from = expr.get_type(input)?;
        if !implicit::is_assignable(&from, to) {
            return plan_err!("a value of type {} needs a CAST to become {}", type_name(&from), type_name(to));
        }
        Ok(coerce::converted(&self.library, expr, &from, to))
    }
}
