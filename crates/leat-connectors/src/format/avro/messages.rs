//! Records as keys and values: bare, or after a zero byte and the id of their schema.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use leat_core::{Batch, Context, Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::decode::{Columns, Datum, DatumDecoder, fault};
use super::encode::DatumEncoder;
use super::registry::Registry;
use super::schema::Type;
use crate::format::Rows;
use crate::format::message::{MessageDecoder, MessageEncoder, Messages, MessagesBuilder};

/// When more schemas than this have been seen, all are forgotten.
const MAX_KNOWN_SCHEMAS: usize = 1000;

/// The messages that are not tombstones.
fn datums(messages: &Messages) -> impl Iterator<Item = Datum<'_>> {
    (0..).zip(messages.iter()).filter_map(|(index, message)| Some((index, message?)))
}

pub struct BareDecoder(pub DatumDecoder);

impl MessageDecoder for BareDecoder {
    fn decode(&self, messages: &Messages) -> Result<Rows> {
        self.0.decode(&datums(messages).collect::<Vec<_>>())
    }
}

pub struct RegisteredDecoder {
    registry: Arc<Registry>,
    columns: Columns,
    /// The schema whose defaults and aliases apply, if the table gives one.
    newer: Option<Type>,
    subject: Option<String>,
    known: Mutex<HashMap<u32, Arc<DatumDecoder>>>,
}

impl RegisteredDecoder {
    pub fn new(registry: Arc<Registry>, columns: Columns, newer: Option<Type>, subject: Option<String>) -> Self {
        Self { registry, columns, newer, subject, known: Mutex::default() }
    }

    /// An error about data means that the registry has answered, and that no record with this id can be read.
    fn decoder(&self, id: u32) -> Result<Arc<DatumDecoder>> {
        if let Some(decoder) = self.known.lock().get(&id) {
            return Ok(decoder.clone());
        }
        let writer = self.columns.as_row(self.registry.schema(id)?)?;
        let latest = match self.newer {
            None if self.columns.need_more_than(&writer) => self.registry.latest(id, self.subject.as_deref())?,
            _ => None,
        };
        let decoder = Arc::new(DatumDecoder::new(&writer, self.newer.as_ref().or(latest.as_ref()), &self.columns)?);
        let mut known = self.known.lock();
        if known.len() >= MAX_KNOWN_SCHEMAS {
            known.clear();
        }
        known.insert(id, decoder.clone());
        Ok(decoder)
    }
}

impl MessageDecoder for RegisteredDecoder {
    fn decode(&self, messages: &Messages) -> Result<Rows> {
        let (mut parts, mut by_schema) = (Vec::new(), BTreeMap::<u32, Vec<Datum<'_>>>::new());
        for (index, message) in datums(messages) {
            match message.split_first_chunk() {
                Some((&[0, a, b, c, d], datum)) => {
                    by_schema.entry(u32::from_be_bytes([a, b, c, d])).or_default().push((index, datum));
                }
                _ => parts.push(fault(index, "it does not start with a zero byte and the id of a schema")),
            }
        }
        for (id, datums) in by_schema {
            match self.decoder(id).context(|| format!("schema {id}")) {
                Ok(decoder) => parts.push(decoder.decode(&datums)?),
                Err(error) if error.kind() == ErrorKind::Data => {
                    parts.extend(datums.iter().map(|(index, _)| fault(*index, &error)));
                }
                Err(error) => return Err(error),
            }
        }
        self.columns.merge(parts)
    }
}

pub struct Encoder {
    datums: DatumEncoder,
    /// A registry, and the subject and the text that the schema has there.
    registration: Option<(Arc<Registry>, String, String)>,
    prefix: OnceLock<Vec<u8>>,
}

impl Encoder {
    pub fn new(datums: DatumEncoder, registration: Option<(Arc<Registry>, String, String)>) -> Self {
        Self { datums, registration, prefix: OnceLock::new() }
    }

    fn prefix(&self) -> Result<&[u8]> {
        let Some((registry, subject, schema)) = &self.registration else { return Ok(&[]) };
        if let Some(prefix) = self.prefix.get() {
            return Ok(prefix);
        }
        let id = registry.register(subject, schema)?;
        Ok(self.prefix.get_or_init(|| [&[0][..], &id.to_be_bytes()].concat()))
    }
}

impl MessageEncoder for Encoder {
    fn encode(&self, batch: &Batch) -> Result<Messages> {
        let (prefix, datums) = (self.prefix()?, self.datums.encode(batch)?);
        if datums.bytes().len() + datums.len() * (prefix.len() + 1) > u32::MAX as usize {
            return Err(Error::data("a batch of rows takes over 4 GiB in Avro"));
        }
        let mut messages = MessagesBuilder::default();
        for bounds in datums.offsets().windows(2) {
            messages.push_with(|message| {
                message.extend_from_slice(prefix);
                message.extend_from_slice(&datums.bytes()[bounds[0]..bounds[1]]);
            });
        }
        Ok(messages.finish())
    }
}
