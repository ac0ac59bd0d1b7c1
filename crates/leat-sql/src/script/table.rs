//! `CREATE TABLE`.

use sqlparser::ast::{DataType, Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Property, comment, fault, parenthesized, property, string, table_name};
use crate::words::{Parsed, eat, expect};

#[derive(Clone)]
pub(crate) struct TableDefinition {
    pub name: Ident,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<Ident>,
    /// The column, and the expression of its watermark.
    pub watermark: Option<(Ident, Expr)>,
    pub partitioned_by: Vec<Ident>,
    pub options: Vec<Property>,
    pub query: Option<Box<Query>>,
}

impl TableDefinition {
    pub fn new(name: Ident) -> Self {
        let (columns, primary_key, partitioned_by, options) = Default::default();
        Self { name, if_not_exists: false, columns, primary_key, watermark: None, partitioned_by, options, query: None }
    }
}

#[derive(Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub kind: ColumnKind,
}

#[derive(Clone)]
pub(crate) enum ColumnKind {
    Physical { data_type: DataType, not_null: bool },
    Metadata { data_type: DataType, key: Ident, is_virtual: bool },
    Computed(Box<Expr>),
}

/// Parses what follows `CREATE TABLE`.
pub(super) fn parse(parser: &mut Parser) -> Parsed<TableDefinition> {
    let if_not_exists = eat(parser, "IF NOT EXISTS");
    let mut table = TableDefinition { if_not_exists, ..TableDefinition::new(table_name(parser)?) };
    if parser.peek_token().token == Token::LParen {
        parenthesized(parser, |parser| element(parser, &mut table))?;
    }
    comment(parser)?;
    if eat(parser, "PARTITIONED BY") {
        table.partitioned_by = parenthesized(parser, |parser| parser.parse_identifier())?;
    }
    expect(parser, "WITH")?;
    table.options = parenthesized(parser, property)?;
    let next = parser.peek_token().span;
    if eat(parser, "LIKE") {
        return fault(next, "CREATE TABLE … LIKE is not supported; list the columns");
    }
    if eat(parser, "AS") {
        if let Some(column) = table.columns.first() {
            return fault(column.name.span, "CREATE TABLE … AS takes its columns from the query, and cannot list any");
        }
        table.query = Some(parser.parse_query()?);
    }
    Ok(table)
}

fn element(parser: &mut Parser, table: &mut TableDefinition) -> Parsed<()> {
    let start = parser.peek_token().span;
    if eat(parser, "WATERMARK FOR") {
        let column = parser.parse_identifier()?;
        expect(parser, "AS")?;
        return match table.watermark.replace((column, parser.parse_expr()?)) {
            Some(_) => fault(start, "a table has at most one WATERMARK"),
            None => Ok(()),
        };
    }
    if starts_primary_key(parser)? {
        let columns = parenthesized(parser, |parser| parser.parse_identifier())?;
        return primary_key(parser, table, columns);
    }
    let name = parser.parse_identifier()?;
    let kind =
        if eat(parser, "AS") { ColumnKind::Computed(Box::new(parser.parse_expr()?)) } else { stored(parser, &name)? };
    if starts_primary_key(parser)? {
        primary_key(parser, table, vec![name.clone()])?;
    }
    table.columns.push(ColumnDefinition { name, kind });
    comment(parser)
}

fn stored(parser: &mut Parser, name: &Ident) -> Parsed<ColumnKind> {
    let data_type = parser.parse_data_type()?;
    let not_null = !eat(parser, "NULL") && eat(parser, "NOT NULL");
    if !eat(parser, "METADATA") {
        return Ok(ColumnKind::Physical { data_type, not_null });
    }
    let key = if eat(parser, "FROM") { string(parser)? } else { name.clone() };
    Ok(ColumnKind::Metadata { data_type, key, is_virtual: eat(parser, "VIRTUAL") })
}

fn starts_primary_key(parser: &mut Parser) -> Parsed<bool> {
    if !eat(parser, "CONSTRAINT") {
        return Ok(eat(parser, "PRIMARY KEY"));
    }
    parser.parse_identifier()?;
    expect(parser, "PRIMARY KEY").map(|()| true)
}

fn primary_key(parser: &mut Parser, table: &mut TableDefinition, columns: Vec<Ident>) -> Parsed<()> {
    if !table.primary_key.is_empty() {
        return fault(columns[0].span, "a table has at most one PRIMARY KEY");
    }
    table.primary_key = columns;
    expect(parser, "NOT ENFORCED")
}
