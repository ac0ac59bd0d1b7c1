//! Formats as they serve topics, where each key or value is a byte string of its own.

mod lines;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::Fields;
use leat_core::{Batch, Error, Result};

use super::{Format, Rows, Syntax};
use lines::{LineDecoder, LineEncoder};

/// Decodes the keys, or the values, of a run of records.
pub trait MessageDecoder: Send + Sync {
    /// In the result, `offsets` and each fault's `record` are indices of messages, and a fault's `at`
    /// counts from the start of its message. A tombstone is no fault, and as a rule gives no row.
    ///
    /// An error is never about the data. After `ErrorKind::Unavailable` the caller waits, and calls again.
    fn decode(&self, messages: &Messages) -> Result<Rows>;
}

/// Encodes rows as keys or as values.
pub trait MessageEncoder: Send + Sync {
    /// One message for each of the batch's [`changes`](super::changes).
    ///
    /// After `ErrorKind::Unavailable` the caller waits, and calls again.
    fn encode(&self, batch: &Batch) -> Result<Messages>;
}

#[cfg_attr(not(feature = "avro"), expect(unused_variables, reason = "only Avro has subjects"))]
impl Format {
    /// Decodes the `wanted` ones of the `stored` fields, which are all that the key or value has.
    /// `subject` is as for the encoder, if the messages all come from one topic.
    pub fn message_decoder(
        &self,
        stored: &Fields,
        wanted: Fields,
        subject: Option<&str>,
    ) -> Result<Arc<dyn MessageDecoder>> {
        Ok(match self.syntax.clone() {
            Syntax::Json(json) => Arc::new(LineDecoder::json(json.decoder(wanted))),
            Syntax::Debezium(debezium) => Arc::new(LineDecoder::json(debezium.decoder(wanted))),
            Syntax::Csv(csv) => Arc::new(LineDecoder::csv(csv.decoder(stored, wanted)?)),
            Syntax::Raw(raw) => Arc::new(raw.codec(stored, wanted)?),
            #[cfg(feature = "avro")]
            Syntax::Avro(avro) => {
                avro.message_decoder(super::avro::Columns { stored: stored.clone(), wanted }, subject)?
            }
            Syntax::Parquet(_) => return Err(self.only_for_files()),
        })
    }

    /// `subject` is what a schema registry calls these messages unless told, as in `orders-value`.
    pub fn message_encoder(&self, fields: Fields, subject: &str) -> Result<Arc<dyn MessageEncoder>> {
        Ok(match self.syntax.clone() {
            Syntax::Json(json) => json.message_encoder(fields),
            Syntax::Debezium(debezium) => {
                Arc::new(LineEncoder::new(debezium.encoder(fields.clone())?, debezium.decoder(fields)))
            }
            Syntax::Csv(csv) => {
                Arc::new(LineEncoder::new(csv.clone().encoder(&fields)?, csv.decoder(&fields, fields.clone())?))
            }
            Syntax::Raw(raw) => Arc::new(raw.codec(&fields, fields.clone())?),
            #[cfg(feature = "avro")]
            Syntax::Avro(avro) => avro.message_encoder(&fields, subject)?,
            Syntax::Parquet(_) => return Err(self.only_for_files()),
        })
    }

    fn only_for_files(&self) -> Error {
        Error::invalid(format!("the format '{}' is only for files", self.name))
    }
}

impl super::json::Json {
    pub fn message_encoder(self, fields: Fields) -> Arc<dyn MessageEncoder> {
        Arc::new(LineEncoder::new(self.encoder(fields.clone()), self.decoder(fields)))
    }
}

/// Byte strings and tombstones in one block of under 4 GiB.
///
/// A newline follows each, so that the formats whose records are lines can take the block as it is.
#[derive(Clone, Default)]
pub struct Messages {
    block: Buffer,
    /// The offset after each message's newline.
    ends: Vec<u32>,
    /// The indices of the tombstones, in order.
    tombstones: Vec<u32>,
}

impl Messages {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Strings that are decoded may point into it.
    pub fn block(&self) -> &Buffer {
        &self.block
    }

    /// `None` for a tombstone.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let bytes = &self.block[self.start(index)..self.ends[index] as usize - 1];
        (!bytes.is_empty() || self.tombstones.binary_search(&(index as u32)).is_err()).then_some(bytes)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }
}

impl<T: AsRef<[u8]>> FromIterator<Option<T>> for Messages {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(messages: I) -> Self {
        let mut builder = MessagesBuilder::default();
        messages.into_iter().for_each(|message| builder.push(message.as_ref().map(T::as_ref)));
        builder.finish()
    }
}

#[derive(Default)]
pub struct MessagesBuilder {
    block: Vec<u8>,
    ends: Vec<u32>,
    tombstones: Vec<u32>,
}

impl MessagesBuilder {
    #[inline]
    pub fn push(&mut self, message: Option<&[u8]>) {
        if message.is_none() {
            self.tombstones.push(self.ends.len() as u32);
        }
        self.push_with(|block| block.extend_from_slice(message.unwrap_or_default()));
    }

    /// Adds the message that `write` appends.
    #[inline]
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let result = write(&mut self.block);
        self.block.push(b'\n');
        self.ends.push(u32::try_from(self.block.len()).expect("a block of messages is under 4 GiB"));
        result
    }

    pub fn size(&self) -> usize {
        self.block.len()
    }

    pub fn finish(self) -> Messages {
        Messages { block: self.block.into(), ends: self.ends, tombstones: self.tombstones }
    }
}
