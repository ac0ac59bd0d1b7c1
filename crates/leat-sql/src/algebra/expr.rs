//! Expressions whose columns are named by position.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, DFSchema, Result, ScalarValue};
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{BinaryExpr, Expr, Operator, Volatility, lit};
use xxhash_rust::xxh3::xxh3_64;

use super::Builtin;
use crate::error::invalid;
use crate::scalar::holds_map;

/// Expressions with more nodes than this are not copied into others, which could double them at each step.
const LARGE: usize = 100;

/// The most characters in a name that is derived from an expression.
const NAME_LENGTH: usize = 72;

/// The functions, common in conditions, that have a value for all arguments. Any other is taken to fail.
const TOTAL: &str = "$canonical $case $case_of $is_json $item = <> < <= > >= array_contains btrim cardinality \
    char_length character_length coalesce concat || dayofmonth dayofweek dayofyear endswith greatest hour if ifnull \
    instr least left lower ltrim minute month nullif quarter replace right rtrim second split_index startswith \
    substring upper week year";

/// The same, once their patterns are constants, which are checked at planning.
const TOTAL_WITH_CONSTANTS: &str = "$extract $like date_format regexp regexp_extract";

pub(crate) fn column(index: usize) -> Expr {
    named(index.to_string())
}

pub(crate) fn columns(indices: impl IntoIterator<Item = usize>) -> Vec<Expr> {
    indices.into_iter().map(column).collect()
}

pub(crate) fn named(name: String) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub(crate) fn as_column(expr: &Expr) -> Option<usize> {
    if let Expr::Column(column) = expr { column.name.parse().ok() } else { None }
}

/// The position of a column of the enclosing query.
pub(crate) fn as_outer_column(expr: &Expr) -> Option<usize> {
    if let Expr::OuterReferenceColumn(_, column) = expr { column.name.parse().ok() } else { None }
}

pub(crate) fn children(expr: &Expr) -> Vec<&Expr> {
    let mut children = Vec::new();
    // The closure never fails.
    _ = expr.apply_children(|child| {
        children.push(child);
        Ok(TreeNodeRecursion::Continue)
    });
    children
}

/// `expr` and everything in it, parents first.
pub(crate) fn nodes(expr: &Expr) -> impl Iterator<Item = &Expr> {
    let mut stack = vec![expr];
    std::iter::from_fn(move || {
        let node = stack.pop()?;
        stack.extend(children(node).into_iter().rev());
        Some(node)
    })
}

/// Replaces the outermost nodes for which `replacement` has one.
pub(crate) fn replace(expr: &Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    let replaced = expr.clone().transform_down(|node| {
        Ok(match replacement(&node) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    });
    replaced.expect("replacing nodes cannot fail").data
}

/// Replaces each column.
pub(crate) fn substitute(expr: &Expr, value: impl Fn(usize) -> Expr) -> Expr {
    replace(expr, |node| as_column(node).map(&value))
}

/// The columns that the expressions read.
pub(crate) fn used<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<usize> {
    exprs.into_iter().flat_map(nodes).filter_map(as_column).collect()
}

/// The position of `expr` in `list`, to which it is added if it is new.
pub(crate) fn position_or_push(list: &mut Vec<Expr>, expr: &Expr) -> usize {
    list.iter().position(|known| known == expr && !is_volatile(expr)).unwrap_or_else(|| {
        list.push(expr.clone());
        list.len() - 1
    })
}

/// The parts of conditions that must all hold, in order and without repeats.
pub(crate) fn conjuncts(conditions: Vec<Expr>) -> Vec<Expr> {
    let mut parts = Vec::new();
    for part in conditions.into_iter().flat_map(split_conjunction_owned).filter(|part| *part != lit(true)) {
        position_or_push(&mut parts, &part);
    }
    parts
}

pub(crate) fn as_binary(expr: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr { Some((left, *op, right)) } else { None }
}

pub(crate) fn is_large(expr: &Expr) -> bool {
    nodes(expr).nth(LARGE).is_some()
}

pub(crate) fn is_correlated(expr: &Expr) -> bool {
    nodes(expr).any(|node| matches!(node, Expr::OuterReferenceColumn(..)))
}

/// Whether it can give another value for the same row.
pub(crate) fn is_volatile(expr: &Expr) -> bool {
    volatile_function(expr).is_some()
}

fn volatile_function(expr: &Expr) -> Option<&str> {
    nodes(expr).find_map(|node| match node {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => Some(call.name()),
        _ => None,
    })
}

/// Refuses volatile expressions, for use where rows can be retracted.
pub(crate) fn check_repeatable(exprs: &[Expr]) -> Result<()> {
    exprs.iter().find_map(volatile_function).map_or(Ok(()), |name| {
        Err(invalid(format!(
            "{} cannot be used on an updating stream, because a retraction would not match the row that it \
             retracts; compute it before the aggregate, join or top-N",
            name.to_uppercase()
        )))
    })
}

/// Whether it is the call `PROCTIME()`.
pub(crate) fn is_clock(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name().eq_ignore_ascii_case("proctime"))
}

