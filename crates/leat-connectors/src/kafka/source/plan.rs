//! Where a run starts and ends in each partition. It is decided once, and kept in the run's record.

use std::collections::BTreeMap;

use leat_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::listing::Listing;
use super::options::{Point, ScanOptions};
use crate::kafka::Topics;
use crate::kafka::client::{Client, Moment, Partition};

const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    version: u32,
    starts: Offsets,
    /// For a bounded read, the options that the ends were resolved from, and the ends.
    ends: Option<(String, Offsets)>,
}

/// For each topic, its id in hexadecimal and an offset for each of its partitions.
type Offsets = BTreeMap<String, (String, Vec<i64>)>;

/// An offset in one life of a topic.
#[derive(Clone, Copy)]
pub struct Mark {
    pub topic_id: u128,
    pub offset: i64,
}

pub struct Planner<'a> {
    pub client: &'a Client,
    pub topics: &'a Topics,
    pub options: &'a ScanOptions,
    pub listing: &'a Listing,
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self> {
        let plan: Self = serde_json::from_str(text)
            .map_err(|error| Error::corrupt(format!("the stored start offsets are unreadable: {error}")))?;
        match plan.version {
            VERSION => Ok(plan),
            other => Err(Error::corrupt(format!("the stored start offsets have version {other}, not {VERSION}"))),
        }
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("plain data can be written as JSON")
    }

    /// A partition that has none is new, and is read from its beginning.
    pub fn start(&self, partition: &Partition) -> Option<Mark> {
        find(&self.starts, partition)
    }

    /// A bounded read leaves out a partition that has none.
    pub fn end(&self, partition: &Partition) -> Option<Mark> {
        find(&self.ends.as_ref()?.1, partition)
    }

    /// The partitions of a bounded read.
    pub fn bounded_partitions(&self) -> Option<impl Iterator<Item = Partition>> {
        Some(self.ends.as_ref()?.1.iter().flat_map(|(topic, (_, ends))| {
            (0..ends.len() as i32).map(|number| Partition { topic: topic.clone(), number })
        }))
    }
}

fn find(offsets: &Offsets, partition: &Partition) -> Option<Mark> {
    let (id, offsets) = offsets.get(&partition.topic)?;
    Some(Mark { topic_id: u128::from_str_radix(id, 16).ok()?, offset: *offsets.get(partition.number as usize)? })
}

impl Planner<'_> {
    /// Keeps all of `stored` but ends whose options an upgrade has changed.
    pub fn plan(&self, stored: Option<Plan>) -> Result<Plan> {
        let (starts, ends) = match stored {
            Some(plan) => (plan.starts, plan.ends),
            None => (self.by_topic(self.starts()?), None),
        };
        let Some(end) = &self.options.end else { return Ok(Plan { version: VERSION, starts, ends: None }) };
        let ends = match (ends, self.describe(end)) {
            (Some((resolved_from, ends)), options) if resolved_from == options => (options, ends),
            (_, options) => (options, self.by_topic(self.ends(end)?)),
        };
        Ok(Plan { version: VERSION, starts, ends: Some(ends) })
    }

    fn describe(&self, end: &Point) -> String {
        let topics = match self.topics {
            Topics::Named(names) => names.join(";"),
            Topics::Matching(pattern) => pattern.to_string(),
        };
        match end {
            Point::Earliest | Point::Latest => format!("{topics} to the latest"),
            Point::Group => format!("{topics} to the group's"),
            Point::Time(millis) => format!("{topics} to time {millis}"),
            Point::Offsets(offsets) => offsets.iter().fold(topics, |text, (at, end)| format!("{text} {at}:{end}")),
        }
    }

    fn starts(&self) -> Result<Vec<i64>> {
        let ScanOptions { start, reset, group, .. } = self.options;
        // Taken first, so that it is before any record that the look-up does not see.
        let stable = self.client.offsets(&self.partitions(), Moment::Stable)?;
        let otherwise = match start {
            Point::Group => reset.as_ref(),
            Point::Time(_) => Some(&Point::Latest),
            other => Some(other),
        };
        let found = self.listing.0.iter().zip(self.look_up(start)?).zip(stable);
        let starts = found.map(|(((partition, extent), found), stable)| match (found, otherwise) {
            (Some(offset), _) => Ok(offset),
            (None, Some(Point::Latest)) => Ok(stable),
            (None, Some(_)) => Ok(extent.low),
            (None, None) => Err(Error::io(format!(
                "the group {} has no offset for {}, and 'properties.auto.offset.reset' is 'none'",
                group.as_deref().unwrap_or_default(),
                partition.id()
            ))),
        });
        starts.collect()
    }

    /// The latest offset is beyond open transactions, so that no record that was committed before now is left out.
    fn ends(&self, end: &Point) -> Result<Vec<i64>> {
        let found = self.listing.0.values().zip(self.look_up(end)?);
        let ends =
            found.map(|(extent, found)| found.unwrap_or(if *end == Point::Group { extent.low } else { extent.high }));
        Ok(ends.collect())
    }

    /// The offset that a point names in each partition, if it names one.
    fn look_up(&self, point: &Point) -> Result<Vec<Option<i64>>> {
        let partitions = self.partitions();
        Ok(match point {
            _ if partitions.is_empty() => Vec::new(),
            Point::Earliest | Point::Latest => vec![None; partitions.len()],
            Point::Group => self.client.committed(&partitions)?,
            Point::Time(millis) => {
                let offsets = self.client.offsets(&partitions, Moment::Time(*millis))?;
                offsets.into_iter().map(|offset| (offset >= 0).then_some(offset)).collect()
            }
            Point::Offsets(given) => {
                if let Some(number) = given.keys().find(|number| !(0..partitions.len() as i32).contains(number)) {
                    return Err(Error::invalid(format!("the topic {} has no partition {number}", partitions[0].topic)));
                }
                partitions.iter().map(|partition| given.get(&partition.number).copied()).collect()
            }
        })
    }

    fn partitions(&self) -> Vec<Partition> {
        self.listing.0.keys().cloned().collect()
    }

    fn by_topic(&self, offsets: Vec<i64>) -> Offsets {
        let mut topics = Offsets::new();
        for ((partition, extent), offset) in self.listing.0.iter().zip(offsets) {
            let new = || (format!("{:x}", extent.topic_id), Vec::new());
            topics.entry(partition.topic.clone()).or_insert_with(new).1.push(offset);
        }
        topics
    }
}
