//! The `kafka` and `upsert-kafka` connectors.

mod client;
mod layout;
mod metadata;
mod properties;
mod sink;
mod source;

use std::sync::Arc;

use leat_core::text::quoted;
use leat_core::{Error, Result};
use regex::Regex;

pub use metadata::Metadata;
pub use sink::publish;

use crate::options::{Checked, Options};
use crate::{Column, OptionError, Reading, Table, Writing};
use layout::Layout;
use properties::Properties;
use sink::{KafkaSink, SinkOptions};
use source::{KafkaSource, ScanOptions};

pub const KIND: &str = "kafka";

/// The options of a `kafka` or an `upsert-kafka` table.
pub struct Kafka {
    properties: Properties,
    topics: Topics,
    layout: Layout,
    scan: ScanOptions,
    sink: SinkOptions,
}

enum Topics {
    Named(Vec<String>),
    Matching(Regex),
}

impl Kafka {
    pub fn parse(table: &Table, options: &mut Options<'_>, is_upsert: bool) -> Checked<Box<Self>> {
        let topics = Topics::parse(options)?;
        let properties = Properties::parse(options)?;
        Ok(Box::new(Self {
            layout: Layout::parse(table, options, is_upsert)?,
            scan: ScanOptions::parse(options, &topics, &properties, is_upsert)?,
            sink: SinkOptions::parse(options)?,
            properties,
            topics,
        }))
    }

    pub fn reading(self, table: &Table, columns: &[Column]) -> Result<Reading> {
        Ok(Reading {
            keeps_bad_rows: self.layout.keeps_bad_rows(),
            idle_timeout: self.scan.idle_timeout,
            identity: self.identity(table),
            source: Arc::new(KafkaSource::new(self, table, columns)?),
        })
    }

    pub fn writing(self, table: &Table, overwrite: bool, columns: &[Column]) -> Result<Writing> {
        if overwrite {
            return Err(Error::invalid("a topic cannot be overwritten; use INSERT INTO"));
        }
        let takes_updates = self.layout.is_changelog();
        Ok(Writing { sink: Arc::new(KafkaSink::new(self, table, columns)?), takes_updates })
    }

    /// All that decides which rows come of a partition. A position names its topic, and knows it by
    /// its id, so topics and brokers may change while a run keeps its positions.
    fn identity(&self, table: &Table) -> String {
        const DECISIVE: [&str; 9] = [
            "connector",
            "format",
            "key.fields",
            "fields-include",
            "scan.startup.",
            "tombstones",
            "csv.",
            "json.",
            "raw.",
        ];
        let is_decisive = |key: &str| {
            DECISIVE.iter().any(|part| key.contains(part))
                && !crate::format::STRICTNESS.iter().any(|name| key.ends_with(name))
                && !key.starts_with("properties.")
        };
        let decisive = table.options.iter().filter(|(key, _)| is_decisive(key));
        decisive.fold("topics".to_owned(), |identity, (key, value)| format!("{identity}, {key} '{value}'"))
    }
}

impl Topics {
    fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let parse_names = |text: &str| text.split(';').map(parse_topic).collect::<Result<Vec<_>, _>>();
        let parse_pattern = |text: &str| Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
        match (options.parsed("topic", parse_names)?, options.parsed("topic-pattern", parse_pattern)?) {
            (Some(mut names), None) => {
                names.sort();
                names.dedup();
                Ok(Self::Named(names))
            }
            (None, Some(pattern)) => Ok(Self::Matching(pattern)),
            (Some(_), Some(_)) => Err(OptionError::at("topic-pattern", "'topic' is set too")),
            (None, None) => Err(options.missing("topic")),
        }
    }

    /// The name, if it is just one.
    fn only(&self) -> Option<&str> {
        match self {
            Self::Named(names) if names.len() == 1 => Some(&names[0]),
            _ => None,
        }
    }
}

fn parse_topic(name: &str) -> Result<String, String> {
    let name = name.trim();
    let is_valid = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_valid || !(1..=249).contains(&name.len()) || [".", ".."].contains(&name) {
        return Err(format!("{} is not a topic's name, which has letters, digits, '.', '_' and '-'", quoted(name)));
    }
    Ok(name.to_owned())
}
