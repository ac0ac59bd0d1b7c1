//! Visits the expressions in some syntax.
//!
//! sqlparser's visitors are compiled anew for each closure, and are large. These take any closure as one type.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, Visit, VisitMut};

pub(crate) fn visit_expressions(
    syntax: &impl Visit,
    mut visit: impl FnMut(&Expr) -> ControlFlow<()>,
) -> ControlFlow<()> {
    ast::visit_expressions(syntax, &mut visit as &mut dyn FnMut(&Expr) -> ControlFlow<()>)
}

pub(super) fn visit_expressions_mut(
    syntax: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> ControlFlow<()>,
) -> ControlFlow<()> {
    ast::visit_expressions_mut(syntax, &mut visit as &mut dyn FnMut(&mut Expr) -> ControlFlow<()>)
}
