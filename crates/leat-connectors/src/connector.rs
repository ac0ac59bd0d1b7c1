//! Turns a declared table into a source or a sink.

use std::sync::Arc;

use leat_core::arrow::datatypes::DataType;
use leat_core::{Context, Error, Result};

use crate::blackhole::Blackhole;
use crate::console::Print;
use crate::files::{self, Files, Metadata};
#[cfg(feature = "kafka")]
use crate::kafka::{self, Kafka};
use crate::options::{Checked, Options};
use crate::{Column, Inferred, OptionError, Reading, Table, Writing};

enum Connector {
    Files(Box<Files>),
    #[cfg(feature = "kafka")]
    Kafka(Box<Kafka>),
    Print(Print),
    Blackhole,
}

type Parse = fn(&Table, &mut Options<'_>) -> Checked<Connector>;

const UPSERT_KAFKA: &str = "upsert-kafka";

const CONNECTORS: &[(&str, Parse)] = &[
    ("filesystem", |table, options| Ok(Connector::Files(Files::parse(table, options)?.into()))),
    #[cfg(feature = "kafka")]
    ("kafka", |table, options| Kafka::parse(table, options, false).map(Connector::Kafka)),
    #[cfg(feature = "kafka")]
    (UPSERT_KAFKA, |table, options| Kafka::parse(table, options, true).map(Connector::Kafka)),
    ("print", |_, options| Print::parse(options).map(Connector::Print)),
    ("blackhole", |_, _| Ok(Connector::Blackhole)),
];

impl Table {
    /// Checks the connector, the format and every option, without touching the data.
    pub fn validate(&self) -> Result<(), OptionError> {
        self.connector().map(drop)
    }

    /// Finds the columns, and any options that it lacks, from the start of its files.
    ///
    /// Instants are in `zone`. A CSV column takes the one of `spellings` that matches its header.
    pub fn infer(&self, zone: Arc<str>, spellings: &[String]) -> Result<Inferred> {
        let mut table = self.clone();
        let is_files = self.options.get("connector").is_some_and(|name| name.eq_ignore_ascii_case(files::KIND));
        if is_files && !self.options.contains_key("format") {
            table.options.insert("format".to_owned(), files::infer_format(&self.options)?.to_owned());
        }
        match table.connector().map_err(|error| Error::invalid(error.message))? {
            Connector::Files(files) => files.infer(&table, zone, spellings),
            _ => Err(Error::invalid("a table needs columns, or AS and a query")),
        }
    }

    /// Whether `reader` would find the files that this table writes.
    pub fn feeds(&self, reader: &Self) -> bool {
        match (self.connector(), reader.connector()) {
            (Ok(Connector::Files(written)), Ok(Connector::Files(read))) => written.feeds(self, &read),
            _ => false,
        }
    }

    /// The type of a metadata column, or an error that lists those on offer.
    pub fn metadata_type(&self, key: &str) -> Result<DataType> {
        self.with_connector(|connector| match connector {
            Connector::Files(_) => Ok(Metadata::named(key)?.data_type()),
            #[cfg(feature = "kafka")]
            Connector::Kafka(_) => Ok(kafka::Metadata::named(key)?.data_type()),
            Connector::Print(_) | Connector::Blackhole => Err(Error::invalid("its connector has no metadata columns")),
        })
    }

    /// Whether a row replaces the one with its primary key, and a retraction holds only that key.
    pub fn is_upsert(&self) -> bool {
        self.options.get("connector").is_some_and(|name| name.eq_ignore_ascii_case(UPSERT_KAFKA))
    }

    /// Whether a sink can take a metadata column.
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables, reason = "only topics can"))]
    pub fn writes_metadata(&self, key: &str) -> bool {
        match self.connector() {
            #[cfg(feature = "kafka")]
            Ok(Connector::Kafka(_)) => kafka::Metadata::named(key).is_ok_and(kafka::Metadata::is_writable),
            _ => false,
        }
    }

    /// A source that decodes only `columns`, in that order.
    pub fn reading(&self, columns: &[Column]) -> Result<Reading> {
        self.with_connector(|connector| match connector {
            Connector::Files(files) => files.reading(self, columns),
            #[cfg(feature = "kafka")]
            Connector::Kafka(kafka) => kafka.reading(self, columns),
            Connector::Print(_) | Connector::Blackhole => Err(Error::invalid("its connector can only be written to")),
        })
    }

    /// A sink for rows of [`Table::schema`].
    pub fn writing(&self, overwrite: bool) -> Result<Writing> {
        self.writing_with(overwrite, &(0..self.schema.fields().len()).map(Column::Physical).collect::<Vec<_>>())
    }

    /// A sink for all physical columns, in order, with any metadata columns among them.
    pub fn writing_with(&self, overwrite: bool, columns: &[Column]) -> Result<Writing> {
        let is_refused = |column: &&Column| matches!(column, Column::Metadata(key) if !self.writes_metadata(key));
        if let Some(Column::Metadata(key)) = columns.iter().find(is_refused) {
            return Err(Error::invalid(format!("table {}: the metadata '{key}' cannot be written", self.name)));
        }
        self.with_connector(|connector| match connector {
            Connector::Files(files) => files.writing(self, overwrite),
            #[cfg(feature = "kafka")]
            Connector::Kafka(kafka) => kafka.writing(self, overwrite, columns),
            Connector::Print(print) => Ok(Writing { sink: print.sink(overwrite), takes_updates: true }),
            Connector::Blackhole => Ok(Writing { sink: Arc::new(Blackhole { overwrite }), takes_updates: true }),
        })
    }

    fn connector(&self) -> Checked<Connector> {
        let mut options = Options::new(&self.options);
        let parse = options.choice("connector", CONNECTORS)?.ok_or_else(|| options.missing("connector"))?;
        let connector = parse(self, &mut options)?;
        options.allow_count("sink.parallelism")?;
        options.finish()?;
        Ok(connector)
    }

    fn with_connector<T>(&self, open: impl FnOnce(Connector) -> Result<T>) -> Result<T> {
        let connector = self.connector().map_err(|error| Error::invalid(error.message));
        connector.and_then(open).context(|| format!("table {}", self.name))
    }
}
