//! The options that say which records are read.

use std::collections::BTreeMap;
use std::time::Duration;

use leat_core::text::quoted;

use crate::OptionError;
use crate::kafka::Topics;
use crate::kafka::properties::Properties;
use crate::options::{Checked, Options, parse_count};

pub const ON_GAP: &str = "scan.on-gap";

pub struct ScanOptions {
    pub start: Point,
    pub end: Option<Point>,
    pub group: Option<String>,
    /// Where to start a partition for which the group has no offset; with none that is an error.
    pub reset: Option<Point>,
    /// How often to look for new partitions.
    pub discovery_interval: Option<Duration>,
    pub skips_gaps: bool,
    pub idle_timeout: Option<Duration>,
}

/// Names an offset in each partition.
#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    Earliest,
    Latest,
    Group,
    Time(i64),
    Offsets(BTreeMap<i32, i64>),
}

impl ScanOptions {
    pub fn parse(
        options: &mut Options<'_>,
        topics: &Topics,
        properties: &Properties,
        is_upsert: bool,
    ) -> Checked<Self> {
        let group = properties.get("group.id").map(str::to_owned);
        if is_upsert {
            options.refuse("scan.startup.", "the rows of an 'upsert-kafka' table come of all its records")?;
        }
        let usual_start = if group.is_some() && !is_upsert { Point::Group } else { Point::Earliest };
        let start = Point::parse(options, "startup", "earliest-offset", Some(Point::Earliest))?;
        let (start, end) = (start.unwrap_or(usual_start), Point::parse(options, "bounded", "unbounded", None)?);
        for (key, point) in [("scan.startup.mode", Some(&start)), ("scan.bounded.mode", end.as_ref())] {
            match point {
                Some(Point::Group) if group.is_none() => {
                    return Err(OptionError::at(key, "it needs 'properties.group.id'"));
                }
                Some(Point::Offsets(_)) if topics.only().is_none() => {
                    return Err(OptionError::at(key, "given offsets need a single 'topic'"));
                }
                _ => {}
            }
        }
        let reset = match properties.get("auto.offset.reset").map(str::to_lowercase).as_deref() {
            Some("error") => None,
            Some("latest" | "largest" | "end") => Some(Point::Latest),
            _ => Some(Point::Earliest),
        };
        // Matching a pattern takes a list of all the cluster's topics.
        let usual_interval = Duration::from_secs(if matches!(topics, Topics::Named(_)) { 1 } else { 30 });
        let interval = options.duration("scan.topic-partition-discovery.interval")?.unwrap_or(usual_interval);
        options.allow_count("scan.parallelism")?;
        options.allow("scan.watermark.emit.strategy", &["on-event", "on-periodic"])?;
        options.refuse("scan.watermark.alignment.", "the partition that is furthest behind is always read first")?;
        Ok(Self {
            start,
            end,
            group,
            reset,
            discovery_interval: Some(interval).filter(|interval| !interval.is_zero()),
            skips_gaps: options.choice(ON_GAP, &[("fail", false), ("skip", true)])?.unwrap_or(false),
            idle_timeout: options.duration("scan.watermark.idle-timeout")?.filter(|timeout| !timeout.is_zero()),
        })
    }
}

impl Point {
    /// Reads `scan.<side>.*`. Each side has one mode of its own, `own_mode`, which means `own`.
    fn parse(options: &mut Options<'_>, side: &str, own_mode: &str, own: Option<Self>) -> Checked<Option<Self>> {
        let [mode, time_key, offsets_key] =
            ["mode", "timestamp-millis", "specific-offsets"].map(|name| format!("scan.{side}.{name}"));
        let modes = [own_mode, "latest-offset", "group-offsets", "timestamp", "specific-offsets"];
        let chosen = options.choice(&mode, &modes.map(|mode| (mode, mode)))?;
        let (time, offsets) =
            (options.parsed(&time_key, parse_count::<i64>)?, options.parsed(&offsets_key, parse_offsets)?);
        for (key, is_given, needed) in
            [(&time_key, time.is_some(), modes[3]), (&offsets_key, offsets.is_some(), modes[4])]
        {
            match (is_given, chosen == Some(needed)) {
                (true, false) => return Err(OptionError::at(key, format_args!("it needs '{mode}' = '{needed}'"))),
                (false, true) => return Err(options.missing(key)),
                _ => {}
            }
        }
        Ok(match chosen {
            Some("latest-offset") => Some(Self::Latest),
            Some("group-offsets") => Some(Self::Group),
            Some(mode) if mode == own_mode => own,
            _ => time.map(Self::Time).or(offsets.map(Self::Offsets)),
        })
    }
}

fn parse_offsets(text: &str) -> Result<BTreeMap<i32, i64>, String> {
    let entry = |entry: &str| {
        let (partition, offset) = entry.split_once(',')?;
        let partition = partition.trim().strip_prefix("partition:")?.trim().parse().ok()?;
        Some((partition, parse_count(offset.trim().strip_prefix("offset:")?.trim()).ok()?))
    };
    let entries = text.split(';').map(entry).collect::<Option<_>>();
    entries.ok_or_else(|| format!("{} is not like 'partition:0,offset:42;partition:1,offset:300'", quoted(text)))
}
