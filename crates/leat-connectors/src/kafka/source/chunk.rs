//! Turns a run of one partition's records into a batch.

use std::sync::Arc;

use leat_core::arrow::array::{ArrayRef, UInt32Array};
use leat_core::arrow::compute::take;
use leat_core::text::escaped;
use leat_core::{Batch, Chunk, Decoded, Origins, Place, Records, Reject, RejectKind, Result, Supervisor};

use super::columns::MetadataBuilder;
use super::shape::{Origin, Shape};
use crate::format::message::{Messages, MessagesBuilder};
use crate::format::{Fault, Rows};
use crate::kafka::client::{Fetched, Partition};

/// Copies of the parts of records that a shape needs.
pub struct Gathered {
    shape: Arc<Shape>,
    offsets: Vec<i64>,
    keys: MessagesBuilder,
    values: MessagesBuilder,
    metadata: Vec<MetadataBuilder>,
}

impl Gathered {
    pub fn new(shape: &Arc<Shape>) -> Self {
        let (offsets, keys, values) = Default::default();
        let metadata = shape.metadata.iter().copied().map(MetadataBuilder::new).collect();
        Self { shape: shape.clone(), offsets, keys, values, metadata }
    }

    #[inline]
    pub fn push(&mut self, record: &Fetched<'_>) {
        self.offsets.push(record.offset());
        self.values.push(record.value());
        if self.shape.key.is_some() {
            self.keys.push(record.key());
        }
        self.metadata.iter_mut().for_each(|column| column.push(record));
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + self.values.size()
    }

    pub fn into_chunk(self, partition: &Partition, supervisor: Supervisor) -> impl Chunk + use<> {
        let metadata = self.metadata.into_iter().map(|column| column.finish(partition, &self.offsets)).collect();
        let run = Run {
            split: partition.id(),
            offsets: self.offsets,
            keys: self.keys.finish(),
            values: self.values.finish(),
        };
        Claimed { shape: self.shape, run: Arc::new(run), metadata, supervisor }
    }
}

struct Run {
    split: String,
    offsets: Vec<i64>,
    keys: Messages,
    values: Messages,
}

impl Run {
    fn describe(&self, index: usize, bytes: Option<&[u8]>) -> (Place, String) {
        let place = Place { split: self.split.clone(), line: self.offsets[index].cast_unsigned(), column: None };
        (place, escaped(bytes.unwrap_or_default()))
    }

    fn reject(&self, Fault { record: index, reason, .. }: Fault, is_in_key: bool) -> Reject {
        let (place, record) = self.describe(index, self.values.get(index));
        let reason = match is_in_key.then(|| self.keys.get(index)) {
            Some(Some(key)) => format!("the key {}: {reason}", leat_core::text::quoted(&escaped(key))),
            _ => reason,
        };
        Reject { kind: RejectKind::Undecodable, place: Some(place), reason, record }
    }
}

impl Records for Run {
    fn describe(&self, index: u32) -> Result<(Place, String)> {
        Ok(self.describe(index as usize, self.values.get(index as usize)))
    }
}

struct Claimed {
    shape: Arc<Shape>,
    run: Arc<Run>,
    /// With a value for each record.
    metadata: Vec<ArrayRef>,
    supervisor: Supervisor,
}

/// For each row of the result, its record, its row among the keys and among the values, and its weight.
#[derive(Default)]
struct Picks {
    records: Vec<u32>,
    keys: Vec<Option<u32>>,
    values: Vec<Option<u32>>,
    weights: Vec<i64>,
}

impl Chunk for Claimed {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { shape, run, metadata, supervisor } = &*self;
        if run.offsets.is_empty() {
            return Ok(Decoded::default());
        }
        let mut values = supervisor.retry(|| shape.value.decode(&run.values))?;
        let mut keys = shape.key.as_ref().map(|key| supervisor.retry(|| key.decode(&run.keys))).transpose()?;
        // To the raw format a tombstone is a NULL, which a column may refuse.
        let is_kept = |fault: &Fault| shape.tombstone_weight.is_some() && run.values.get(fault.record).is_none();
        let faults = values.faults.drain(..).filter(|fault| !is_kept(fault));
        let mut rejects: Vec<_> = faults.map(|fault| run.reject(fault, false)).collect();
        let (records, weights) = match &mut keys {
            None if shape.tombstone_weight.is_none() => (std::mem::take(&mut values.offsets), values.weights.take()),
            keys => {
                let picks = self.pair(keys.as_ref(), &values, &mut rejects);
                values.columns = picked(&values.columns, &picks.values.into())?;
                if let Some(keys) = keys {
                    keys.columns = picked(&keys.columns, &picks.keys.into())?;
                }
                (picks.records, Some(picks.weights))
            }
        };
        let records = UInt32Array::from(records);
        let (keys, metadata) = (keys.unwrap_or_default().columns, picked(metadata, &records)?);
        let columns = shape.origins.iter().map(|origin| match *origin {
            Origin::Key(index) => keys[index].clone(),
            Origin::Value(index) => values.columns[index].clone(),
            Origin::Metadata(index) => metadata[index].clone(),
        });
        let mut batch = Batch::new(shape.schema.clone(), columns.collect(), records.len())?;
        batch.origins = Some(Origins { records: run.clone(), offsets: records.values().clone() });
        Ok(Decoded { batches: vec![batch.weighted(weights.unwrap_or_default())], rejects })
    }
}

impl Claimed {
    /// Puts each record's key with the rows of its value.
    fn pair(&self, keys: Option<&Rows>, values: &Rows, rejects: &mut Vec<Reject>) -> Picks {
        let (Self { shape, run, .. }, mut picks) = (self, Picks::default());
        let mut key_rows = keys.iter().flat_map(|keys| keys.offsets.iter().zip(0..)).peekable();
        let mut value_rows = values.offsets.iter().zip(0..).peekable();
        for record in 0..run.offsets.len() {
            let is_here = |(at, _): &(&u32, u32)| **at as usize == record;
            let key = key_rows.next_if(is_here).map(|(_, row)| row);
            let first = picks.records.len();
            while let Some((_, row)) = value_rows.next_if(is_here) {
                picks.push(record, key, Some(row), values.weights.as_ref().map_or(1, |weights| weights[row as usize]));
            }
            if let Some(weight) = shape.tombstone_weight.filter(|_| run.values.get(record).is_none()) {
                picks.truncate(first);
                picks.push(record, key, None, weight);
            }
            let Some(keys) = keys.filter(|_| key.is_none() && picks.records.len() > first) else { continue };
            let fault = keys.faults.binary_search_by_key(&record, |fault| fault.record).ok().map(|at| &keys.faults[at]);
            let fault = fault.filter(|_| run.keys.get(record).is_some());
            let reason =
                fault.map(|fault| fault.reason.clone()).or(shape.needs_key.then(|| "it has no key".to_owned()));
            if let Some(reason) = reason {
                picks.truncate(first);
                rejects.push(run.reject(Fault { record, at: None, reason }, true));
            }
        }
        rejects.sort_by_key(|reject| reject.place.as_ref().map(|place| place.line));
        picks
    }
}

impl Picks {
    fn push(&mut self, record: usize, key: Option<u32>, value: Option<u32>, weight: i64) {
        self.records.push(record as u32);
        self.keys.push(key);
        self.values.push(value);
        self.weights.push(weight);
    }

    fn truncate(&mut self, len: usize) {
        self.records.truncate(len);
        self.keys.truncate(len);
        self.values.truncate(len);
        self.weights.truncate(len);
    }
}

fn picked(columns: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    columns.iter().map(|column| Ok(take(column, rows, None)?)).collect()
}
