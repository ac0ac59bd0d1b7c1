//! Writes an analyzed expression as SQL, for plans and messages.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator};
use leat_core::types::UTC;

use super::cast::{self, CAST, TRY_CAST};
use super::clock::{DAY_NANOS, Period};
use super::coerce::{operator_named, symbol_of};
use super::compile::case_arguments;
use super::decimal::decimal_text;
use super::evaluate::Node;
use super::types::type_name;

/// An expression as a script would spell it.
pub(crate) fn sql_text(expr: &Expr) -> String {
    let not = |negated: bool| if negated { "NOT " } else { "" };
    let is = |value, what| format!("{} IS {what}", operand(value));
    match expr {
        Expr::Alias(alias) => sql_text(&alias.expr),
        Expr::Column(column) => column.flat_name(),
        Expr::Literal(value, _) => literal(value),
        Expr::Cast(cast) => format!("CAST({} AS {})", sql_text(&cast.expr), type_name(cast.field.data_type())),
        Expr::ScalarFunction(call) => function(call.name(), &call.args),
        Expr::BinaryExpr(binary) => infix(&binary.left, binary.op, &binary.right),
        Expr::Not(value) => format!("NOT {}", operand(value)),
        Expr::IsNull(value) | Expr::IsUnknown(value) => is(value, "NULL"),
        Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => is(value, "NOT NULL"),
        Expr::IsTrue(value) => is(value, "TRUE"),
        Expr::IsNotTrue(value) => is(value, "NOT TRUE"),
        Expr::IsFalse(value) => is(value, "FALSE"),
        Expr::IsNotFalse(value) => is(value, "NOT FALSE"),
        Expr::Between(range) => {
            let [value, low, high] = [&range.expr, &range.low, &range.high].map(|part| operand(part));
            format!("{value} {}BETWEEN {low} AND {high}", not(range.negated))
        }
        Expr::InList(among) => format!("{} {}IN ({})", operand(&among.expr), not(among.negated), list(&among.list)),
        Expr::Case(parts) => case(parts.expr.is_some(), case_arguments(parts)),
        other => other.to_string(),
    }
}

fn list(values: &[Expr]) -> String {
    values.iter().map(sql_text).collect::<Vec<_>>().join(", ")
}

fn case<'a>(has_operand: bool, parts: impl Iterator<Item = &'a Expr>) -> String {
    let parts: Vec<_> = parts.map(sql_text).collect();
    let (operand, branches) = parts.split_at(usize::from(has_operand).min(parts.len()));
    let branches = branches.chunks(2).map(|branch| match branch {
        [when, then] => format!("WHEN {when} THEN {then}"),
        _ => format!("ELSE {}", branch[0]),
    });
    format!("CASE {} END", operand.iter().cloned().chain(branches).collect::<Vec<_>>().join(" "))
}

/// How tightly the outermost operator of `expr` binds.
fn precedence(expr: &Expr) -> u8 {
    match expr {
        Expr::BinaryExpr(binary) => binary.op.precedence(),
        Expr::ScalarFunction(call) if matches!(call.name(), "$like" | "$is_json" | "$negate") => {
            Operator::Eq.precedence()
        }
        Expr::ScalarFunction(call) if call.name() == "$canonical" => precedence(&call.args[0]),
        Expr::ScalarFunction(call) => operator_named(call.name()).map_or(u8::MAX, |op| op.precedence()),
        Expr::Column(_) | Expr::Literal(..) | Expr::Cast(_) | Expr::Case(_) => u8::MAX,
        _ => Operator::And.precedence() + 1,
    }
}

/// In brackets unless it binds at least as tightly as `needed`.
fn bracketed(expr: &Expr, needed: u8) -> String {
    if precedence(expr) < needed { format!("({})", sql_text(expr)) } else { sql_text(expr) }
}

fn operand(expr: &Expr) -> String {
    bracketed(expr, Operator::Plus.precedence())
}

fn infix(left: &Expr, op: Operator, right: &Expr) -> String {
    let symbol = symbol_of(op).map_or(op.to_string(), str::to_owned);
    format!("{} {symbol} {}", bracketed(left, op.precedence()), bracketed(right, op.precedence() + 1))
}

