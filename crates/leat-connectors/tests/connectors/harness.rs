//! Drives sources and sinks as the engine does.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leat_connectors::{Column, Table};
use leat_core::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use leat_core::arrow::util::display::{ArrayFormatter, FormatOptions};
use leat_core::{Batch, EpochEnd, Next, Reject, Result, SinkContext, SinkWriter, Source, SplitReader};
use tempfile::TempDir;

pub const STRING: DataType = DataType::Utf8View;
pub const INT: DataType = DataType::Int32;
pub const BIGINT: DataType = DataType::Int64;
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

pub fn array(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let (key, value) = (Field::new("key", key, false), Field::new("value", value, true));
    Field::new_map("", "entries", key, value, false, true).data_type().clone()
}

pub fn row(fields: &[(&str, DataType)]) -> DataType {
    DataType::Struct(schema(fields).fields)
}

pub fn schema(fields: &[(&str, DataType)]) -> Schema {
    Schema::new(fields.iter().map(|(name, kind)| Field::new(*name, kind.clone(), true)).collect::<Vec<_>>())
}

/// A `filesystem` table in a folder of its own.
pub struct Folder {
    pub table: Table,
    pub path: PathBuf,
    _root: TempDir,
}

impl Folder {
    pub fn new(format: &str, fields: &[(&str, DataType)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("data");
        let table = Table {
            name: "t".to_owned(),
            schema: schema(fields).into(),
            partitioned_by: Vec::new(),
            primary_key: Vec::new(),
            options: Default::default(),
        };
        let text = path.to_str().unwrap().to_owned();
        Self { table, path, _root: root }.with("connector", "filesystem").with("format", format).with("path", &text)
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.table.options.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn followed(self) -> Self {
        self.with("source.monitor-interval", "1 s")
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::File::options().append(true).open(self.path.join(name)).unwrap().write_all(contents.as_ref()).unwrap();
    }

    /// Every file, hidden or not, by its path in the folder.
    pub fn files(&self) -> Vec<String> {
        let all = glob::glob(&format!("{}/**/*", self.path.display())).unwrap().map(Result::unwrap);
        let relative = |path: &Path| path.strip_prefix(&self.path).unwrap().to_str().unwrap().to_owned();
        all.filter(|path| path.is_file()).map(|path| relative(&path)).collect()
    }

    /// The text of all the files.
    pub fn text(&self) -> String {
        self.files().iter().map(|name| fs::read_to_string(self.path.join(name)).unwrap()).collect()
    }

    pub fn source(&self) -> Arc<dyn Source> {
        let columns: Vec<_> = (0..self.table.schema.fields().len()).map(Column::Physical).collect();
        self.table.reading(&columns).unwrap().source
    }

    /// A reader of the first file.
    pub fn reader(&self, position: Option<&[u8]>) -> Box<dyn SplitReader> {
        let source = self.source();
        source.open(&source.discover().unwrap()[0], position).unwrap()
    }

    pub fn read(&self) -> Read {
        read_all(&*self.source()).unwrap()
    }

    pub fn read_error(&self) -> String {
        read_all(&*self.source()).err().expect("reading should fail").to_string()
    }

    pub fn writer(&self, context: &SinkContext, overwrite: bool) -> Box<dyn SinkWriter> {
        self.table.writing(overwrite).unwrap().sink.open(context).unwrap()
    }

    /// Writes `batches` in one finished run.
    pub fn write(&self, batches: &[Batch]) -> &Self {
        publish(stage(&*self.writer(&context("a1"), false), batches, EpochEnd::Finishes));
        self
    }

    /// The rows of the table that these JSON lines spell.
    pub fn rows(&self, json: &str) -> Vec<Batch> {
        let mut source = Self::new("json", &[]);
        source.table.schema = self.table.schema.clone();
        let read = source.put("rows", json).read();
        assert_eq!(read.rejects, []);
        read.batches
    }
}

pub fn context(run: &str) -> SinkContext {
    SinkContext {
        job: "job".into(),
        location: "10ca".into(),
        run: run.into(),
        log: "01".into(),
        sink: 0,
        spared: vec![],
    }
}

pub fn stage(writer: &dyn SinkWriter, batches: &[Batch], end: EpochEnd) -> Option<Vec<u8>> {
    batches.iter().for_each(|batch| writer.encode(batch.clone()).unwrap()().unwrap());
    writer.cut(end).unwrap().map(|staged| staged.store().unwrap())
}

pub fn publish(receipt: Option<Vec<u8>>) {
    receipt.inspect(|receipt| leat_connectors::publish("filesystem", receipt).unwrap());
}

#[derive(Default)]
pub struct Read {
    pub batches: Vec<Batch>,
    pub rejects: Vec<Reject>,
    pub chunks: usize,
}

impl Read {
    /// Takes up to `chunks` chunks.
    pub fn take(&mut self, reader: &mut dyn SplitReader, chunks: usize) -> Result<()> {
        for _ in 0..chunks {
            let Next::Chunk(chunk) = reader.next()? else { break };
            let decoded = chunk.decode()?;
            for column in decoded.batches.iter().flat_map(|batch| batch.rows.columns()) {
                column.to_data().validate_full().unwrap();
            }
            self.batches.extend(decoded.batches);
            self.rejects.extend(decoded.rejects);
            self.chunks += 1;
        }
        Ok(())
    }

    pub fn rows(&self) -> Vec<String> {
        shown(&self.batches)
    }

    /// Each reject as `line:column reason`.
    pub fn reasons(&self) -> Vec<String> {
        let shown = self.rejects.iter().map(|reject| {
            let place = reject.place.as_ref().unwrap();
            let column = place.column.map_or(String::new(), |column| format!(":{column}"));
            format!("{}{column} {}", place.line, reject.reason)
        });
        shown.collect()
    }
}

/// All that `reader` has now.
pub fn drain(reader: &mut dyn SplitReader) -> Read {
    let mut read = Read::default();
    read.take(reader, usize::MAX).unwrap();
    read
}

pub fn read_all(source: &dyn Source) -> Result<Read> {
    let mut read = Read::default();
    for split in source.discover()? {
        read.take(&mut *source.open(&split, None)?, usize::MAX)?;
    }
    Ok(read)
}

/// Each row as Arrow shows its values, joined by `|`, after its weight if that is not 1.
pub fn shown(batches: &[Batch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns = batch.rows.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap());
        let columns: Vec<_> = columns.collect();
        rows.extend((0..batch.len()).map(|row| {
            let values = columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
            if batch.weight(row) == 1 { values } else { format!("{}× {values}", batch.weight(row)) }
        }));
    }
    rows
}

/// A column of each scalar type.
pub fn scalars() -> Vec<(&'static str, DataType)> {
    vec![
        ("b", DataType::Boolean),
        ("i8", DataType::Int8),
        ("i16", DataType::Int16),
        ("i32", INT),
        ("i64", BIGINT),
        ("f", DataType::Float32),
        ("d", DataType::Float64),
        ("dec", DataType::Decimal128(38, 2)),
        ("s", STRING),
        ("bin", DataType::BinaryView),
        ("date", DataType::Date32),
        ("time", DataType::Time64(TimeUnit::Microsecond)),
        ("ts", DataType::Timestamp(TimeUnit::Nanosecond, None)),
        ("ltz", DataType::Timestamp(TimeUnit::Millisecond, Some("Europe/Berlin".into()))),
    ]
}

/// Rows for [`scalars`], as the `json` format writes them.
pub const SCALAR_ROWS: &str = concat!(
    r#"{"b":true,"i8":-128,"i16":32767,"i32":-2147483648,"i64":9223372036854775807,"f":0.1,"d":1.0E-300,"#,
    r#""dec":-123456789012345678901234567890123456.05,"s":"a \"long\", é\n\\ \u0001 text","bin":"AP8=","#,
    r#""date":"1969-12-31","time":"23:59:59.25","ts":"2026-03-01 23:00:00.000000001","ltz":"2026-07-01 10:00:00Z"}"#,
    "\n",
    r#"{"b":null,"i8":null,"i16":null,"i32":null,"i64":null,"f":null,"d":null,"dec":null,"s":null,"bin":null,"#,
    r#""date":null,"time":null,"ts":null,"ltz":null}"#,
    "\n",
    r#"{"b":false,"i8":0,"i16":-1,"i32":12345678,"i64":-123456789012345,"f":"NaN","d":"-Infinity","dec":0.00,"#,
    r#""s":"","bin":"","date":"2024-02-29","time":"00:00:00","ts":"1900-01-01 00:00:00","ltz":"1970-01-01 00:00:00.5Z"}"#,
    "\n",
);

pub fn nested() -> Vec<(&'static str, DataType)> {
    let point = row(&[("x", INT), ("tags", array(STRING))]);
    vec![("r", point.clone()), ("a", array(point.clone())), ("m", map(STRING, point)), ("n", map(INT, array(BIGINT)))]
}

/// Rows for [`nested`], as the `json` format writes them.
pub const NESTED_ROWS: &str = concat!(
    r#"{"r":{"x":1,"tags":["a",null,"a string of some length"]},"a":[{"x":2,"tags":[]},null],"#,
    r#""m":{"k":{"x":3,"tags":null},"l":null},"n":{"7":[1,2]}}"#,
    "\n",
    r#"{"r":null,"a":null,"m":null,"n":null}"#,
    "\n",
    r#"{"r":{"x":null,"tags":null},"a":[],"m":{},"n":{"8":[]}}"#,
    "\n",
);
