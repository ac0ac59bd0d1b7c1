//! Writes Parquet files.
//!
//! Appending only gathers rows into row groups. A full group is encoded by the next thread that
//! comes to encode a batch, so that groups are encoded side by side and outside the writer's lock.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::{Arc, Weak};

use leat_core::arrow::array::{Array, ArrayRef};
use leat_core::arrow::compute::cast;
use leat_core::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use leat_core::{Batch, Result};
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use super::encoding::{Encoding, OutputFile};
use super::spool::Spool;
use crate::format::parquet::{Parquet, parquet_error};
use crate::format::unweighted;

/// The size of a row group before it is encoded.
const GROUP_BYTES: usize = 16 << 20;
/// What an array costs beside its values, which matters when a batch is split over many partitions.
const ARRAY_BYTES: usize = 256;

type Columns = Vec<ArrayRef>;
type Backlog = Arc<Mutex<VecDeque<Weak<Group>>>>;

pub struct RowGroups {
    parquet: Parquet,
    schema: SchemaRef,
    /// The groups of all files that wait to be encoded.
    backlog: Backlog,
}

impl RowGroups {
    pub fn new(parquet: Parquet, fields: &Fields) -> Self {
        let fields: Fields = fields.iter().map(|field| without_views(field).with_nullable(true)).collect();
        Self { parquet, schema: Schema::new(fields).into(), backlog: Backlog::default() }
    }
}

/// Views would keep their sources' blocks in memory for as long as rows wait for their group.
fn without_views(field: &FieldRef) -> Field {
    Field::clone(field).with_data_type(match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(without_views).collect()),
        DataType::List(item) => DataType::List(without_views(item).into()),
        DataType::Map(entry, sorted) => DataType::Map(without_views(entry).into(), *sorted),
        other => other.clone(),
    })
}

fn size(columns: &Columns) -> usize {
    columns.iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

impl Encoding for RowGroups {
    type File = ParquetFile;

    fn encode(&self, batch: &Batch) -> Result<(Columns, usize)> {
        let next_group = || self.backlog.lock().pop_front();
        for group in std::iter::from_fn(next_group).filter_map(|group| group.upgrade()) {
            group.encode().map_err(parquet_error)?;
        }
        let rows = unweighted(batch)?.rows;
        let columns =
            rows.columns().iter().zip(self.schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        let columns: Columns = columns.collect::<Result<_, _>>()?;
        let bytes = size(&columns);
        Ok((columns, bytes))
    }

    fn create(&self, spool: Spool, _: &Columns) -> Result<ParquetFile> {
        let options =
            ArrowWriterOptions::new().with_properties(self.parquet.properties()).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(spool, self.schema.clone(), options);
        let (writer, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(parquet_error)?;
        Ok(ParquetFile {
            writer,
            encoder: Arc::new(GroupEncoder { schema: self.schema.clone(), factory }),
            backlog: self.backlog.clone(),
            gathered: Vec::new(),
            gathered_bytes: 0,
            groups: VecDeque::new(),
        })
    }
}

pub struct ParquetFile {
    writer: SerializedFileWriter<Spool>,
    encoder: Arc<GroupEncoder>,
    backlog: Backlog,
    gathered: Vec<Columns>,
    gathered_bytes: usize,
    /// Closed, and not yet written.
    groups: VecDeque<Arc<Group>>,
}

impl OutputFile for ParquetFile {
    type Piece = Columns;

    fn append(&mut self, columns: Columns) -> Result<()> {
        self.gathered_bytes += size(&columns) + columns.len() * ARRAY_BYTES;
        self.gathered.push(columns);
        if self.gathered_bytes >= GROUP_BYTES {
            self.close_group();
        }
        self.write_groups(Group::is_encoded).map_err(parquet_error)
    }

    fn held(&self) -> usize {
        self.gathered_bytes
    }

    fn spill(&mut self) -> Result<()> {
        self.close_group();
        self.write_groups(|_| true).map_err(parquet_error)
    }

    fn finish(mut self) -> Result<Spool> {
        self.spill()?;
        self.writer.into_inner().map_err(parquet_error)
    }
}

impl ParquetFile {
    fn close_group(&mut self) {
        if !self.gathered.is_empty() {
            let group = Arc::new(Group {
                encoder: self.encoder.clone(),
                contents: Contents::Rows(take(&mut self.gathered)).into(),
            });
            self.backlog.lock().push_back(Arc::downgrade(&group));
            self.groups.push_back(group);
            self.gathered_bytes = 0;
        }
    }

    fn write_groups(&mut self, is_due: impl Fn(&Group) -> bool) -> Result<(), ParquetError> {
        while let Some(group) = self.groups.pop_front_if(|group| is_due(group)) {
            group.encode()?;
            let mut writer = self.writer.next_row_group()?;
            if let Contents::Encoded(chunks) = &mut *group.contents.lock() {
                take(chunks).into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
            }
            writer.close()?;
        }
        Ok(())
    }
}

struct GroupEncoder {
    schema: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
}

struct Group {
    encoder: Arc<GroupEncoder>,
    contents: Mutex<Contents>,
}

enum Contents {
    Rows(Vec<Columns>),
    Encoded(Vec<ArrowColumnChunk>),
}

impl Group {
    fn is_encoded(&self) -> bool {
        self.contents.try_lock().is_some_and(|contents| matches!(*contents, Contents::Encoded(_)))
    }

    /// Waits if another thread is at it.
    fn encode(&self) -> Result<(), ParquetError> {
        let mut contents = self.contents.lock();
        let Contents::Rows(batches) = &*contents else { return Ok(()) };
        // A group's index only matters to encryption.
        let mut writers = self.encoder.factory.create_column_writers(0)?;
        for columns in batches {
            let mut writers = writers.iter_mut();
            for (field, column) in self.encoder.schema.fields().iter().zip(columns) {
                compute_leaves(field, column)?
                    .iter()
                    .zip(&mut writers)
                    .try_for_each(|(leaf, writer)| writer.write(leaf))?;
            }
        }
        *contents = Contents::Encoded(writers.into_iter().map(|writer| writer.close()).collect::<Result<_, _>>()?);
        Ok(())
    }
}
