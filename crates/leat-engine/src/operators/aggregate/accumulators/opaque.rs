//! Accumulators that only Rust code can read.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use leat_core::Result;
use leat_state::codec::Rows;

use super::super::cell::Blob;
use super::{Accumulator, Argument, Events};
use crate::graph::Merge;

pub(in crate::operators::aggregate) struct Opaque {
    pub merge: Merge,
    /// Empty until the group has a row.
    pub value: Blob,
}

impl Opaque {
    fn add(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        match self.value.get(cell) {
            [] => self.value.set(cell, later),
            earlier => {
                let mut merged = Vec::with_capacity(earlier.len() + later.len());
                (self.merge)(earlier, later, &mut merged)?;
                self.value.set(cell, &merged);
            }
        }
        Ok(())
    }
}

impl Accumulator for Opaque {
    fn argument(&self, column: &ArrayRef) -> Result<Argument> {
        Ok(Argument { encoded: column.as_binary_view().bytes_iter().collect(), ..Argument::default() })
    }

    fn update(&self, argument: &Argument, events: Events<'_>) -> Result<()> {
        let mut result = Ok(());
        events.for_each(|cell, row, _| {
            if result.is_ok() {
                result = self.add(cell, argument.encoded.get(row));
            }
        });
        result
    }

    fn merge(&self, cell: &mut Vec<u8>, later: &[u8]) -> Result<()> {
        match self.value.get(later) {
            [] => Ok(()),
            later => self.add(cell, later),
        }
    }

    fn results(&self, cells: &Rows) -> Result<ArrayRef> {
        Ok(Arc::new(BinaryViewArray::from_iter_values(cells.iter().map(|cell| self.value.get(cell)))))
    }
}
