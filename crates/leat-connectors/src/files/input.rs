//! The one place where the bytes of input files are read.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::UNIX_EPOCH;

use leat_core::{Error, Result};
use parking_lot::Mutex;

/// What changes when a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub size: u64,
    pub modified_nanos: u128,
}

impl From<fs::Metadata> for Stat {
    fn from(metadata: fs::Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { size: metadata.len(), modified_nanos: modified.unwrap_or_default().as_nanos() }
    }
}

impl Stat {
    pub fn version(&self) -> String {
        format!("{} bytes at {}", self.size, self.modified_nanos)
    }
}

/// An open file. It lives as long as a chunk, never as long as a split.
pub struct Input {
    file: Mutex<File>,
    pub stat: Stat,
}

impl Input {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(file) = if_found(File::open(path))? else { return Ok(None) };
        Ok(Some(Self { stat: file.metadata()?.into(), file: file.into() }))
    }

    /// Exactly these bytes.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.stat.size {
            return Err(Error::data(format!("it has no bytes {} to {}", range.start, range.end)));
        }
        let len = range.end - range.start;
        // Reading into spare capacity saves zeroing it first.
        let mut bytes = Vec::with_capacity(len as usize);
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(range.start))?;
        if file.by_ref().take(len).read_to_end(&mut bytes)? < len as usize {
            return Err(Error::io("it was truncated while it was being read"));
        }
        Ok(bytes)
    }

    /// Up to `len` bytes from `start` on.
    pub fn read_up_to(&self, start: u64, len: u64) -> Result<Vec<u8>> {
        self.read(start..self.stat.size.min(start.saturating_add(len)))
    }
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
