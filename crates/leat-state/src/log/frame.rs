//! The envelope of every file in a state location.
//!
//! `leat`, a four-letter kind, the format version (4 bytes), the body's length (8 bytes) and its
//! XXH3 checksum (8 bytes), then the body in postcard. Numbers are little-endian.

use leat_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::word;

const HEADER: usize = 28;

/// A kind of file, and the version of it that this build writes.
pub(super) struct Format {
    pub kind: [u8; 4],
    pub version: u32,
}

impl Format {
    pub fn encode(&self, body: &impl Serialize) -> Result<Vec<u8>> {
        let body = postcard::to_stdvec(body).map_err(Error::internal)?;
        let (length, checksum) = ((body.len() as u64).to_le_bytes(), xxh3_64(&body).to_le_bytes());
        Ok([&b"leat"[..], &self.kind, &self.version.to_le_bytes(), &length, &checksum, &body].concat())
    }

    /// The version and the size that a frame claims to have.
    pub fn peek(bytes: &[u8]) -> Result<(u32, u64)> {
        let header = bytes.get(..HEADER).ok_or_else(cut_short)?;
        Ok((u32::from_le_bytes(word(header, 8)), u64::from_le_bytes(word(header, 12)).saturating_add(HEADER as u64)))
    }

    /// The body of the frame that `bytes` starts with.
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        let (header, rest) = bytes.split_at_checked(HEADER).ok_or_else(cut_short)?;
        if header[..4] != *b"leat" || header[4..8] != self.kind {
            return Err(Error::corrupt("the file is damaged: it does not start as it should"));
        }
        let version = u32::from_le_bytes(word(header, 8));
        if version != self.version {
            let ours = self.version;
            return Err(Error::corrupt(format!("it has format version {version}, and this leat reads version {ours}")));
        }
        let body = rest.get(..u64::from_le_bytes(word(header, 12)) as usize).ok_or_else(cut_short)?;
        verify(body, u64::from_le_bytes(word(header, 20)))?;
        postcard::from_bytes(body).map_err(Error::corrupt)
    }
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("the file is damaged: it is cut short")
}

pub(super) fn verify(bytes: &[u8], checksum: u64) -> Result<()> {
    if xxh3_64(bytes) == checksum { Ok(()) } else { Err(Error::corrupt("the file is damaged: its checksum is wrong")) }
}
