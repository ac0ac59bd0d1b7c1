//! Topics as a source. Each partition is one split.

mod chunk;
mod columns;
mod group;
mod listing;
mod monitor;
mod options;
mod plan;
mod position;
mod reader;
mod shape;

use std::sync::{Arc, Weak};
use std::time::Duration;

use leat_core::arrow::datatypes::SchemaRef;
use leat_core::{Error, Result, Source, Split, SplitReader, Supervisor};
use parking_lot::Mutex;

pub use options::ScanOptions;

use super::client::{Client, Contact, Partition};
use super::{Kafka, Topics};
use crate::stored::Stored;
use crate::{Column, Table};
use group::Group;
use listing::{Extent, Listing};
use monitor::Monitor;
use options::Point;
use plan::{Mark, Plan, Planner};
use position::Position;
use reader::{Reader, Shared};
use shape::Shape;

/// How often quiet partitions are confirmed to be so. Records that arrive wake their reader at once.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many kilobytes of a source's records are fetched ahead, and the least and the most for one partition.
const PREFETCH_KB: usize = 32 << 10;
const PARTITION_PREFETCH_KB: (usize, usize) = (128, 4 << 10);

pub struct KafkaSource {
    contact: Arc<Contact>,
    topics: Arc<Topics>,
    options: ScanOptions,
    shape: Arc<Shape>,
    is_changelog: bool,
    group: Option<Arc<Group>>,
    /// Started when it is first needed, so that planning touches no broker.
    monitor: Mutex<Option<Arc<Monitor>>>,
    plan: Mutex<Plan>,
    /// It lives for as long as some partition is open.
    shared: Mutex<Weak<Shared>>,
}

impl KafkaSource {
    pub fn new(kafka: Kafka, table: &Table, columns: &[Column]) -> Result<Self> {
        let Kafka { properties, topics, layout, scan: options, .. } = kafka;
        Ok(Self {
            contact: Contact::new(properties),
            shape: Arc::new(Shape::new(table, &layout, topics.only(), columns)?),
            topics: Arc::new(topics),
            is_changelog: layout.is_changelog(),
            group: options.group.as_ref().map(|_| Arc::default()),
            options,
            monitor: Mutex::default(),
            plan: Mutex::default(),
            shared: Mutex::default(),
        })
    }

    fn monitor(&self) -> Result<Arc<Monitor>> {
        let mut monitor = self.monitor.lock();
        if let Some(monitor) = &*monitor {
            return Ok(monitor.clone());
        }
        let client = Client::new(&self.contact, &[], self.options.group.as_deref())?;
        Ok(monitor.insert(Monitor::start(client, self.topics.clone(), self.shape.tombstone_weight.is_some())?).clone())
    }

    fn shared(&self, listing: &Listing) -> Result<Arc<Shared>> {
        let mut current = self.shared.lock();
        if let Some(shared) = current.upgrade() {
            return Ok(shared);
        }
        let queue_kb = (PREFETCH_KB / listing.0.len().max(1)).clamp(PARTITION_PREFETCH_KB.0, PARTITION_PREFETCH_KB.1);
        let (queue_kb, fetch_bytes) = (queue_kb.to_string(), (queue_kb.min(1024) << 10).to_string());
        let limits = [
            ("max.partition.fetch.bytes", &*fetch_bytes),
            ("queued.max.messages.kbytes", &queue_kb),
            ("queued.min.messages", "20000"),
            // The library would take the limit of one partition's queue for that of a whole response.
            ("fetch.max.bytes", "16777216"),
        ];
        let shared = Arc::new(Shared {
            fetcher: Arc::new(Client::new(&self.contact, &limits, None)?),
            monitor: self.monitor()?,
            group: self.group.clone(),
            shape: self.shape.clone(),
            skips_gaps: self.options.skips_gaps,
        });
        *current = Arc::downgrade(&shared);
        Ok(shared)
    }

