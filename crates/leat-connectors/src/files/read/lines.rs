//! Cuts a text file into blocks of whole records.

use std::ops::Range;
use std::sync::Arc;

use leat_core::arrow::buffer::Buffer;
use leat_core::{BATCH_ROWS, Chunk, Decoded, Error, Origins, Result};

use super::numbering::{BlockRecords, LineNumbers};
use super::tracked::{Cutter, Mark, OpenFile};
use crate::files::input::Inputs;
use crate::format::{Decoder, Opening};

const CHUNK_BYTES: u64 = 1 << 20;
/// The first read of a search for something that should be near.
const PROBE_BYTES: u64 = 4096;
const MAX_RECORD_BYTES: u64 = 128 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines {
    decoder: Arc<dyn Decoder>,
    /// Where the data starts, after any byte-order mark and header, once that is known.
    data_start: Option<u64>,
    numbers: Arc<LineNumbers>,
}

impl Cutter for Lines {
    fn cut(&mut self, file: OpenFile, mark: Mark) -> Result<Option<(Box<dyn Chunk>, Mark)>> {
        if mark.bytes == file.input.stat.size {
            return Ok(None);
        }
        if self.data_start.is_none() {
            self.data_start = self.read_opening(&file)?;
        }
        let Some(data_start) = self.data_start else { return Ok(None) };
        let start = if mark.bytes == 0 { data_start } else { after_last_record(&file, mark.bytes)? };
        if start >= file.input.stat.size {
            return Ok(None);
        }
        let Some((end, bytes)) = self.find_end(&file, start)? else { return Ok(None) };
        let block =
            Block { file, range: start..end, bytes, decoder: self.decoder.clone(), numbers: self.numbers.clone() };
        Ok(Some((Box::new(block), Mark { bytes: end, ..Mark::default() })))
    }
}

impl Lines {
    pub fn new(decoder: Arc<dyn Decoder>, inputs: Inputs) -> Self {
        Self { decoder, data_start: None, numbers: LineNumbers::new(inputs).into() }
    }

    fn read_opening(&mut self, file: &OpenFile) -> Result<Option<u64>> {
        let first = file.input.read_up_to(0, BYTE_ORDER_MARK.len() as u64)?;
        let start = if first == BYTE_ORDER_MARK { first.len() as u64 } else { 0 };
        if file.follows && start == 0 && BYTE_ORDER_MARK.starts_with(&first) {
            return Ok(None);
        }
        let found = self.search(file, start, PROBE_BYTES, |bytes, is_all| self.decoder.opening(bytes, is_all))?;
        Ok(found.map(|(opening, _)| match opening {
            Opening::Data => start,
            Opening::Header { len, decoder } => {
                self.decoder = decoder;
                start + len as u64
            }
        }))
    }

    /// The end of the block from `start` on, with its bytes if they had to be read to find it.
    fn find_end(&self, file: &OpenFile, start: u64) -> Result<Option<(u64, Option<Vec<u8>>)>> {
        let (size, target) = (file.input.stat.size, start + CHUNK_BYTES);
        if target >= size && !file.follows {
            return Ok(Some((size, None)));
        }
        if target < size && self.decoder.ends_at_every_newline() {
            let rest_of_line =
                |bytes: &[u8], is_all: bool| Ok(self.decoder.first_record_len(bytes).or(is_all.then_some(bytes.len())));
            if let Some((len, _)) = self.search(file, target, PROBE_BYTES, rest_of_line)? {
                return Ok(Some((target + len as u64, None)));
            }
        }
        let records =
            |bytes: &[u8], is_all| Ok(if is_all { Some(bytes.len()) } else { self.decoder.whole_records_len(bytes) });
        Ok(self.search(file, start, CHUNK_BYTES, records)?.map(|(len, mut bytes)| {
            bytes.truncate(len);
            (start + len as u64, Some(bytes))
        }))
    }

    /// Shows `find` more and more bytes from `start` on, and tells it whether they are all there will be.
    fn search<T>(
        &self,
        file: &OpenFile,
        start: u64,
        mut len: u64,
        find: impl Fn(&[u8], bool) -> Result<Option<T>>,
    ) -> Result<Option<(T, Vec<u8>)>> {
        loop {
            let bytes = file.input.read_up_to(start, len)?;
            let reaches_end = start + len >= file.input.stat.size;
            match find(&bytes, reaches_end && !file.follows)? {
                Some(found) => return Ok(Some((found, bytes))),
                None if reaches_end => return Ok(None),
                None if len < MAX_RECORD_BYTES => len *= 2,
                None => {
                    let (line, limit) = (self.numbers.line_at(&file.path, start)?, MAX_RECORD_BYTES >> 20);
                    return Err(Error::data(format!("the record on line {line} does not end within {limit} MiB")));
                }
            }
        }
    }
}

/// Where the record after the one that ends at `end` starts. A bounded read takes a last record
/// with no newline, and the file may have got one since.
fn after_last_record(file: &OpenFile, end: u64) -> Result<u64> {
    match file.input.read_up_to(end - 1, 3)?[..] {
        [b'\n', ..] => Ok(end),
        [_, b'\n', ..] | [_, b'\r'] => Ok(end + 1),
        [_, b'\r', b'\n'] => Ok(end + 2),
        _ => Err(Error::io(format!(
            "the line that ended it at byte {end} has grown since it was read; \
             set 'source.monitor-interval' for a file that is being written, and start again with --new-run"
        ))),
    }
}

struct Block {
    file: OpenFile,
    range: Range<u64>,
    bytes: Option<Vec<u8>>,
    decoder: Arc<dyn Decoder>,
    numbers: Arc<LineNumbers>,
}

impl Chunk for Block {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { file, range, bytes, decoder, numbers } = *self;
        let block = Buffer::from_vec(bytes.map_or_else(|| file.input.read(range.clone()), Ok)?);
        let rows = decoder.decode(&block)?;
        let records = Arc::new(BlockRecords::new(file.path.clone(), range.start, block, decoder, numbers));
        let rejects = rows.faults.into_iter().map(|fault| records.reject(fault)).collect::<Result<_>>()?;

        let len = rows.offsets.len();
        let mut all = file.batch(&rows.columns, len)?.weighted(rows.weights.unwrap_or_default());
        all.origins = Some(Origins { records, offsets: rows.offsets.into() });
        // A changelog stays in one batch, so that the two halves of an update are never seen apart.
        let parts = if all.weights.is_some() { 1 } else { len.div_ceil(BATCH_ROWS).max(1) };
        let batch_len = len.div_ceil(parts).max(1);
        let batches = (0..len).step_by(batch_len).map(|start| all.slice(start, batch_len.min(len - start))).collect();
        Ok(Decoded { batches, rejects })
    }
}
