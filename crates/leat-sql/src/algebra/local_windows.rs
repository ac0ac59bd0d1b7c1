//! Lets the watermark close operators that are keyed by a window in a time zone.
//!
//! There `window_start` and `window_end` are local times, which have no watermark. They follow from
//! the window's closing, which has one. So the closing is brought up beside them, as one more key.

use datafusion_common::Result;
use datafusion_expr::Expr;
use leat_engine::graph::JoinKind;

use super::aggregate::window_end;
use super::expr::{self, column, columns};
use super::join::Sides;
use super::{Algebra, Builtin, Rel};

/// A relation, perhaps with a column added for its window's closing.
pub(super) struct WithClosing {
    pub rows: Rel,
    pub closing: usize,
    /// The relation's own columns. Those of the window are computed anew, so that later operators can trace them.
    pub columns: Vec<Expr>,
}

impl Algebra<'_> {
    /// `None` unless `key` is a local boundary of a window that the watermark closes.
    pub(super) fn with_closing(&self, input: &Rel, key: &Expr) -> Result<Option<WithClosing>> {
        let view = input.view();
        let key = view.trace(key);
        let is_local = expr::nodes(&key).any(|node| matches!(Builtin::of(node), Some((Builtin::LocalEnd(_), _))));
        let Some(end) = window_end(&view.base, &key).filter(|&end| is_local && view.base.clock(end).is_some()) else {
            return Ok(None);
        };
        let mut all = view.columns.clone();
        let closing = expr::position_or_push(&mut all, &column(end));
        let own =
            view.columns.iter().enumerate().map(|(index, value)| match window_end(&view.base, value) == Some(end) {
                true => expr::substitute(value, |_| column(closing)),
                false => column(index),
            });
        let rows = self.project(&self.filter_here(&view.base, view.filter.clone())?, all)?;
        Ok(Some(WithClosing { rows, closing, columns: own.collect() }))
    }

    /// `None` unless one of `keys` is such a boundary. `append` adds columns to rows, given the keys.
    pub(super) fn keyed_by_closing(
        &self,
        input: &Rel,
        keys: &[Expr],
        append: impl FnOnce(&Rel, &[Expr]) -> Result<Rel>,
    ) -> Result<Option<Rel>> {
        let found = keys.iter().find_map(|key| self.with_closing(input, key).transpose()).transpose()?;
        let Some(found) = found.filter(|found| !keys.contains(&column(found.closing))) else { return Ok(None) };
        let appended = append(&found.rows, &[keys, &[column(found.closing)]].concat())?;
        self.project(&appended, [found.columns, columns(found.rows.width()..appended.width())].concat()).map(Some)
    }

    /// `None` unless `on` equates such a boundary with the same one of the other side.
    pub(super) fn joined_by_closing(&self, kind: JoinKind, inputs: [&Rel; 2], on: &[Expr]) -> Result<Option<Rel>> {
        let (sides, form) = (Sides(inputs[0].width()), |side: usize, value: &Expr| {
            expr::substitute(&inputs[side].view().trace(value), |_| column(0))
        });
        for [left, right] in on.iter().filter_map(|part| sides.key(part)).map(|key| key.values) {
            let is_same = form(0, &left) == form(1, &right);
            let (true, Some(left), Some(right)) =
                (is_same, self.with_closing(inputs[0], &left)?, self.with_closing(inputs[1], &right)?)
            else {
                continue;
            };
            let width = left.rows.width();
            let moved = |index: usize| column(if index < sides.0 { index } else { index - sides.0 + width });
            let mut on: Vec<_> = on.iter().map(|part| expr::substitute(part, moved)).collect();
            let same_window = column(left.closing).eq(column(width + right.closing));
            if on.contains(&same_window) {
                return Ok(None);
            }
            on.push(same_window);
            let joined = self.join(kind, &left.rows, &right.rows, on)?;
            let rest = match kind.emits_pairs() {
                true => {
                    right.columns.iter().map(|value| expr::substitute(value, |index| column(width + index))).collect()
                }
                false => columns(width..joined.width()),
            };
            return self.project(&joined, [left.columns, rest].concat()).map(Some);
        }
        Ok(None)
    }
}
