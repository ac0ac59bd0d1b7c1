//! Sends records, in transactions or not. After any error a producer is spent, and a new one is needed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use leat_core::Result;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::{Contact, Context, Detached, Fault, SLICE};

pub struct Producer {
    inner: Detached<BaseProducer<Context>>,
    contact: Arc<Contact>,
}

impl Producer {
    /// With a transactional id, it fences every earlier producer with that id, and ends its transaction.
    pub fn start(contact: &Arc<Contact>, max_bytes: usize, transactional_id: Option<&str>) -> Result<Self> {
        let max_bytes = max_bytes.to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("queue.buffering.max.kbytes", "32768"),
            // A transaction often has to wait a moment for the broker to finish the one before it.
            ("retry.backoff.ms", "10"),
            ("transaction.timeout.ms", "60000"),
        ];
        let mut fixed = vec![
            ("delivery.report.only.error", "true"),
            ("message.max.bytes", &max_bytes),
            ("partitioner", "murmur2_random"),
        ];
        // Outside a transaction, nothing would send a record again that has timed out.
        fixed.push(transactional_id.map_or(("message.timeout.ms", "0"), |id| ("transactional.id", id)));
        let producer = Self { inner: Detached(Some(contact.create(&defaults, &fixed)?)), contact: contact.clone() };
        if transactional_id.is_some() {
            producer.finish("start transactions", || producer.inner.init_transactions(SLICE))?;
        }
        Ok(producer)
    }

    /// How often one of its connections has failed.
    pub fn faults(&self) -> u64 {
        self.inner.context().faults.load(Relaxed)
    }

    pub fn begin(&self) -> Result<()> {
        self.inner.begin_transaction().map_err(|error| self.error("begin a transaction", error))
    }

    /// Queues a record, after waiting for room.
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
        loop {
            match self.inner.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => record = unsent,
                Err((error, unsent)) => return Err(self.error(&format!("write to {}", unsent.topic), error)),
            }
            self.flush()?;
        }
    }

    /// Waits until the brokers have all that was sent.
    pub fn flush(&self) -> Result<()> {
        self.contact.wait(|| {
            // The crate's own flush sleeps for 100 ms unless there is nothing to wait for.
            #[expect(unsafe_code)]
            // SAFETY: the client is alive.
            let flushed = unsafe { rdkafka::bindings::rd_kafka_flush(self.ptr(), SLICE.as_millis() as i32) };
            self.hear_faults();
            Ok((Code::from(flushed) == Code::NoError || self.undelivered().is_some()).then_some(()))
        })?;
        self.undelivered().map_or(Ok(()), |fault| Err(self.error("store a record", fault)))
    }

    pub fn commit(&self) -> Result<()> {
        self.flush()?;
        self.finish("commit a transaction", || self.inner.commit_transaction(SLICE))
    }

    /// Makes a call that goes on where it left off, until it has an outcome.
    fn finish(&self, what: &str, call: impl Fn() -> KafkaResult<()>) -> Result<()> {
        let outcome = self.contact.wait(|| {
            let outcome = call();
            self.hear_faults();
            Ok(match &outcome {
                Err(KafkaError::Transaction(error)) if error.is_retriable() => None,
                _ => Some(outcome),
            })
        });
        outcome?.map_err(|error| self.error(what, error))
    }

    /// The error for a call, or for the failure before it that is its cause.
    fn error(&self, what: &str, fault: impl Into<Fault>) -> leat_core::Error {
        self.hear_faults();
        let fatal = self.inner.client().fatal_error().map(|(code, text)| Fault { code, text });
        let refusal = self.undelivered().filter(|fault| !matches!(fault.code, Code::PurgeQueue | Code::PurgeInflight));
        // Records are purged when their transaction fails, and any call about transactions then tells why.
        let abort = || match self.inner.begin_transaction() {
            Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => {
                Some(KafkaError::Transaction(error).into())
            }
            _ => None,
        };
        self.contact.error(what, &refusal.or(fatal).or_else(abort).unwrap_or_else(|| fault.into()))
    }

    fn undelivered(&self) -> Option<Fault> {
        self.inner.context().undelivered.lock().clone()
    }

    fn ptr(&self) -> *mut rdkafka::bindings::rd_kafka_t {
        self.inner.client().native_ptr()
    }

    fn hear_faults(&self) {
        // Each poll takes one report, and reports count as being in flight.
        let mut before = i32::MAX;
        while (1..before).contains(&self.inner.in_flight_count()) {
            before = self.inner.in_flight_count();
            self.inner.poll(Duration::ZERO);
        }
    }
}
