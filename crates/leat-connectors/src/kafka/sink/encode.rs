//! Turns rows into records, and refuses those that a broker would.

use std::sync::Arc;

use leat_core::arrow::array::{Array, AsArray};
use leat_core::arrow::datatypes::{Schema, TimestampMillisecondType};
use leat_core::text::{escaped, quoted};
use leat_core::{Batch, Error, Result, Supervisor, time};
use serde_bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::record::Record;
use super::target::Limits;
use crate::format::message::{MessageEncoder, Messages};
use crate::format::{changes, json::Json};
use crate::kafka::Metadata;
use crate::kafka::layout::{Layout, Part};
use crate::{Column, Table};

pub struct Encoder {
    key: Option<PartEncoder>,
    value: PartEncoder,
    /// For a changelog with no key: what chooses the partition, so that a retraction follows its row.
    route: Option<PartEncoder>,
    /// The indices of these columns in a batch.
    timestamp: Option<usize>,
    headers: Option<usize>,
    tombstone: Option<usize>,
}

struct PartEncoder {
    columns: Vec<usize>,
    encoder: Arc<dyn MessageEncoder>,
}

impl PartEncoder {
    fn encode(&self, batch: &Batch, supervisor: &Supervisor) -> Result<Messages> {
        let schema = Arc::new(Schema::project(batch.rows.schema_ref(), &self.columns)?);
        let batch = batch.with_columns(schema, batch.columns(&self.columns))?;
        supervisor.retry(|| self.encoder.encode(&batch))
    }
}

impl Encoder {
    pub fn new(table: &Table, layout: &Layout, topic: &str, columns: &[Column]) -> Result<Self> {
        let places = |physical: &[usize]| {
            let place = |index: &usize| columns.iter().position(|column| *column == Column::Physical(*index));
            physical.iter().map(|index| place(index).expect("a batch has every physical column")).collect()
        };
        let encoder = |part: &Part, name: &str| -> Result<_> {
            let encoder = part.format.message_encoder(part.fields.clone(), &format!("{topic}-{name}"))?;
            Ok(PartEncoder { columns: places(&part.columns), encoder })
        };
        let route = (layout.key.is_none() && layout.value.format.is_changelog()).then(|| {
            let columns = if table.primary_key.is_empty() { &layout.value.columns } else { &table.primary_key };
            let fields = columns.iter().map(|&column| table.schema.fields()[column].clone()).collect();
            PartEncoder { columns: places(columns), encoder: Json::default().message_encoder(fields) }
        });
        let column = |wanted| {
            let is_wanted =
                |column: &Column| matches!(column, Column::Metadata(key) if Metadata::named(key) == Ok(wanted));
            columns.iter().position(is_wanted)
        };
        Ok(Self {
            key: layout.key.as_ref().map(|key| encoder(key, "key")).transpose()?,
            value: encoder(&layout.value, "value")?,
            route,
            timestamp: column(Metadata::Timestamp),
            headers: column(Metadata::Headers),
            tombstone: column(Metadata::Tombstone),
        })
    }

    /// Visits a record for each of the batch's changes.
    pub fn encode(
        &self,
        batch: &Batch,
        limits: &Limits,
        supervisor: &Supervisor,
        mut visit: impl FnMut(Record<'_>),
    ) -> Result<()> {
        let encode = |part: &Option<PartEncoder>| part.as_ref().map(|part| part.encode(batch, supervisor)).transpose();
        let (keys, routes, values) = (encode(&self.key)?, encode(&self.route)?, self.value.encode(batch, supervisor)?);
        let times = self.timestamp.map(|column| batch.rows.column(column).as_primitive::<TimestampMillisecondType>());
        let maps = self.headers.map(|column| batch.rows.column(column).as_map());
        let tombstones = self.tombstone.map(|column| batch.rows.column(column).as_boolean());
        let now = time::now();
        for (index, (row, _)) in changes(batch).enumerate() {
            let headers = maps.iter().filter(|maps| maps.is_valid(row)).flat_map(|maps| {
                let (names, values) = (maps.keys().as_string_view(), maps.values().as_binary_view());
                let value = |entry| values.is_valid(entry).then(|| Bytes::new(values.value(entry)));
                let entries = maps.offsets()[row] as usize..maps.offsets()[row + 1] as usize;
                entries.map(move |entry| (names.value(entry), value(entry)))
            });
            let is_tombstone = tombstones.is_some_and(|flags| flags.is_valid(row) && flags.value(row));
            let record = Record {
                key: keys.as_ref().and_then(|keys| keys.get(index)).map(Bytes::new),
                value: values.get(index).filter(|_| !is_tombstone).map(Bytes::new),
                timestamp: times.filter(|times| times.is_valid(row)).map(|times| times.value(row)),
                headers: headers.collect(),
                route: routes.as_ref().and_then(|routes| routes.get(index)).map(|route| xxh3_64(route) as u32),
            };
            if let Some(flaw) = limits.flaw(&record, now) {
                let shown = record.value.or(record.key).map_or(&[][..], |bytes| &bytes[..bytes.len().min(256)]);
                let place = batch.origins.as_ref().map(|origins| origins.records.describe(origins.offsets[row]));
                let place = place.transpose()?.map_or(String::new(), |(place, _)| format!(" of {place}"));
                return Err(Error::data(format!("the record {}{place} {flaw}", quoted(&escaped(shown)))));
            }
            visit(record);
        }
        Ok(())
    }
}
