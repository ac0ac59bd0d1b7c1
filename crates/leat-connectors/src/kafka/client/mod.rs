//! Clients of a cluster. Every call that needs a broker waits an outage out, as [`Contact`] allows.

mod admin;
mod contact;
mod feed;
mod native;
mod producer;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use leat_core::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

pub use admin::{Moment, Topic};
pub use contact::Contact;
pub use feed::{Event, Feed, Fetched};
pub use producer::Producer;

use contact::{Context, Fault, SLICE};

/// How long librdkafka's blocking calls may take, before they are tried again.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

/// Asks brokers about topics, and fetches records. It joins no group.
pub struct Client {
    consumer: Detached<BaseConsumer<Context>>,
    pub contact: Arc<Contact>,
}

impl Client {
    /// The user's properties override `defaults`. It connects when it is first used.
    pub fn new(contact: &Arc<Contact>, defaults: &[(&str, &str)], group: Option<&str>) -> Result<Self> {
        const DEFAULTS: [(&str, &str); 2] = [
            // A partition whose queue was full is fetched again only after both of these.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "50"),
        ];
        let mut fixed = vec![
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            // The user's is for producers, and would have to fit the limits of fetching.
            ("message.max.bytes", "1000000"),
        ];
        fixed.extend(group.map(|group| ("group.id", group)));
        let consumer = contact.create(&[&DEFAULTS, defaults].concat(), &fixed)?;
        Ok(Self { consumer: Detached(Some(consumer)), contact: contact.clone() })
    }

    /// The names of all topics that it may see.
    pub fn topic_names(&self) -> Result<Vec<String>> {
        // Its loop hears of a refused login at once, which a blocking call does not.
        self.topics(&[])?;
        let metadata = self.call("list topics", || self.consumer.fetch_metadata(None, CALL_TIMEOUT))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Has the brokers create a topic, if they and this client are set to do so for any that is asked about.
    pub fn mention(&self, topic: &str) -> Result<()> {
        self.call("describe a topic", || self.consumer.fetch_metadata(Some(topic), CALL_TIMEOUT).map(drop))
    }

    /// The offsets of its group.
    pub fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>> {
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.call("read the group's offsets", || {
            let found = self.consumer.committed_offsets(list.clone(), CALL_TIMEOUT)?;
            let offset = |Partition { topic, number }: &Partition| match found.find_partition(topic, *number) {
                Some(entry) => entry.error().map(|()| entry.offset().to_raw().filter(|offset| *offset >= 0)),
                None => Ok(None),
            };
            partitions.iter().map(offset).collect()
        })
    }

    /// Sets the offsets of its group, in one try.
    pub fn commit<'a>(&self, offsets: impl Iterator<Item = (&'a Partition, &'a i64)>) -> Result<()> {
        let list = partition_list(offsets.map(|(partition, offset)| (partition, Offset::Offset(*offset))))?;
        let committed = self.consumer.commit(&list, rdkafka::consumer::CommitMode::Sync);
        committed.map_err(|error| self.contact.error("commit the group's offsets", &error.into()))
    }

    fn call<T>(&self, what: &str, mut call: impl FnMut() -> Result<T, KafkaError>) -> Result<T> {
        self.contact.wait(|| {
            let result = call();
            self.hear_faults();
            result.map(Some).map_err(|error| self.contact.error(what, &Fault::from(error)))
        })
    }

    /// Passes what has gone wrong with its connections on to its contact.
    fn hear_faults(&self) {
        while self.consumer.poll(Duration::ZERO).is_some() {}
    }
}

fn partition_list<'a>(entries: impl Iterator<Item = (&'a Partition, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (Partition { topic, number }, offset) in entries {
        list.add_partition(topic, *number).set_offset(offset).map_err(leat_core::Error::internal)?;
    }
    Ok(list)
}

/// A client that is closed on a thread of its own, since closing can wait for a broker that is gone.
struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only when this is dropped")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        std::thread::Builder::new().name("leat-kafka-close".to_owned()).spawn(move || drop(client)).ok();
    }
}
