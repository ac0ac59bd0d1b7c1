//! The unit of data that flows between operators.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{FilterBuilder, concat, concat_batches, take};
use arrow::datatypes::{ArrowPrimitiveType, Int64Type, SchemaRef, UInt32Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::{Records, Reject, RejectKind, Result};

/// The number of rows that producers aim to put in a batch.
pub const BATCH_ROWS: usize = 8192;

/// Rows in Arrow columns, with what the engine knows about each.
///
/// Every field is nullable, strings are `Utf8View` and bytes are `BinaryView`.
#[derive(Clone)]
pub struct Batch {
    /// The values.
    pub rows: RecordBatch,
    /// How many times each row is added; a negative weight retracts it. Absent means 1 for all.
    pub weights: Option<ScalarBuffer<i64>>,
    /// The source record of each row, until a shuffle.
    pub origins: Option<Origins>,
    /// The watermark of each row's split just before that row. Present only if some row is behind it.
    pub watermarks: Option<ScalarBuffer<i64>>,
}

/// Leads from rows back to the records that they were decoded from.
#[derive(Clone)]
pub struct Origins {
    /// The chunk that holds the records.
    pub records: Arc<dyn Records>,
    /// For each row, a number that `records` understands, such as a byte offset.
    pub offsets: ScalarBuffer<u32>,
}

impl From<RecordBatch> for Batch {
    fn from(rows: RecordBatch) -> Self {
        Self { rows, weights: None, origins: None, watermarks: None }
    }
}

impl Batch {
    /// A batch of `len` inserted rows, which may have no columns.
    pub fn new(schema: SchemaRef, columns: Vec<ArrayRef>, len: usize) -> Result<Self> {
        let options = RecordBatchOptions::new().with_row_count(Some(len)).with_match_field_names(false);
        Ok(RecordBatch::try_new_with_options(schema, columns, &options)?.into())
    }

    /// The same rows with these weights.
    pub fn weighted(mut self, weights: Vec<i64>) -> Self {
        self.weights = weights.iter().any(|&weight| weight != 1).then(|| weights.into());
        self
    }

    /// Other columns for the same rows.
    pub fn with_columns(&self, schema: SchemaRef, columns: Vec<ArrayRef>) -> Result<Self> {
        let rows = Self::new(schema, columns, self.len())?.rows;
        Ok(Self {
            rows,
            weights: self.weights.clone(),
            origins: self.origins.clone(),
            watermarks: self.watermarks.clone(),
        })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.num_rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The weight of one row.
    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        self.weights.as_ref().map_or(1, |weights| weights[row])
    }

    /// The columns at `indices`.
    pub fn columns(&self, indices: &[usize]) -> Vec<ArrayRef> {
        indices.iter().map(|&index| self.rows.column(index).clone()).collect()
    }

    /// The rows for which `keep` is true.
    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.len() {
            return Ok(self.clone());
        }
        let predicate = FilterBuilder::new(keep).optimize().build();
        self.rearranged(predicate.count(), |column| Ok(predicate.filter(column)?))
    }

    /// The rows at `indices`, in that order.
    pub fn take(&self, indices: &UInt32Array) -> Result<Self> {
        self.rearranged(indices.len(), |column| Ok(take(column, indices, None)?))
    }

    /// `len` rows from `offset` on, without copying.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            rows: self.rows.slice(offset, len),
            weights: self.weights.as_ref().map(|weights| weights.slice(offset, len)),
            origins: self.origins.as_ref().map(|origins| origins.at(origins.offsets.slice(offset, len))),
            watermarks: self.watermarks.as_ref().map(|watermarks| watermarks.slice(offset, len)),
        }
    }

    /// The rows and weights of `first` and then of `rest`, which have its schema.
    pub fn concat(first: &Self, rest: &[Self]) -> Result<Self> {
        let all = || std::iter::once(first).chain(rest);
        let mut joined = Self::from(concat_batches(first.rows.schema_ref(), all().map(|batch| &batch.rows))?);
        if all().any(|batch| batch.weights.is_some()) {
            let parts: Vec<Int64Array> = all().map(Self::weight_column).collect();
            let parts: Vec<&dyn Array> = parts.iter().map(|part| part as &dyn Array).collect();
            joined.weights = Some(concat(&parts)?.as_primitive::<Int64Type>().values().clone());
        }
        Ok(joined)
    }

    /// Describes one row as a reject: by its source record if that is known, else by its values.
    pub fn reject(&self, row: usize, kind: RejectKind, reason: String) -> Result<Reject> {
        if let Some(origins) = &self.origins {
            let (place, record) = origins.records.describe(origins.offsets[row])?;
            return Ok(Reject { kind, place: Some(place), reason, record });
        }
        let options = FormatOptions::new().with_null("NULL").with_display_error(true);
        let mut values = Vec::new();
        for (field, column) in self.rows.schema_ref().fields().iter().zip(self.rows.columns()) {
            values.push(format!("{}={}", field.name(), ArrayFormatter::try_new(column, &options)?.value(row)));
        }
        Ok(Reject { kind, place: None, reason, record: format!("({})", values.join(", ")) })
    }

    fn weight_column(&self) -> Int64Array {
        Int64Array::new(self.weights.clone().unwrap_or_else(|| vec![1; self.len()].into()), None)
    }

    fn rearranged(&self, len: usize, pick: impl Fn(&dyn Array) -> Result<ArrayRef>) -> Result<Self> {
        fn numbers<T: ArrowPrimitiveType>(
            values: Option<&ScalarBuffer<T::Native>>,
            pick: impl Fn(&dyn Array) -> Result<ArrayRef>,
        ) -> Result<Option<ScalarBuffer<T::Native>>> {
            let Some(values) = values else { return Ok(None) };
            let picked = pick(&arrow::array::PrimitiveArray::<T>::new(values.clone(), None))?;
            Ok(Some(picked.as_primitive::<T>().values().clone()))
        }
        let columns = self.rows.columns().iter().map(|column| pick(column)).collect::<Result<_>>()?;
        let offsets = numbers::<UInt32Type>(self.origins.as_ref().map(|origins| &origins.offsets), &pick)?;
        Ok(Self {
            rows: Self::new(self.rows.schema(), columns, len)?.rows,
            weights: numbers::<Int64Type>(self.weights.as_ref(), &pick)?,
            origins: self.origins.as_ref().zip(offsets).map(|(origins, offsets)| origins.at(offsets)),
            watermarks: numbers::<Int64Type>(self.watermarks.as_ref(), &pick)?,
        })
    }
}

impl Origins {
    fn at(&self, offsets: ScalarBuffer<u32>) -> Self {
        Self { records: self.records.clone(), offsets }
    }
}
