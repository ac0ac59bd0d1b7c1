//! Reads a Parquet file one row group at a time, and only the columns that are wanted.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use leat_core::arrow::array::{Array, RecordBatch, StructArray, UInt32Array};
use leat_core::arrow::compute::take;
use leat_core::arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use leat_core::{BATCH_ROWS, Chunk, Decoded, Error, ErrorKind, Origins, Place, Records, Reject, RejectKind, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowBinaryType, ArrowStringType};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::tracked::{Cutter, Mark, OpenFile, removed};
use crate::files::input::{Input, Inputs};
use crate::format::parquet::parquet_error;
use crate::format::{conform, find_field, readable_writer};

const MAGIC: &[u8] = b"PAR1";
/// A larger row group is decoded in parts, to bound memory.
const MAX_CHUNK_ROWS: u64 = 1 << 17;
/// What is read to find the header of a page, which may reach beyond its column.
const HEADER_READ_BYTES: usize = 8 << 10;

pub struct RowGroups {
    stored: Fields,
    wanted: Fields,
    /// Held only while the file is partly read.
    footer: Option<ArrowReaderMetadata>,
}

impl Cutter for RowGroups {
    fn cut(&mut self, mut file: OpenFile, mark: Mark) -> Result<Option<(Box<dyn Chunk>, Mark)>> {
        let size = file.input.stat.size;
        if mark.bytes > 0 && mark.bytes != size {
            return Err(Error::io("it has grown since it was read, which a complete Parquet file cannot do"));
        }
        if mark.bytes == size && mark.rows_left == 0 {
            return Ok(None);
        }
        let footer = match self.footer.take() {
            Some(footer) => footer,
            None if is_complete(&file.input, file.follows)? => self.read_footer(&file)?,
            None => return Ok(None),
        };
        let sizes = footer.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64);
        let rows = sizes.clone().fold(0, u64::saturating_add);
        let damaged = || Error::corrupt("its stored position has more rows left than it had");
        let next = mark.rows.checked_sub(mark.rows_left).ok_or_else(damaged)?;
        let mut first_row = 0;
        for (group, len) in sizes.enumerate() {
            if next - first_row < len {
                let start = next - first_row;
                let within = start..len.min(start + MAX_CHUNK_ROWS);
                let mark = Mark { bytes: size, rows, rows_left: rows - first_row - within.end };
                self.footer = (mark.rows_left > 0).then(|| footer.clone());
                file.input = file.input.with_ranges(self.byte_ranges(&footer, group), within.end < len)?;
                return Ok(Some((
                    Box::new(Slice { file, footer, wanted: self.wanted.clone(), group, first_row, within }),
                    mark,
                )));
            }
            first_row += len;
        }
        Ok(None)
    }
}

impl RowGroups {
    pub fn new(stored: Fields, wanted: Fields) -> Self {
        Self { stored, wanted, footer: None }
    }

    /// Where the wanted columns of a row group are.
    fn byte_ranges(&self, footer: &ArrowReaderMetadata, group: usize) -> impl Iterator<Item = Range<u64>> {
        let (wanted, chunks) = (projection(footer, &self.wanted), footer.metadata().row_group(group).columns());
        chunks.iter().enumerate().filter(move |(leaf, _)| wanted.leaf_included(*leaf)).filter_map(|(_, chunk)| {
            let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            let len = u64::try_from(chunk.compressed_size()).ok()?;
            Some(start..(start + len).saturating_add(HEADER_READ_BYTES as u64))
        })
    }

    fn read_footer(&self, file: &OpenFile) -> Result<ArrowReaderMetadata> {
        let footer = load_footer(&file.input)?;
        let present = footer.schema().fields();
        if self.stored.iter().all(|field| find_field(present, field.name()).is_none()) {
            let names: Vec<_> = present.iter().map(|field| field.name().escape_debug().to_string()).collect();
            return Err(Error::data(format!("it has none of the table's columns, but {}", names.join(", "))));
        }
        with_int96_unit(footer, &self.wanted)
    }
}

/// Old writers' timestamps are read as nanoseconds unless asked, and years such as 9999 would wrap around.
fn with_int96_unit(footer: ArrowReaderMetadata, wanted: &Fields) -> Result<ArrowReaderMetadata> {
    let columns = footer.parquet_schema().root_schema().get_fields();
    let is_int96 = |index: usize| columns[index].is_primitive() && columns[index].get_physical_type() == Type::INT96;
    if !(0..columns.len()).any(is_int96) {
        return Ok(footer);
    }
    let fields = footer.schema().fields().iter().enumerate().map(|(index, field)| {
        let declared = find_field(wanted, field.name()).map(|index| wanted[index].data_type());
        let wants_nanos = matches!(declared, Some(DataType::Timestamp(TimeUnit::Nanosecond, _)));
        let field = Field::clone(field);
        if is_int96(index) && !wants_nanos {
            field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None))
        } else {
            field
        }
    });
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields.collect::<Vec<_>>()).into());
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(parquet_error)
}

fn load_footer(input: &Arc<Input>) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    ArrowReaderMetadata::load(&Pages::at(input, 0), options).map_err(parquet_error)
}

