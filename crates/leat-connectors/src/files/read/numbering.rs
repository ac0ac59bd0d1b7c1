//! Says where a record is. Lines are only counted when a reject asks.

use std::collections::BTreeMap;
use std::sync::Arc;

use leat_core::arrow::buffer::Buffer;
use leat_core::{Context, Error, Place, Records, Reject, RejectKind, Result};
use parking_lot::Mutex;

use crate::files::input::Inputs;
use crate::format::{Decoder, Fault};

const COUNTED_AT_ONCE: usize = 1 << 20;
/// More than the blocks of a file that are decoded at the same time.
const MAX_KNOWN: usize = 256;

/// The line numbers of recent places in one file.
pub struct LineNumbers {
    inputs: Inputs,
    known: Mutex<BTreeMap<u64, u64>>,
}

impl LineNumbers {
    pub fn new(inputs: Inputs) -> Self {
        Self { inputs, known: Mutex::default() }
    }

    /// The line of the byte at `offset`, counted from the nearest known place before it.
    pub fn line_at(&self, path: &str, offset: u64) -> Result<u64> {
        let mut known = self.known.lock();
        let (from, mut line) = known.range(..=offset).next_back().map_or((0, 1), |(&from, &line)| (from, line));
        if from < offset {
            let input = self.inputs.open(path)?.ok_or_else(|| Error::io("it was removed while it was being read"))?;
            for start in (from..offset).step_by(COUNTED_AT_ONCE) {
                line += newlines(&input.read(start..offset.min(start + COUNTED_AT_ONCE as u64))?);
            }
        }
        known.insert(offset, line);
        if known.len() > MAX_KNOWN {
            known.pop_first();
        }
        Ok(line)
    }
}

/// The line on which a block starts.
pub enum FirstLine {
    Known(u64),
    /// That of this offset, in a file that can be read again.
    At(u64, Arc<LineNumbers>),
}

/// The records of one block.
pub struct BlockRecords {
    path: Arc<str>,
    first_line: FirstLine,
    block: Buffer,
    decoder: Arc<dyn Decoder>,
    /// The offset and the line of the last record that was described.
    last: Mutex<Option<(usize, u64)>>,
}

impl BlockRecords {
    pub fn new(path: Arc<str>, first_line: FirstLine, block: Buffer, decoder: Arc<dyn Decoder>) -> Self {
        Self { path, first_line, block, decoder, last: Mutex::new(None) }
    }

    pub fn reject(&self, fault: Fault) -> Result<Reject> {
        let (mut place, record) = self.locate(fault.record)?;
        let before = fault.at.map(|at| &self.block[fault.record..at]).filter(|before| !before.contains(&b'\n'));
        place.column = before.map(|before| String::from_utf8_lossy(before).chars().count() as u64 + 1);
        Ok(Reject { kind: RejectKind::Undecodable, place: Some(place), reason: fault.reason, record })
    }

    fn first_line(&self) -> Result<u64> {
        match &self.first_line {
            FirstLine::Known(line) => Ok(*line),
            FirstLine::At(offset, numbers) => numbers.line_at(&self.path, *offset),
        }
    }

    fn locate(&self, offset: usize) -> Result<(Place, String)> {
        let mut last = self.last.lock();
        let line = match *last {
            Some((from, line)) if from <= offset => line + newlines(&self.block[from..offset]),
            Some((from, line)) => line - newlines(&self.block[offset..from]),
            None => self.first_line()? + newlines(&self.block[..offset]),
        };
        *last = Some((offset, line));
        let rest = &self.block[offset..];
        let record = &rest[..self.decoder.record_len_in_block(rest)];
        let record = record.strip_suffix(b"\r\n").or(record.strip_suffix(b"\n")).unwrap_or(record);
        Ok((Place { split: self.path.to_string(), line, column: None }, leat_core::text::escaped(record)))
    }
}

impl Records for BlockRecords {
    fn describe(&self, offset: u32) -> Result<(Place, String)> {
        self.locate(offset as usize).context(|| &self.path)
    }
}

pub fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
