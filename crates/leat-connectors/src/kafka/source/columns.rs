//! Builds the metadata columns of a chunk.

use std::sync::Arc;

use leat_core::arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanBuilder, Int32Array, Int32Builder, Int64Array, MapBuilder, MapFieldNames,
    StringViewBuilder, TimestampMillisecondBuilder,
};
use leat_core::arrow::datatypes::Field;
use leat_core::types::UTC;

use crate::kafka::Metadata;
use crate::kafka::client::{Fetched, Partition};

pub enum MetadataBuilder {
    Topic,
    Partition,
    Offset,
    Timestamp(TimestampMillisecondBuilder),
    TimestampType(StringViewBuilder),
    Headers(Box<MapBuilder<StringViewBuilder, BinaryViewBuilder>>),
    LeaderEpoch(Int32Builder),
    Tombstone(BooleanBuilder),
}

impl MetadataBuilder {
    pub fn new(metadata: Metadata) -> Self {
        match metadata {
            Metadata::Topic => Self::Topic,
            Metadata::Partition => Self::Partition,
            Metadata::Offset => Self::Offset,
            Metadata::Timestamp => Self::Timestamp(TimestampMillisecondBuilder::new().with_timezone(UTC)),
            Metadata::TimestampType => Self::TimestampType(StringViewBuilder::new()),
            Metadata::LeaderEpoch => Self::LeaderEpoch(Int32Builder::new()),
            Metadata::Tombstone => Self::Tombstone(BooleanBuilder::new()),
            Metadata::Headers => {
                let names = MapFieldNames {
                    entry: Field::MAP_ENTRIES_FIELD_DEFAULT_NAME.to_owned(),
                    key: Field::MAP_KEY_FIELD_DEFAULT_NAME.to_owned(),
                    value: Field::MAP_VALUE_FIELD_DEFAULT_NAME.to_owned(),
                };
                Self::Headers(MapBuilder::new(Some(names), StringViewBuilder::new(), BinaryViewBuilder::new()).into())
            }
        }
    }

    #[inline]
    pub fn push(&mut self, record: &Fetched<'_>) {
        match self {
            Self::Topic | Self::Partition | Self::Offset => {}
            Self::Timestamp(times) => times.append_option(record.timestamp().0),
            Self::TimestampType(kinds) => kinds.append_value(record.timestamp().1),
            Self::LeaderEpoch(epochs) => epochs.append_option(record.leader_epoch()),
            Self::Tombstone(flags) => flags.append_value(record.value().is_none()),
            Self::Headers(maps) => {
                let headers = record.headers();
                for (index, (name, value)) in headers.iter().enumerate() {
                    // Of a repeated name, the last value counts.
                    if headers[index + 1..].iter().all(|(later, _)| later != name) {
                        maps.keys().append_value(String::from_utf8_lossy(name));
                        maps.values().append_option(*value);
                    }
                }
                maps.append(true).expect("each name has a value");
            }
        }
    }

    /// A value for each record.
    pub fn finish(self, partition: &Partition, offsets: &[i64]) -> ArrayRef {
        match self {
            Self::Topic => {
                let mut names = StringViewBuilder::new().with_deduplicate_strings();
                offsets.iter().for_each(|_| names.append_value(&partition.topic));
                Arc::new(names.finish())
            }
            Self::Partition => Arc::new(Int32Array::from_value(partition.number, offsets.len())),
            Self::Offset => Arc::new(Int64Array::from(offsets.to_vec())),
            Self::Timestamp(mut times) => Arc::new(times.finish()),
            Self::TimestampType(mut kinds) => Arc::new(kinds.finish()),
            Self::Tombstone(mut flags) => Arc::new(flags.finish()),
            Self::Headers(mut maps) => Arc::new(maps.finish()),
            Self::LeaderEpoch(mut epochs) => Arc::new(epochs.finish()),
        }
    }
}
