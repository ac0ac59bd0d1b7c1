//! Questions about topics and offsets, through librdkafka's admin interface.
#![expect(unsafe_code, reason = "the `rdkafka` crate has no topic ids, and no isolation level for each request")]

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

use leat_core::{Error, Result};
use rdkafka::Offset;
use rdkafka::bindings::rd_kafka_admin_op_t as Op;
use rdkafka::bindings::{self as sys, rd_kafka_AdminOptions_t, rd_kafka_event_t, rd_kafka_queue_t};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;

use super::native::{Owned, array, c_string, string};
use super::{Client, Fault, Partition, SLICE, partition_list};

const REQUEST_TIMEOUT_MS: i32 = 20_000;

#[derive(Clone, Copy)]
pub struct Topic {
    /// Differs once the topic is re-created. It is 0 on brokers that are too old to have one.
    pub id: u128,
    pub partitions: i32,
}

/// A topic's settings. It has none if the brokers will not tell them.
#[derive(Default)]
pub struct TopicConfig(BTreeMap<String, String>);

impl TopicConfig {
    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.parse().ok()
    }

    pub fn cleanup_policy(&self) -> Option<&str> {
        self.0.get("cleanup.policy").map(String::as_str)
    }
}

/// Names an offset in each partition.
#[derive(Clone, Copy)]
pub enum Moment {
    Earliest,
    /// After the last record, even one of an open transaction.
    End,
    /// Before the first record of any open transaction.
    Stable,
    /// Of the first record with this timestamp or a later one; -1 if there is none.
    Time(i64),
}

fn outcome(code: RDKafkaRespErr, text: impl FnOnce() -> String) -> Result<(), Fault> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(Fault { code, text: Some(text()).filter(|text| !text.is_empty()).unwrap_or(code.to_string()) }),
    }
}

impl Client {
    /// Those of these topics that exist.
    pub fn topics(&self, names: &[String]) -> Result<BTreeMap<String, Topic>> {
        // A request about no topic would be answered without asking a broker.
        let asked = if names.is_empty() { &["__consumer_offsets".to_owned()] } else { names };
        let asked = asked.iter().map(|name| c_string(name)).collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = asked.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the collection copies the names, and the request copies the collection.
        let send = |options: *mut _, queue| unsafe {
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            sys::rd_kafka_DescribeTopics(self.ptr(), topics, options, queue);
            sys::rd_kafka_TopicCollection_destroy(topics);
        };
        // SAFETY: the event is this request's result, and owns all that is read from it.
        let read = |event| unsafe {
            let (result, mut found) = (sys::rd_kafka_event_DescribeTopics_result(event), BTreeMap::new());
            for &topic in array(|len| sys::rd_kafka_DescribeTopics_result_topics(result, len)) {
                let name = string(sys::rd_kafka_TopicDescription_name(topic));
                let code = sys::rd_kafka_error_code(sys::rd_kafka_TopicDescription_error(topic));
                if !names.contains(&name) || Code::from(code) == Code::UnknownTopicOrPartition {
                    continue;
                }
                outcome(code, || format!("{name}: {}", Code::from(code)))?;
                let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                let high = sys::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
                let low = sys::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
                let partitions = array(|len| sys::rd_kafka_TopicDescription_partitions(topic, len)).len() as i32;
                found.insert(name, Topic { id: u128::from(high) << 64 | u128::from(low), partitions });
            }
            Ok(found)
        };
        self.request("describe topics", Op::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, send, read, |_| None)
    }

    /// The topic, if it exists.
    pub fn topic(&self, name: &str) -> Result<Option<Topic>> {
        Ok(self.topics(&[name.to_owned()])?.remove(name))
    }

    /// An offset for each partition, waiting for any that has no leader.
    pub fn offsets(&self, partitions: &[Partition], moment: Moment) -> Result<Vec<i64>> {
        self.contact.wait(|| self.try_offsets(partitions, moment).map(Some))
    }