fn function(name: &str, arguments: &[Expr]) -> String {
    let word = |expr: &Expr| sql_text(expr).trim_matches('\'').to_owned();
    let title = name.trim_start_matches('$').to_uppercase();
    match (name, arguments) {
        (_, [left, right]) if let Some(op) = operator_named(name) => infix(left, op, right),
        (_, [value]) if let Some(target) = name.strip_prefix(CAST) => format!("CAST({} AS {target})", sql_text(value)),
        (_, [value]) if let Some(target) = name.strip_prefix(TRY_CAST) => {
            format!("TRY_CAST({} AS {target})", sql_text(value))
        }
        ("$case" | "$case_of", _) => case(name == "$case_of", arguments.iter()),
        ("$canonical", [value]) => sql_text(value),
        ("$negate", [value]) => format!("-{}", bracketed(value, u8::MAX)),
        ("$like", [text, pattern]) => format!("{} LIKE {}", operand(text), operand(pattern)),
        ("$like", [text, pattern, escape]) => {
            format!("{} LIKE {} ESCAPE {}", operand(text), operand(pattern), sql_text(escape))
        }
        ("$is_json", [kind, text]) => format!("{} IS JSON {}", operand(text), word(kind)),
        ("$extract", [time, part]) => format!("EXTRACT({} FROM {})", word(part), sql_text(time)),
        ("$floor" | "$ceil", [time, unit]) => format!("{title}({} TO {})", bracketed(time, u8::MAX), word(unit)),
        ("timestampadd" | "timestampdiff", [unit, rest @ ..]) => format!("{title}({}, {})", word(unit), list(rest)),
        ("$array" | "$map", _) => format!("{title}[{}]", list(arguments)),
        ("$item", [whole, key]) => format!("{}[{}]", bracketed(whole, u8::MAX), sql_text(key)),
        _ => format!("{title}({})", list(arguments)),
    }
}

fn literal(value: &ScalarValue) -> String {
    let text = |array: ArrayRef| {
        let text = cast::convert(Node::literal(array), &DataType::Utf8View, &UTC.into()).ok()?.evaluate(&[], 1);
        Some(text.ok()?.as_string_view().value(0).to_owned())
    };
    let text = || value.to_array().ok().and_then(text).unwrap_or_else(|| value.to_string());
    let quoted = || format!("'{}'", text().replace('\'', "''"));
    match (value, value.data_type()) {
        _ if value.is_null() => "NULL".to_owned(),
        (ScalarValue::IntervalMonthDayNano(Some(length)), _) => interval(*length),
        (ScalarValue::BinaryView(Some(bytes)), _) => format!("x'{}'", hex::encode(bytes)),
        (_, DataType::Float32 | DataType::Float64) if !text().contains(char::is_alphabetic) => text() + "E0",
        (_, DataType::Timestamp(..)) => format!("TIMESTAMP {}", quoted()),
        (_, date @ (DataType::Date32 | DataType::Time64(_))) => format!("{} {}", type_name(&date), quoted()),
        (_, other) if other.is_string() => quoted(),
        _ => text(),
    }
}

/// In the largest unit that it is a whole number of.
fn interval(length: IntervalMonthDayNano) -> String {
    let nanos = i128::from(length.days) * i128::from(DAY_NANOS) + i128::from(length.nanoseconds);
    let whole = ["DAY", "HOUR", "MINUTE", "SECOND"].into_iter().find_map(|unit| match Period::of_unit(unit) {
        Ok(Period::Nanos(size)) if nanos % i128::from(size) == 0 => {
            Some(((nanos / i128::from(size)).to_string(), unit))
        }
        _ => None,
    });
    let (count, unit) = whole.unwrap_or_else(|| (decimal_text(nanos / 1_000_000, 3), "SECOND"));
    match (length.months, nanos) {
        (0, _) => format!("INTERVAL '{count}' {unit}"),
        (months, 0) => format!("INTERVAL '{months}' MONTH"),
        (months, _) => format!("(INTERVAL '{months}' MONTH + INTERVAL '{count}' {unit})"),
    }
}
