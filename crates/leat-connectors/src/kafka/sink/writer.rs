//! The two ways in which a worker's rows reach a topic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use leat_core::{Append, Batch, EpochEnd, Result, SinkWriter, Staged, Supervisor};
use parking_lot::Mutex;

use super::Partitioner;
use super::encode::Encoder;
use super::publisher::{Heading, Publisher, Receipt};
use super::record::{Record, as_upserts};
use super::target::{Limits, Target};
use crate::format::changes;
use crate::kafka::client::Producer;
use crate::stored::Stored;

/// Makes the records of one writer.
pub struct Recorder {
    pub encoder: Arc<Encoder>,
    pub limits: Limits,
    pub supervisor: Supervisor,
    pub partitioner: Partitioner,
    /// The route of the next record, if the partitioner chooses one.
    pub route: AtomicU32,
}

impl Recorder {
    fn records(&self, batch: &Batch) -> Result<Vec<u8>> {
        let mut records = Vec::new();
        self.encoder.encode(batch, &self.limits, &self.supervisor, |mut record| {
            record.route = match self.partitioner {
                Partitioner::Default => record.route,
                Partitioner::Fixed => Some(self.route.load(Relaxed)),
                Partitioner::RoundRobin => Some(self.route.fetch_add(1, Relaxed)),
            };
            record.append_to(&mut records);
        })?;
        Ok(records)
    }
}

/// Keeps an epoch's records for its receipt.
pub struct Committing {
    pub recorder: Recorder,
    pub heading: Heading,
    pub is_upsert: bool,
    pub epoch: Mutex<Epoch>,
    /// The sink finds it for as long as this writer lives.
    pub _publisher: Arc<Mutex<Publisher>>,
}

#[derive(Default)]
pub struct Epoch {
    /// The number of earlier epochs that had records.
    receipts: u64,
    records: Vec<u8>,
    /// For each record of an upsert sink, whether it is a retraction.
    retracts: Vec<bool>,
}

impl SinkWriter for Committing {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let records = self.recorder.records(&batch)?;
        Ok(Box::new(move || {
            let mut epoch = self.epoch.lock();
            epoch.records.extend_from_slice(&records);
            if self.is_upsert {
                epoch.retracts.extend(changes(&batch).map(|(_, retracts)| retracts));
            }
            Ok(())
        }))
    }

    fn held_bytes(&self) -> usize {
        self.epoch.lock().records.len()
    }

    fn cut(&self, _: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        let mut epoch = self.epoch.lock();
        let (mut records, retracts) = (std::mem::take(&mut epoch.records), std::mem::take(&mut epoch.retracts));
        if retracts.contains(&true) {
            records = as_upserts(&records, &retracts)?;
        }
        if records.is_empty() {
            return Ok(None);
        }
        epoch.receipts += 1;
        Ok(Some(Box::new(Receipt { heading: self.heading.clone(), epoch: epoch.receipts, records })))
    }
}

impl Staged for Receipt {
    fn store(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.to_bytes())
    }
}

/// Sends records as they come, and has the brokers confirm them before each commit.
pub struct Eager {
    pub recorder: Recorder,
    pub target: Target,
    pub producer: Producer,
}

impl SinkWriter for Eager {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let (records, Target { topic, partitions, .. }) = (self.recorder.records(&batch)?, &self.target);
        Ok(Box::new(move || {
            Record::all(&records).try_for_each(|record| self.producer.send(record?.addressed(topic, *partitions)))
        }))
    }

    fn cut(&self, _: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        self.producer.flush().map(|()| None)
    }
}
