//! Sums, means and variances in floating point.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::Float64Type;
use leat_core::Result;
use leat_state::codec::Rows;

use super::super::cell::{Layout, Number};
use super::{Accumulator, Argument, Events, values_as};

fn floats(column: &ArrayRef) -> Result<Argument> {
    Ok(Argument { floats: values_as::<Float64Type>(column)?, ..Argument::default() })
}

/// A sum with its rounding error kept beside it, so that retracting a large value leaves the small ones.
#[derive(Clone, Copy)]
struct Compensated {
    sum: Number<f64>,
    error: Number<f64>,
}

impl Compensated {
    fn new(layout: &mut Layout) -> Self {
        Self { sum: layout.number(), error: layout.number() }
    }

    #[inline]
    fn add(self, cell: &mut [u8], value: f64) {
        let before = self.sum.get(cell);
        let (sum, error) = two_sum(before, value);
        self.sum.set(cell, sum);
        if sum.is_finite() {
            self.error.set(cell, self.error.get(cell) + error);
        }
    }

    fn merge(self, cell: &mut [u8], later: &[u8]) {
        self.add(cell, self.sum.get(later));
        self.add(cell, self.error.get(later));
    }

    fn parts(self, cell: &[u8]) -> (f64, f64) {
        (self.sum.get(cell), self.error.get(cell))
    }
}

/// `a + b` rounded, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    (sum, if a.abs() >= b.abs() { (a - sum) + b } else { (b - sum) + a })
}

/// `a * b` rounded, and what the rounding lost.
#[inline]
fn two_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

pub(super) struct Sum {
    total: Compensated,
    count: Number<i64>,
    /// Infinities are counted apart, so that they can be retracted. A NaN counts as one of each.
    above: Number<i64>,
    below: Number<i64>,
    mean: bool,
}

impl Sum {
    pub fn new(mean: bool, layout: &mut Layout) -> Self {
        Self {
            total: Compensated::new(layout),
            count: layout.number(),
            above: layout.number(),
            below: layout.number(),
            mean,
        }
    }

    #[inline]
    fn add(&self, cell: &mut [u8], value: f64, weight: i64) {
        self.count.add(cell, weight);
        if value.is_finite() {
            self.total.add(cell, value * weight as f64);
        } else {
            self.above.add(cell, weight * i64::from(value != f64::NEG_INFINITY));
            self.below.add(cell, weight * i64::from(value != f64::INFINITY));
        }
    }

    fn total(&self, cell: &[u8]) -> f64 {
        let (sum, error) = self.total.parts(cell);
        match (self.above.get(cell) > 0, self.below.get(cell) > 0) {
            (false, false) => sum + error,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            (true, true) => f64::NAN,
        }
    }
}

impl Accumulator for Sum {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        floats(column)
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, row, weight| self.add(cell, argument.floats[row], weight));
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        self.total.merge(cell, later);
        [self.count, self.above, self.below].into_iter().for_each(|counter| counter.add(cell, counter.get(later)));
        Ok(())
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        let result = |cell| {
            let count = self.count.get(cell);
            (count > 0).then(|| self.total(cell) / if self.mean { count as f64 } else { 1.0 })
        };
        Ok(Arc::new(cells.iter().map(result).collect::<Float64Array>()))
    }
}

/// Keeps sums of values and of squares, which can be merged and retracted in any order. Twice the
/// usual precision makes up for the cancellation between them.
pub(super) struct Variance {
    values: Sum,
    squares: Compensated,
    sample: bool,
    root: bool,
}

impl Variance {
    pub fn new(sample: bool, root: bool, layout: &mut Layout) -> Self {
        Self { values: Sum::new(false, layout), squares: Compensated::new(layout), sample, root }
    }

    fn result(&self, cell: &[u8]) -> Option<f64> {
        let count = self.values.count.get(cell);
        let freedom = Some(count - i64::from(self.sample)).filter(|&freedom| freedom > 0)? as f64;
        if !self.values.total(cell).is_finite() {
            return Some(f64::NAN);
        }
        let ((sum, sum_error), (squares, squares_error)) = (self.values.total.parts(cell), self.squares.parts(cell));
        let count = count as f64;
        let ((scaled, scaled_error), (squared, squared_error)) = (two_product(count, squares), two_product(sum, sum));
        let errors = (scaled_error + count * squares_error) - (squared_error + 2.0 * sum * sum_error);
        let spread = (scaled - squared) + errors;
        // What is left below this share of the terms is rounding, as when all values are equal.
        let variance = if spread < scaled * 1e-28 { 0.0 } else { spread / (count * freedom) };
        Some(if self.root { variance.sqrt() } else { variance })
    }
}

impl Accumulator for Variance {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        floats(column)
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, row, weight| {
            let value = argument.floats[row];
            self.values.add(cell, value, weight);
            if value.is_finite() {
                let (square, error) = two_product(value, value * weight as f64);
                self.squares.add(cell, square);
                self.squares.add(cell, error);
            }
        });
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        self.squares.merge(cell, later);
        self.values.merge(cell, later)
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        Ok(Arc::new(cells.iter().map(|cell| self.result(cell)).collect::<Float64Array>()))
    }
}
