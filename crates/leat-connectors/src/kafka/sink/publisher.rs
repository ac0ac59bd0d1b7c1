//! Publishes the receipts of one log, each record exactly once.
//!
//! A transaction holds some of a receipt's records, and a marker that counts them. Starting a
//! producer fences all others of the log and ends their transaction, so a marker that is read after
//! that stays true for as long as the producer works. Nothing depends on resuming a transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::{Result, kill_points};
use serde::{Deserialize, Serialize};

use super::marker::{Marker, Trail};
use super::record::Record;
use super::target::Target;
use crate::kafka::client::{Client, Moment, Producer};
use crate::kafka::properties::Properties;
use crate::stored::Stored;

/// A transaction ends once its records are this large, well within any timeout.
const TRANSACTION_BYTES: usize = 8 << 20;
/// A request may have timed out in a transaction that took this long.
const SLOW: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// What all of a writer's receipts say. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Heading {
    /// How to reach the brokers, if that takes only their address.
    pub brokers: Option<Properties>,
    pub target: Target,
    /// Tells the writer from all others.
    pub writer: String,
    /// Absent if records may be published more than once.
    pub trail: Option<Trail>,
}

/// One epoch's output.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub heading: Heading,
    /// Counts the writer's receipts, from 1.
    pub epoch: u64,
    #[serde(with = "serde_bytes")]
    pub records: Vec<u8>,
}

impl Stored for Receipt {
    const NAME: &str = "receipt for Kafka";
    const VERSION: u8 = 1;
}

pub struct Publisher {
    client: Arc<Client>,
    /// A producer that has not failed, and the log's marker if the producer has transactions.
    session: Option<(Producer, Marker)>,
}

impl Publisher {
    /// For a log that may have published anything.
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, session: None }
    }

    /// For a log that has committed nothing yet, and so has no marker.
    pub fn of_new_log(client: Arc<Client>, target: &Target, trail: Option<&Trail>) -> Result<Self> {
        let start = || Producer::start(&client.contact, target.max_bytes, trail.map(|trail| &*trail.id)).map(Some);
        Ok(Self { session: Some((client.contact.wait(start)?, Marker::default())), client })
    }

    pub fn publish(&mut self, receipt: &Receipt) -> Result<()> {
        let records = Record::all(&receipt.records).collect::<Result<Vec<_>>>()?;
        let (contact, mut pause) = (self.client.contact.clone(), Duration::ZERO);
        contact.wait(|| {
            // Two publishers of one receipt fence each other, until one waits long enough for the other to finish.
            std::thread::sleep(pause.mul_f64(rand::random_range(0.5..1.5)));
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            match &receipt.heading.trail {
                Some(trail) => self.send_once(receipt, trail, &records),
                None => self.send(&receipt.heading.target, &records),
            }
            .map(Some)
        })
    }

    fn send(&mut self, target: &Target, records: &[Record<'_>]) -> Result<()> {
        let producer = match self.session.take() {
            Some((producer, _)) => producer,
            None => Producer::start(&self.client.contact, target.max_bytes, None)?,
        };
        records.iter().try_for_each(|record| producer.send(record.addressed(&target.topic, target.partitions)))?;
        producer.flush()?;
        self.session = Some((producer, Marker::default()));
        Ok(())
    }

    fn send_once(&mut self, receipt: &Receipt, trail: &Trail, records: &[Record<'_>]) -> Result<()> {
        let (target, done) =
            (&receipt.heading.target, Marker { epoch: receipt.epoch, sent: records.len(), records: records.len() });
        loop {
            let (producer, marker) = match self.session.take() {
                Some(session) => session,
                // Most receipts that are published again are complete, and then nobody need be fenced.
                None if trail.read(&self.client, Moment::Stable)? == done => return Ok(()),
                None => {
                    let producer = Producer::start(&self.client.contact, target.max_bytes, Some(&trail.id))?;
                    kill_points::reached("kafka-init");
                    (producer, trail.read(&self.client, Moment::End)?)
                }
            };
            let first = sent_so_far(marker, receipt.epoch, trail)?;
            let mut marker = Marker { sent: first, ..done };
            let (began, faults) = (Instant::now(), producer.faults());
            if marker != done {
                producer.begin()?;
                let mut size = 0;
                while let Some(record) = records.get(marker.sent).filter(|_| size < TRANSACTION_BYTES) {
                    producer.send(record.addressed(&target.topic, target.partitions))?;
                    (size, marker.sent) = (size + record.size(), marker.sent + 1);
                }
                reach(&producer, "kafka-sent")?;
                trail.write(&producer, marker)?;
                reach(&producer, "kafka-marked")?;
                producer.commit()?;
                kill_points::reached("kafka-committed");
            }
            // A request to end this transaction may still be on its way, and must not end the next.
            let is_sound = began.elapsed() < SLOW && producer.faults() == faults;
            self.session = is_sound.then_some((producer, marker));
            if marker == done {
                return Ok(());
            }
        }
    }
}

/// How many records of an epoch a marker counts.
fn sent_so_far(marker: Marker, epoch: u64, trail: &Trail) -> Result<usize> {
    match marker.epoch {
        same if same == epoch => Ok(marker.sent),
        before if before + 1 == epoch && marker.sent == marker.records => Ok(0),
        later if later > epoch => Err(trail.lost("it is ahead of the job's state, which may be an old copy")),
        _ => Err(trail.lost("it does not count output that was published")),
    }
}

/// A test that stops the process at this step finds all that was sent on the broker.
fn reach(producer: &Producer, step: &str) -> Result<()> {
    if kill_points::is_chosen(step) {
        producer.flush()?;
        kill_points::reached(step);
    }
    Ok(())
}