pub(crate) fn reads_clock(expr: &Expr) -> bool {
    nodes(expr).any(is_clock)
}

pub(crate) fn replace_clock(expr: &Expr, stamp: &Expr) -> Expr {
    replace(expr, |node| is_clock(node).then(|| stamp.clone()))
}

/// Whether some row could make it fail, so that it must not see rows that a condition before it removes.
///
/// A plan's own casts only widen, and its own operators only compare, or move a time by a constant.
pub(crate) fn can_fail(expr: &Expr) -> bool {
    nodes(expr).any(|node| {
        let Expr::ScalarFunction(call) = node else { return false };
        let is_among = |names: &str| names.split_whitespace().any(|name| name == call.name());
        let constants = || call.args.iter().skip(1).map(|argument| argument.as_literal());
        match Builtin::of(node) {
            Some((builtin, _)) => builtin.can_fail(),
            None if is_among(TOTAL_WITH_CONSTANTS) => constants().any(|value| value.is_none()),
            None if is_among("% mod") => constants()
                .any(|divisor| !matches!(divisor, Some(ScalarValue::Int32(Some(1..)) | ScalarValue::Int64(Some(1..))))),
            None => !is_among(TOTAL) && !call.name().starts_with("$try_cast"),
        }
    })
}

/// Whether it can be evaluated earlier than the query says, on more rows.
pub(crate) fn is_movable(expr: &Expr) -> bool {
    !is_volatile(expr) && !is_correlated(expr) && !can_fail(expr)
}

/// An expression whose columns have names, as SQL.
pub(crate) fn text(expr: &Expr) -> String {
    crate::scalar::sql_text(expr)
}

/// A name of bounded length that differs whenever `name` does.
pub(crate) fn shorten(name: String) -> String {
    match name.char_indices().nth(NAME_LENGTH) {
        None => name,
        Some(_) => format!("{}…{}", name.chars().take(NAME_LENGTH - 14).collect::<String>(), digest(&name)),
    }
}

/// A short, stable hash.
pub(crate) fn digest(text: &str) -> String {
    format!("#{:012x}", xxh3_64(text.as_bytes()) >> 16)
}

/// Refuses a type whose values have no order.
pub(crate) fn check_comparable(data_type: &DataType) -> Result<()> {
    if holds_map(data_type) { Err(invalid("values of a MAP type have no order")) } else { Ok(()) }
}

/// A schema whose columns are named by position.
pub(crate) fn positional<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<DFSchema> {
    let fields = types.enumerate().map(|(index, data_type)| Field::new(index.to_string(), data_type.clone(), true));
    DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))
}

/// The names, with `variant` of each repeated one for the first number from 0 that is free.
pub(crate) fn unique_names<'a>(
    names: impl Iterator<Item = &'a str>,
    variant: impl Fn(&str, usize) -> String,
) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let unique = names.map(|name| {
        let mut candidates = std::iter::once(name.to_owned()).chain((0..).map(|nth| variant(name, nth)));
        candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
    });
    unique.collect()
}
