//! A table as a script declares it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leat_core::arrow::datatypes::{Field, SchemaRef};
use leat_core::{Sink, Source};

/// A table's stored columns and its `WITH` options.
#[derive(Clone)]
pub struct Table {
    /// Its name, for messages.
    pub name: String,
    /// The physical columns, partition columns included. A field that is not nullable was declared
    /// `NOT NULL`; batches have nullable fields all the same.
    pub schema: SchemaRef,
    /// The columns of `PARTITIONED BY`.
    pub partitioned_by: Vec<usize>,
    /// The columns of `PRIMARY KEY`.
    pub primary_key: Vec<usize>,
    /// The options, with `${NAME}` already replaced.
    pub options: BTreeMap<String, String>,
}

/// What a table's files say about it.
pub struct Inferred {
    /// Its columns, partition columns included.
    pub fields: Vec<Field>,
    /// The names of the partition columns.
    pub partitioned_by: Vec<String>,
    /// The options that it had, and those that its files need.
    pub options: BTreeMap<String, String>,
    /// What the user should check.
    pub remarks: Vec<String>,
}

/// A column that a source can deliver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// The field of [`Table::schema`] at this index.
    Physical(usize),
    /// The metadata with this key, such as `file.path`.
    Metadata(String),
}

/// A fault in a table's options.
#[derive(Debug)]
pub struct OptionError {
    /// The option at fault, so that the message can point at it.
    pub key: Option<String>,
    /// The cause.
    pub message: String,
}

/// A table opened for reading.
pub struct Reading {
    /// Its rows.
    pub source: Arc<dyn Source>,
    /// Whether `ignore-parse-errors` is set.
    pub keeps_bad_rows: bool,
    /// The value of `scan.watermark.idle-timeout`.
    pub idle_timeout: Option<Duration>,
    /// Names the data and how it is read. Stored positions fit only a source with the same identity.
    pub identity: String,
}

/// A table opened for writing.
pub struct Writing {
    /// Takes its rows.
    pub sink: Arc<dyn Sink>,
    /// Whether it can take retractions.
    pub takes_updates: bool,
}

/// How the result of a bare `SELECT` is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultFormat {
    /// Aligned columns, for a terminal.
    Table,
    /// JSON Lines.
    Json,
    /// CSV with a header.
    Csv,
}
