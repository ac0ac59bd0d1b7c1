//! Cuts a stream of text into blocks of whole records.

use std::sync::Arc;

use leat_core::Result;
use leat_core::arrow::buffer::Buffer;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::changed;
use super::unpack::Unpacked;
use crate::files::read::numbering::{FirstLine, newlines};
use crate::files::read::text::{Block, CHUNK_BYTES, MAX_RECORD_BYTES, PROBE_BYTES, Text, has_grown, too_long};

/// The start of a text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Prefix {
    pub len: u64,
    checksum: u64,
}

pub struct Blocks {
    path: Arc<str>,
    unpacked: Unpacked,
    text: Text,
    is_open: bool,
    /// What an earlier reader has taken, until this one has passed it.
    earlier: Option<Prefix>,
    /// The text after all that is taken.
    pending: Vec<u8>,
    taken: u64,
    hasher: Xxh3,
    line: u64,
}

impl Blocks {
    pub fn new(path: Arc<str>, unpacked: Unpacked, text: Text) -> Self {
        Self {
            path,
            unpacked,
            text,
            is_open: false,
            earlier: None,
            pending: Vec::new(),
            taken: 0,
            hasher: Xxh3::new(),
            line: 1,
        }
    }

    /// Gives only the blocks after `earlier`, which the text must start with.
    pub fn after(self, earlier: Prefix) -> Self {
        Self { earlier: Some(earlier).filter(|earlier| earlier.len > 0), ..self }
    }

    /// The text up to the end of the last block.
    pub fn prefix(&self) -> Prefix {
        Prefix { len: self.taken, checksum: self.hasher.digest() }
    }

    /// How many of the file's own `size` bytes the blocks so far stand for. It is all only if no text is left.
    pub fn progress(&self, size: u64) -> u64 {
        let is_drained = self.pending.is_empty() && (self.unpacked.has_ended() || self.unpacked.is_waiting());
        self.unpacked.consumed().min(size - u64::from(!is_drained))
    }

    /// Fails if the text has not reached the end of what was read earlier.
    pub fn check_resumed(&self) -> Result<()> {
        self.earlier.map_or(Ok(()), |earlier| Err(changed(earlier.len)))
    }

    /// `None` if there is no whole record now. The last block may be empty.
    pub fn next(&mut self) -> Result<Option<Block>> {
        if !self.open()? || !self.resume()? {
            return Ok(None);
        }
        let records = |text: &mut Text, bytes: &[u8], is_all| Ok(text.block_len(bytes, is_all));
        let Some(len) = self.search(CHUNK_BYTES, records)? else { return Ok(None) };
        let (first_line, is_last) =
            (FirstLine::Known(self.line), self.unpacked.has_ended() && len == self.pending.len());
        let bytes = Buffer::from_vec(self.take(len));
        Ok(Some(Block { path: self.path.clone(), bytes, text: self.text.clone(), first_line, is_last }))
    }

    fn open(&mut self) -> Result<bool> {
        if !self.is_open
            && let Some(len) = self.search(PROBE_BYTES, Text::open)?
        {
            self.take(len);
            self.is_open = true;
        }
        Ok(self.is_open)
    }

    /// Passes over what was read earlier, and returns whether that is done.
    fn resume(&mut self) -> Result<bool> {
        let Some(earlier) = self.earlier else { return Ok(true) };
        let mut last = b'\n';
        while self.taken < earlier.len {
            self.unpacked.fill(&mut self.pending, CHUNK_BYTES)?;
            let len = (earlier.len - self.taken).min(self.pending.len() as u64);
            match self.take(len as usize).last() {
                Some(byte) => last = *byte,
                None if self.unpacked.has_ended() => return Err(changed(earlier.len)),
                None => return Ok(false),
            }
        }
        if self.taken != earlier.len || self.hasher.digest() != earlier.checksum {
            return Err(changed(earlier.len));
        }
        self.unpacked.fill(&mut self.pending, 2)?;
        let around = [&[last], &self.pending[..self.pending.len().min(2)]].concat();
        self.take(self.text.decoder.gap_after(&around).ok_or_else(|| has_grown(earlier.len))?);
        self.earlier = None;
        Ok(true)
    }

    /// Shows `find` more and more of the pending text, and tells it whether that is all there will be.
    fn search(
        &mut self,
        mut len: u64,
        find: impl Fn(&mut Text, &[u8], bool) -> Result<Option<usize>>,
    ) -> Result<Option<usize>> {
        loop {
            self.unpacked.fill(&mut self.pending, len)?;
            match find(&mut self.text, &self.pending, self.unpacked.has_ended())? {
                None if (self.pending.len() as u64) < len => return Ok(None),
                None if len < MAX_RECORD_BYTES => len *= 2,
                None => return Err(too_long(self.line)),
                found => return Ok(found),
            }
        }
    }

    fn take(&mut self, len: usize) -> Vec<u8> {
        let rest = self.pending.split_off(len);
        let bytes = std::mem::replace(&mut self.pending, rest);
        self.hasher.update(&bytes);
        (self.taken, self.line) = (self.taken + len as u64, self.line + newlines(&bytes));
        bytes
    }
}
