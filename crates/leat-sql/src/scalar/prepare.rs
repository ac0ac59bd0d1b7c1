//! Rewrites syntax that DataFusion would read otherwise than Flink into calls of our functions.

use std::ops::ControlFlow;

use arrow::array::StringViewArray;
use datafusion_common::{Result, plan_err};
use sqlparser::ast::{
    AccessExpr, BinaryLength, BinaryOperator, CastKind, CeilFloorKind, CharacterLength, DataType, DateTimeField,
    ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, Subscript, TimezoneInfo,
    TypedString, UnaryOperator, Value, visit_expressions,
};
use sqlparser::tokenizer::Span;

use super::evaluate::Node;
use super::function::refusal;
use super::syntax::{call, is_call, number, string};
use super::types::{MAX_PRECISION, Types, timestamp_precision};
use super::{cast, interval};

pub(super) fn prepare(types: &Types, expr: &mut Expr) -> Result<()> {
    if let Some(rewritten) = rewrite(types, expr)? {
        *expr = rewritten;
    }
    Ok(())
}

/// Fails before it takes anything out of `expr`, whose place the caller still needs for the error.
fn rewrite(types: &Types, expr: &mut Expr) -> Result<Option<Expr>> {
    if !needs_rewriting(expr) {
        return Ok(None);
    }
    let span = expr.span();
    let call = |name: &str, arguments: Vec<Expr>| call(name, span, arguments);
    let negated_if = |negated: bool, expr| match negated {
        true => Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) },
        false => expr,
    };
    Ok(Some(match expr {
        Expr::Value(value) => return literal(&value.value, span),
        Expr::TypedString(typed) => typed_literal(types, typed, span)?,
        Expr::Interval(interval) => interval::simplified(interval).map_err(refusal)?,
        Expr::Cast { kind: kind @ (CastKind::Cast | CastKind::TryCast), expr, data_type, format: None } => {
            types.data_type(data_type)?;
            with_limits(cast_call(take(expr), data_type.clone(), *kind == CastKind::TryCast, span), data_type, span)?
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => call("$negate", vec![take(expr)]),
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            let arguments = [Some(expr), Some(pattern), escape_char.as_mut()].into_iter().flatten();
            negated_if(*negated, call("$like", arguments.map(|argument| take(argument)).collect()))
        }
        Expr::IsJson { expr, kind, unique_keys: None, negated } => {
            let kind = kind.as_ref().map_or("VALUE".to_owned(), ToString::to_string);
            negated_if(*negated, call("$is_json", vec![string(kind), take(expr)]))
        }
        Expr::Extract { field, expr, .. } => {
            call("$extract", vec![take(expr), string(field.to_string().to_uppercase())])
        }
        Expr::Floor { expr, field: CeilFloorKind::DateTimeField(unit) } => round("floor", take(expr), unit, span),
        Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(unit) } => round("ceil", take(expr), unit, span),
        Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => call(
            "substring",
            [take(expr), take(start)].into_iter().chain(substring_for.as_deref_mut().map(take)).collect(),
        ),
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            let arguments = [take(expr), take(overlay_what), take(overlay_from)];
            call("overlay", arguments.into_iter().chain(overlay_for.as_deref_mut().map(take)).collect())
        }
        // DataFusion takes exponential time to type its own CASE where that is nested in calls.
        Expr::Case { operand, conditions, else_result, .. } => {
            let name = if operand.is_some() { "$case_of" } else { "$case" };
            let branches = conditions.drain(..).flat_map(|branch| [branch.condition, branch.result]);
            let arguments = operand.take().map(|operand| *operand).into_iter().chain(branches);
            call(name, arguments.chain(else_result.take().map(|result| *result)).collect())
        }
        Expr::Array(array) if array.named => call("$array", std::mem::take(&mut array.elem)),
        Expr::CompoundFieldAccess { root, access_chain } => access(root, access_chain, span)?,
        Expr::BinaryOp { left, op, right } => match rows_equal(left, right) {
            Some(equal) => negated_if(*op == BinaryOperator::NotEq, equal),
            None => return Ok(None),
        },
        Expr::InList { expr, list, negated } => {
            check_copyable(expr)?;
            let Some(matches) = list.iter().map(|row| rows_equal(expr, row)).collect() else { return Ok(None) };
            negated_if(*negated, balanced(matches, BinaryOperator::Or))
        }
        Expr::Function(_) => call("$extract", vec![call("now", Vec::new()), string("EPOCH")]),
        Expr::ILike { .. } => return plan_err!("ILIKE is not supported; use LIKE on LOWER of the text"),
        Expr::SimilarTo { .. } => return plan_err!("SIMILAR TO is not supported; use REGEXP(text, pattern)"),
        other => return plan_err!("`{other}` is not supported"),
    }))
}

