//! How rows look as bytes. Nothing here knows where the bytes are kept.

#[cfg(feature = "avro")]
pub mod avro;
mod builder;
mod conform;
pub mod csv;
mod decoder;
pub mod infer;
pub mod json;
#[cfg_attr(not(feature = "kafka"), allow(dead_code, reason = "only topics have messages"))]
pub mod message;
pub mod notation;
pub mod parquet;
mod raw;
mod render;
mod scalars;
mod scan;
mod views;

use leat_core::arrow::array::UInt32Array;
use leat_core::{Batch, Result};

pub use builder::Builder;
pub use conform::{conform, find_field};
pub use decoder::{BYTE_ORDER_MARK, Decoder, Fault, NOT_UTF8, Opening, Rows, without_byte_order_mark};
pub use render::{Style, readable_writer, scalar_writer, write_joined};

use crate::options::{Checked, Options};
use csv::Csv;
use json::{Debezium, Json};
use parquet::Parquet;
use raw::Raw;

/// The value of the `format` option, with the options that go with it.
#[derive(Clone)]
pub struct Format {
    pub name: &'static str,
    pub keeps_bad_rows: bool,
    pub syntax: Syntax,
}

#[derive(Clone)]
pub enum Syntax {
    Json(Json),
    Debezium(Debezium),
    Csv(Csv),
    Parquet(Parquet),
    Raw(Raw),
    #[cfg(feature = "avro")]
    Avro(avro::Avro),
}

/// The options of formats that say only how strictly to read, which may change while a run keeps its positions.
pub const STRICTNESS: [&str; 7] = [
    "strict-types",
    "skip-empty-rows",
    "ignore-parse-errors",
    "fail-on-missing-field",
    "fail-on-missing-columns",
    "ignore-trailing-unmappable",
    "allow-trailing-comma",
];

type Parse = fn(&mut Options<'_>) -> Checked<Syntax>;

const FORMATS: &[(&str, Parse)] = &[
    ("json", |options| Json::parse(options).map(Syntax::Json)),
    ("csv", |options| Csv::parse(options).map(Syntax::Csv)),
    ("parquet", |options| Parquet::parse(options).map(Syntax::Parquet)),
    ("debezium-json", |options| Debezium::parse(options).map(Syntax::Debezium)),
    ("raw", |options| Raw::parse(options).map(Syntax::Raw)),
    #[cfg(feature = "avro")]
    ("avro", |options| avro::Avro::parse(options).map(Syntax::Avro)),
    #[cfg(feature = "avro")]
    ("avro-confluent", |options| avro::Avro::parse_confluent(options).map(Syntax::Avro)),
];

impl Format {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let choices: Vec<_> = FORMATS.iter().map(|format| (format.0, *format)).collect();
        let (name, parse) = options.choice("format", &choices)?.ok_or_else(|| options.missing("format"))?;
        let keeps_bad_rows = options.flag(&format!("{name}.ignore-parse-errors"))?;
        Ok(Self { name, keeps_bad_rows, syntax: parse(options)? })
    }

    /// Of the files that a sink writes.
    pub fn extension(&self) -> &'static str {
        match self.syntax {
            Syntax::Debezium(_) => "json",
            Syntax::Raw(_) => "txt",
            _ => self.name,
        }
    }

    /// Whether its records can retract rows.
    pub fn is_changelog(&self) -> bool {
        matches!(self.syntax, Syntax::Debezium(_))
    }
}

/// Writes rows as lines of text.
pub trait Encoder: Send + Sync {
    /// Appends whole records, each with its newline.
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()>;

    /// What must stand before `records` at the start of a file for them to read back.
    fn preamble(&self, _records: &str) -> &str {
        ""
    }
}

/// Each row's index, once for each unit of its weight, and whether it is a retraction.
pub fn changes(batch: &Batch) -> impl Iterator<Item = (usize, bool)> {
    (0..batch.len()).flat_map(|row| {
        let weight = batch.weight(row);
        std::iter::repeat_n((row, weight < 0), weight.unsigned_abs() as usize)
    })
}

/// The rows of [`changes`], without their weights.
pub fn unweighted(batch: &Batch) -> Result<Batch> {
    if batch.weights.is_none() {
        return Ok(batch.clone());
    }
    let rows: UInt32Array = changes(batch).map(|(row, _)| row as u32).collect();
    Ok(batch.take(&rows)?.rows.into())
}