/// The columns of a file, with the types that they are read as.
pub fn stored_fields(inputs: &Inputs, path: &str) -> Result<Fields> {
    let input = Arc::new(inputs.open(path)?.ok_or_else(removed)?);
    is_complete(&input, false)?;
    Ok(with_int96_unit(load_footer(&input)?, &Fields::empty())?.schema().fields().clone())
}

fn projection(footer: &ArrowReaderMetadata, wanted: &Fields) -> ProjectionMask {
    let columns = wanted.iter().filter_map(|field| find_field(footer.schema().fields(), field.name()));
    ProjectionMask::roots(footer.parquet_schema(), columns)
}

/// False if the file is still being written.
fn is_complete(input: &Input, follows: bool) -> Result<bool> {
    let (size, magic_len) = (input.stat.size, MAGIC.len() as u64);
    if !MAGIC.starts_with(&input.read_up_to(0, magic_len)?) {
        return Err(Error::data("it is not a Parquet file"));
    }
    let is_complete = size > 2 * magic_len && input.read(size - magic_len..size)? == MAGIC;
    if is_complete || follows { Ok(is_complete) } else { Err(Error::data("it is cut off: it has no Parquet footer")) }
}

/// Some rows of one row group.
struct Slice {
    file: OpenFile,
    footer: ArrowReaderMetadata,
    wanted: Fields,
    group: usize,
    /// The number of rows before the group.
    first_row: u64,
    within: Range<u64>,
}

impl Chunk for Slice {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        // The library panics on a few kinds of damage.
        let damaged = |_| Err(Error::data(format!("row group {} is damaged", self.group + 1)));
        catch_unwind(AssertUnwindSafe(|| self.read())).unwrap_or_else(damaged)
    }
}

impl Slice {
    fn read(&self) -> Result<Decoded> {
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(Pages::at(&self.file.input, 0), self.footer.clone())
                .with_projection(projection(&self.footer, &self.wanted))
                .with_row_groups(vec![self.group])
                .with_offset(self.within.start as usize)
                .with_limit((self.within.end - self.within.start) as usize)
                .with_batch_size(BATCH_ROWS)
                .build()
                .map_err(parquet_error)?;
        let (mut decoded, mut first_row) = (Decoded::default(), self.first_row + self.within.start);
        for rows in batches {
            let rows = rows.map_err(Error::data)?;
            let len = rows.num_rows();
            let records = Arc::new(FileRows { path: self.file.path.clone(), first_row, rows });
            self.convert(&records, 0..len as u32, &mut decoded)?;
            first_row += len as u64;
        }
        if first_row != self.first_row + self.within.end {
            return Err(Error::data(format!(
                "row group {} does not have the rows that the footer says",
                self.group + 1
            )));
        }
        Ok(decoded)
    }

    /// Halves `range` until each bad row stands alone.
    fn convert(&self, records: &Arc<FileRows>, range: Range<u32>, decoded: &mut Decoded) -> Result<()> {
        let offsets = UInt32Array::from_iter_values(range.clone());
        let mut rows = StructArray::from(records.rows.clone());
        if range.len() < rows.len() {
            // Unlike a slice, this leaves out the items of other rows' arrays.
            rows = take(&rows, &offsets, None)?.to_data().into();
        }
        match conform(&rows, &self.wanted) {
            Ok(columns) => {
                let mut batch = self.file.batch(&columns, range.len())?;
                batch.origins = Some(Origins { records: records.clone(), offsets: offsets.values().clone() });
                decoded.batches.push(batch);
            }
            Err(error) if error.kind() != ErrorKind::Data => return Err(error),
            Err(error) if range.len() <= 1 => {
                let (place, record) = records.describe(range.start)?;
                decoded.rejects.push(Reject {
                    kind: RejectKind::Undecodable,
                    place: Some(place),
                    reason: error.to_string(),
                    record,
                });
            }
            Err(_) => {
                let middle = range.start.midpoint(range.end);
                self.convert(records, range.start..middle, decoded)?;
                self.convert(records, middle..range.end, decoded)?;
            }
        }
        Ok(())
    }
}

/// Rows with the types that the file has.
struct FileRows {
    path: Arc<str>,
    first_row: u64,
    rows: RecordBatch,
}

impl Records for FileRows {
    fn describe(&self, offset: u32) -> Result<(Place, String)> {
        let mut values = Vec::new();
        for (field, column) in self.rows.schema_ref().fields().iter().zip(self.rows.columns()) {
            let mut value = format!("{}=", field.name());
            readable_writer(&column.slice(offset as usize, 1), "NULL")?(&mut value, 0);
            values.push(value);
        }
        let place = Place { split: self.path.to_string(), line: self.first_row + u64::from(offset) + 1, column: None };
        Ok((place, format!("({})", values.join(", "))))
    }
}

/// An input file as the Parquet library wants it.
struct Pages {
    input: Arc<Input>,
    offset: u64,
}

impl Pages {
    fn at(input: &Arc<Input>, offset: u64) -> Self {
        Self { input: input.clone(), offset }
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.input.stat.size
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_READ_BYTES, Self::at(&self.input, start)))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.input.read(start..start.saturating_add(len as u64));
        bytes.map(Bytes::from).map_err(|error| ParquetError::General(error.to_string()))
    }
}

impl Read for Pages {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read_up_to(self.offset, buffer.len() as u64).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}
