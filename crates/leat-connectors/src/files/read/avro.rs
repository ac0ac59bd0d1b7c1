//! Reads an Avro container file a few blocks at a time.

use std::ops::Range;
use std::sync::Arc;

use leat_core::arrow::datatypes::Fields;
use leat_core::{BATCH_ROWS, Chunk, Context, Decoded, Error, Origins, Place, Records, Reject, RejectKind, Result};

use super::tracked::{Cutter, Mark, OpenFile};
use crate::format::avro::container::{Framing, Header, Next};
use crate::format::avro::{Avro, Columns, DatumDecoder};

const HEADER_READ_BYTES: u64 = 16 << 10;
const CHUNK_BYTES: u64 = 512 << 10;
/// Blocks can be packed so well that their size says little.
const CHUNK_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Blocks {
    avro: Avro,
    columns: Columns,
    /// Held only while the file is partly read.
    opened: Option<Arc<Opened>>,
}

struct Opened {
    framing: Framing,
    header_len: u64,
    decoder: DatumDecoder,
}

/// A number of records, and where their bytes are.
type Block = (usize, Range<usize>);

impl Blocks {
    pub fn new(avro: Avro, stored: Fields, wanted: Fields) -> Result<Self> {
        Ok(Self { avro: avro.for_files()?, columns: Columns { stored, wanted }, opened: None })
    }

    fn open(&self, file: &OpenFile) -> Result<Option<Arc<Opened>>> {
        let mut len = HEADER_READ_BYTES;
        loop {
            match Header::read(&file.input.read_up_to(0, len)?)? {
                Some(header) => {
                    let decoder = self.avro.file_decoder(&header, &self.columns)?;
                    return Ok(Some(Opened { framing: header.framing, header_len: header.len, decoder }.into()));
                }
                None if len >= file.input.stat.size => return Ok(None),
                None => len *= 4,
            }
        }
    }
}

impl Cutter for Blocks {
    fn cut(&mut self, file: OpenFile, mark: Mark) -> Result<Option<(Box<dyn Chunk>, Mark)>> {
        let size = file.input.stat.size;
        let unfinished = |part: &str| match file.follows {
            true => Ok(None),
            false => Err(Error::data(format!("it is cut off in {part}"))),
        };
        if mark.bytes == size {
            return Ok(None);
        }
        let Some(opened) = self.opened.take().map_or_else(|| self.open(&file), |opened| Ok(Some(opened)))? else {
            return unfinished("its header");
        };
        let (start, mut wanted) = (mark.bytes.max(opened.header_len), CHUNK_BYTES);
        let (mut blocks, mut len, mut rows) = (Vec::new(), 0, 0);
        let mut bytes = file.input.read_up_to(start, wanted)?;
        while rows < CHUNK_ROWS && start + (len as u64) < size {
            let at = start + len as u64;
            match opened.framing.next(&bytes[len..]).context(|| format!("the block at byte {at} is damaged")) {
                Ok(Next::Block { records, contents, end }) => {
                    blocks.push((records, len + contents.start..len + contents.end));
                    (len, rows) = (len + end, rows + records);
                }
                // The blocks before a flaw are read first.
                _ if len > 0 => break,
                Ok(Next::Part(_)) if start + wanted >= size => return unfinished(&format!("the block at byte {at}")),
                Ok(Next::Part(needed)) => {
                    wanted = needed as u64;
                    bytes = file.input.read_up_to(start, wanted)?;
                }
                Err(error) => return Err(error),
            }
        }
        let next = Mark { bytes: start + len as u64, rows: mark.rows + rows as u64, rows_left: 0 };
        self.opened = (next.bytes < size).then(|| opened.clone());
        Ok(Some((Box::new(Packed { file, opened, bytes, blocks, first_row: mark.rows }), next)))
    }
}

/// Whole blocks, as they are in the file.
struct Packed {
    file: OpenFile,
    opened: Arc<Opened>,
    bytes: Vec<u8>,
    blocks: Vec<Block>,
    /// The number of rows before them.
    first_row: u64,
}

impl Chunk for Packed {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let (mut decoded, mut first_row) = (Decoded::default(), self.first_row);
        let mut packed = self.blocks.iter().peekable();
        while packed.peek().is_some() {
            let (mut plain, mut blocks, mut rows) = (Vec::new(), Vec::new(), 0);
            while let Some((records, contents)) = packed.next_if(|_| rows < BATCH_ROWS && plain.len() < BATCH_BYTES) {
                let (start, place) = (plain.len(), || format!("the block after row {}", first_row + rows as u64));
                self.opened.framing.codec.unpack(&self.bytes[contents.clone()], &mut plain).context(place)?;
                if *records > plain.len() - start {
                    return Err(Error::data("it has more records than bytes")).context(place);
                }
                blocks.push((*records, start..plain.len()));
                rows += records;
            }
            self.decode_blocks(plain, &blocks, first_row, &mut decoded).context(|| format!("after row {first_row}"))?;
            first_row += rows as u64;
        }
        Ok(decoded)
    }
}

impl Packed {
    fn decode_blocks(&self, bytes: Vec<u8>, blocks: &[Block], first_row: u64, decoded: &mut Decoded) -> Result<()> {
        let (rows, places) = self.opened.decoder.decode_blocks(blocks, &bytes)?;
        let records = Arc::new(FileRecords { path: self.file.path.clone(), first_row, bytes, places });
        for fault in rows.faults {
            let (place, record) = records.describe(fault.record as u32)?;
            let kind = RejectKind::Undecodable;
            decoded.rejects.push(Reject { kind, place: Some(place), reason: fault.reason, record });
        }
        let mut batch = self.file.batch(&rows.columns, rows.offsets.len())?;
        batch.origins = Some(Origins { records, offsets: rows.offsets.into() });
        decoded.batches.extend((!batch.is_empty()).then_some(batch));
        Ok(())
    }
}

struct FileRecords {
    path: Arc<str>,
    first_row: u64,
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
}

impl Records for FileRecords {
    fn describe(&self, offset: u32) -> Result<(Place, String)> {
        let place = Place { split: self.path.to_string(), line: self.first_row + u64::from(offset) + 1, column: None };
        Ok((place, self.bytes[self.places[offset as usize].clone()].escape_ascii().to_string()))
    }
}