    /// The same, but a partition that is unknown is an error at once: its topic may have been deleted.
    pub fn try_offsets(&self, partitions: &[Partition], moment: Moment) -> Result<Vec<i64>> {
        use sys::rd_kafka_IsolationLevel_t::*;
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let (offset, isolation) = match moment {
            Moment::Earliest => (Offset::Beginning, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
            Moment::End => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
            Moment::Stable => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
            Moment::Time(millis) => (Offset::Offset(millis), RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        };
        let list = partition_list(partitions.iter().map(|partition| (partition, offset)))?;
        // SAFETY: the request copies the list. A valid isolation level gives no error to free.
        let send = |options: *mut _, queue| unsafe {
            sys::rd_kafka_AdminOptions_set_isolation_level(options, isolation);
            sys::rd_kafka_ListOffsets(self.ptr(), list.ptr(), options, queue);
        };
        // SAFETY: the event is this request's result, and owns all that is read from it.
        let read = |event| unsafe {
            let (result, mut found) = (sys::rd_kafka_event_ListOffsets_result(event), HashMap::new());
            for &info in array(|len| sys::rd_kafka_ListOffsets_result_infos(result, len)) {
                let entry = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                let partition = Partition { topic: string(entry.topic), number: entry.partition };
                outcome(entry.err, || format!("{}: {}", partition.topic, Code::from(entry.err)))?;
                found.insert(partition, entry.offset);
            }
            let offsets = partitions.iter().map(|partition| found.get(partition).copied());
            let missing = || Fault { code: Code::UnknownPartition, text: "a partition was left out".to_owned() };
            offsets.collect::<Option<_>>().map(Ok).ok_or_else(missing)
        };
        let what = "list offsets";
        let give_up = |fault: &Fault| Some(Err(self.contact.error(what, fault)));
        self.request(what, Op::RD_KAFKA_ADMIN_OP_LISTOFFSETS, send, read, give_up)?
    }

    pub fn topic_config(&self, topic: &str) -> Result<TopicConfig> {
        let name = c_string(topic)?;
        // SAFETY: the resource copies the name, and the request copies the resource.
        let send = |options: *mut _, queue| unsafe {
            let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let mut resource = sys::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            sys::rd_kafka_DescribeConfigs(self.ptr(), &raw mut resource, 1, options, queue);
            sys::rd_kafka_ConfigResource_destroy(resource);
        };
        // SAFETY: the event is this request's result, and owns all that is read from it.
        let read = |event| unsafe {
            let (result, mut config) = (sys::rd_kafka_event_DescribeConfigs_result(event), TopicConfig::default());
            for &resource in array(|len| sys::rd_kafka_DescribeConfigs_result_resources(result, len)) {
                outcome(sys::rd_kafka_ConfigResource_error(resource), String::new)?;
                for &entry in array(|len| sys::rd_kafka_ConfigResource_configs(resource, len)) {
                    let value = string(sys::rd_kafka_ConfigEntry_value(entry));
                    config.0.insert(string(sys::rd_kafka_ConfigEntry_name(entry)), value);
                }
            }
            Ok(config)
        };
        let untold = |fault: &Fault| fault.is_final().then(TopicConfig::default);
        self.request(&format!("describe {topic}"), Op::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, send, read, untold)
    }

    /// Creates a topic with the brokers' default number of replicas, unless it exists.
    pub fn create_topic(&self, topic: &str, partitions: i32, config: &[(&str, &str)]) -> Result<()> {
        let config = config.iter().map(|(name, value)| Ok((c_string(name)?, c_string(value)?)));
        let (name, config) = (c_string(topic)?, config.collect::<Result<Vec<_>>>()?);
        // SAFETY: the new topic is ours to destroy, and copies its name and settings.
        let new = unsafe {
            let new = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, -1, std::ptr::null_mut(), 0);
            let new = Owned::new(new, sys::rd_kafka_NewTopic_destroy).ok_or_else(|| Error::internal("a bad topic"))?;
            for (name, value) in &config {
                sys::rd_kafka_NewTopic_set_config(new.ptr, name.as_ptr(), value.as_ptr());
            }
            new
        };
        // SAFETY: the request copies the topic.
        let send = |options: *mut _, queue| unsafe {
            sys::rd_kafka_CreateTopics(self.ptr(), [new.ptr].as_mut_ptr(), 1, options, queue);
        };
        // SAFETY: the event is this request's result, and owns all that is read from it.
        let read = |event| unsafe {
            let result = sys::rd_kafka_event_CreateTopics_result(event);
            array(|len| sys::rd_kafka_CreateTopics_result_topics(result, len)).iter().try_for_each(|&topic| {
                let text = || string(sys::rd_kafka_topic_result_error_string(topic));
                outcome(sys::rd_kafka_topic_result_error(topic), text)
            })
        };
        let exists = |fault: &Fault| (fault.code == Code::TopicAlreadyExists).then_some(());
        self.request(&format!("create the topic {topic}"), Op::RD_KAFKA_ADMIN_OP_CREATETOPICS, send, read, exists)
    }

    /// Sends a request until it succeeds, fails for good, or fails in a way that `excuse` has an answer for.
    fn request<T>(
        &self,
        what: &str,
        op: Op,
        mut send: impl FnMut(*mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
        read: impl Fn(*mut rd_kafka_event_t) -> Result<T, Fault>,
        excuse: impl Fn(&Fault) -> Option<T>,
    ) -> Result<T> {
        // SAFETY: the options are ours to destroy. With no room for its text, an error is not described.
        let options = unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.ptr(), op);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy).expect("the operation is known");
            sys::rd_kafka_AdminOptions_set_request_timeout(options.ptr, REQUEST_TIMEOUT_MS, std::ptr::null_mut(), 0);
            options
        };
        let (queue, mut is_sent) = (self.new_queue(), false);
        self.contact.wait(|| {
            if !std::mem::replace(&mut is_sent, true) {
                send(options.ptr, queue.ptr);
            }
            // SAFETY: the queue is alive, and an event is ours to destroy.
            let event = unsafe {
                Owned::new(sys::rd_kafka_queue_poll(queue.ptr, SLICE.as_millis() as i32), sys::rd_kafka_event_destroy)
            };
            self.hear_faults();
            let Some(event) = event else { return Ok(None) };
            is_sent = false;
            // SAFETY: the event is alive.
            let sent = unsafe {
                outcome(sys::rd_kafka_event_error(event.ptr), || string(sys::rd_kafka_event_error_string(event.ptr)))
            };
            let result = sent.and_then(|()| read(event.ptr));
            result.or_else(|fault| excuse(&fault).ok_or_else(|| self.contact.error(what, &fault))).map(Some)
        })
    }
}
