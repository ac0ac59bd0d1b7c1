//! The partitions that a source has at one moment.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leat_core::{Error, Place, Result};

use crate::kafka::Topics;
use crate::kafka::client::{Client, Moment, Partition};

/// How long a topic that was just created may take to be known to every broker.
const PROPAGATION: Duration = Duration::from_secs(2);
/// Kafka's default `delete.retention.ms`.
const USUAL_TOMBSTONE_LIFE: i64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Default)]
pub struct Listing(pub BTreeMap<Partition, Extent>);

/// A partition as it was when first seen.
#[derive(Clone, Copy)]
pub struct Extent {
    pub topic_id: u128,
    /// Its first offset, and the one after its last.
    pub low: i64,
    pub high: i64,
    /// For how many milliseconds compaction keeps a tombstone, if that matters.
    pub tombstone_life: Option<i64>,
}

impl Partition {
    /// Its name as a split.
    pub fn id(&self) -> String {
        format!("{}{}/{}", Place::PARTITION, self.topic, self.number)
    }

    pub fn from_id(id: &str) -> Result<Self> {
        let parts = id.strip_prefix(Place::PARTITION).and_then(|name| name.split_once('/'));
        let partition =
            parts.and_then(|(topic, number)| Some(Self { topic: topic.into(), number: number.parse().ok()? }));
        partition.ok_or_else(|| Error::corrupt(format!("{id} is not the name of a partition")))
    }
}

impl Listing {
    /// The listing at a start, when every topic that is named must exist.
    pub fn take(client: &Client, topics: &Topics, needs_tombstones: bool) -> Result<Self> {
        let began = Instant::now();
        loop {
            let listing = Self::default().renewed(client, topics, needs_tombstones)?;
            let Topics::Named(names) = topics else { return Ok(listing) };
            let Some(missing) = names.iter().find(|name| listing.0.keys().all(|known| known.topic != **name)) else {
                return Ok(listing);
            };
            if began.elapsed() > PROPAGATION {
                let servers = client.contact.properties.servers();
                return Err(Error::io(format!("Kafka at {servers} has no topic {missing}")));
            }
            std::thread::sleep(PROPAGATION / 10);
        }
    }

    /// The partitions that there are now. Only the new ones are measured.
    pub fn renewed(&self, client: &Client, topics: &Topics, needs_tombstones: bool) -> Result<Self> {
        let names = match topics {
            Topics::Named(names) => names.clone(),
            Topics::Matching(pattern) => {
                let is_wanted = |name: &String| !name.starts_with("__") && pattern.is_match(name);
                client.topic_names()?.into_iter().filter(is_wanted).collect()
            }
        };
        let mut listing = Self::default();
        for (name, topic) in client.topics(&names)? {
            let mut new = Vec::new();
            for partition in (0..topic.partitions).map(|number| Partition { topic: name.clone(), number }) {
                match self.0.get(&partition).filter(|known| known.topic_id == topic.id) {
                    Some(known) => drop(listing.0.insert(partition, *known)),
                    None => new.push(partition),
                }
            }
            let config = (needs_tombstones && !new.is_empty()).then(|| client.topic_config(&name)).transpose()?;
            let tombstone_life = config
                .filter(|config| config.cleanup_policy().is_none_or(|policy| policy.contains("compact")))
                .map(|config| config.get("delete.retention.ms").unwrap_or(USUAL_TOMBSTONE_LIFE));
            let ends = client.offsets(&new, Moment::Earliest)?.into_iter().zip(client.offsets(&new, Moment::End)?);
            let extents = ends.map(|(low, high)| Extent { topic_id: topic.id, low, high, tombstone_life });
            listing.0.extend(new.into_iter().zip(extents));
        }
        Ok(listing)
    }
}
