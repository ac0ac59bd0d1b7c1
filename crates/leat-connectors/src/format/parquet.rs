//! The options of the `parquet` format, which only whole files can have.

use std::io;

use leat_core::Error;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::options::{Checked, Options};

#[derive(Clone, Copy)]
pub struct Parquet {
    compression: Compression,
}

impl Parquet {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        // Timestamps are always 64-bit numbers that no local zone has shifted.
        options.allow("parquet.utc-timezone", &["true"])?;
        options.allow("parquet.write.int64.timestamp", &["true"])?;
        options.refuse("parquet.timestamp.time.unit", "the unit follows from the precision of each column")?;
        options.allow_count("parquet.batch-size")?;
        let codecs = [
            ("SNAPPY", Compression::SNAPPY),
            ("GZIP", Compression::GZIP(Default::default())),
            ("ZSTD", Compression::ZSTD(Default::default())),
            ("LZ4_RAW", Compression::LZ4_RAW),
            ("UNCOMPRESSED", Compression::UNCOMPRESSED),
        ];
        Ok(Self { compression: options.choice("parquet.compression", &codecs)?.unwrap_or(Compression::SNAPPY) })
    }

    pub fn properties(self) -> WriterProperties {
        WriterProperties::builder().set_compression(self.compression).build()
    }
}

/// A disk's failure stays one, and all else is a fault in the data.
pub fn parquet_error(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) if cause.is::<io::Error>() => Error::io(cause),
        other => Error::data(other),
    }
}