/// Finding a node's place visits all of it, so this keeps long chains of operators from taking quadratic time.
fn needs_rewriting(expr: &Expr) -> bool {
    use Expr::*;
    match expr {
        // DataFusion reads the sign together with an integer, so the least BIGINT can be written.
        UnaryOp { op: UnaryOperator::Minus, expr } => {
            !matches!(&**expr, Value(value) if matches!(value.value, sqlparser::ast::Value::Number(..)))
        }
        UnaryOp { op, .. } => !matches!(op, UnaryOperator::Plus | UnaryOperator::Not),
        BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, .. } => row_values(left).is_some(),
        InList { expr, .. } => row_values(expr).is_some(),
        Function(function) => is_call(expr, &["unix_timestamp"]) && function.args.to_string() == "()",
        Value(_) | TypedString(_) | Interval(_) | Cast { .. } | Like { .. } | ILike { .. } | SimilarTo { .. } => true,
        IsJson { .. } | Extract { .. } | Floor { .. } | Ceil { .. } | Substring { .. } | Overlay { .. } => true,
        Case { .. } | Array(_) | CompoundFieldAccess { .. } | Struct { .. } => true,
        _ => false,
    }
}

/// A row is copied for each one that it is compared with, so rows within rows could double at each level.
fn check_copyable(row: &Expr) -> Result<()> {
    const MAX_PARTS: usize = 1000;
    let mut parts = 0..MAX_PARTS;
    match visit_expressions(row, |_| parts.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))) {
        ControlFlow::Break(()) => plan_err!("a row before IN can have at most {MAX_PARTS} parts"),
        ControlFlow::Continue(()) => Ok(()),
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn literal(value: &Value, span: Span) -> Result<Option<Expr>> {
    let data_type = match value {
        Value::Number(_, true) => return plan_err!("a number cannot end in L; CAST it to BIGINT"),
        Value::Number(text, _) if text.contains(['e', 'E']) => {
            if !text.parse().is_ok_and(f64::is_finite) {
                return plan_err!("{text} does not fit in DOUBLE");
            }
            DataType::Double(ExactNumberInfo::None)
        }
        Value::Number(text, _) if text.parse::<u64>().is_ok_and(|whole| whole <= i64::MIN.unsigned_abs()) => {
            return Ok(None);
        }
        Value::Number(text, _) => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let whole_digits = whole.trim_start_matches('0').len();
            if whole_digits + fraction.len() > MAX_PRECISION.into() {
                return plan_err!(
                    "{text} has more than {MAX_PRECISION} digits; write it with an exponent for a DOUBLE"
                );
            }
            let precision = (whole_digits.max(whole.len().min(1)) + fraction.len()).min(MAX_PRECISION.into());
            DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision as u64, fraction.len() as i64))
        }
        Value::UnicodeStringLiteral(text) | Value::NationalStringLiteral(text) => {
            return Ok(Some(Expr::Value(Value::SingleQuotedString(text.clone()).with_span(span))));
        }
        Value::SingleQuotedString(_) | Value::Boolean(_) | Value::Null | Value::Placeholder(_) => return Ok(None),
        Value::HexStringLiteral(digits) if digits.len() % 2 == 0 => return Ok(None),
        Value::DoubleQuotedString(_) => return plan_err!("put a string in single quotes, and a name in backticks"),
        other => return plan_err!("the literal {other} is not supported"),
    };
    Ok(Some(cast_call(string(value), data_type, false, span)))
}

/// Such as `DATE '2026-03-01'`. A timestamp's precision is that of its text.
fn typed_literal(types: &Types, typed: &TypedString, span: Span) -> Result<Expr> {
    let (Value::SingleQuotedString(text), DataType::Date | DataType::Time(None, _) | DataType::Timestamp(None, _)) =
        (&typed.value.value, &typed.data_type)
    else {
        return plan_err!("only DATE, TIME and TIMESTAMP can stand before a string; use CAST");
    };
    let digits = text.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    let data_type = match typed.data_type.clone() {
        DataType::Timestamp(_, zone) => DataType::Timestamp(Some(digits as u64), zone),
        other => other,
    };
    let unread = Node::literal(std::sync::Arc::new(StringViewArray::from_iter_values([text])));
    let read = cast::convert(unread, &types.data_type(&data_type)?, &types.zone);
    read.and_then(|node| node.evaluate(&[], 1)).map_err(refusal)?;
    Ok(cast_call(string(text), data_type, false, span))
}

