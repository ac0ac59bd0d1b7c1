//! A staged file that is open only while it is written to, so that any number can be under way.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

/// Smaller writes wait in memory for company.
const BUFFER_BYTES: usize = 64 << 10;

/// Dropping it before [`sync`](Self::sync) removes the file, which frees a disk that it has filled.
pub struct Spool {
    path: PathBuf,
    buffer: Vec<u8>,
    is_created: bool,
    is_kept: bool,
}

impl Spool {
    pub fn new(path: PathBuf) -> Self {
        Self { path, buffer: Vec::new(), is_created: false, is_kept: false }
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Makes the contents durable.
    pub fn sync(mut self) -> io::Result<()> {
        self.drain()?.sync_all()?;
        self.is_kept = true;
        Ok(())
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
            self.drain()?.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.drain().map(drop) }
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
