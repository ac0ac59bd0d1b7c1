//! A staged file that is open only while it is written to, so that any number can be under way.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use leat_core::Result;

use crate::files::s3::{self, Scratch, ScratchFile};

/// Smaller writes wait in memory for company.
const BUFFER_BYTES: usize = 64 << 10;

/// Dropping it before [`sync`](Self::sync) removes the file, which frees a disk that it has filled.
pub struct Spool {
    path: PathBuf,
    buffer: Vec<u8>,
    /// Holds the bytes of an object until it is complete.
    scratch: Option<ScratchFile>,
    is_created: bool,
    is_kept: bool,
}

impl Spool {
    pub fn new(path: PathBuf, scratch: &Scratch) -> Self {
        let scratch = s3::url(&path).map(|_| ScratchFile::new(scratch.clone()));
        Self { path, buffer: Vec::new(), scratch, is_created: false, is_kept: false }
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Makes the contents durable.
    pub fn sync(mut self) -> Result<()> {
        match &self.scratch {
            Some(scratch) => scratch.upload(&self.buffer, &self.path)?,
            None => self.drain()?.sync_all()?,
        }
        self.is_kept = true;
        Ok(())
    }

    /// Writes the buffer, and then `more`.
    fn write_out(&mut self, more: &[u8]) -> io::Result<()> {
        match &mut self.scratch {
            Some(scratch) => scratch.append(&std::mem::take(&mut self.buffer)).and_then(|()| scratch.append(more)),
            None => self.drain()?.write_all(more),
        }
    }

    /// The file is created only once, so that its removal is an error and not a silent loss.
    fn drain(&mut self) -> io::Result<File> {
        let mut file = File::options().append(true).create_new(!self.is_created).open(&self.path)?;
        self.is_created = true;
        file.write_all(&std::mem::take(&mut self.buffer))?;
        Ok(file)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() + bytes.len() < BUFFER_BYTES {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.write_out(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.write_out(&[]) }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if self.is_created && !self.is_kept {
            // If this fails, the next writer removes it.
            _ = fs::remove_file(&self.path);
        }
    }
}
