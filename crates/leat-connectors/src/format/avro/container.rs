//! The framing of object container files.
//!
//! The library reads and writes such a file only as a whole, on one thread. With the blocks in
//! hand, a file is decoded and encoded on all threads, and a position can point into it.

use std::io::{Read, Write};
use std::ops::Range;

use arrow_avro::compression::CompressionCodec;
use arrow_avro::errors::AvroError;
use arrow_avro::reader::read_header_info;
use flate2::{Compression, Crc};
use leat_core::{Context, Error, Result};

use super::schema::Type;

const MAGIC: &[u8] = b"Obj\x01";
/// The limit of a header, and of a block both before and after it is unpacked.
pub const MAX_BLOCK_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

impl Codec {
    pub const NAMES: [(&str, Self); 4] =
        [("null", Self::Null), ("deflate", Self::Deflate), ("snappy", Self::Snappy), ("zstandard", Self::Zstandard)];

    fn pack(self, plain: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Null => plain.to_vec(),
            Self::Deflate => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()?
            }
            Self::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(plain).map_err(Error::data)?;
                packed.extend(checksum(plain));
                packed
            }
            Self::Zstandard => zstd::bulk::compress(plain, 0)?,
        })
    }

    /// Appends a block's contents to `out`.
    pub fn unpack(self, packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (start, limit) = (out.len(), MAX_BLOCK_BYTES as u64 + 1);
        let len = match self {
            Self::Null => (&mut &*packed).read_to_end(out),
            Self::Deflate => flate2::bufread::DeflateDecoder::new(packed).take(limit).read_to_end(out),
            Self::Zstandard => zstd::Decoder::with_buffer(packed)?.take(limit).read_to_end(out),
            Self::Snappy => {
                let (packed, stored) = packed.split_last_chunk().ok_or_else(|| Error::data("it has no checksum"))?;
                let len = check_size(snap::raw::decompress_len(packed).map_err(Error::data)?)?;
                out.resize(start + len, 0);
                snap::raw::Decoder::new().decompress(packed, &mut out[start..]).map_err(Error::data)?;
                if checksum(&out[start..]) != *stored {
                    return Err(Error::data("its checksum is wrong"));
                }
                Ok(len)
            }
        };
        check_size(len.map_err(Error::data)?).map(drop)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

fn check_size(len: usize) -> Result<usize> {
    if len > MAX_BLOCK_BYTES {
        return Err(Error::data(format!("it has over {} MiB", MAX_BLOCK_BYTES >> 20)));
    }
    Ok(len)
}

/// How the blocks of one file are framed.
#[derive(Clone, Copy)]
pub struct Framing {
    pub codec: Codec,
    /// Ends the header and every block.
    pub marker: [u8; 16],
}

pub struct Header {
    pub framing: Framing,
    pub schema: Type,
    pub len: u64,
}

impl Header {
    /// `None` if it takes more bytes.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(Error::data("it is not an Avro file"));
        }
        let header = match read_header_info(bytes) {
            Err(AvroError::EOF(_)) => return check_size(bytes.len()).map(|_| None).context(|| "its header is damaged"),
            header => header.map_err(Error::data)?,
        };
        let codec = match header.compression().map_err(Error::data)? {
            None => Codec::Null,
            Some(CompressionCodec::Deflate) => Codec::Deflate,
            Some(CompressionCodec::Snappy) => Codec::Snappy,
            Some(CompressionCodec::ZStandard) => Codec::Zstandard,
            Some(other) => return Err(Error::data(format!("its codec, {other:?}, is not supported"))),
        };
        let schema = header.writer_schema().map_err(Error::data)?.json_string;
        let schema = Type::parse(&schema, &[]).context(|| "its schema")?;
        Ok(Some(Self { framing: Framing { codec, marker: header.sync() }, schema, len: header.header_len() }))
    }
}

/// What some bytes start with.
pub enum Next {
    /// A block of `records`, whose packed contents are at `contents`, and which ends at `end`.
    Block { records: usize, contents: Range<usize>, end: usize },
    /// A part of a block, which has at least this many bytes.
    Part(usize),
}

impl Framing {
    pub fn header(&self, schema: &str) -> Vec<u8> {
        let codec = Codec::NAMES.iter().find(|(_, codec)| *codec == self.codec).map_or("null", |(name, _)| name);
        let mut header = MAGIC.to_vec();
        write_count(&mut header, 2);
        for text in ["avro.schema", schema, "avro.codec", codec] {
            write_count(&mut header, text.len());
            header.extend(text.as_bytes());
        }
        write_count(&mut header, 0);
        header.extend(self.marker);
        header
    }

    pub fn write_block(&self, out: &mut Vec<u8>, records: usize, plain: &[u8]) -> Result<()> {
        check_size(plain.len())?;
        let packed = self.codec.pack(plain)?;
        write_count(out, records);
        write_count(out, packed.len());
        out.extend(packed);
        out.extend(self.marker);
        Ok(())
    }

    pub fn next(&self, bytes: &[u8]) -> Result<Next> {
        let mut rest = bytes;
        let (Some(records), Some(len)) = (read_count(&mut rest)?, read_count(&mut rest)?) else {
            return Ok(Next::Part(bytes.len() + 1));
        };
        let start = bytes.len() - rest.len();
        let contents = start..start + len;
        let end = contents.end + self.marker.len();
        match bytes.get(contents.end..end) {
            Some(marker) if marker == self.marker => Ok(Next::Block { records, contents, end }),
            Some(_) => Err(Error::data("it does not end in the file's marker")),
            None => Ok(Next::Part(end)),
        }
    }
}

/// A count is a `long`: doubled, for its sign, and then seven bits to a byte.
fn write_count(out: &mut Vec<u8>, count: usize) {
    let mut rest = count << 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// `None` if it takes more bytes.
fn read_count(bytes: &mut &[u8]) -> Result<Option<usize>> {
    let mut doubled = 0u64;
    for shift in (0..35).step_by(7) {
        let Some(&byte) = bytes.split_off_first() else { return Ok(None) };
        doubled |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 && doubled.is_multiple_of(2) {
            return check_size((doubled / 2) as usize).map(Some);
        } else if byte < 0x80 {
            break;
        }
    }
    Err(Error::data("its size is out of range"))
}
