//! Keeps a reader's place in a file, and notices when what it has read changes.

use std::path::Path;
use std::sync::Arc;

use leat_core::arrow::array::ArrayRef;
use leat_core::{Batch, Chunk, Context, Decoded, Error, Next, Result, Split, SplitReader};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::FileSource;
use super::layout::Layout;
use crate::files::input::{CHECKED_BYTES, Input, Inputs, Stat};
use crate::stored::Stored;

pub const REMEDY: &str = "put it back, or read everything again with --new-run";

/// How much of a file has been read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    /// The prefix of the file that must stay as it is.
    pub bytes: u64,
    /// In a format that is not read from front to back, the rows of that prefix, and how many are still unread.
    pub rows: u64,
    pub rows_left: u64,
}

impl Mark {
    /// How many bytes it is worth.
    fn progress(self) -> u64 {
        let unread = (u128::from(self.bytes) * u128::from(self.rows_left)).div_ceil(self.rows.max(1).into());
        self.bytes.saturating_sub(unread as u64)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Position {
    mark: Mark,
    checksum: u64,
    /// The hash of the tag of the object that was read. One that still has that tag needs no checking.
    tag: Option<u64>,
}

impl Stored for Position {
    const NAME: &str = "file position";
    const VERSION: u8 = 1;
}

/// Cuts the files of one format into chunks.
pub trait Cutter: Send + 'static {
    /// Claims the records after `mark`; `None` if there are none now.
    fn cut(&mut self, file: OpenFile, mark: Mark) -> Result<Option<(Box<dyn Chunk>, Mark)>>;
}

/// A file of a source, while one chunk of it is cut and decoded.
pub struct OpenFile {
    pub path: Arc<str>,
    pub input: Arc<Input>,
    /// Whether more may be written to it.
    pub follows: bool,
    layout: Arc<Layout>,
}

impl OpenFile {
    /// The source's batch for `len` decoded rows.
    pub fn batch(&self, decoded: &[ArrayRef], len: usize) -> Result<Batch> {
        self.layout.batch(decoded, len, Path::new(&*self.path), &self.input.stat)
    }
}

pub struct Tracked<C> {
    path: Arc<str>,
    layout: Arc<Layout>,
    inputs: Inputs,
    follows: bool,
    cutter: C,
    position: Position,
    /// Whether the file had unread records when it was last seen.
    has_unread: bool,
    /// The file as it was when it last had nothing to offer.
    quiet_at: Option<Stat>,
}

impl<C: Cutter> Tracked<C> {
    pub fn open(
        source: &FileSource,
        split: &Split,
        position: Option<&[u8]>,
        cutter: C,
    ) -> Result<Box<dyn SplitReader>> {
        let position = position.map(Position::from_bytes).transpose().context(|| &split.id)?.unwrap_or_default();
        let has_unread = position.mark.progress() < split.size;
        let path = split.id.as_str().into();
        let (layout, inputs, follows) =
            (source.layout.clone(), source.inputs.clone(), source.monitor_interval.is_some());
        Ok(Box::new(Self { path, layout, inputs, follows, cutter, position, has_unread, quiet_at: None }))
    }

    fn claim(&mut self) -> Result<Option<Box<dyn Chunk>>> {
        let Some(input) = self.inputs.open(&self.path)?.map(Arc::new) else {
            return if self.has_unread { Err(removed()) } else { Ok(None) };
        };
        if self.quiet_at.as_ref() == Some(&input.stat) {
            return Ok(None);
        }
        self.verify(&input)?;
        let file = OpenFile {
            path: self.path.clone(),
            input: input.clone(),
            follows: self.follows && self.inputs.can_be_partial(),
            layout: self.layout.clone(),
        };
        let Some((chunk, mark)) = self.cutter.cut(file, self.position.mark)? else {
            (self.has_unread, self.quiet_at) = (false, Some(input.stat.clone()));
            return Ok(None);
        };
        self.position = Position { mark, checksum: checksum(&input, mark.bytes)?, tag: tag(&input) };
        self.has_unread = mark.progress() < input.stat.size;
        Ok(Some(Box::new(Named { path: self.path.clone(), chunk })))
    }

    fn verify(&self, input: &Input) -> Result<()> {
        let (read, size) = (self.position.mark.bytes, input.stat.size);
        if self.position.tag.is_some() && self.position.tag == tag(input) {
            Ok(())
        } else if size < read {
            Err(Error::io(format!("it was truncated or replaced: {read} bytes were read, and it has {size}; {REMEDY}")))
        } else if read > 0 && checksum(input, read)? != self.position.checksum {
            Err(Error::io(format!("it was replaced, or changed in the {read} bytes that were already read; {REMEDY}")))
        } else {
            Ok(())
        }
    }
}

impl<C: Cutter> SplitReader for Tracked<C> {
    fn next(&mut self) -> Result<Next> {
        Ok(match self.claim().context(|| &self.path)? {
            Some(chunk) => Next::Chunk(chunk),
            None if self.follows => Next::Quiet,
            None => Next::Ended,
        })
    }

    fn position(&self) -> Vec<u8> {
        self.position.to_bytes()
    }

    fn progress(&self) -> u64 {
        self.position.mark.progress()
    }
}

pub fn removed() -> Error {
    Error::io("it was removed before it was read to its end")
}

pub fn checksum(input: &Input, prefix: u64) -> Result<u64> {
    let checked = prefix.min(CHECKED_BYTES);
    Ok(xxh3_64(&[input.read(0..checked)?, input.read(prefix - checked..prefix)?].concat()))
}

fn tag(input: &Input) -> Option<u64> {
    input.stat.tag.as_ref().map(|tag| xxh3_64(tag.as_bytes()))
}

/// Names the file in a chunk's errors.
struct Named {
    path: Arc<str>,
    chunk: Box<dyn Chunk>,
}

impl Chunk for Named {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { path, chunk } = *self;
        chunk.decode().context(|| path)
    }
}
