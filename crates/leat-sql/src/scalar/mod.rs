//! Scalar expressions and types, with Flink's meaning.

mod dialect;
mod tokens;
mod types;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DFSchema, Result};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::planner::{ExprPlanner, TypePlanner};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF};
use datafusion_optimizer::AnalyzerRule;
use datafusion_optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use leat_core::Error;
use sqlparser::ast;

pub(crate) use dialect::FlinkDialect;
pub(crate) use tokens::rewrite_tokens;
use types::Types;
pub(crate) use types::type_name;

/// Plans and compiles the scalar expressions of one script.
pub(crate) struct Scalars {
    config: Arc<ConfigOptions>,
    types: Arc<Types>,
    functions: Vec<Arc<ScalarUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

impl Scalars {
    /// For a session whose `table.local-time-zone` is `zone`.
    pub fn new(zone: &str) -> leat_core::Result<Self> {
        let zone = if zone == "UTC" { "+00:00" } else { zone };
        let mut config = ConfigOptions::new();
        config.sql_parser.enable_ident_normalization = false;
        config.sql_parser.parse_float_as_decimal = true;
        config.sql_parser.collect_spans = true;
        config.set("datafusion.execution.time_zone", zone).map_err(Error::invalid)?;
        Ok(Self {
            config: Arc::new(config),
            types: Arc::new(Types { zone: zone.into() }),
            functions: datafusion_functions::all_default_functions(),
            planners: vec![Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default())],
        })
    }

    /// The options that DataFusion must plan with.
    pub fn config(&self) -> &Arc<ConfigOptions> {
        &self.config
    }

    /// The function of this name, in any letter case.
    pub fn function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.iter().find(|function| function.name().eq_ignore_ascii_case(name)).cloned()
    }

    /// The names that a script can call.
    pub fn function_names(&self) -> Vec<String> {
        self.functions.iter().map(|function| function.name().to_owned()).collect()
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
    pub fn prepare(&self, _expr: &mut ast::Expr) -> Result<()> {
        Ok(())
    }

    /// Gives every expression in `plan` and its subqueries Flink's types and implicit casts.
    pub fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        TypeCoercion::new().analyze(plan, &self.config)
    }

    /// Makes an analyzed expression runnable over batches of `input`.
    pub fn compile(&self, expr: &Expr, input: &DFSchema) -> Result<leat_core::Expr> {
        let physical = create_physical_expr(expr, input, &ExecutionProps::new(), &Default::default())?;
        Ok(Arc::new(Compiled(physical)))
    }

    /// Converts an analyzed expression for a column of type `to`.
    pub fn assign(&self, expr: Expr, input: &DFSchema, to: &DataType) -> Result<Expr> {
        expr.cast_to(to, input)
    }
}

struct Compiled(Arc<dyn PhysicalExpr>);

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}

impl leat_core::Expression for Compiled {
    fn evaluate(&self, rows: &RecordBatch) -> leat_core::Result<ArrayRef> {
        self.0.evaluate(rows).and_then(|value| value.into_array(rows.num_rows())).map_err(Error::data)
    }
}
