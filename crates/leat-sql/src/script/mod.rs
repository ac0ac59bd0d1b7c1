//! Parses a script into statements. Queries are sqlparser's; what is around them is Flink's own.

mod quotations;
mod table;
mod tokens;

use datafusion_common::Result;
use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token};

pub use quotations::Quotation;
pub(crate) use quotations::quotations;
pub(crate) use table::{ColumnDefinition, ColumnKind, TableDefinition};
pub(crate) use tokens::PARTITION_ARGUMENT;

use crate::error::refuse;
use crate::scalar::FlinkDialect;
use crate::words::{Parsed, eat, expect, is_word};

/// How deeply brackets and subqueries can nest.
const MAX_NESTING: usize = 200;

pub(crate) enum Statement {
    Set(Property),
    CreateTable(Box<TableDefinition>),
    CreateView { name: Ident, if_not_exists: bool, columns: Vec<Ident>, query: Box<Query> },
    Insert(Insert),
    Select(Box<Query>, Span),
}

/// `'key' = 'value'`. Each text is kept as an identifier, for its place.
#[derive(Clone)]
pub(crate) struct Property {
    pub key: Ident,
    pub value: Ident,
}

impl Property {
    pub fn new(key: &str, value: &str, span: Span) -> Self {
        Self { key: Ident::with_span(span, key), value: Ident::with_span(span, value) }
    }
}

pub(crate) struct Insert {
    pub table: Ident,
    pub overwrite: bool,
    /// The columns of `PARTITION (…)`, with their values.
    pub partition: Vec<(Ident, Expr)>,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

pub(crate) fn parse(script: &str) -> Result<Vec<Statement>> {
    let tokens = tokens::tokenize(script)?;
    let last = tokens.iter().rfind(|token| !matches!(token.token, Token::Whitespace(_))).map(|token| token.span.end);
    let mut parser = Parser::new(&FlinkDialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    statements(&mut parser).map_err(|error| {
        let message = match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        };
        let here = Some(parser.peek_token().span.start).filter(|here| here.line > 0).or(last);
        let (cause, place) = split_place(&message).unwrap_or((&message, here.unwrap_or(Location::new(1, 1))));
        let cause = cause.replacen("Expected:", "expected", 1).replacen("found: EOF", "found the end of the script", 1);
        refuse(place.span_to(place), cause.replacen("found:", "found", 1))
    })
}

/// sqlparser has an error's place only at the end of its message.
fn split_place(message: &str) -> Option<(&str, Location)> {
    let (cause, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((cause, Location::new(line.parse().ok()?, column.parse().ok()?)))
}

fn statements(parser: &mut Parser) -> Parsed<Vec<Statement>> {
    let mut statements = Vec::new();
    let mut in_set = false;
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        if in_set && eat(parser, "END") {
            in_set = false;
        } else if in_set {
            expect(parser, "INSERT").or_else(|_| parser.expected("INSERT or END", parser.peek_token()))?;
            statements.push(Statement::Insert(insert(parser)?));
        } else if parser.peek_token().token == Token::EOF {
            return Ok(statements);
        } else if eat(parser, "EXECUTE STATEMENT SET BEGIN") || eat(parser, "BEGIN STATEMENT SET") {
            in_set = true;
            continue;
        } else {
            statements.push(statement(parser)?);
        }
        if !matches!(parser.peek_token().token, Token::SemiColon | Token::EOF) {
            return parser.expected("the end of the statement", parser.peek_token());
        }
    }
}

fn statement(parser: &mut Parser) -> Parsed<Statement> {
    let first = parser.peek_token();
    if eat(parser, "SET") {
        return Ok(Statement::Set(property(parser)?));
    }
    if eat(parser, "INSERT") || eat(parser, "EXECUTE INSERT") {
        return Ok(Statement::Insert(insert(parser)?));
    }
    if eat(parser, "CREATE") {
        eat(parser, "TEMPORARY");
        if eat(parser, "TABLE") {
            return Ok(Statement::CreateTable(Box::new(table::parse(parser)?)));
        }
        expect(parser, "VIEW").or_else(|_| parser.expected("TABLE or VIEW", parser.peek_token()))?;
        let if_not_exists = eat(parser, "IF NOT EXISTS");
        let name = table_name(parser)?;
        let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
        comment(parser)?;
        expect(parser, "AS")?;
        return Ok(Statement::CreateView { name, if_not_exists, columns, query: parser.parse_query()? });
    }
    if first.token == Token::LParen || ["SELECT", "WITH", "VALUES"].iter().any(|word| is_word(&first.token, word)) {
        return Ok(Statement::Select(parser.parse_query()?, first.span));
    }
    parser.expected("SET, CREATE TABLE, CREATE VIEW, INSERT, a statement set or a query", first)
}

fn insert(parser: &mut Parser) -> Parsed<Insert> {
    let overwrite = eat(parser, "OVERWRITE");
    if !overwrite {
        expect(parser, "INTO")?;
    }
    eat(parser, "TABLE");
    let table = table_name(parser)?;
    let mut partition = Vec::new();
    if eat(parser, "PARTITION") {
        partition = parenthesized(parser, |parser| {
            let column = parser.parse_identifier()?;
            parser.expect_token(&Token::Eq)?;
            Ok((column, parser.parse_expr()?))
        })?;
    }
    let columns = parser.maybe_parse(|parser| parser.parse_parenthesized_column_list(IsOptional::Mandatory, false))?;
    Ok(Insert { table, overwrite, partition, columns: columns.unwrap_or_default(), query: parser.parse_query()? })
}

fn table_name(parser: &mut Parser) -> Parsed<Ident> {
    let name = parser.parse_identifier()?;
    if parser.peek_token().token == Token::Period {
        return fault(name.span, NO_CATALOGS);
    }
    Ok(name)
}

pub(crate) const NO_CATALOGS: &str = "there are no catalogs or databases, so a table's name has one part";

fn property(parser: &mut Parser) -> Parsed<Property> {
    let key = string(parser)?;
    parser.expect_token(&Token::Eq)?;
    Ok(Property { key, value: string(parser)? })
}

fn string(parser: &mut Parser) -> Parsed<Ident> {
    let next = parser.next_token();
    match next.token {
        Token::SingleQuotedString(text) => Ok(Ident::with_span(next.span, text)),
        _ => parser.expected("a text in single quotes", next),
    }
}

fn comment(parser: &mut Parser) -> Parsed<()> {
    if eat(parser, "COMMENT") { string(parser).map(drop) } else { Ok(()) }
}

fn parenthesized<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(|parser| item(parser))?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

fn fault<T>(span: Span, cause: &str) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{cause}{}", span.start)))
}
