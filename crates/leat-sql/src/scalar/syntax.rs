//! Parses the forms that sqlparser lacks, into plain calls.

use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident, ObjectName, Value};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use crate::words::{Parsed, eat, expect};

/// A call that is placed at `span` in the script.
pub(super) fn call(name: &str, span: Span, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::with_span(span, name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub(super) fn string(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

pub(super) fn number(value: impl ToString) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

/// Whether `expr` calls one of `names`.
pub(super) fn is_call(expr: &Expr, names: &[&str]) -> bool {
    matches!(expr, Expr::Function(call) if names.iter().any(|name| call.name.to_string().eq_ignore_ascii_case(name)))
}

/// `None` unless one of the forms is next.
pub(super) fn parse_special_form(parser: &mut Parser) -> Option<Parsed<Expr>> {
    let (name, span) = (next_word(parser)?, parser.peek_token_ref().span);
    type Form = fn(&mut Parser, &mut String) -> Parsed<Vec<Expr>>;
    let (form, closing): (Form, _) = match (name.as_str(), &parser.peek_nth_token_ref(1).token) {
        ("MAP", Token::LBracket) => (map, Token::RBracket),
        ("TRIM", Token::LParen) => (trim, Token::RParen),
        ("POSITION", Token::LParen) => (position, Token::RParen),
        ("TIMESTAMPADD" | "TIMESTAMPDIFF", Token::LParen) => (with_unit, Token::RParen),
        ("JSON_VALUE", Token::LParen) => return Some(json_value(parser, span)),
        ("JSON_QUERY" | "JSON_EXISTS", Token::LParen) => (json_lookup, Token::RParen),
        ("JSON_OBJECT" | "JSON_ARRAY", Token::LParen) => (json_constructor, Token::RParen),
        _ => return None,
    };
    parser.advance_token();
    parser.advance_token();
    let mut name = name;
    Some(form(parser, &mut name).and_then(|arguments| {
        parser.expect_token(&closing)?;
        Ok(call(&name, span, arguments))
    }))
}

fn next_word(parser: &Parser) -> Option<String> {
    match &parser.peek_token_ref().token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_uppercase()),
        _ => None,
    }
}

/// Consumes one of the phrases, and gives what it is paired with.
fn choose<T: Copy>(parser: &mut Parser, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(phrase, _)| eat(parser, phrase)).map(|(_, choice)| *choice)
}

fn map(parser: &mut Parser, name: &mut String) -> Parsed<Vec<Expr>> {
    *name = "$map".into();
    parser.parse_comma_separated(Parser::parse_expr)
}

/// `TRIM([BOTH | LEADING | TRAILING] [characters] FROM text)` or `TRIM(text)`.
fn trim(parser: &mut Parser, name: &mut String) -> Parsed<Vec<Expr>> {
    *name = choose(parser, &[("BOTH", "btrim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")]).unwrap_or("btrim").into();
    eat(parser, "FROM");
    let first = parser.parse_expr()?;
    Ok(if eat(parser, "FROM") { vec![parser.parse_expr()?, first] } else { vec![first] })
}

/// `POSITION(part IN text [FROM start])`.
fn position(parser: &mut Parser, name: &mut String) -> Parsed<Vec<Expr>> {
    use sqlparser::dialect::{Dialect, Precedence};
    *name = "locate".into();
    let mut arguments = vec![parser.parse_subexpr(super::FlinkDialect.prec_value(Precedence::Between))?];
    expect(parser, "IN")?;
    arguments.push(parser.parse_expr()?);
    if eat(parser, "FROM") {
        arguments.push(parser.parse_expr()?);
    }
    Ok(arguments)
}

/// A bare unit such as `HOUR`, then more arguments.
fn with_unit(parser: &mut Parser, _: &mut String) -> Parsed<Vec<Expr>> {
    let unit = string(parser.parse_identifier()?.value.to_uppercase());
    parser.expect_token(&Token::Comma)?;
    Ok([vec![unit], parser.parse_comma_separated(Parser::parse_expr)?].concat())
}

fn json_and_path(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    let json = parser.parse_expr()?;
    parser.expect_token(&Token::Comma)?;
    Ok(vec![json, parser.parse_expr()?])
}

