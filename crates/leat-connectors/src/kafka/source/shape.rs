//! Maps a source's columns to the parts of a record.

use std::sync::Arc;

use leat_core::Result;
use leat_core::arrow::datatypes::{Field, Schema, SchemaRef};

use crate::format::message::MessageDecoder;
use crate::kafka::Metadata;
use crate::kafka::layout::{Layout, Part};
use crate::{Column, Table};

/// Where each column of a source comes from.
pub struct Shape {
    pub schema: SchemaRef,
    /// The weight of the row that a tombstone is, if it is one.
    pub tombstone_weight: Option<i64>,
    pub origins: Vec<Origin>,
    /// Absent if no column comes from the key.
    pub key: Option<Arc<dyn MessageDecoder>>,
    /// Whether a record with no key is a bad one, or has NULL in the key's columns.
    pub needs_key: bool,
    pub value: Arc<dyn MessageDecoder>,
    pub metadata: Vec<Metadata>,
}

/// An index among the columns that come from the same place.
pub enum Origin {
    Key(usize),
    Value(usize),
    Metadata(usize),
}

impl Shape {
    pub fn new(table: &Table, layout: &Layout, topic: Option<&str>, columns: &[Column]) -> Result<Self> {
        let (mut fields, mut origins) = (Vec::new(), Vec::new());
        let (mut keys, mut values, mut metadata) = (Vec::new(), Vec::new(), Vec::new());
        for column in columns {
            match column {
                Column::Metadata(name) => {
                    let wanted = Metadata::named(name)?;
                    fields.push(Field::new(name, wanted.data_type(), true));
                    origins.push(Origin::Metadata(place(&mut metadata, wanted)));
                }
                Column::Physical(index) => {
                    fields.push(table.schema.field(*index).clone().with_nullable(true));
                    let among = |part: &Part| part.columns.iter().position(|column| column == index);
                    // A tombstone has its key and no value, so key columns come from the key where those are kept.
                    origins.push(match (layout.key.as_ref().and_then(among), among(&layout.value)) {
                        (Some(field), in_value) if layout.keeps_tombstones || in_value.is_none() => {
                            Origin::Key(place(&mut keys, field))
                        }
                        (_, field) => Origin::Value(place(&mut values, field.expect("a column is in some part"))),
                    });
                }
            }
        }
        let decoder = |part: &Part, wanted: &[usize], name: &str| {
            let wanted = wanted.iter().map(|&field| part.fields[field].clone()).collect();
            part.format.message_decoder(&part.fields, wanted, topic.map(|topic| format!("{topic}-{name}")).as_deref())
        };
        let key = layout.key.as_ref().filter(|_| !keys.is_empty());
        Ok(Self {
            schema: Arc::new(Schema::new(fields)),
            tombstone_weight: layout.keeps_tombstones.then_some(if layout.is_upsert { -1 } else { 1 }),
            origins,
            needs_key: key.is_some_and(|key| keys.iter().any(|&field| !key.fields[field].is_nullable())),
            key: key.map(|key| decoder(key, &keys, "key")).transpose()?,
            value: decoder(&layout.value, &values, "value")?,
            metadata,
        })
    }
}

/// The index of `item` in `items`, to which it is added if it is new.
fn place<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
