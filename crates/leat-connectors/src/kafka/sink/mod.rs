//! A topic as a sink. An epoch's records are committed with the job's state, and sent after that.

mod encode;
mod marker;
mod publisher;
mod record;
mod target;
mod writer;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use leat_core::{Error, Result, Sink, SinkContext, SinkWriter, Supervisor};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::client::{Client, Contact, Producer};
use super::{KIND, Kafka, parse_topic};
use crate::options::{Checked, Options};
use crate::stored::Stored;
use crate::{Column, Table};
use encode::Encoder;
use marker::Trail;
use publisher::{Heading, Publisher, Receipt};
use target::Target;
use writer::{Committing, Eager, Recorder};

pub struct SinkOptions {
    is_exactly_once: bool,
    id_prefix: String,
    marker_topic: String,
    partitioner: Partitioner,
}

#[derive(Clone, Copy, PartialEq)]
enum Partitioner {
    /// Java's: by a hash of the key.
    Default,
    /// One partition for each start of a worker.
    Fixed,
    RoundRobin,
}

impl SinkOptions {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let guarantees = [("exactly-once", true), ("at-least-once", false), ("none", false)];
        let partitioners = [
            ("default", Partitioner::Default),
            ("fixed", Partitioner::Fixed),
            ("round-robin", Partitioner::RoundRobin),
        ];
        // Each commit already writes no more than one record for each key.
        options.allow_count("sink.buffer-flush.max-rows")?;
        options.duration("sink.buffer-flush.interval")?;
        options.allow("sink.transaction-naming-strategy", &["INCREMENTING", "POOLING"])?;
        Ok(Self {
            is_exactly_once: options.choice("sink.delivery-guarantee", &guarantees)?.unwrap_or(true),
            id_prefix: options.text("sink.transactional-id-prefix").unwrap_or("leat").to_owned(),
            marker_topic: options.parsed("sink.marker-topic", parse_topic)?.unwrap_or("leat-markers".to_owned()),
            partitioner: options.choice("sink.partitioner", &partitioners)?.unwrap_or(Partitioner::Default),
        })
    }
}

pub struct KafkaSink {
    contact: Arc<Contact>,
    topic: String,
    options: SinkOptions,
    encoder: Arc<Encoder>,
    is_upsert: bool,
    takes_updates: bool,
    /// Those of the writers that are open in this process.
    publishers: Mutex<HashMap<String, Weak<Mutex<Publisher>>>>,
}

impl KafkaSink {
    pub fn new(kafka: Kafka, table: &Table, columns: &[Column]) -> Result<Self> {
        let Kafka { properties, topics, layout, sink: options, .. } = kafka;
        let topic = topics.only().ok_or_else(|| Error::invalid("only a table with a single 'topic' can be written"))?;
        let takes_updates = layout.is_changelog();
        if takes_updates && options.partitioner != Partitioner::Default {
            return Err(Error::invalid("a row's changes must stay in order, so 'sink.partitioner' must be 'default'"));
        }
        Ok(Self {
            contact: Contact::new(properties),
            encoder: Arc::new(Encoder::new(table, &layout, topic, columns)?),
            topic: topic.to_owned(),
            options,
            is_upsert: layout.is_upsert,
            takes_updates,
            publishers: Mutex::default(),
        })
    }
}

impl Sink for KafkaSink {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn attach(&self, supervisor: &Supervisor) {
        self.contact.attach(supervisor);
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn SinkWriter>> {
        let Self { contact, options, .. } = self;
        let client = Arc::new(Client::new(contact, &[("allow.auto.create.topics", "true")], None)?);
        let (target, limits) = Target::find(&client, &self.topic)?;
        let writer = format!("{}-{}-{}-{}", options.id_prefix, context.location, context.log, context.sink);
        let recorder = Recorder {
            encoder: self.encoder.clone(),
            limits,
            supervisor: contact.supervisor(),
            partitioner: options.partitioner,
            route: (xxh3_64(writer.as_bytes()) as u32).into(),
        };
        // An update that was sent and never committed might never be undone.
        if !options.is_exactly_once && !self.takes_updates {
            return Ok(Box::new(Eager {
                recorder,
                producer: Producer::start(contact, target.max_bytes, None)?,
                target,
            }));
        }
        let trail = options
            .is_exactly_once
            .then(|| Trail::begin(&client, &options.marker_topic, writer.clone()))
            .transpose()?;
        let publisher = Arc::new(Mutex::new(Publisher::of_new_log(client, &target, trail.as_ref())?));
        let mut publishers = self.publishers.lock();
        publishers.retain(|_, publisher| publisher.strong_count() > 0);
        publishers.insert(writer.clone(), Arc::downgrade(&publisher));
        Ok(Box::new(Committing {
            recorder,
            heading: Heading { brokers: contact.properties.public(), target, writer, trail },
            is_upsert: self.is_upsert,
            epoch: Mutex::default(),
            _publisher: publisher,
        }))
    }

    fn publish(&self, receipt: &[u8]) -> Result<()> {
        let mut receipt = Receipt::from_bytes(receipt)?;
        let own = self.publishers.lock().get(&receipt.heading.writer).and_then(Weak::upgrade);
        if let Some(publisher) = own {
            return publisher.lock().publish(&receipt);
        }
        // This is the way out for a job whose markers are lost.
        receipt.heading.trail.take_if(|_| !self.options.is_exactly_once);
        publish_through(&self.contact, &receipt)
    }
}

/// Publishes a receipt without its table, which only brokers with no login allow.
pub fn publish(receipt: &[u8]) -> Result<()> {
    let receipt = Receipt::from_bytes(receipt)?;
    let Some(brokers) = receipt.heading.brokers.clone() else {
        return Err(Error::invalid(format!(
            "the last commit may not have reached the topic {} yet, and only the job knows how to log in to its \
             brokers; repeat this command with the script that wrote there",
            receipt.heading.target.topic
        )));
    };
    publish_through(&Contact::new(brokers), &receipt)
}

fn publish_through(contact: &Arc<Contact>, receipt: &Receipt) -> Result<()> {
    Publisher::new(Arc::new(Client::new(contact, &[], None)?)).publish(receipt)
}
