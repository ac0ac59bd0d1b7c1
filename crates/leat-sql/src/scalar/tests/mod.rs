//! Plans and runs scalar expressions as a script's would be.

mod batches;
mod fuzz;
mod table;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::DFSchema;
use datafusion_expr::ExprSchemable;
use leat_core::{ErrorKind, Expr};
use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::evaluate::Node;
use super::{FlinkDialect, Scalars, cast, rewrite_tokens};
use crate::algebra::{Algebra, expr};
use crate::bind::Binder;
use crate::error::cause;
use crate::infer::Inference;

#[derive(Debug, PartialEq)]
enum Fault {
    Refused(String),
    Fails(String),
}

fn parse(sql: &str) -> Result<ast::Expr, Fault> {
    let mut tokens = Tokenizer::new(&FlinkDialect, sql).tokenize_with_location().unwrap();
    rewrite_tokens(&mut tokens);
    let mut parser = Parser::new(&FlinkDialect).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|parsed| parser.expect_token(&Token::EOF).and(Ok(parsed)));
    parsed.map_err(|error| Fault::Refused(error.to_string()))
}

/// The columns are named `a`, `b` and so on.
fn schema(columns: &[ArrayRef]) -> Schema {
    let field = |(column, name): (&ArrayRef, char)| Field::new(name, column.data_type().clone(), true);
    Schema::new(columns.iter().zip('a'..).map(field).collect::<Vec<_>>())
}

fn compile(scalars: &Scalars, syntax: &ast::Expr, columns: &[ArrayRef]) -> Result<(Expr, DataType), Fault> {
    let schema = schema(columns);
    let fields: Vec<_> = schema.fields().iter().map(|field| Field::clone(field)).collect();
    let compiled = Binder::new(&Algebra::new(scalars, true), Inference::new(&[], &|_| None))
        .scalar(syntax, &fields)
        .and_then(|planned| {
            let named = expr::substitute(&planned, |index| expr::named(fields[index].name().clone()));
            let schema = DFSchema::try_from(schema)?;
            Ok((scalars.compile(&named, &schema)?, named.get_type(&schema)?))
        });
    compiled.map_err(|error| Fault::Refused(cause(&error)))
}

/// With no columns there is one row.
fn run(scalars: &Scalars, syntax: &ast::Expr, columns: &[ArrayRef]) -> Result<ArrayRef, Fault> {
    let (compiled, data_type) = compile(scalars, syntax, columns)?;
    let rows = columns.first().map_or(1, |column| column.len());
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::new(schema(columns)), columns.to_vec(), &options).unwrap();
    let result = compiled.evaluate(&batch).map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::Data, "{syntax}: {error}");
        Fault::Fails(error.to_string())
    })?;
    assert_eq!((result.data_type(), result.len()), (&data_type, rows), "{syntax}");
    result.to_data().validate_full().unwrap();
    Ok(result)
}

/// Each value in quotes as `CAST` writes it, or NULL.
fn texts(column: &ArrayRef) -> Vec<String> {
    let to_text = cast::convert(Node::column(0, column.data_type().clone()), &DataType::Utf8View, &"+00:00".into());
    let texts = to_text.unwrap().evaluate(std::slice::from_ref(column), column.len()).unwrap();
    texts.as_string_view().iter().map(|text| text.map_or("NULL".to_owned(), |text| format!("'{text}'"))).collect()
}
