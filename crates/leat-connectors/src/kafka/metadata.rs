//! The columns that a record has beside its key and value.

use leat_core::arrow::datatypes::{DataType, Field, TimeUnit};
use leat_core::{Error, Result};

use crate::options::not_among;

pub const UTC: &str = "+00:00";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    Headers,
    LeaderEpoch,
    /// Whether it has no value.
    Tombstone,
}

impl Metadata {
    const KEYS: [(&str, Self); 8] = [
        ("topic", Self::Topic),
        ("partition", Self::Partition),
        ("offset", Self::Offset),
        ("timestamp", Self::Timestamp),
        ("timestamp-type", Self::TimestampType),
        ("headers", Self::Headers),
        ("leader-epoch", Self::LeaderEpoch),
        ("tombstone", Self::Tombstone),
    ];

    pub fn named(key: &str) -> Result<Self> {
        let found = Self::KEYS.into_iter().find_map(|(known, metadata)| (known == key).then_some(metadata));
        let keys = Self::KEYS.iter().map(|(key, _)| *key);
        found.ok_or_else(|| Error::invalid(format!("the metadata {}", not_among(key, keys))))
    }

    pub fn is_writable(self) -> bool {
        matches!(self, Self::Timestamp | Self::Headers | Self::Tombstone)
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Topic | Self::TimestampType => DataType::Utf8View,
            Self::Partition | Self::LeaderEpoch => DataType::Int32,
            Self::Tombstone => DataType::Boolean,
            Self::Offset => DataType::Int64,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Millisecond, Some(UTC.into())),
            Self::Headers => {
                let name = Field::new(Field::MAP_KEY_FIELD_DEFAULT_NAME, DataType::Utf8View, false);
                let value = Field::new(Field::MAP_VALUE_FIELD_DEFAULT_NAME, DataType::BinaryView, true);
                Field::new_map("", Field::MAP_ENTRIES_FIELD_DEFAULT_NAME, name, value, false, true).data_type().clone()
            }
        }
    }
}
