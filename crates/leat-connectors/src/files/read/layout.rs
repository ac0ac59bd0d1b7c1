//! Puts a file's decoded columns together with those that come from its path.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use leat_core::arrow::array::{ArrayRef, Int64Array, StringViewArray, TimestampMillisecondArray, UInt32Array};
use leat_core::arrow::compute::take;
use leat_core::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use leat_core::types::UTC;
use leat_core::{Batch, Result};

use crate::files::input::Stat;
use crate::files::partition::Partitioning;
use crate::files::s3;
use crate::options::find_metadata;
use crate::{Column, Table};

#[derive(Clone, Copy)]
pub enum Metadata {
    Path,
    Name,
    Size,
    ModificationTime,
}

impl Metadata {
    const KEYS: [(&str, Self); 4] = [
        ("file.path", Self::Path),
        ("file.name", Self::Name),
        ("file.size", Self::Size),
        ("file.modification-time", Self::ModificationTime),
    ];

    pub fn named(key: &str) -> Result<Self> {
        find_metadata(key, &Self::KEYS)
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Path | Self::Name => DataType::Utf8View,
            Self::Size => DataType::Int64,
            Self::ModificationTime => DataType::Timestamp(TimeUnit::Millisecond, Some(UTC.into())),
        }
    }

    fn value(self, path: &Path, stat: &Stat) -> Result<ArrayRef> {
        let text = |path: &Path| Arc::new(StringViewArray::from_iter_values([path.to_string_lossy()]));
        Ok(match self {
            Self::Path if s3::url(path).is_some() => text(path),
            Self::Path => text(&std::path::absolute(path)?),
            Self::Name => text(path.file_name().unwrap_or_default().as_ref()),
            Self::Size => Arc::new(Int64Array::from(vec![stat.size as i64])),
            Self::ModificationTime => {
                let millis = (stat.modified_nanos / 1_000_000) as i64;
                Arc::new(TimestampMillisecondArray::from(vec![millis]).with_timezone(UTC))
            }
        })
    }
}

/// Where each column of a source comes from.
pub struct Layout {
    pub schema: SchemaRef,
    origins: Vec<Origin>,
    partitioning: Partitioning,
    has_rows: AtomicBool,
    /// Each decoded column, and whether any row has had a value in it.
    filled: Vec<(FieldRef, AtomicBool)>,
}

enum Origin {
    /// The decoded column at this index.
    Decoded(usize),
    Partition(FieldRef),
    Metadata(Metadata),
}

impl Layout {
    /// Also gives the fields that must be decoded.
    pub fn new(table: &Table, partitioning: Partitioning, columns: &[Column]) -> Result<(Self, Fields)> {
        let (mut fields, mut origins, mut decoded) = (Vec::new(), Vec::new(), Vec::<FieldRef>::new());
        for column in columns {
            match column {
                Column::Physical(index) => {
                    let field = &table.schema.fields()[*index];
                    fields.push(Field::clone(field).with_nullable(true));
                    origins.push(if table.partitioned_by.contains(index) {
                        Origin::Partition(field.clone())
                    } else {
                        Origin::Decoded(decoded.iter().position(|known| known == field).unwrap_or_else(|| {
                            decoded.push(field.clone());
                            decoded.len() - 1
                        }))
                    });
                }
                Column::Metadata(key) => {
                    let metadata = Metadata::named(key)?;
                    fields.push(Field::new(key, metadata.data_type(), true));
                    origins.push(Origin::Metadata(metadata));
                }
            }
        }
        let filled = decoded.iter().map(|field| (field.clone(), false.into())).collect();
        let schema = Arc::new(Schema::new(fields));
        Ok((Self { schema, origins, partitioning, has_rows: false.into(), filled }, decoded.into()))
    }

    /// The decoded columns that have been NULL in all rows so far, if there were any rows.
    pub fn empty_columns(&self) -> Vec<&str> {
        let empty = self.filled.iter().filter(|(_, is_filled)| self.has_rows.load(Relaxed) && !is_filled.load(Relaxed));
        empty.map(|(field, _)| field.name().as_str()).collect()
    }

    /// The batch for `len` rows that were decoded from the file at `path`.
    pub fn batch(&self, decoded: &[ArrayRef], len: usize, path: &Path, stat: &Stat) -> Result<Batch> {
        for ((_, is_filled), column) in self.filled.iter().zip(decoded) {
            is_filled.fetch_or(column.logical_null_count() < len, Relaxed);
        }
        self.has_rows.fetch_or(len > 0, Relaxed);
        let repeated = |value: ArrayRef| Ok(take(&value, &UInt32Array::from_value(0, len), None)?);
        let columns = self.origins.iter().map(|origin| match origin {
            Origin::Decoded(index) => Ok(decoded[*index].clone()),
            Origin::Partition(field) => repeated(self.partitioning.value(field, path)?),
            Origin::Metadata(metadata) => repeated(metadata.value(path, stat)?),
        });
        Batch::new(self.schema.clone(), columns.collect::<Result<_>>()?, len)
    }
}
