//! Connectors that work on batches, whose columns are a struct's fields.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use leat_connectors::{Column, Reading, Writing};
use leat_core::arrow::datatypes::{DataType, Field, Fields, Schema};
use leat_engine::graph::{DeadLetters, Operator, Read};

use super::{Input, Output, batch};
use crate::stream::{Place, chain};
use crate::{Error, Flow, Record, Result, Stream, columns};

/// A built-in connector, with the options that it has in SQL. Its columns are the fields of the
/// stream's type, and no others are decoded.
///
/// ```
/// let followed = leat::Table::json("orders").option("source.monitor-interval", "1s");
/// ```
#[derive(Clone)]
pub struct Table {
    options: BTreeMap<String, String>,
    overwrites: bool,
    primary_key: Vec<String>,
    metadata: Vec<String>,
}

impl Table {
    /// A table of this connector, such as `print` or `blackhole`.
    pub fn new(connector: &str) -> Self {
        Self { options: BTreeMap::new(), overwrites: false, primary_key: vec![], metadata: vec![] }
            .option("connector", connector)
    }

    /// JSON Lines in a file, a folder or a glob.
    pub fn json(path: impl AsRef<Path>) -> Self {
        Self::files(path.as_ref(), "json")
    }

    /// CSV in a file, a folder or a glob.
    pub fn csv(path: impl AsRef<Path>) -> Self {
        Self::files(path.as_ref(), "csv")
    }

    /// Parquet in a file, a folder or a glob.
    pub fn parquet(path: impl AsRef<Path>) -> Self {
        Self::files(path.as_ref(), "parquet")
    }

    /// A Kafka topic whose values have a `format` such as `json`.
    ///
    /// ```
    /// let orders = leat::Table::kafka("127.0.0.1:9092", "orders", "json")
    ///     .option("properties.group.id", "billing")
    ///     .metadata(["offset", "timestamp"]);
    /// ```
    #[cfg(feature = "kafka")]
    pub fn kafka(servers: &str, topic: &str, format: &str) -> Self {
        Self::new("kafka")
            .option("properties.bootstrap.servers", servers)
            .option("topic", topic)
            .option("format", format)
    }

    /// Makes the fields with these names the connector's metadata of the same names.
    #[must_use]
    pub fn metadata<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        Self { metadata: fields.into_iter().map(str::to_owned).collect(), ..self }
    }

    /// Declares a primary key, as `upsert-kafka` needs.
    #[must_use]
    pub fn primary_key<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        Self { primary_key: fields.into_iter().map(str::to_owned).collect(), ..self }
    }

    /// Sets an option.
    #[must_use]
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.options.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Has a new run replace what the job's earlier runs wrote, as `INSERT OVERWRITE` does.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrites: true, ..self }
    }

    fn files(path: &Path, format: &str) -> Self {
        // A path that is not UTF-8 becomes an empty one, which the connector refuses.
        Self::new("filesystem").option("path", path.to_str().unwrap_or_default()).option("format", format)
    }

    /// The table, and where each of `fields` is in it.
    fn declare(&self, name: &str, fields: &Fields) -> Result<(leat_connectors::Table, Vec<Column>)> {
        let (mut physical, mut columns) = (Vec::new(), Vec::new());
        for field in fields {
            if self.metadata.contains(field.name()) {
                columns.push(Column::Metadata(field.name().clone()));
            } else {
                columns.push(Column::Physical(physical.len()));
                physical.push(field.clone());
            }
        }
        let unknown = |field: &String| Error::invalid(format!("table {name}: its rows have no field {field}"));
        let schema = Arc::new(Schema::new(physical));
        let key = self.primary_key.iter().map(|field| schema.index_of(field).map_err(|_| unknown(field)));
        let (primary_key, options) = (key.collect::<Result<_>>()?, self.options.clone());
        let table =
            leat_connectors::Table { name: name.to_owned(), schema, partitioned_by: vec![], primary_key, options };
        self.metadata.iter().try_for_each(|field| fields.find(field).map(drop).ok_or_else(|| unknown(field)))?;
        Ok((table, columns))
    }

    fn writing(&self, name: &str, fields: &Fields) -> Result<Writing> {
        let (table, columns) = self.declare(name, fields)?;
        for field in fields.iter().filter(|field| self.metadata.contains(field.name())) {
            match (field.data_type(), &table.metadata_type(field.name())?) {
                (DataType::Timestamp(..), DataType::Timestamp(..)) => {}
                (given, needed) if given == needed => {}
                _ => {
                    return Err(Error::invalid(format!("table {name}: the field {} has the wrong type", field.name())));
                }
            }
        }
        table.writing_with(self.overwrites, &columns)
    }
}

