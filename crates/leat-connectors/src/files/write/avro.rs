//! Writes Avro container files.

use std::io::Write;
use std::sync::Arc;

use leat_core::arrow::datatypes::Fields;
use leat_core::{Batch, Result};

use super::encoding::Encoding;
use super::spool::Spool;
use crate::format::avro::container::Framing;
use crate::format::avro::{Avro, DatumEncoder};

/// The size of a block before it is packed, unless one record is larger.
const BLOCK_BYTES: usize = 256 << 10;

/// All files of one sink have the same marker, so that a block can be made before its file is chosen.
#[derive(Clone)]
pub struct Container {
    encoder: Arc<DatumEncoder>,
    framing: Framing,
    header: Arc<[u8]>,
}

impl Container {
    pub fn new(avro: Avro, fields: &Fields) -> Result<Self> {
        let avro = avro.for_files()?;
        let (encoder, schema) = avro.encoder(fields)?;
        let framing = Framing { codec: avro.codec, marker: uuid::Uuid::new_v4().into_bytes() };
        Ok(Self { encoder: encoder.into(), framing, header: framing.header(&schema).into() })
    }
}

impl Encoding for Container {
    type File = Spool;

    fn encode(&self, batch: &Batch) -> Result<(Vec<u8>, usize)> {
        let (records, mut blocks) = (self.encoder.encode(batch)?, Vec::new());
        let mut bounds = records.offsets();
        while let [start, ends @ ..] = bounds
            && !ends.is_empty()
        {
            let count = ends.partition_point(|end| end - start <= BLOCK_BYTES).max(1);
            self.framing.write_block(&mut blocks, count, &records.bytes()[*start..ends[count - 1]])?;
            bounds = &bounds[count..];
        }
        Ok((blocks, records.bytes().len()))
    }

    fn create(&self, mut spool: Spool, _first: &Vec<u8>) -> Result<Spool> {
        spool.write_all(&self.header)?;
        Ok(spool)
    }
}
