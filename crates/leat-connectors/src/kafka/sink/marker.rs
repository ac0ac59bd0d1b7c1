//! The record, in a compacted topic, that says how far a log's output is published.

use std::sync::Arc;
use std::time::Duration;

use leat_core::{Error, Result};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::target::await_topic;
use crate::kafka::client::{Client, Event, Feed, Moment, Partition, Producer};

const VERSION: u32 = 1;
/// An open transaction hides what follows it in its partition, so logs should seldom share one.
const PARTITIONS: i32 = 8;
/// Only a closed segment is compacted, and a marker is found by reading all that follows the log's start.
const CONFIG: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.ms", "14400000")];
const FETCH_PATIENCE: Duration = Duration::from_millis(10);

/// Of the epochs of a log that have output, all before `epoch` are published, and `sent` of its `records`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub epoch: u64,
    pub sent: usize,
    pub records: usize,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    #[serde(flatten)]
    marker: Marker,
}

/// Where one writer's markers are.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trail {
    /// The key of the markers, which is also the transactional id.
    pub id: String,
    partition: Partition,
    topic_id: u128,
    /// No marker is before this offset.
    floor: i64,
}

impl Trail {
    /// Creates the topic if there is none.
    pub fn begin(client: &Client, name: &str, id: String) -> Result<Self> {
        let topic = match client.topic(name)? {
            Some(topic) => topic,
            None => client.create_topic(name, PARTITIONS, &CONFIG).and_then(|()| await_topic(client, name)).map_err(
                |error| {
                    let advice =
                        "exactly-once output needs it, with cleanup.policy=compact; 'sink.marker-topic' names it";
                    Error::new(error.kind(), format!("{error}; {advice}"))
                },
            )?,
        };
        if let Some(policy) = client.topic_config(name)?.cleanup_policy().filter(|policy| *policy != "compact") {
            return Err(Error::io(format!(
                "the topic {name} has cleanup.policy={policy}, and would lose what says how far output is published; \
                 set that to compact, or name another in 'sink.marker-topic'"
            )));
        }
        let number = (xxh3_64(id.as_bytes()) % u64::from(topic.partitions.cast_unsigned())) as i32;
        let partition = Partition { topic: name.to_owned(), number };
        let floor = client.offsets(std::slice::from_ref(&partition), Moment::Stable)?[0];
        Ok(Self { id, partition, topic_id: topic.id, floor })
    }

    /// Adds a marker to the open transaction.
    pub fn write(&self, producer: &Producer, marker: Marker) -> Result<()> {
        let value = serde_json::to_vec(&Envelope { version: VERSION, marker }).map_err(Error::internal)?;
        let record = BaseRecord::to(&self.partition.topic).partition(self.partition.number);
        producer.send(record.key(self.id.as_bytes()).payload(&value[..]))
    }

    /// The last committed marker before `end`; with none, that of a log that has published nothing.
    pub fn read(&self, client: &Arc<Client>, end: Moment) -> Result<Marker> {
        if await_topic(client, &self.partition.topic).map_err(|error| self.explain(error))?.id != self.topic_id {
            return Err(self.lost("the topic was created again"));
        }
        let offset = |moment| client.offsets(std::slice::from_ref(&self.partition), moment).map(|offsets| offsets[0]);
        let (mut at, end) = (offset(Moment::Earliest)?.max(self.floor), offset(end)?);
        if end < self.floor {
            return Err(self.lost("the topic is shorter than it was"));
        }
        let (mut feed, mut last, mut failure) = (Feed::start(client, &self.partition, at)?, None, None);
        client.contact.wait(|| {
            feed.take(FETCH_PATIENCE, |event| match event {
                Event::Record(record) => {
                    at = record.offset() + 1;
                    if record.key() == Some(self.id.as_bytes()) {
                        last = record.value().map(<[u8]>::to_vec);
                    }
                }
                Event::End(offset) => at = offset,
                Event::OutOfRange => failure = Some(self.lost("records of the topic were deleted")),
                Event::Failure(error) => failure = Some(error),
            });
            failure.take().map_or(Ok((at >= end).then_some(())), Err)
        })?;
        match last.map(|value| serde_json::from_slice(&value)) {
            None => Ok(Marker::default()),
            Some(Ok(Envelope { version: VERSION, marker })) => Ok(marker),
            Some(_) => Err(self.lost("its last record is not one that this leat writes")),
        }
    }

    /// The error for markers that cannot tell what is published.
    pub fn lost(&self, cause: &str) -> Error {
        Error::io(format!(
            "the marker {} in the topic {} cannot be trusted: {cause}; to send the last commit's records again, \
             run with 'sink.delivery-guarantee' = 'at-least-once' and --upgrade",
            self.id, self.partition.topic
        ))
    }

    fn explain(&self, error: Error) -> Error {
        if error.kind() == leat_core::ErrorKind::Io { self.lost(&error.to_string()) } else { error }
    }
}
