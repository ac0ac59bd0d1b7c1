//! How a format fills a staged file.

use std::io::Write;
use std::sync::Arc;

use leat_core::{Batch, Result};

use super::spool::Spool;
use crate::format::Encoder;

pub trait Encoding: Send + Sync + 'static {
    type File: OutputFile;

    /// Prepares rows for any file, and gives their size in bytes. Threads do this side by side.
    fn encode(&self, batch: &Batch) -> Result<(Piece<Self>, usize)>;

    /// Starts a file, whose first piece will be `first`.
    fn create(&self, spool: Spool, first: &Piece<Self>) -> Result<Self::File>;
}

pub type Piece<E> = <<E as Encoding>::File as OutputFile>::Piece;

pub trait OutputFile: Send + 'static {
    type Piece: Send;

    fn append(&mut self, piece: Self::Piece) -> Result<()>;

    /// The bytes that wait in memory until [`spill`](Self::spill).
    fn held(&self) -> usize;

    fn spill(&mut self) -> Result<()>;

    /// Writes all that is left.
    fn finish(self) -> Result<Spool>;
}

/// A format whose records are lines of text.
pub struct Text(pub Arc<dyn Encoder>);

impl Encoding for Text {
    type File = Spool;

    fn encode(&self, batch: &Batch) -> Result<(Vec<u8>, usize)> {
        let mut text = String::new();
        self.0.encode(batch, &mut text)?;
        let len = text.len();
        Ok((text.into_bytes(), len))
    }

    fn create(&self, mut spool: Spool, first: &Vec<u8>) -> Result<Spool> {
        spool.write_all(self.0.preamble(&String::from_utf8_lossy(first)).as_bytes())?;
        Ok(spool)
    }
}

impl OutputFile for Spool {
    type Piece = Vec<u8>;

    fn append(&mut self, bytes: Vec<u8>) -> Result<()> {
        Ok(self.write_all(&bytes)?)
    }

    fn held(&self) -> usize {
        self.buffered()
    }

    fn spill(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }

    fn finish(self) -> Result<Spool> {
        Ok(self)
    }
}