    fn split(&self, partition: &Partition, extent: Option<&Extent>, end: Option<Mark>) -> Split {
        let (topic_id, high) = extent.map_or((0, 0), |extent| (extent.topic_id, extent.high));
        // What is added to a topic changes nothing for a read that ends at a time or at given offsets.
        let is_fixed = matches!(self.options.end, Some(Point::Time(_) | Point::Offsets(_)));
        let version = if is_fixed { format!("{topic_id:x}") } else { format!("{topic_id:x} {high}") };
        Split { id: partition.id(), size: end.map_or(high, |end| end.offset).cast_unsigned(), version }
    }
}

impl Source for KafkaSource {
    fn schema(&self) -> SchemaRef {
        self.shape.schema.clone()
    }

    fn attach(&self, supervisor: &Supervisor) {
        self.contact.attach(supervisor);
        self.monitor.lock().iter().for_each(|monitor| monitor.reset());
    }

    fn resolve(&self, stored: Option<&str>) -> Result<Option<String>> {
        let monitor = self.monitor()?;
        monitor.reset();
        let (client, listing) = (&monitor.client, &*monitor.listing(None)?);
        let planner = Planner { client, topics: &self.topics, options: &self.options, listing };
        let plan = planner.plan(stored.map(Plan::parse).transpose()?)?;
        let text = plan.to_text();
        *self.plan.lock() = plan;
        Ok(Some(text))
    }

    fn discover(&self) -> Result<Vec<Split>> {
        let (listing, plan) = (self.monitor()?.listing(self.options.discovery_interval)?, self.plan.lock());
        let partitions: Vec<_> =
            plan.bounded_partitions().map_or(listing.0.keys().cloned().collect(), Iterator::collect);
        if let (Topics::Matching(pattern), Some(_), []) = (&*self.topics, &self.options.end, &partitions[..]) {
            return Err(Error::io(format!("no topic at {} matches {pattern}", self.contact.properties.servers())));
        }
        Ok(partitions.iter().map(|at| self.split(at, listing.0.get(at), plan.end(at))).collect())
    }

    fn unit(&self) -> Option<leat_core::Unit> {
        Some(leat_core::Unit::Records)
    }

    fn poll_interval(&self) -> Option<Duration> {
        let interval = self.options.discovery_interval.map_or(POLL_INTERVAL, |interval| interval.min(POLL_INTERVAL));
        self.options.end.is_none().then_some(interval)
    }

    fn has_lost(&self, split: &str, position: &[u8]) -> Result<bool> {
        let (partition, position) = (Partition::from_id(split)?, Position::from_bytes(position)?);
        let (monitor, has_gap) =
            (self.monitor()?, |extent: Option<Extent>| extent.is_none_or(|extent| position.gap(&extent).is_some()));
        let is_before_start = self.plan.lock().start(&partition).is_some_and(|start| position.offset < start.offset);
        // The listing at hand may be older than the position.
        let listed = monitor.listing(None)?.0.get(&partition).copied();
        Ok(is_before_start || (has_gap(listed) && has_gap(monitor.measure(&partition)?)))
    }

    fn rewind(&self) {
        self.group.iter().for_each(|group| group.reset());
    }

    fn cut(&self) -> Option<Box<dyn FnOnce() + Send>> {
        Some(self.group.as_ref()?.cut(self.monitor.lock().clone()?))
    }

    fn is_changelog(&self) -> bool {
        self.is_changelog
    }

    fn open(&self, split: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>> {
        let (partition, listing) = (Partition::from_id(&split.id)?, self.monitor()?.listing(None)?);
        let (start, end) = {
            let plan = self.plan.lock();
            (plan.start(&partition), plan.end(&partition))
        };
        let beginning = listing.0.get(&partition).map(|extent| Mark { topic_id: extent.topic_id, offset: extent.low });
        let position = match (position, start.or(beginning)) {
            (Some(position), _) => Position::from_bytes(position)?,
            (None, Some(start)) => Position::at(start.topic_id, start.offset),
            (None, None) => return Err(Error::io(format!("{} is gone", split.id))),
        };
        Ok(Box::new(Reader::new(self.shared(&listing)?, partition, position, end.map(|end| end.offset))))
    }
}

impl Drop for KafkaSource {
    fn drop(&mut self) {
        self.monitor.get_mut().iter().for_each(|monitor| monitor.stop());
    }
}
