//! Text that can only be read from its start: a compressed file, one in another encoding, or standard input.
//!
//! A position counts bytes of the unpacked UTF-8 text, and resuming unpacks that much again. The
//! unpacking is serial, and blocks are still decoded on all threads.

mod blocks;
mod stdin;
mod unpack;

use std::path::Path;
use std::sync::Arc;

use leat_core::{Chunk, Context, Decoded, Error, Next, Result, Split, SplitReader};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use blocks::Blocks;
pub use stdin::{STDIN_NAME, is_stdin, stdin_split};
pub use unpack::{Compression, Unpacked};

use super::FileSource;
use super::layout::Layout;
use super::text::{Block, Text};
use super::tracked::{REMEDY, removed};
use crate::files::input::{Inputs, Stat};
use crate::stored::Stored;
use blocks::Prefix;

#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    read: Prefix,
    /// How many of the file's own bytes that took.
    progress: u64,
    /// The hash of the file's version, if all of that version has been read.
    finished: Option<u64>,
}

impl Stored for Position {
    const NAME: &str = "file position";
    /// Version 1 is the position in a plain file.
    const VERSION: u8 = 2;
}

pub struct Streamed {
    path: Arc<str>,
    /// Absent for standard input.
    inputs: Option<Inputs>,
    text: Text,
    layout: Arc<Layout>,
    follows: bool,
    position: Position,
    /// Held only while the text is partly read, with the file as it was when it was opened.
    open: Option<(Box<Blocks>, Stat)>,
    has_unread: bool,
    /// The file as it was when it last had nothing to offer.
    quiet_at: Option<Stat>,
}

impl Streamed {
    pub fn open(
        source: &FileSource,
        split: &Split,
        position: Option<&[u8]>,
        text: Text,
    ) -> Result<Box<dyn SplitReader>> {
        let position = position.map(Position::from_bytes).transpose().context(|| &split.id)?.unwrap_or_default();
        Ok(Box::new(Self {
            path: split.id.as_str().into(),
            inputs: (!is_stdin(&source.path)).then(|| source.inputs.clone()),
            text,
            layout: source.layout.clone(),
            follows: source.monitor_interval.is_some(),
            has_unread: position.progress < split.size,
            position,
            open: None,
            quiet_at: None,
        }))
    }

    fn claim(&mut self) -> Result<Option<Box<dyn Chunk>>> {
        let Some((mut blocks, stat)) = self.open.take().map_or_else(|| self.start(), |open| Ok(Some(open)))? else {
            return Ok(None);
        };
        let Some(block) = blocks.next()? else {
            if self.inputs.is_none() {
                self.open = Some((blocks, stat));
                // A bounded split that is quiet is never asked again.
                return Ok((!self.follows).then(|| Box::new(Nothing) as _));
            }
            blocks.check_resumed()?;
            (self.has_unread, self.quiet_at) = (false, Some(stat));
            return Ok(None);
        };
        self.position = Position {
            read: blocks.prefix(),
            progress: if block.is_last { stat.size } else { blocks.progress(stat.size) },
            finished: block.is_last.then(|| version(&stat)),
        };
        self.has_unread = self.position.progress < stat.size;
        if !block.is_last {
            self.open = Some((blocks, stat.clone()));
        }
        Ok(Some(Box::new(Claim { block, layout: self.layout.clone(), stat })))
    }

    /// `None` if there is nothing new to read.
    fn start(&mut self) -> Result<Option<(Box<Blocks>, Stat)>> {
        let stat = match self.inputs.as_ref().map(|inputs| inputs.open(&self.path)).transpose()? {
            None => stdin::stat(),
            Some(Some(input)) => input.stat,
            Some(None) if self.has_unread => return Err(removed()),
            Some(None) => return Ok(None),
        };
        let is_empty = stat.size == 0 && self.position.read.len == 0;
        if is_empty || self.position.finished == Some(version(&stat)) || self.quiet_at.as_ref() == Some(&stat) {
            return Ok(None);
        }
        let unpacked = match &self.inputs {
            Some(inputs) => Unpacked::file(inputs, &self.path, &stat, self.follows, self.text.encoding)?,
            None => Unpacked::stdin(self.text.encoding)?,
        };
        let blocks = Blocks::new(self.path.clone(), unpacked, self.text.clone()).after(self.position.read);
        Ok(Some((Box::new(blocks), stat)))
    }
}

impl SplitReader for Streamed {
    fn next(&mut self) -> Result<Next> {
        let has_ended = |reader: &Self| !reader.follows || (reader.inputs.is_none() && reader.open.is_none());
        Ok(match self.claim().context(|| &self.path)? {
            Some(chunk) => Next::Chunk(chunk),
            None if has_ended(self) => Next::Ended,
            None => Next::Quiet,
        })
    }

    fn position(&self) -> Vec<u8> {
        self.position.to_bytes()
    }

    fn progress(&self) -> u64 {
        self.position.progress
    }
}

fn version(stat: &Stat) -> u64 {
    xxh3_64(stat.version().as_bytes())
}

fn changed(read: u64) -> Error {
    Error::io(format!("it does not start with the {read} bytes of text that were already read; {REMEDY}"))
}

struct Claim {
    block: Block,
    layout: Arc<Layout>,
    stat: Stat,
}

impl Chunk for Claim {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { block, layout, stat } = *self;
        let path = block.path.clone();
        block.decode(|columns, len| layout.batch(columns, len, Path::new(&*path), &stat)).context(|| &path)
    }
}

struct Nothing;

impl Chunk for Nothing {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        Ok(Decoded::default())
    }
}