impl Flow {
    /// Writes each reject to a table, in the commit that sets it aside. No bad record then stops the job.
    /// The columns are `kind`, `split`, `line`, `reason` and `record`.
    pub fn dead_letters(&self, name: &str, table: Table) {
        let (columns, mut draft) = (DeadLetters::columns(), self.draft());
        let sink = table.writing(name, columns.fields()).map(|writing| writing.sink);
        draft.dead_letters = draft.accept(sink.and_then(|sink| DeadLetters::new(name, &columns, sink)));
        draft.written_tables.push(name.to_owned());
    }
}

impl<T: Record> Input<T> for Table {
    fn open(self, flow: &Flow, name: &str) -> Stream<T> {
        let declared = columns::fields::<T>().and_then(|fields| self.declare(name, &fields));
        let reading = declared.and_then(|(table, columns)| table.reading(&columns));
        let reading = flow.draft().accept(reading);
        Stream::of_rows(flow, reading.map(|reading| add_read(flow, name, reading)).unwrap_or_default())
    }
}

impl<T: Record> Output<T> for Table {
    fn open(self, stream: Stream<T>, name: &str) {
        let writing = columns::fields::<T>().and_then(|fields| self.writing(name, &fields));
        let Some(writing) = stream.flow.draft().accept(writing) else { return };
        // Other options may be secrets.
        let shown = ["connector", "path", "topic", "format"].iter().filter_map(|&key| self.options.get(key));
        let detail = shown.fold(if self.overwrites { "overwrite" } else { "append" }.to_owned(), |text, value| {
            format!("{text}, {}", value.escape_debug())
        });
        write_rows(stream, name, &detail, writing.sink);
    }
}

/// A [`batch::Source`] or a [`batch::Sink`] of your own, whose columns are the fields of the stream's type.
pub struct Batches<C>(pub C);

impl<T: Record, S: batch::Source + 'static> Input<T> for Batches<S> {
    fn open(self, flow: &Flow, name: &str) -> Stream<T> {
        Stream::of_rows(flow, add_read(flow, name, custom(self.0)))
    }
}

impl<T: Record, S: batch::Sink + 'static> Output<T> for Batches<S> {
    fn open(self, stream: Stream<T>, name: &str) {
        write_rows(stream, name, self.0.kind(), Arc::new(self.0));
    }
}

pub(super) fn custom(source: impl batch::Source + 'static) -> Reading {
    Reading { source: Arc::new(source), keeps_bad_rows: false, idle_timeout: None, identity: "Rust".to_owned() }
}

/// The name of a source's positions. A source that reads something else starts from its beginning.
pub(super) fn positions(name: &str, identity: &str) -> String {
    format!("read {name} from {}", identity.escape_debug())
}

pub(super) fn add_read(flow: &Flow, name: &str, reading: Reading) -> Place {
    let (Reading { source, keeps_bad_rows, idle_timeout, identity }, mut draft) = (reading, flow.draft());
    if source.is_changelog() {
        draft.refuse(format!("{name} is a changelog, which a stream cannot hold; read it in SQL, with sql_changes"));
    }
    let is_batch = source.poll_interval().is_none() && !draft.is_streaming;
    let output = chain::output(source.schema().fields().iter().map(|field| Field::clone(field)).collect(), None);
    let read = Read { table: name.to_owned(), source, stamps_rows: false, computed: None, time: None, keeps_bad_rows };
    let positions = positions(name, &identity);
    let node = draft.add(&positions, positions.clone(), Operator::Read(read), vec![], output);
    draft.idle_timeouts.extend(idle_timeout.map(|timeout| (node, timeout)));
    Place { node, time: None, is_batch }
}

fn write_rows<T: Record>(stream: Stream<T>, name: &str, detail: &str, sink: Arc<dyn batch::Sink>) {
    let flow = stream.flow.share();
    let Some(fields) = flow.draft().accept(columns::fields::<T>()) else { return };
    add_write(&flow, name, detail, stream.into_rows(fields, &[]), sink);
}

pub(super) fn add_write(flow: &Flow, name: &str, detail: &str, input: Place, sink: Arc<dyn batch::Sink>) {
    let mut draft = flow.draft();
    if draft.is_sound() {
        let rows = draft.graph.nodes()[input.node].output.clone();
        draft.add(name, format!("write {name}: {detail}"), Operator::Write(sink), vec![input.node], rows);
        draft.written_tables.push(name.to_owned());
    }
}
