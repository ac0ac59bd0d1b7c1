//! Finds the place of an error that comes without one, as most of DataFusion's type errors do.

use std::ops::ControlFlow;

use datafusion_common::Result;
use sqlparser::ast::{Expr, Spanned, Value, Visit, VisitMut};
use sqlparser::tokenizer::Span;

use super::visit::{visit_expressions, visit_expressions_mut};
use crate::error::{Locate, cause, place};

/// The search plans at most about this many expression nodes.
const BUDGET: usize = 20_000;

/// Plans `syntax`. If that fails at no known place, blames the innermost expression that, when it
/// is replaced by NULL, takes the error away or, failing that, changes it.
pub(super) fn plan<S: Visit + VisitMut + Clone, T>(syntax: &S, plan: impl Fn(S) -> Result<T>) -> Result<T> {
    let error = match plan(syntax.clone()) {
        Err(error) if place(&error).is_none() => error,
        outcome => return outcome,
    };
    let mut count = 0;
    _ = visit_expressions(syntax, |_| {
        count += 1;
        ControlFlow::<()>::Continue(())
    });
    let mut suspects = Vec::new();
    _ = visit_expressions_mut(&mut syntax.clone(), |node| {
        suspects.push(node.clone());
        if suspects.len() * count < BUDGET { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    suspects.sort_by_key(|node| matches!(node, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_)));

    let mut changed_by = None;
    // An expression that GROUP BY repeats can only go together with its copies.
    for (with_copies, suspect) in [false, true].into_iter().flat_map(|all| suspects.iter().map(move |node| (all, node)))
    {
        let (mut without, span) = (syntax.clone(), suspect.span());
        _ = visit_expressions_mut(&mut without, |node| {
            if node == suspect && (with_copies || node.span() == span) {
                *node = Expr::value(Value::Null);
            }
            ControlFlow::<()>::Continue(())
        });
        match plan(without) {
            Ok(_) => return Err(error).at(span),
            Err(other) if cause(&other) != cause(&error) => changed_by = changed_by.or(Some(span)),
            Err(_) => {}
        }
    }
    Err(error).at(changed_by.unwrap_or_else(Span::empty))
}
