//! What the formats whose records end in a newline have in common.

use std::sync::Arc;

use leat_core::Result;
use leat_core::arrow::array::ArrayRef;
use leat_core::arrow::buffer::Buffer;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";
/// How the reason of a fault ends if its record is not text.
pub const NOT_UTF8: &str = "is not UTF-8";

pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes)
}

/// Decodes chosen columns from blocks of text. A block is under 4 GiB.
pub trait Decoder: Send + Sync {
    /// Decodes whole records. Strings in the result may point into `block`.
    fn decode(&self, block: &Buffer) -> Result<Rows>;

    /// Whether every newline ends a record, so that text can be cut without reading what is before.
    fn ends_at_every_newline(&self) -> bool {
        true
    }

    /// The length of the first record with its newline, if it has one.
    fn first_record_len(&self, bytes: &[u8]) -> Option<usize> {
        memchr::memchr(b'\n', bytes).map(|newline| newline + 1)
    }

    /// The length of all the records that have their newline, if there are any.
    fn whole_records_len(&self, bytes: &[u8]) -> Option<usize> {
        memchr::memrchr(b'\n', bytes).map(|newline| newline + 1)
    }

    /// Looks for a header at the start of a file; `None` if that takes more bytes and there may be more.
    fn opening(&self, _bytes: &[u8], _is_all: bool) -> Result<Option<Opening>> {
        Ok(Some(Opening::Data))
    }

    /// The length of the first record of a block. One that never ends gives up after its first line.
    fn record_len_in_block(&self, bytes: &[u8]) -> usize {
        let first_line = || memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1);
        self.first_record_len(bytes).unwrap_or_else(first_line)
    }

    /// How far the next record is from one that was read, given the last byte of that and up to two more.
    /// A bounded read takes a last record with no newline, and the file may have got one since.
    /// `None` if the record itself has grown.
    fn gap_after(&self, bytes: &[u8]) -> Option<usize> {
        match bytes {
            [b'\n', ..] | [_] => Some(0),
            [_, b'\r', b'\n', ..] => Some(2),
            [_, b'\n', ..] | [_, b'\r'] => Some(1),
            _ => None,
        }
    }

    /// Fails if a file that ends with this block is cut off between two records.
    fn check_end(&self, _last_block: &[u8]) -> Result<()> {
        Ok(())
    }

    /// What the user should know about all that it has decoded.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }
}

/// How a file starts.
pub enum Opening {
    Data,
    /// A header that ends after `len` bytes, and the decoder for the records under it.
    Header {
        len: usize,
        decoder: Arc<dyn Decoder>,
    },
}

/// The contents of a block.
#[derive(Default)]
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    /// Where the record of each row starts.
    pub offsets: Vec<u32>,
    pub weights: Option<Vec<i64>>,
    /// In the order of their records.
    pub faults: Vec<Fault>,
}

/// A record that is not a row.
#[derive(Debug)]
pub struct Fault {
    /// Where it starts.
    pub record: usize,
    /// Where decoding failed.
    pub at: Option<usize>,
    pub reason: String,
}

impl Rows {
    /// Calls `decode` with each run of records in `block` that are UTF-8 and with the run's offset,
    /// and notes the other records as faults.
    pub(super) fn from_text(
        block: &[u8],
        decoder: &dyn Decoder,
        mut decode: impl FnMut(&mut Self, &str, usize),
    ) -> Self {
        let mut rows = Self::default();
        let (mut start, mut end) = (0, block.len());
        let mut fault = None;
        while start < block.len() {
            match simdutf8::compat::from_utf8(&block[start..end]) {
                Ok(text) => {
                    decode(&mut rows, text, start);
                    start = end;
                    if let Some((at, next)) = fault.take() {
                        let reason = format!("the byte 0x{:02X} {NOT_UTF8}", block[at]);
                        rows.faults.push(Fault { record: start, at: Some(at), reason });
                        (start, end) = (next, block.len());
                    }
                }
                Err(error) => {
                    let at = start + error.valid_up_to();
                    let mut next = start;
                    while next <= at {
                        end = next;
                        next += decoder.record_len_in_block(&block[next..]);
                    }
                    fault = Some((at, next));
                }
            }
        }
        rows
    }
}
