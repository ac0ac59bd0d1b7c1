//! Avro: container files, bare records, and records that name their schema in a registry.

pub mod container;
mod decode;
mod derive;
mod encode;
mod messages;
mod registry;
mod resolve;
mod schema;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use leat_core::arrow::datatypes::Fields;
use leat_core::{Context, Error, Result};

pub use decode::{Columns, DatumDecoder};
pub use encode::DatumEncoder;

use super::message::{MessageDecoder, MessageEncoder};
use crate::options::{Checked, Options};
use container::{Codec, Header};
use derive::{Timestamps, derive};
use messages::{BareDecoder, Encoder, RegisteredDecoder};
use registry::Registry;
use schema::Type;

/// The options of `avro` and of `avro-confluent`.
#[derive(Clone)]
pub struct Avro {
    pub codec: Codec,
    timestamps: Timestamps,
    given: Option<Arc<Schema>>,
    registry: Option<Arc<Registry>>,
    subject: Option<String>,
}

/// A schema, with the text that others get of it.
struct Schema {
    text: String,
    kind: Type,
}

impl Schema {
    fn parse(text: &str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { text: text.to_owned(), kind: Type::parse(text, &[])? }))
    }
}

impl Avro {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        options.allow("avro.encoding", &["binary"])?;
        let is_legacy = options.flag_or("avro.timestamp_mapping.legacy", true)?;
        Ok(Self {
            codec: options.choice("avro.codec", &Codec::NAMES)?.unwrap_or(Codec::Snappy),
            timestamps: if is_legacy { Timestamps::Legacy } else { Timestamps::Local },
            given: options.parsed("avro.schema", Schema::parse)?,
            registry: None,
            subject: None,
        })
    }

    pub fn parse_confluent(options: &mut Options<'_>) -> Checked<Self> {
        let [schema, subject] = ["schema", "subject"].map(|name| registry::key(options, name));
        Ok(Self {
            codec: Codec::Null,
            timestamps: Timestamps::Legacy,
            given: options.parsed(&schema, Schema::parse)?,
            registry: Some(Registry::parse(options)?.into()),
            subject: options.text(&subject).map(str::to_owned),
        })
    }

    /// Fails for the format that only topics can have.
    pub fn for_files(self) -> Result<Self> {
        match self.registry {
            Some(_) => {
                Err(Error::invalid("the format 'avro-confluent' is only for topics; files have the format 'avro'"))
            }
            None => Ok(self),
        }
    }

    /// Decodes the records of the file that has this header.
    pub fn file_decoder(&self, header: &Header, columns: &Columns) -> Result<DatumDecoder> {
        let newer = self.given.as_ref().map(|given| &given.kind);
        let writer = columns.as_row(header.schema.clone());
        writer.and_then(|writer| DatumDecoder::new(&writer, newer, columns)).context(|| "its schema")
    }

    /// Also gives the text of the schema.
    pub fn encoder(&self, fields: &Fields) -> Result<(DatumEncoder, String)> {
        let schema = self.schema(fields)?;
        Ok((DatumEncoder::new(schema.kind.clone(), fields)?, schema.text.clone()))
    }

    /// `subject` is that of the topic, if there is just one.
    pub fn message_decoder(self, columns: Columns, subject: Option<&str>) -> Result<Arc<dyn MessageDecoder>> {
        let Some(registry) = self.registry else {
            let writer = columns.as_row(self.schema(&columns.stored)?.kind.clone());
            let decoder = writer.and_then(|writer| DatumDecoder::new(&writer, None, &columns));
            return Ok(Arc::new(BareDecoder(decoder.map_err(Error::invalid).context(|| "the Avro schema")?)));
        };
        let (newer, subject) =
            (self.given.map(|given| given.kind.clone()), self.subject.or(subject.map(str::to_owned)));
        Ok(Arc::new(RegisteredDecoder::new(registry, columns, newer, subject)))
    }

    pub fn message_encoder(self, fields: &Fields, subject: &str) -> Result<Arc<dyn MessageEncoder>> {
        let (datums, schema) = self.encoder(fields)?;
        let subject = self.subject.unwrap_or_else(|| subject.to_owned());
        Ok(Arc::new(Encoder::new(datums, self.registry.map(|registry| (registry, subject, schema)))))
    }

    fn schema(&self, fields: &Fields) -> Result<Arc<Schema>> {
        let derived = || derive(fields, self.timestamps).map(|kind| Schema { text: kind.to_json().to_string(), kind });
        self.given.clone().map_or_else(|| derived().map(Arc::new), Ok)
    }
}
