//! Where the objects of an epoch wait on local disk, since an object is uploaded only when it is complete.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use leat_core::Result;
use parking_lot::Mutex;

/// One file holds them all. It has no name, so no crash leaves it behind, and it is made when first needed.
#[derive(Clone, Default)]
pub struct Scratch(Arc<Mutex<Option<(File, u64)>>>);

/// The pieces of the scratch file that make up one object.
pub struct ScratchFile {
    scratch: Scratch,
    pieces: Vec<Range<u64>>,
}

impl ScratchFile {
    pub fn new(scratch: Scratch) -> Self {
        Self { scratch, pieces: Vec::new() }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut slot = self.scratch.0.lock();
        let (file, end) = match &mut *slot {
            Some(open) => open,
            closed => closed.insert((tempfile::tempfile().map_err(in_temporary_folder)?, 0)),
        };
        file.write_all_at(bytes, *end).map_err(in_temporary_folder)?;
        let start = std::mem::replace(end, *end + bytes.len() as u64);
        self.pieces.extend(Some(start..*end).filter(|piece| !piece.is_empty()));
        Ok(())
    }

    /// Uploads its bytes, and then `rest`, as the object at `path`.
    pub fn upload(&self, rest: &[u8], path: &Path) -> Result<()> {
        let url = super::url(path).expect("only objects wait in a scratch file");
        let size = self.pieces.iter().map(|piece| piece.end - piece.start).sum::<u64>() + rest.len() as u64;
        super::bucket(url)?.upload(url.key, size, || Reader { file: self, piece: 0, offset: 0 }.chain(rest))
    }
}

struct Reader<'a> {
    file: &'a ScratchFile,
    piece: usize,
    /// How much of that piece has been read.
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(piece), Some((file, _))) = (self.file.pieces.get(self.piece), &*self.file.scratch.0.lock()) else {
            return Ok(0);
        };
        let start = piece.start + self.offset;
        let len = buffer.len().min((piece.end - start) as usize);
        file.read_exact_at(&mut buffer[..len], start).map_err(in_temporary_folder)?;
        self.offset += len as u64;
        if piece.start + self.offset == piece.end {
            (self.piece, self.offset) = (self.piece + 1, 0);
        }
        Ok(len)
    }
}

fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("a temporary file in {}: {error}", std::env::temp_dir().display()))
}
