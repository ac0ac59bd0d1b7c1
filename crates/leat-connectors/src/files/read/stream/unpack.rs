//! Turns the bytes of a file or of standard input into UTF-8 text.
//!
//! A reader here gives `WouldBlock` if it has nothing more for now.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::{DecoderResult, Encoding};
use leat_core::{Error, Result};

use super::stdin;
use crate::files::input::{Inputs, Stat};
use crate::files::read::tracked::{checksum, removed};

const READ_BYTES: usize = 128 << 10;
/// Stands for bytes that are no text. It is never part of UTF-8, so their record is a bad row.
const MALFORMED: u8 = 0xff;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// As a file's name says, with the name before that.
    pub fn of(path: &str) -> Option<(Self, &str)> {
        let (stem, extension) = path.rsplit_once('.')?;
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some((Self::Gzip, stem)),
            "zst" | "zstd" => Some((Self::Zstd, stem)),
            _ => None,
        }
    }
}

pub struct Unpacked {
    text: Box<dyn Read + Send>,
    consumed: Arc<AtomicU64>,
    /// Whether compressed data may be cut off because it is still being written.
    may_be_partial: bool,
    is_waiting: bool,
    has_ended: bool,
}

impl Unpacked {
    /// Reads the file as far as it reached at `stat`.
    pub fn file(
        inputs: &Inputs,
        path: &Arc<str>,
        stat: &Stat,
        follows: bool,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let (consumed, compression) = (Arc::<AtomicU64>::default(), Compression::of(path));
        let may_be_partial = follows && inputs.can_be_partial();
        let raw = Raw {
            inputs: inputs.clone(),
            path: path.clone(),
            size: stat.size,
            // Compressed data says itself where it ends.
            may_grow: may_be_partial && compression.is_none(),
            consumed: consumed.clone(),
            checksum: None,
        };
        let raw = BufReader::with_capacity(READ_BYTES.min(stat.size as usize), raw);
        let bytes: Box<dyn Read + Send> = match compression {
            Some((Compression::Gzip, _)) => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
            Some((Compression::Zstd, _)) => Box::new(zstd::Decoder::with_buffer(raw)?),
            None => Box::new(raw),
        };
        Ok(Self { consumed, may_be_partial, ..Self::new(bytes, encoding) })
    }

    pub fn stdin(encoding: Option<&'static Encoding>) -> Result<Self> {
        Ok(Self::new(Box::new(stdin::take()?), encoding))
    }

    /// About the first `len` bytes of standard input, which stay unread.
    pub fn start_of_stdin(len: u64, encoding: Option<&'static Encoding>) -> Result<Self> {
        Ok(Self::new(Box::new(stdin::peek(len)?), encoding))
    }

    fn new(bytes: Box<dyn Read + Send>, encoding: Option<&'static Encoding>) -> Self {
        let text = match encoding {
            Some(encoding) => Box::new(Recoded::new(bytes, encoding)),
            None => bytes,
        };
        Self { text, consumed: Arc::default(), may_be_partial: false, is_waiting: false, has_ended: false }
    }

    /// How many of the file's own bytes have been read.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Relaxed)
    }

    /// Whether it has ever had nothing more for now, though its data was not cut off.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Adds to `text` until it has `len` bytes, or there is no more for now.
    pub fn fill(&mut self, text: &mut Vec<u8>, len: u64) -> Result<()> {
        let wanted = len.saturating_sub(text.len() as u64);
        if self.has_ended || wanted == 0 {
            return Ok(());
        }
        match self.text.by_ref().take(wanted).read_to_end(text).map_err(io::Error::downcast::<Error>) {
            Ok(read) => self.has_ended = (read as u64) < wanted,
            Err(Ok(error)) => return Err(error),
            Err(Err(error)) => match error.kind() {
                ErrorKind::WouldBlock => self.is_waiting = true,
                ErrorKind::UnexpectedEof if self.may_be_partial => {}
                ErrorKind::UnexpectedEof => return Err(Error::data("it is cut off: its compressed data does not end")),
                _ => return Err(Error::data(format!("it cannot be unpacked: {error}"))),
            },
        }
        Ok(())
    }
}

/// A file's own bytes. It is opened for each read, since thousands of files may be partly read at once.
struct Raw {
    inputs: Inputs,
    path: Arc<str>,
    size: u64,
    may_grow: bool,
    consumed: Arc<AtomicU64>,
    /// Of what is consumed, to notice if the file is replaced between two reads.
    checksum: Option<u64>,
}

impl Raw {
    fn bytes(&mut self, start: u64, end: u64) -> Result<Vec<u8>> {
        let input = self.inputs.open(&self.path)?.ok_or_else(removed)?;
        if input.stat.size < self.size || self.checksum.is_some_and(|known| checksum(&input, start) != Ok(known)) {
            return Err(Error::io("it was replaced while it was being read"));
        }
        let bytes = input.read(start..end)?;
        self.checksum = (end < self.size).then(|| checksum(&input, end)).transpose()?;
        Ok(bytes)
    }
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.consumed.load(Relaxed);
        if start == self.size {
            return if self.may_grow { Err(ErrorKind::WouldBlock.into()) } else { Ok(0) };
        }
        let bytes = self.bytes(start, self.size.min(start + buffer.len() as u64)).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.consumed.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes.len())
    }
}

/// Text in another encoding, as UTF-8. Nothing is replaced by a character that could pass for data.
struct Recoded {
    bytes: BufReader<Box<dyn Read + Send>>,
    decoder: encoding_rs::Decoder,
    text: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Recoded {
    fn new(bytes: Box<dyn Read + Send>, encoding: &'static Encoding) -> Self {
        Self {
            bytes: BufReader::new(bytes),
            decoder: encoding.new_decoder(),
            text: io::Cursor::default(),
            has_ended: false,
        }
    }
}

impl Read for Recoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            let (bytes, text) = (self.bytes.fill_buf()?, self.text.get_mut());
            text.resize(READ_BYTES / 4, 0);
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, text, bytes.is_empty());
            text.truncate(written);
            text.extend(matches!(result, DecoderResult::Malformed(..)).then_some(MALFORMED));
            self.has_ended = bytes.is_empty() && result == DecoderResult::InputEmpty;
            self.bytes.consume(read);
            self.text.set_position(0);
        }
        self.text.read(buffer)
    }
}
