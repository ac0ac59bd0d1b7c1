//! Looking through filters and projections.

use datafusion_expr::Expr;

use super::{Op, Rel, Relation, expr};

/// A relation as one filter and one projection over `base`.
pub(super) struct View {
    pub base: Rel,
    pub filter: Vec<Expr>,
    pub columns: Vec<Expr>,
}

impl View {
    /// An expression over the relation, in terms of `base`.
    pub fn trace(&self, value: &Expr) -> Expr {
        expr::substitute(value, |index| self.columns[index].clone())
    }
}

impl Relation {
    /// Stops at expressions that must stay where they are.
    pub(super) fn view(self: &Rel) -> View {
        let itself = || View { base: self.clone(), filter: vec![], columns: expr::columns(0..self.width()) };
        let (Op::Filter(exprs) | Op::Project(exprs)) = &self.op else { return itself() };
        if exprs.iter().any(|value| expr::is_volatile(value) || expr::is_correlated(value)) {
            return itself();
        }
        let mut view = self.inputs[0].view();
        if view.columns.iter().any(expr::is_large) {
            view.columns = expr::columns(0..self.inputs[0].width());
            (view.base, view.filter) = (self.inputs[0].clone(), vec![]);
        }
        let traced = exprs.iter().map(|value| view.trace(value)).collect();
        match self.op {
            Op::Filter(_) => view.filter.extend(traced),
            _ => view.columns = traced,
        }
        view
    }
}
