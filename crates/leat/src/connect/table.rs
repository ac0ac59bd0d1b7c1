//! Connectors that work on batches, whose columns are a struct's fields.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use leat_connectors::{Column, Reading};
use leat_core::arrow::datatypes::{Field, Schema};
use leat_engine::graph::{Operator, Read};

use super::{Input, Output, batch};
use crate::stream::{Place, chain};
use crate::{Flow, Record, Result, Stream, columns};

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
}

impl Table {
    /// A table of this connector, such as `print` or `blackhole`.
    pub fn new(connector: &str) -> Self {
        Self { options: BTreeMap::new(), overwrites: false }.option("connector", connector)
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

    fn declare<T: Record>(&self, name: &str) -> Result<leat_connectors::Table> {
        let (schema, options) = (Arc::new(Schema::new(columns::fields::<T>()?)), self.options.clone());
        Ok(leat_connectors::Table {
            name: name.to_owned(),
            schema,
            partitioned_by: vec![],
            primary_key: vec![],
            options,
        })
    }
}

impl<T: Record> Input<T> for Table {
    fn open(self, flow: &Flow, name: &str) -> Stream<T> {
        let reading = self.declare::<T>(name).and_then(|table| {
            table.reading(&(0..table.schema.fields().len()).map(Column::Physical).collect::<Vec<_>>())
        });
        let reading = flow.draft().accept(reading);
        Stream::of_rows(flow, reading.map(|reading| add_read(flow, name, reading)).unwrap_or_default())
    }
}

impl<T: Record> Output<T> for Table {
    fn open(self, stream: Stream<T>, name: &str) {
        let writing = self.declare::<T>(name).and_then(|table| table.writing(self.overwrites));
        let Some(writing) = stream.flow.draft().accept(writing) else { return };
        // Other options may be secrets.
        let shown = ["connector", "path", "format"].iter().filter_map(|&key| self.options.get(key));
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
