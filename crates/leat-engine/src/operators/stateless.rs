//! Filters, projections and unnesting.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use leat_core::{BATCH_ROWS, Batch, Context, Error, Expr, Result};

use super::Out;
use crate::graph::{Calculate, Unnest};

pub(crate) fn calculate(spec: &Calculate, schema: &SchemaRef, batch: &Batch) -> Result<Option<Batch>> {
    let Some(filter) = &spec.filter else { return project(&spec.columns, schema, batch).map(Some) };
    let kept = batch.filter(&test(filter, batch)?)?;
    (!kept.is_empty()).then(|| project(&spec.columns, schema, &kept)).transpose()
}

pub(crate) fn project(columns: &[Expr], schema: &SchemaRef, batch: &Batch) -> Result<Batch> {
    let columns = columns.iter().map(|column| evaluate(column, batch)).collect::<Result<_>>()?;
    batch.with_columns(schema.clone(), columns)
}

pub(crate) fn test(condition: &Expr, batch: &Batch) -> Result<BooleanArray> {
    let verdicts = evaluate(condition, batch)?;
    verdicts.as_boolean_opt().cloned().ok_or_else(|| Error::internal(format!("{condition} is not a condition")))
}

fn evaluate(expression: &Expr, batch: &Batch) -> Result<ArrayRef> {
    expression.evaluate(&batch.rows).context(|| format!("cannot compute {expression}"))
}

pub(crate) fn unnest(spec: &Unnest, schema: &SchemaRef, batch: &Batch, out: Out<'_>) -> Result<()> {
    let lists = batch.rows.column(spec.column).as_list::<i32>();
    let offsets = lists.value_offsets();
    let places_in = |row: usize| {
        let elements = if lists.is_valid(row) { offsets[row]..offsets[row + 1] } else { 0..0 };
        let padding = (elements.is_empty() && spec.keeps_empty).then_some(None);
        elements.map(Some).chain(padding).map(move |element| (row, element))
    };
    let mut places = (0..batch.len()).flat_map(places_in).peekable();
    let others: Vec<usize> = (0..batch.rows.num_columns()).filter(|&column| column != spec.column).collect();
    let others = Batch { rows: batch.rows.project(&others)?, ..batch.clone() };
    while places.peek().is_some() {
        let chunk: Vec<_> = places.by_ref().take(BATCH_ROWS).collect();
        let repeated = others.take(&UInt32Array::from_iter_values(chunk.iter().map(|&(row, _)| row as u32)))?;
        let mut columns = repeated.rows.columns().to_vec();
        let elements: Int32Array = chunk.iter().map(|&(_, element)| element).collect();
        columns.insert(spec.column, take(lists.values(), &elements, None)?);
        if spec.numbered {
            let numbers = chunk.iter().map(|&(row, element)| element.map(|element| element - offsets[row] + 1));
            columns.push(Arc::new(numbers.collect::<Int32Array>()));
        }
        out(repeated.with_columns(schema.clone(), columns)?)?;
    }
    Ok(())
}