/// DataFusion names a cast as it names the value, so two casts of a column would clash. A call does not.
fn cast_call(value: Expr, data_type: DataType, is_forgiving: bool, span: Span) -> Expr {
    let target = Expr::Cast { kind: CastKind::Cast, expr: Box::new(Expr::value(Value::Null)), data_type, format: None };
    call(if is_forgiving { "$try_cast" } else { "$cast" }, span, [value, target])
}

/// Applies the length or precision of `data_type`, which Arrow's types do not carry.
fn with_limits(value: Expr, data_type: &DataType, span: Span) -> Result<Expr> {
    use CharacterLength::IntegerLength;
    let (name, limit) = match *data_type {
        DataType::Char(None) | DataType::Character(None) | DataType::Binary(None) => ("$exactly", 1),
        DataType::Char(Some(IntegerLength { length, .. }))
        | DataType::Character(Some(IntegerLength { length, .. }))
        | DataType::Binary(Some(length)) => ("$exactly", length),
        DataType::Varchar(Some(IntegerLength { length, .. }))
        | DataType::CharacterVarying(Some(IntegerLength { length, .. }))
        | DataType::Varbinary(Some(BinaryLength::IntegerLength { length })) => ("$at_most", length),
        DataType::Time(precision, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            ("$keep_digits", precision.unwrap_or(0))
        }
        _ => match timestamp_precision(data_type)? {
            Some((precision, _)) if ![3, 6, 9].contains(&precision) => ("$keep_digits", precision),
            _ => return Ok(value),
        },
    };
    Ok(call(name, span, [value, number(limit)]))
}

fn round(name: &str, value: Expr, unit: &DateTimeField, span: Span) -> Expr {
    match unit {
        DateTimeField::NoDateTime => call(name, span, [value]),
        _ => call(&format!("${name}"), span, [value, string(unit)]),
    }
}

/// The names at the start may be a table's and a column's, which DataFusion resolves.
fn access(root: &mut Expr, chain: &[AccessExpr], span: Span) -> Result<Expr> {
    let name = |step: &AccessExpr| match step {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
        _ => None,
    };
    let names: Vec<_> = chain.iter().map_while(name).take_while(|_| matches!(root, Expr::Identifier(_))).collect();
    let key = |step: &AccessExpr| match (step, name(step)) {
        (_, Some(name)) => Ok(string(name.value)),
        (AccessExpr::Subscript(Subscript::Index { index }), _) => Ok(index.clone()),
        _ => plan_err!("`{step}` is not supported"),
    };
    let keys = chain[names.len()..].iter().map(key).collect::<Result<Vec<_>>>()?;
    let start = match take(root) {
        Expr::Identifier(first) if !names.is_empty() => Expr::CompoundIdentifier([vec![first], names].concat()),
        other => other,
    };
    Ok(keys.into_iter().fold(start, |whole, key| call("$item", span, [whole, key])))
}

/// The values of `(a, b)` or `ROW(a, b)`.
fn row_values(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr {
        Expr::Tuple(values) => Some(values.iter().collect()),
        Expr::Function(function)
            if let FunctionArguments::List(list) = &function.args
                && is_call(expr, &["row"]) =>
        {
            let value = |argument| match argument {
                &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref value)) => Some(value),
                _ => None,
            };
            list.args.iter().map(value).collect()
        }
        _ => None,
    }
}

/// Rows that are written out are compared value by value, so a NULL makes the answer unknown.
fn rows_equal(left: &Expr, right: &Expr) -> Option<Expr> {
    let (left, right) = (row_values(left)?, row_values(right)?);
    let equal = |(a, b): (&&Expr, &&Expr)| {
        rows_equal(a, b).unwrap_or_else(|| binary((*a).clone(), BinaryOperator::Eq, (*b).clone()))
    };
    (left.len() == right.len()).then(|| balanced(left.iter().zip(&right).map(equal).collect(), BinaryOperator::And))
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Joins terms in a shallow tree, however many there are.
fn balanced(mut terms: Vec<Expr>, op: BinaryOperator) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or(Expr::value(Value::Boolean(op == BinaryOperator::And)));
    }
    let right = terms.split_off(terms.len() / 2);
    binary(balanced(terms, op.clone()), op.clone(), balanced(right, op))
}
