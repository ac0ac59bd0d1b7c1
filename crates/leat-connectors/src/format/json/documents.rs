//! JSON objects that are not one to a line: the items of an array, or objects that are spread over lines.
//!
//! A record is a value with the brackets, commas and spaces before it. A block is decoded by turning
//! it into lines of the same length, so every offset holds for both.

use std::ops::Range;
use std::sync::Arc;

use leat_core::arrow::buffer::Buffer;
use leat_core::{Error, Result};

use super::shortcuts::plain_text_end;
use crate::format::{Decoder, Opening, Rows};

struct Documents {
    lines: Arc<dyn Decoder>,
    is_array: bool,
}

/// Tells such a file from JSON Lines by its first two signs. `lines` decodes the latter.
pub fn opening(bytes: &[u8], is_all: bool, lines: impl FnOnce() -> Arc<dyn Decoder>) -> Option<Opening> {
    let (first, rest) = bytes.trim_ascii_start().split_first().unwrap_or((&b' ', &[]));
    let (gap, second) = rest.split_at(rest.len() - rest.trim_ascii_start().len());
    let is_array = match (first, second.first()) {
        (b' ' | b'[' | b'{', None) if !is_all => return None,
        (b'[', Some(b'{' | b']')) => true,
        (b'{', Some(b'"')) if gap.contains(&b'\n') => false,
        _ => return Some(Opening::Data),
    };
    Some(Opening::Header { len: 0, decoder: Arc::new(Documents { lines: lines(), is_array }) })
}

impl Decoder for Documents {
    fn decode(&self, block: &Buffer) -> Result<Rows> {
        let (mut lines, mut end) = (vec![b'\n'; block.len()], 0);
        while end < block.len() {
            let value = next_value(block, end).unwrap_or_else(|start| start..block.len());
            end = value.end;
            for (copy, &byte) in lines[value.clone()].iter_mut().zip(&block[value]) {
                // Like a newline, a carriage return is space between values and an error in a string.
                *copy = if byte == b'\n' { b'\r' } else { byte };
            }
        }
        let mut rows = self.lines.decode(&Buffer::from_vec(lines))?;
        // A column would count from the start of the record, which need not be that of a line.
        rows.faults.iter_mut().for_each(|fault| fault.at = None);
        Ok(rows)
    }

    fn ends_at_every_newline(&self) -> bool {
        false
    }

    fn first_record_len(&self, bytes: &[u8]) -> Option<usize> {
        next_value(bytes, 0).ok().map(|value| value.end)
    }

    fn whole_records_len(&self, bytes: &[u8]) -> Option<usize> {
        let mut len = 0;
        let unfinished = loop {
            match next_value(bytes, len) {
                Ok(value) => len = value.end,
                Err(start) => break start,
            }
        };
        let is_closed = unfinished == bytes.len() && (!self.is_array || bytes.trim_ascii_end().ends_with(b"]"));
        Some(if is_closed { bytes.len() } else { len }).filter(|&len| len > 0)
    }

    fn record_len_in_block(&self, bytes: &[u8]) -> usize {
        self.first_record_len(bytes).unwrap_or(bytes.len())
    }

    fn gap_after(&self, _: &[u8]) -> Option<usize> {
        Some(0)
    }

    fn check_end(&self, last_block: &[u8]) -> Result<()> {
        match last_block.trim_ascii_end() {
            [.., last] if self.is_array && *last != b']' => {
                Err(Error::data("it is cut off: its array is never closed"))
            }
            _ => Ok(()),
        }
    }
}

/// The next object from `at` on, or the stray text in its place. If it does not end, the error is its start.
fn next_value(bytes: &[u8], at: usize) -> Result<Range<usize>, usize> {
    let is_between = |byte: u8| byte.is_ascii_whitespace() || matches!(byte, b'[' | b']' | b',');
    let start = at + bytes[at..].iter().take_while(|&&byte| is_between(byte)).count();
    let (mut at, mut depth) = (start, 0usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at + 1).ok_or(start)?,
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Ok(start..at + 1),
            b'}' => depth -= 1,
            b',' | b']' | b'\n' if depth == 0 => return Ok(start..at),
            _ => {}
        }
        at += 1;
    }
    Err(start)
}

/// The index of the closing quote, or of the newline that shows it to be missing.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text_end(bytes, at);
        match bytes.get(at)? {
            b'"' | b'\n' => return Some(at),
            b'\\' => at = bytes.len().min(at + 2),
            _ => at += 1,
        }
    }
}