/// `RETURNING` is a cast of the text that is found.
fn json_value(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    parser.advance_token();
    parser.advance_token();
    let mut arguments = json_and_path(parser)?;
    let returning = eat(parser, "RETURNING").then(|| parser.parse_data_type()).transpose()?;
    arguments.extend(fallbacks(parser, &[("NULL", "NULL")], true)?);
    parser.expect_token(&Token::RParen)?;
    let found = call("json_value", span, arguments);
    Ok(match returning {
        Some(data_type) => {
            Expr::Cast { kind: sqlparser::ast::CastKind::Cast, expr: Box::new(found), data_type, format: None }
        }
        None => found,
    })
}

fn json_lookup(parser: &mut Parser, name: &mut String) -> Parsed<Vec<Expr>> {
    let mut arguments = json_and_path(parser)?;
    if name == "JSON_EXISTS" {
        let truths = [("TRUE", "DEFAULT true"), ("FALSE", "DEFAULT false"), ("UNKNOWN", "NULL")];
        return Ok([arguments, fallbacks(parser, &truths, false)?].concat());
    }
    let wrappers = [
        ("WITHOUT", "WITHOUT WRAPPER"),
        ("WITH CONDITIONAL", "WITH CONDITIONAL WRAPPER"),
        ("WITH UNCONDITIONAL", "WITH UNCONDITIONAL WRAPPER"),
        ("WITH", "WITH UNCONDITIONAL WRAPPER"),
    ];
    if let Some(wrapper) = choose(parser, &wrappers) {
        eat(parser, "ARRAY");
        expect(parser, "WRAPPER")?;
        arguments.push(string(wrapper));
    }
    let empties = [("NULL", "NULL"), ("EMPTY ARRAY", "DEFAULT []"), ("EMPTY OBJECT", "DEFAULT {}")];
    Ok([arguments, fallbacks(parser, &empties, false)?].concat())
}

/// Clauses such as `ERROR ON EMPTY`, each as a string.
fn fallbacks(parser: &mut Parser, choices: &[(&str, &str)], takes_default: bool) -> Parsed<Vec<Expr>> {
    let mut clauses = Vec::new();
    loop {
        let fallback = match choose(parser, choices).or_else(|| choose(parser, &[("ERROR", "ERROR")])) {
            Some(fallback) => fallback.to_owned(),
            None if takes_default && eat(parser, "DEFAULT") => default_value(parser)?,
            None => return Ok(clauses),
        };
        let Some(event) = choose(parser, &[("ON EMPTY", "ON EMPTY"), ("ON ERROR", "ON ERROR")]) else {
            return parser.expected("ON EMPTY or ON ERROR", parser.peek_token());
        };
        clauses.push(string(format!("{fallback} {event}")));
    }
}

fn default_value(parser: &mut Parser) -> Parsed<String> {
    let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
    let token = parser.peek_token();
    Ok(match (parser.parse_value()?.value, sign) {
        (Value::Null, "") => "NULL".to_owned(),
        (Value::Boolean(truth), "") => format!("DEFAULT {truth}"),
        (Value::SingleQuotedString(text), "") | (Value::Number(text, _), _) => format!("DEFAULT {sign}{text}"),
        _ => return parser.expected("a literal", token),
    })
}

/// The arguments become the `ON NULL` clause, then any keys, and the values as JSON text.
fn json_constructor(parser: &mut Parser, name: &mut String) -> Parsed<Vec<Expr>> {
    const ON_NULL: [(&str, &str); 2] = [("NULL ON NULL", "NULL ON NULL"), ("ABSENT ON NULL", "ABSENT ON NULL")];
    let is_object = name == "JSON_OBJECT";
    let mut arguments = Vec::new();
    let mut on_null = choose(parser, &ON_NULL);
    while on_null.is_none() && parser.peek_token_ref().token != Token::RParen {
        if !arguments.is_empty() {
            parser.expect_token(&Token::Comma)?;
        }
        if is_object {
            eat(parser, "KEY");
            arguments.push(parser.parse_expr()?);
            expect(parser, "VALUE")?;
        }
        let (span, value) = (parser.peek_token_ref().span, parser.parse_expr()?);
        let is_json = is_call(&value, &["json", "json_object", "json_array"]);
        arguments.push(if is_json { value } else { call("json_string", span, [value]) });
        on_null = choose(parser, &ON_NULL);
    }
    arguments.insert(0, string(on_null.unwrap_or(ON_NULL[usize::from(!is_object)].0)));
    Ok(arguments)
}
