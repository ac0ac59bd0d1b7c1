//! The topic that is written, and what it takes.

use std::time::{Duration, Instant};

use leat_core::{Error, Result, time};
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::kafka::client::{Client, Topic};

/// Kafka's default `max.message.bytes`, for a topic whose settings the brokers will not tell.
const USUAL_MAX_BYTES: usize = 1_048_588;
/// What librdkafka accepts as a limit.
const MAX_BYTES_RANGE: (usize, usize) = (1000, 1_000_000_000);
/// How long a topic may take to be created.
const CREATION: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub topic: String,
    pub partitions: i32,
    /// The size of the largest batch of records.
    pub max_bytes: usize,
}

pub struct Limits {
    max_bytes: usize,
    is_compacted: bool,
    /// By how many milliseconds a timestamp may be before the broker's clock, and after it.
    before: i64,
    after: i64,
}

impl Target {
    /// The topic is created if the brokers are set to do that.
    pub fn find(client: &Client, name: &str) -> Result<(Self, Limits)> {
        let topic = match client.topic(name)? {
            Some(topic) => topic,
            None => client.mention(name).and_then(|()| await_topic(client, name))?,
        };
        let config = client.topic_config(name)?;
        let own_limit = client.contact.properties.get("message.max.bytes").and_then(|bytes| bytes.parse().ok());
        let max_bytes = config.get("max.message.bytes").into_iter().chain(own_limit).min().unwrap_or(USUAL_MAX_BYTES);
        let is_stamped = config.get::<String>("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime");
        let skew = |side| {
            let limits = [side, "difference"].map(|name| config.get(&format!("message.timestamp.{name}.max.ms")));
            limits.into_iter().flatten().filter(|_| !is_stamped).min().unwrap_or(i64::MAX)
        };
        let limits = Limits {
            max_bytes,
            is_compacted: config.cleanup_policy().is_some_and(|policy| policy.contains("compact")),
            before: skew("before"),
            after: skew("after"),
        };
        let max_bytes = max_bytes.clamp(MAX_BYTES_RANGE.0, MAX_BYTES_RANGE.1);
        Ok((Self { topic: name.to_owned(), partitions: topic.partitions, max_bytes }, limits))
    }
}

/// Waits for a topic that is being created.
pub fn await_topic(client: &Client, name: &str) -> Result<Topic> {
    let began = Instant::now();
    loop {
        match client.topic(name)? {
            Some(topic) => return Ok(topic),
            None if began.elapsed() < CREATION => std::thread::sleep(CREATION / 100),
            None => {
                return Err(Error::io(format!("Kafka at {} has no topic {name}", client.contact.properties.servers())));
            }
        }
    }
}

impl Limits {
    /// Why the topic would refuse a record.
    #[inline]
    pub fn flaw(&self, record: &Record<'_>, now: i64) -> Option<String> {
        let (size, max_bytes) = (record.size(), self.max_bytes);
        if size > max_bytes {
            return Some(format!(
                "takes {size} bytes, and the limit is {max_bytes}; \
                 raise the topic's 'max.message.bytes', and 'properties.max.request.size' if that is set"
            ));
        }
        if self.is_compacted && record.key.is_none() {
            return Some("has no key, which a compacted topic needs; set 'key.format' and 'key.fields'".to_owned());
        }
        // librdkafka takes 0 for "now".
        let allowed = now.saturating_sub(self.before).max(1)..=now.saturating_add(self.after);
        let refused = record.timestamp.filter(|timestamp| !allowed.contains(timestamp))?;
        Some(format!("has the timestamp {}, which the topic does not take", time::display(refused)))
    }
}
