//! The formats as topics use them. fastavro writes what they read, and reads what they write.

mod fuzz;
mod records;
mod registry;

use std::collections::BTreeMap;

use leat_core::arrow::array::ArrayRef;
use leat_core::arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use leat_core::arrow::util::display::{ArrayFormatter, FormatOptions};
use leat_core::{Batch, Result};
use leat_testbed::{Registry, fastavro};

use crate::format::message::Messages;
use crate::format::{Format, Rows};
use crate::options::{Checked, Options};

const STRING: DataType = DataType::Utf8View;
const INT: DataType = DataType::Int32;
const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

fn parse(options: &[(&str, &str)]) -> Checked<Format> {
    let options: BTreeMap<_, _> = options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let mut options = Options::new(&options);
    Format::parse(&mut options).and_then(|format| options.finish().map(|()| format))
}

fn confluent(url: &str, options: &[(&str, &str)]) -> Format {
    parse(&[&[("format", "avro-confluent"), ("avro-confluent.url", url)], options].concat()).unwrap()
}

fn fields(columns: &[(&str, DataType)]) -> Fields {
    columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect()
}

fn record(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "Order", "namespace": "shop", "fields": [{fields}]}}"#)
}

/// Adds the schema to the subject `orders-value`, and gives a message for each row.
fn produce(registry: &Registry, schema: &str, rows: &str) -> Vec<Vec<u8>> {
    registry.messages("orders-value", schema, rows)
}

fn decode(format: &Format, fields: &Fields, messages: &[Vec<u8>]) -> Result<Vec<String>> {
    let decoder = format.message_decoder(fields, fields.clone(), Some("orders-value"))?;
    decoder.decode(&messages.iter().map(Some).collect()).map(|rows| shown(&rows))
}

/// The messages for the rows that these JSON texts spell.
fn encode(format: &Format, fields: &Fields, rows: &[&str]) -> Result<Messages> {
    let json = parse(&[("format", "json")]).unwrap().message_decoder(fields, fields.clone(), None)?;
    let columns = json.decode(&rows.iter().map(Some).collect())?.columns;
    let batch = Batch::new(Schema::new(fields.clone()).into(), columns, rows.len())?;
    format.message_encoder(fields.clone(), "orders-value")?.encode(&batch)
}

/// Each row and then each fault, after the index of its message.
fn shown(rows: &Rows) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let value = |column: &ArrayRef, row| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
    let good = rows.offsets.iter().enumerate().map(|(row, index)| {
        format!("{index}: {}", rows.columns.iter().map(|column| value(column, row)).collect::<Vec<_>>().join("|"))
    });
    good.chain(rows.faults.iter().map(|fault| format!("{}! {}", fault.record, fault.reason))).collect()
}
