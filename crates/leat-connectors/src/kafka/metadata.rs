//! The columns that a record has beside its key and value.

use leat_core::Result;
use leat_core::arrow::datatypes::{DataType, TimeUnit};
use leat_core::types::{UTC, map_type};

use crate::options::find_metadata;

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
        find_metadata(key, &Self::KEYS)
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
            Self::Headers => map_type(DataType::Utf8View, DataType::BinaryView),
        }
    }
}
