//! Counts, and sums and means of integers and decimals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Int64Type, i256};
use leat_core::Result;
use leat_core::decimal::divide_wide;
use leat_state::codec::Rows;

use super::super::cell::{Layout, Number};
use super::{Accumulator, Argument, Events, overflow, values_as};

pub(super) struct Count(Number<i64>);

impl Count {
    pub fn new(layout: &mut Layout) -> Self {
        Self(layout.number())
    }
}

impl Accumulator for Count {
    fn argument(&self, _: &ArrayRef) -> Result<Argument> {
        Ok(Argument::default())
    }

    fn update(&self, _: &Argument, events: Events<'_>) -> Result<()> {
        events.for_each(|cell, _, weight| self.0.add(cell, weight));
        Ok(())
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        self.0.add(cell, self.0.get(later));
        Ok(())
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(cells.iter().map(|cell| self.0.get(cell)))))
    }
}

/// Sums in 128 bits, so whether a sum of integers overflows does not depend on their order.
pub(super) struct Sum {
    total: Number<i128>,
    count: Number<i64>,
    /// The scale of a decimal argument.
    scale: Option<i8>,
    output: DataType,
    mean: bool,
}

impl Sum {
    pub fn new(input: &DataType, output: &DataType, mean: bool, layout: &mut Layout) -> Self {
        let scale = if let DataType::Decimal128(_, scale) = input { Some(*scale) } else { None };
        Self { total: layout.number(), count: layout.number(), scale, output: output.clone(), mean }
    }

    /// Returns whether the total still fits.
    #[inline]
    fn add(&self, cell: &mut [u8], amount: Option<i128>, count: i64) -> bool {
        self.count.add(cell, count);
        amount
            .and_then(|amount| self.total.get(cell).checked_add(amount))
            .map(|total| self.total.set(cell, total))
            .is_some()
    }

    fn decimal(&self, total: i128, count: i64, precision: u8, scale: i8) -> Result<i128> {
        let extra_digits = (scale - self.scale.unwrap_or(0)).unsigned_abs();
        let value = match (self.mean, extra_digits) {
            (false, 0) => Some(total),
            _ => {
                let scaled = i256::from_i128(total) * i256::from_i128(10_i128.pow(extra_digits.into()));
                let divisor = if self.mean { i128::from(count) } else { 1 };
                divide_wide(scaled, i256::from_i128(divisor))
            }
        };
        let value = value.filter(|&value| Decimal128Type::is_valid_decimal_precision(value, precision));
        value.ok_or_else(|| overflow(&format!("DECIMAL({precision}, {scale})")))
    }
}

impl Accumulator for Sum {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        Ok(match self.scale {
            Some(_) => {
                Argument { decimals: column.as_primitive::<Decimal128Type>().values().clone(), ..Argument::default() }
            }
            None => Argument { integers: values_as::<Int64Type>(column)?, ..Argument::default() },
        })
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        let mut fits = true;
        match self.scale {
            Some(_) => events.for_each(|cell, row, weight| {
                fits &= self.add(cell, argument.decimals[row].checked_mul(weight.into()), weight);
            }),
            None => events.for_each(|cell, row, weight| {
                fits &= self.add(cell, Some(i128::from(argument.integers[row]) * i128::from(weight)), weight);
            }),
        }
        if fits { Ok(()) } else { Err(overflow("DECIMAL(38)")) }
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        let fits = self.add(cell, Some(self.total.get(later)), self.count.get(later));
        if fits { Ok(()) } else { Err(overflow("DECIMAL(38)")) }
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        let sums =
            cells.iter().map(|cell| Some((self.total.get(cell), self.count.get(cell))).filter(|(_, count)| *count > 0));
        Ok(match self.output {
            DataType::Decimal128(precision, scale) => {
                let values =
                    sums.map(|sum| sum.map(|(total, count)| self.decimal(total, count, precision, scale)).transpose());
                Arc::new(values.collect::<Result<Decimal128Array>>()?.with_data_type(self.output.clone()))
            }
            _ if self.mean => Arc::new(
                sums.map(|sum| sum.map(|(total, count)| total as f64 / count as f64)).collect::<Float64Array>(),
            ),
            _ => {
                let values = sums
                    .map(|sum| sum.map(|(total, _)| i64::try_from(total).map_err(|_| overflow("BIGINT"))).transpose());
                Arc::new(values.collect::<Result<Int64Array>>()?)
            }
        })
    }
}
