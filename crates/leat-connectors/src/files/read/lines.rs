//! Cuts a plain text file into blocks of whole records, reading no more of it than that takes.

use std::ops::Range;
use std::sync::Arc;

use leat_core::arrow::buffer::Buffer;
use leat_core::{Chunk, Decoded, Result};

use super::numbering::{FirstLine, LineNumbers};
use super::text::{Block, CHUNK_BYTES, MAX_RECORD_BYTES, PROBE_BYTES, Text, has_grown, too_long};
use super::tracked::{Cutter, Mark, OpenFile};
use crate::files::input::Inputs;

pub struct Lines {
    text: Text,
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
            let found = search(&file, &self.numbers, 0, PROBE_BYTES, |bytes, is_all| self.text.open(bytes, is_all))?;
            self.data_start = found.map(|(len, _)| len as u64);
        }
        let Some(data_start) = self.data_start else { return Ok(None) };
        let start = if mark.bytes <= data_start { data_start } else { self.after_last_record(&file, mark.bytes)? };
        if start >= file.input.stat.size {
            return Ok(None);
        }
        let Some((end, bytes)) = self.find_end(&file, start)? else { return Ok(None) };
        let claim = Claim { file, range: start..end, bytes, text: self.text.clone(), numbers: self.numbers.clone() };
        Ok(Some((Box::new(claim), Mark { bytes: end, ..Mark::default() })))
    }
}

impl Lines {
    pub fn new(text: Text, inputs: Inputs) -> Self {
        Self { text, data_start: None, numbers: LineNumbers::new(inputs).into() }
    }

    /// Where the record after the one that ends at `end` starts.
    fn after_last_record(&self, file: &OpenFile, end: u64) -> Result<u64> {
        let gap = self.text.decoder.gap_after(&file.input.read_up_to(end - 1, 3)?);
        gap.map(|gap| end + gap as u64).ok_or_else(|| has_grown(end))
    }

    /// The end of the block from `start` on, with its bytes if they had to be read to find it.
    fn find_end(&self, file: &OpenFile, start: u64) -> Result<Option<(u64, Option<Vec<u8>>)>> {
        let (decoder, size, target) = (&self.text.decoder, file.input.stat.size, start + CHUNK_BYTES);
        let is_sized_by_bytes = self.text.max_records.is_none();
        if is_sized_by_bytes && target >= size && !file.follows {
            return Ok(Some((size, None)));
        }
        if is_sized_by_bytes && target < size && decoder.ends_at_every_newline() {
            let rest_of_line =
                |bytes: &[u8], is_all: bool| Ok(decoder.first_record_len(bytes).or(is_all.then_some(bytes.len())));
            if let Some((len, _)) = search(file, &self.numbers, target, PROBE_BYTES, rest_of_line)? {
                return Ok(Some((target + len as u64, None)));
            }
        }
        let records = |bytes: &[u8], is_all| Ok(self.text.block_len(bytes, is_all));
        Ok(search(file, &self.numbers, start, CHUNK_BYTES, records)?.map(|(len, mut bytes)| {
            bytes.truncate(len);
            (start + len as u64, Some(bytes))
        }))
    }
}

/// Shows `find` more and more bytes from `start` on, and tells it whether they are all there will be.
fn search<T>(
    file: &OpenFile,
    numbers: &LineNumbers,
    start: u64,
    mut len: u64,
    mut find: impl FnMut(&[u8], bool) -> Result<Option<T>>,
) -> Result<Option<(T, Vec<u8>)>> {
    loop {
        let bytes = file.input.read_up_to(start, len)?;
        let reaches_end = start + len >= file.input.stat.size;
        match find(&bytes, reaches_end && !file.follows)? {
            Some(found) => return Ok(Some((found, bytes))),
            None if reaches_end => return Ok(None),
            None if len < MAX_RECORD_BYTES => len *= 2,
            None => return Err(too_long(numbers.line_at(&file.path, start)?)),
        }
    }
}

/// A block that may not have been read yet.
struct Claim {
    file: OpenFile,
    range: Range<u64>,
    bytes: Option<Vec<u8>>,
    text: Text,
    numbers: Arc<LineNumbers>,
}

impl Chunk for Claim {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { file, range, bytes, text, numbers } = *self;
        let bytes = Buffer::from_vec(bytes.map_or_else(|| file.input.read(range.clone()), Ok)?);
        let (first_line, is_last) =
            (FirstLine::At(range.start, numbers), range.end == file.input.stat.size && !file.follows);
        Block { path: file.path.clone(), bytes, text, first_line, is_last }
            .decode(|columns, len| file.batch(columns, len))
    }
}
