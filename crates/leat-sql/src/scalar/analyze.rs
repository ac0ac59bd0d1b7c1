//! Gives a plan its final types, from the leaves up.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{Expr, LogicalPlan, Projection, Union, Values, lit};

use super::coerce::{Coercer, converted};
use super::function::refusal;
use super::functions::Library;
use super::implicit::common_type;

/// `outer` has the columns of the queries around this one, nearest first.
pub(super) fn analyze(library: &Library, plan: LogicalPlan, outer: &[&DFSchema]) -> Result<LogicalPlan> {
    Ok(plan.transform_up(|node| analyze_node(library, node, outer).map(Transformed::yes))?.data)
}

fn analyze_node(library: &Library, plan: LogicalPlan, outer: &[&DFSchema]) -> Result<LogicalPlan> {
    let schema = merge_schema(&plan.inputs());
    let coercer = Coercer { library, scopes: &[&[&schema], outer].concat() };
    let names = NamePreserver::new(&plan);
    // Nodes further up refer to a column by the text of its expression.
    let keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(coercer.coerce(expr)?)))
    };
    let plan = match plan {
        LogicalPlan::Values(rows) => return values(&coercer, rows),
        LogicalPlan::Union(inputs) => return union(library, inputs),
        LogicalPlan::Sort(_) => plan.map_expressions(|key| coercer.coerce(key).map(Transformed::yes))?,
        _ => plan.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(keeping_name),
            _ => keeping_name(expr),
        })?,
    };
    match plan.data {
        LogicalPlan::Join(mut join) => {
            let keys = join.on.into_iter().map(|keys| coercer.comparable(keys.into(), true).map(Into::into));
            join.on = keys.collect::<Result<_>>()?;
            LogicalPlan::Join(join).recompute_schema()
        }
        other => other.recompute_schema(),
    }
}

/// `input` with each column, given with its position, changed.
pub(super) fn project(input: Arc<LogicalPlan>, change: impl Fn(usize, Expr) -> Expr) -> Result<Arc<LogicalPlan>> {
    let columns = input.schema().columns().into_iter().enumerate();
    let values: Vec<_> = columns
        .map(|(index, column)| match change(index, Expr::Column(column.clone())) {
            same @ Expr::Column(_) => same,
            changed => changed.alias_qualified(column.relation, column.name),
        })
        .collect();
    if values.iter().all(|value| matches!(value, Expr::Column(_))) {
        return Ok(input);
    }
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(values, input)?)))
}

/// `schema` with each column in the type common to all `rows` of types.
fn unite(place: &str, schema: &DFSchema, rows: &[Vec<DataType>]) -> Result<Arc<DFSchema>> {
    let fields = schema.iter().enumerate().map(|(index, (table, field))| {
        let common = common_type(place, rows.iter().map(|row| &row[index])).map_err(refusal)?;
        Ok((table.cloned(), Arc::new(Field::new(field.name(), common, true))))
    });
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect::<Result<_>>()?, HashMap::<String, String>::new())?))
}

fn union(library: &Library, Union { inputs, schema }: Union) -> Result<LogicalPlan> {
    let types_of = |input: &Arc<LogicalPlan>| input.schema().fields().iter().map(|f| f.data_type().clone()).collect();
    let types: Vec<Vec<_>> = inputs.iter().map(types_of).collect();
    let schema = unite("UNION", &schema, &types)?;
    let inputs = inputs.into_iter().zip(&types).map(|(input, types)| {
        project(input, |index, column| converted(library, column, &types[index], schema.field(index).data_type()))
    });
    Ok(LogicalPlan::Union(Union { inputs: inputs.collect::<Result<_>>()?, schema }))
}

fn values(coercer: &Coercer<'_>, Values { schema, values }: Values) -> Result<LogicalPlan> {
    // DataFusion has already united the columns by its own rules. A script's own casts are calls here.
    let as_written = |value| match value {
        Expr::Cast(cast) => coercer.coerce(*cast.expr),
        Expr::Literal(value, _) if value.is_null() => Ok(lit(ScalarValue::Null)),
        other => coercer.coerce(other),
    };
    let rows = values.into_iter().map(|row| row.into_iter().map(as_written).collect());
    let rows: Vec<Vec<_>> = rows.collect::<Result<_>>()?;
    let types = rows.iter().map(|row| row.iter().map(|value| coercer.type_of(value)).collect());
    let schema = unite("VALUES", &schema, &types.collect::<Result<Vec<_>>>()?)?;
    let convert = |row: Vec<Expr>| {
        row.into_iter().zip(schema.fields()).map(|(value, field)| coercer.convert(value, field.data_type())).collect()
    };
    Ok(LogicalPlan::Values(Values { values: rows.into_iter().map(convert).collect::<Result<_>>()?, schema }))
}
