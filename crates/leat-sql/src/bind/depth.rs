//! A limit on chains such as `a + b + …`, which the parser builds in a loop and all later steps recurse on.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_common::Result;
use sqlparser::ast::{BinaryOperator, Expr, Query, Select, SetExpr, Visit, Visitor};
use sqlparser::tokenizer::Span;

use crate::error::refuse;

/// The deepest expression, and the longest chain of joins or set operations.
const MAX_DEPTH: usize = 500;
/// The most comparisons and sums with an interval, one inside the other. The type of each is found anew.
const MAX_TYPED_DEPTH: usize = 100;

pub(crate) fn check(syntax: &impl Visit) -> Result<()> {
    let mut depth = Depth { depth: 0, typed_depth: 0, select: Span::empty() };
    let Break(what) = syntax.visit(&mut depth) else { return Ok(()) };
    Err(refuse(depth.select, format!("more than {what} are chained or nested here")))
}

struct Depth {
    depth: usize,
    typed_depth: usize,
    /// The last `SELECT` that was entered. Asking a deep expression for its own place would recurse.
    select: Span,
}

impl Depth {
    fn allow(&self, depth: usize) -> ControlFlow<String> {
        if depth > MAX_DEPTH {
            Break(format!("{MAX_DEPTH} operators, joins or queries"))
        } else if self.typed_depth > MAX_TYPED_DEPTH {
            Break(format!("{MAX_TYPED_DEPTH} comparisons or intervals"))
        } else {
            Continue(())
        }
    }
}

fn is_typed_anew(expr: &Expr) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let Expr::BinaryOp { left, op, right } = expr else { return false };
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
        || [left, right].iter().any(|side| matches!(***side, Expr::Interval(_)))
}

impl Visitor for Depth {
    type Break = String;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        self.allow(chain.count())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<String> {
        self.select = select.select_token.0.span;
        self.allow(select.from.iter().map(|table| 1 + table.joins.len()).sum())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        self.depth += 1;
        self.typed_depth += usize::from(is_typed_anew(expr));
        self.allow(self.depth)
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        self.depth -= 1;
        self.typed_depth -= usize::from(is_typed_anew(expr));
        Continue(())
    }
}
