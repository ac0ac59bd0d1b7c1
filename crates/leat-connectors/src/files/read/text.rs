//! What all readers of text share: how a file opens, and how a block of records becomes batches.

use std::iter::successors;
use std::sync::Arc;

use encoding_rs::Encoding;
use leat_core::arrow::array::ArrayRef;
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::{BATCH_ROWS, Batch, Decoded, Error, Origins, Reject, Result};

use super::numbering::{BlockRecords, FirstLine};
use crate::format::{BYTE_ORDER_MARK, Decoder, NOT_UTF8, Opening, Rows, without_byte_order_mark};

pub const CHUNK_BYTES: u64 = 1 << 20;
/// The first read of a search for something that should be near.
pub const PROBE_BYTES: u64 = 4096;
pub const MAX_RECORD_BYTES: u64 = 128 << 20;
/// A record of a few bytes can stand for a NULL in each column, so the blocks of a wider table are bounded by values too.
const MAX_NARROW_COLUMNS: usize = 64;
const MAX_BLOCK_VALUES: usize = 4 << 20;

/// How the text of one file is decoded.
#[derive(Clone)]
pub struct Text {
    pub decoder: Arc<dyn Decoder>,
    /// The prefix of its options.
    pub format: &'static str,
    /// Absent for UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// How many records a block can have, if its size is not bound enough.
    pub max_records: Option<usize>,
}

/// See [`Text::max_records`].
pub fn max_records(decoded: &Fields) -> Option<usize> {
    fn width(fields: &Fields) -> usize {
        fields
            .iter()
            .map(|field| if let DataType::Struct(fields) = field.data_type() { width(fields) } else { 1 })
            .sum()
    }
    Some(width(decoded)).filter(|&width| width > MAX_NARROW_COLUMNS).map(|width| MAX_BLOCK_VALUES.div_ceil(width))
}

impl Text {
    /// The length of the block at the start of `bytes`; `None` if that takes more bytes and there may be more.
    pub fn block_len(&self, bytes: &[u8], is_all: bool) -> Option<usize> {
        let mut ends = successors(Some(0), |&end| Some(end + self.decoder.first_record_len(&bytes[end..])?));
        let capped = self.max_records.and_then(|records| ends.nth(records));
        capped.or_else(|| if is_all { Some(bytes.len()) } else { self.decoder.whole_records_len(bytes) })
    }

    /// Adapts to the start of a file, and gives the length of its byte-order mark, titles and header.
    /// `None` if that takes more bytes and there may be more.
    pub fn open(&mut self, bytes: &[u8], is_all: bool) -> Result<Option<usize>> {
        if !is_all && bytes.len() < BYTE_ORDER_MARK.len() && BYTE_ORDER_MARK.as_bytes().starts_with(bytes) {
            return Ok(None);
        }
        check_is_text(bytes, self.format)?;
        let rest = without_byte_order_mark(bytes);
        let mark_len = bytes.len() - rest.len();
        Ok(self.decoder.opening(rest, is_all)?.map(|opening| match opening {
            Opening::Data => mark_len,
            Opening::Header { len, decoder } => {
                self.decoder = decoder;
                mark_len + len
            }
        }))
    }
}

/// Names the cause, where a file would otherwise give nothing but bad rows.
pub fn check_is_text(start: &[u8], format: &str) -> Result<()> {
    Err(Error::data(match start {
        [0x1f, 0x8b, 0x08, ..] => {
            "it is compressed with gzip; give it a name that ends in .gz, or unpack it".to_owned()
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "it is compressed with zstd; give it a name that ends in .zst, or unpack it".to_owned()
        }
        [b'P', b'K', 3, 4, ..] => "it is a ZIP archive or a workbook; unpack it, or save the sheet as CSV".to_owned(),
        [b'P', b'A', b'R', b'1', 0x15, ..] => "it is a Parquet file; set 'format' to 'parquet'".to_owned(),
        [0xff, 0xfe, _, 0, ..] => format!("it {NOT_UTF8}; set '{format}.encoding' to 'utf-16le'"),
        [0xfe, 0xff, 0, ..] => format!("it {NOT_UTF8}; set '{format}.encoding' to 'utf-16be'"),
        _ => return Ok(()),
    }))
}

pub fn too_long(line: u64) -> Error {
    Error::data(format!("the record on line {line} does not end within {} MiB", MAX_RECORD_BYTES >> 20))
}

pub fn has_grown(end: u64) -> Error {
    Error::io(format!(
        "the line that ended it at byte {end} has grown since it was read; \
         set 'source.monitor-interval' for a file that is being written, and start again with --new-run"
    ))
}

/// Whole records.
pub struct Block {
    pub path: Arc<str>,
    pub bytes: Buffer,
    pub text: Text,
    pub first_line: FirstLine,
    /// Whether its file ends with it for good.
    pub is_last: bool,
}

impl Block {
    /// The rows, whose faults are now rejects, and what says where they are.
    pub fn rows(self) -> Result<(Rows, Vec<Reject>, BlockRecords)> {
        let Self { path, bytes, text: Text { decoder, format, encoding, .. }, first_line, is_last } = self;
        if is_last {
            decoder.check_end(&bytes)?;
        }
        let mut rows = decoder.decode(&bytes)?;
        for fault in rows.faults.iter_mut().filter(|fault| fault.reason.ends_with(NOT_UTF8)) {
            fault.reason = match encoding {
                Some(encoding) => format!("it has bytes that are not {}", encoding.name()),
                None => format!("{}; if the file has another encoding, set '{format}.encoding'", fault.reason),
            };
        }
        let records = BlockRecords::new(path, first_line, bytes, decoder);
        let rejects = rows.faults.drain(..).map(|fault| records.reject(fault)).collect::<Result<_>>()?;
        Ok((rows, rejects, records))
    }

    /// `batch` adds the columns that are not in the file to so many decoded rows.
    pub fn decode(self, batch: impl FnOnce(&[ArrayRef], usize) -> Result<Batch>) -> Result<Decoded> {
        let (rows, rejects, records) = self.rows()?;
        let len = rows.offsets.len();
        let mut all = batch(&rows.columns, len)?.weighted(rows.weights.unwrap_or_default());
        all.origins = Some(Origins { records: Arc::new(records), offsets: rows.offsets.into() });
        // A changelog stays in one batch, so that the two halves of an update are never seen apart.
        let parts = if all.weights.is_some() { 1 } else { len.div_ceil(BATCH_ROWS).max(1) };
        let batch_len = len.div_ceil(parts).max(1);
        let batches = (0..len).step_by(batch_len).map(|start| all.slice(start, batch_len.min(len - start))).collect();
        Ok(Decoded { batches, rejects })
    }
}
