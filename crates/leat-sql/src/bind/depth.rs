//! A limit on chains such as `a + b + …`, which the parser builds in a loop and all later steps recurse on.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_common::Result;
use sqlparser::ast::{Expr, Query, Select, SetExpr, Visit, Visitor};
use sqlparser::tokenizer::Span;

use crate::error::refuse;

/// The deepest expression, and the longest chain of joins or set operations.
const MAX_DEPTH: usize = 500;

pub(crate) fn check(syntax: &impl Visit) -> Result<()> {
    let cause = || format!("more than {MAX_DEPTH} operators, joins or queries are chained or nested here");
    syntax
        .visit(&mut Depth { depth: 0, select: Span::empty() })
        .break_value()
        .map_or(Ok(()), |span| Err(refuse(span, cause())))
}

struct Depth {
    depth: usize,
    /// The last `SELECT` that was entered. Asking a deep expression for its own place would recurse.
    select: Span,
}

impl Depth {
    fn allow(&self, depth: usize) -> ControlFlow<Span> {
        if depth > MAX_DEPTH { Break(self.select) } else { Continue(()) }
    }
}

impl Visitor for Depth {
    type Break = Span;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Span> {
        let chain = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        self.allow(chain.count())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Span> {
        self.select = select.select_token.0.span;
        self.allow(select.from.iter().map(|table| 1 + table.joins.len()).sum())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Span> {
        self.depth += 1;
        self.allow(self.depth)
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Span> {
        self.depth -= 1;
        Continue(())
    }
}
