//! Writes and reads a topic's records.

use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{Brokers, unique};
use crate::process::run;
use crate::{PATIENCE, installed};

/// A topic that exists.
#[derive(Clone)]
pub struct Topic {
    /// Its name.
    pub name: String,
    /// Its cluster.
    pub brokers: Brokers,
}

/// A record to write, or one that was read.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Record {
    /// With none, librdkafka's default partitioner chooses, which is not Java's.
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Record {
    /// One with only a value, for partition 0.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), partition: Some(0), ..Self::default() }
    }

    /// One with only a key, for partition 0.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { value: None, ..Self::new("").keyed(key) }
    }

    /// The same with a key.
    #[must_use]
    pub fn keyed(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The same for another partition.
    #[must_use]
    pub fn to(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// `key=value`, or the one of them that it has. A tombstone is `key=`.
    pub fn text(&self) -> String {
        let text = |bytes: &Option<Vec<u8>>| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into_owned();
        if self.key.is_some() { format!("{}={}", text(&self.key), text(&self.value)) } else { text(&self.value) }
    }
}

impl Topic {
    /// The options of a table over it, but for the connector and the formats.
    pub fn options(&self) -> String {
        format!("'topic' = '{}', {}", self.name, self.brokers.options())
    }

    /// Writes records, and waits until they are stored.
    pub fn write(&self, records: impl IntoIterator<Item = Record>) {
        self.write_with(&self.brokers.client(&[("enable.idempotence", "true")]), records);
    }

    /// Writes records in a transaction, which the caller may commit or abort.
    pub fn begin(&self, records: impl IntoIterator<Item = Record>) -> BaseProducer {
        let producer: BaseProducer = self.brokers.client(&[("transactional.id", &unique("test"))]);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        self.write_with(&producer, records);
        producer
    }

    /// Writes records through a producer of the caller's.
    pub fn write_with(&self, producer: &BaseProducer, records: impl IntoIterator<Item = Record>) {
        for (index, Record { partition, key, value, timestamp, headers }) in records.into_iter().enumerate() {
            let headers = headers.iter().map(|(key, value)| Header { key, value: Some(value) });
            let headers = Some(headers.fold(OwnedHeaders::new(), OwnedHeaders::insert));
            let (key, payload) = (key.as_deref(), value.as_deref());
            let record =
                BaseRecord::<[u8], [u8]> { partition, key, payload, timestamp, headers, ..BaseRecord::to(&self.name) };
            producer.send(record).map_err(|(error, _)| error).unwrap();
            if index % 50_000 == 49_999 {
                flush(producer);
            }
        }
        flush(producer);
    }

    /// A read-committed consumer of all its partitions, from their beginnings.
    pub fn consumer(&self, properties: &[(&str, &str)]) -> BaseConsumer {
        let common = [("group.id", "unused"), ("enable.auto.commit", "false"), ("isolation.level", "read_committed")];
        let consumer: BaseConsumer = self.brokers.client(&[&common, properties].concat());
        consumer.assign(&self.list(0..self.partitions(&consumer), Offset::Beginning)).unwrap();
        consumer
    }

    /// Its committed records, partition by partition, up to any open transaction.
    pub fn read(&self) -> Vec<Record> {
        let consumer = self.consumer(&[("enable.partition.eof", "true"), ("fetch.wait.max.ms", "10")]);
        let (mut unread, mut records) = (Vec::from_iter(0..self.partitions(&consumer)), Vec::new());
        while !unread.is_empty() {
            match consumer.poll(PATIENCE).expect("the broker answers") {
                Err(KafkaError::PartitionEOF(partition)) => unread.retain(|other| *other != partition),
                message => records.push(copy(&message.unwrap())),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }

    /// The [`text`](Record::text) of each of those.
    pub fn texts(&self) -> Vec<String> {
        self.read().iter().map(Record::text).collect()
    }

    /// Its committed records as `kafka-python` reads them, which shares no code with librdkafka. Each
    /// has `partition`, `key`, `value`, `timestamp`, `headers`, and `java`, the partition that Java gives its key.
    pub fn read_independently(&self) -> Vec<Value> {
        let properties: serde_json::Map<_, _> =
            self.brokers.properties.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        let mut python = Command::new(installed("venv/bin/python"));
        python.args(["-c", include_str!("../../python/kafka_peer.py"), &self.brokers.servers, &self.name]);
        run(python.arg(json!(properties).to_string())).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// A group's offset in each partition.
    pub fn group_offsets(&self, group: &str) -> Vec<Option<i64>> {
        let consumer: BaseConsumer = self.brokers.client(&[("group.id", group)]);
        let list = consumer.committed_offsets(self.list(0..self.partitions(&consumer), Offset::Invalid), PATIENCE);
        list.unwrap().elements().iter().map(|entry| entry.offset().to_raw().filter(|offset| *offset >= 0)).collect()
    }

    pub(super) fn list(&self, partitions: Range<i32>, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        partitions.for_each(|partition| list.add_partition_offset(&self.name, partition, offset).unwrap());
        list
    }

    fn partitions(&self, consumer: &BaseConsumer) -> i32 {
        consumer.fetch_metadata(Some(&self.name), PATIENCE).unwrap().topics()[0].partitions().len() as i32
    }
}

fn flush(producer: &BaseProducer) {
    crate::wait_until("the records are stored", || producer.flush(Duration::from_millis(5)).is_ok());
}

fn copy(message: &impl Message) -> Record {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Record {
        partition: Some(message.partition()),
        key: message.key().map(<[u8]>::to_vec),
        value: message.payload().map(<[u8]>::to_vec),
        timestamp: message.timestamp().to_millis(),
        headers: headers.map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec())).collect(),
    }
}
