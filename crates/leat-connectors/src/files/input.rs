//! The one place where the bytes of input files are read.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use leat_core::{Error, Result};
use parking_lot::Mutex;

use super::listing::Listed;
use super::s3::{self, ObjectReader, Objects};

/// How much of each end of a prefix a position's checksum covers.
pub const CHECKED_BYTES: u64 = 1024;

/// What changes when a file does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub size: u64,
    pub modified_nanos: u128,
    /// An object's ETag, which stands for its contents.
    pub tag: Option<Arc<str>>,
}

impl From<fs::Metadata> for Stat {
    fn from(metadata: fs::Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { size: metadata.len(), modified_nanos: modified.unwrap_or_default().as_nanos(), tag: None }
    }
}

impl Stat {
    pub fn version(&self) -> String {
        match &self.tag {
            Some(tag) => format!("{} bytes tagged {tag}", self.size),
            None => format!("{} bytes at {}", self.size, self.modified_nanos),
        }
    }
}

/// Opens the files of one source.
#[derive(Clone)]
pub enum Inputs {
    Local,
    S3(Arc<Objects>),
}

impl Inputs {
    pub fn at(path: &Path) -> Self {
        if s3::url(path).is_some() { Self::S3(Arc::default()) } else { Self::Local }
    }

    /// Takes note of what the source at `path` has now.
    pub fn discovered(&self, path: &Path, files: &Listed) -> Result<()> {
        if let (Self::S3(objects), Some(url)) = (self, s3::url(path)) {
            objects.set_listing(s3::bucket(url)?, files);
        }
        Ok(())
    }

    /// Whether a file can be seen while it is being written.
    pub fn can_be_partial(&self) -> bool {
        matches!(self, Self::Local)
    }

    /// `None` if there is no such file.
    pub fn open(&self, path: &str) -> Result<Option<Input>> {
        if let Self::S3(objects) = self {
            return Ok(objects.open(path.as_ref()).map(|(object, stat)| Input { bytes: Bytes::Object(object), stat }));
        }
        let Some(file) = if_found(File::open(path))? else { return Ok(None) };
        Ok(Some(Input { stat: file.metadata()?.into(), bytes: Bytes::File(file.into()) }))
    }
}

/// An open file. It lives as long as a chunk, never as long as a split.
pub struct Input {
    bytes: Bytes,
    pub stat: Stat,
}

enum Bytes {
    File(Mutex<File>),
    Object(ObjectReader),
}

impl Input {
    /// The same file, for a chunk that reads only these ranges. If `hands_on`, the next chunk reads them too.
    pub fn with_ranges(self: Arc<Self>, ranges: impl Iterator<Item = Range<u64>>, hands_on: bool) -> Result<Arc<Self>> {
        let Bytes::Object(object) = &self.bytes else { return Ok(self) };
        let bytes = Bytes::Object(object.with_ranges(ranges.collect(), hands_on)?);
        Ok(Arc::new(Self { bytes, stat: self.stat.clone() }))
    }

    /// Exactly these bytes.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.stat.size {
            return Err(Error::data(format!("it has no bytes {} to {}", range.start, range.end)));
        }
        let len = range.end - range.start;
        // Reading into spare capacity saves zeroing it first.
        let mut bytes = Vec::with_capacity(len as usize);
        let mut file = match &self.bytes {
            Bytes::File(file) => file.lock(),
            Bytes::Object(object) => return object.read(range, &mut bytes).map(|()| bytes),
        };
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
