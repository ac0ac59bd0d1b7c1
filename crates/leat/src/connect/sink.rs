//! Sinks of Rust values. An epoch's records are stored in its commit, and delivered from there.

use std::fmt::{self, Display};
use std::sync::Arc;

use leat_core::arrow::array::AsArray;
use leat_core::{Append, Batch, EpochEnd, SinkContext, SinkWriter, Staged};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Output;
use super::table::add_write;
use crate::faults::{guarded, own};
use crate::{Error, Fallible, Record, Result, Stream, encoding};

const KIND: &str = "Rust";
const RECEIPT_VERSION: u8 = 1;

/// A sink of your own. It is given only committed records, in order, one commit's worth at a time.
pub trait Sink: Send + Sync + 'static {
    /// What it takes.
    type Item: Record;

    /// Makes records visible. After a crash or an error the last delivery may come again: for
    /// exactly-once output, store `delivery` atomically with the records, and skip one that you have.
    fn publish(&self, delivery: &Delivery, records: Vec<Self::Item>) -> Fallible;
}

/// Names one commit's records for one sink. Of two deliveries from the same state folder, the later is greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Delivery {
    log: String,
    number: u64,
}

impl Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.log, self.number)
    }
}

impl<S: Sink> Output<S::Item> for S {
    fn open(self, stream: Stream<S::Item>, name: &str) {
        let flow = stream.flow.share();
        add_write(&flow, name, KIND, stream.into_records(false), Arc::new(Adapter(self)));
    }
}

struct Adapter<S>(S);

impl<S: Sink> leat_core::Sink for Adapter<S> {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn SinkWriter>> {
        let delivery = Delivery { log: context.log.clone(), number: 0 };
        Ok(Box::new(Writer(Mutex::new(Epoch { delivery, count: 0, records: Vec::new() }))))
    }

    fn publish(&self, receipt: &[u8]) -> Result<()> {
        let [RECEIPT_VERSION, rest @ ..] = receipt else {
            return Err(Error::corrupt("committed output has an unknown version"));
        };
        let unreadable = |cause| Error::data(format!("cannot decode committed output: {cause}"));
        let mut decoder = rmp_serde::Deserializer::from_read_ref(rest);
        guarded(|| {
            let (delivery, count) = <(Delivery, usize)>::deserialize(&mut decoder).map_err(unreadable)?;
            let records: Result<_, _> = (0..count).map(|_| S::Item::deserialize(&mut decoder)).collect();
            own(self.0.publish(&delivery, records.map_err(unreadable)?))
        })
    }
}

struct Writer(Mutex<Epoch>);

struct Epoch {
    delivery: Delivery,
    count: usize,
    records: Vec<u8>,
}

impl SinkWriter for Writer {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        Ok(Box::new(move || {
            let mut epoch = self.0.lock();
            epoch.count += batch.len();
            batch
                .rows
                .column(0)
                .as_binary_view()
                .bytes_iter()
                .for_each(|record| epoch.records.extend_from_slice(record));
            Ok(())
        }))
    }

    fn held_bytes(&self) -> usize {
        self.0.lock().records.len()
    }

    fn cut(&self, _: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        let mut epoch = self.0.lock();
        if epoch.count == 0 {
            return Ok(None);
        }
        let delivery = Delivery { number: epoch.delivery.number + 1, ..epoch.delivery.clone() };
        Ok(Some(Box::new(std::mem::replace(&mut *epoch, Epoch { delivery, count: 0, records: Vec::new() }))))
    }
}

impl Staged for Epoch {
    fn store(self: Box<Self>) -> Result<Vec<u8>> {
        Ok([&[RECEIPT_VERSION], &encoding::to_bytes(&(&self.delivery, self.count))?[..], &self.records].concat())
    }
}
