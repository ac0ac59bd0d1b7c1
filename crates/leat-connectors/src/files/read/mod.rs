//! Files as a source. Each file is one split.

#[cfg(feature = "avro")]
mod avro;
mod layout;
mod lines;
mod numbering;
mod parquet;
mod sample;
mod stream;
mod text;
mod tracked;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leat_core::arrow::datatypes::{Fields, SchemaRef};
use leat_core::{Error, Result, Source, Split, SplitReader, nearest};

pub use layout::Metadata;
pub use sample::Sampler;
pub use stream::{Compression, is_stdin};

use super::Files;
use super::input::Inputs;
use super::listing::{Listed, is_glob, list_matching};
use crate::format::Syntax;
use crate::stored::Stored;
use crate::{Column, Table};
use layout::Layout;
use lines::Lines;
use parquet::RowGroups;
use stream::{Streamed, stdin_split};
use text::Text;
use tracked::Tracked;

pub struct FileSource {
    table: Table,
    path: PathBuf,
    monitor_interval: Option<Duration>,
    is_changelog: bool,
    layout: Arc<Layout>,
    inputs: Inputs,
    contents: Contents,
}

enum Contents {
    Lines(Text),
    Parquet {
        stored: Fields,
        wanted: Fields,
    },
    #[cfg(feature = "avro")]
    Avro(avro::Blocks),
}

impl FileSource {
    pub fn new(files: Files, table: &Table, columns: &[Column]) -> Result<Self> {
        let stored = files.partitioning.stored_fields(table);
        let (layout, wanted) = Layout::new(table, files.partitioning, columns)?;
        let is_changelog = files.format.is_changelog();
        let (format, encoding, max_records) = (files.format.name, files.encoding, text::max_records(&wanted));
        let text = |decoder| Contents::Lines(Text { decoder, format, encoding, max_records });
        let contents = match files.format.syntax {
            Syntax::Json(json) => text(json.decoder(wanted)),
            Syntax::Debezium(debezium) => text(debezium.decoder(wanted)),
            Syntax::Csv(csv) => text(csv.decoder(&stored, wanted)?),
            Syntax::Raw(raw) => text(raw.decoder(&stored, wanted)?),
            Syntax::Parquet(_) => Contents::Parquet { stored, wanted },
            #[cfg(feature = "avro")]
            Syntax::Avro(avro) => Contents::Avro(avro::Blocks::new(avro, stored, wanted)?),
        };
        if is_stdin(&files.path) && !matches!(contents, Contents::Lines(_)) {
            return Err(Error::invalid(format!("{} cannot be read from standard input", files.format.name)));
        }
        Ok(Self {
            table: table.clone(),
            inputs: Inputs::at(&files.path),
            path: files.path,
            monitor_interval: files.monitor_interval,
            is_changelog,
            layout: layout.into(),
            contents,
        })
    }

    /// Says which columns the files lack, and which of their own may be meant.
    fn absent_columns(&self) -> Vec<String> {
        let mut empty = self.layout.empty_columns();
        // A CSV file cannot lack a column, and a sample tells a NULL from a missing key.
        if empty.is_empty() || self.table.options["format"].eq_ignore_ascii_case("csv") {
            return Vec::new();
        }
        let mut table = self.table.clone();
        table.options.insert("scan.sample-size".to_owned(), "1MiB".to_owned());
        let sample = table.infer("UTC".into(), &[]).map(|inferred| inferred.fields).unwrap_or_default();
        empty.retain(|name| !sample.iter().any(|field| field.name() == name));
        let unread = || {
            sample.iter().map(|field| field.name().as_str()).filter(|name| self.table.schema.index_of(name).is_err())
        };
        let remark = |name: &str| {
            let meant = nearest(name, unread()).map(|meant| format!("; did you mean `{meant}`?"));
            format!("no row that was read has a value for column `{name}`{}", meant.unwrap_or_default())
        };
        empty.into_iter().map(remark).collect()
    }
}

/// The files at a table's path. Unless it is followed, there must be something there.
fn find_files(path: &Path, inputs: &Inputs, follows: bool) -> Result<Listed> {
    let files = match list_matching(path)? {
        Some(files) => files,
        None if follows => Vec::new(),
        None if is_glob(path) => return Err(Error::io(format!("no file matches {}", path.display()))),
        None => return Err(Error::io(format!("{}: no such file or folder", path.display()))),
    };
    inputs.discovered(path, &files).map(|()| files)
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn discover(&self) -> Result<Vec<Split>> {
        if self.is_local() {
            return Ok(vec![stdin_split()]);
        }
        let files = find_files(&self.path, &self.inputs, self.monitor_interval.is_some())?;
        let splits = files.into_iter().map(|(path, stat)| {
            let id = path.to_str().ok_or_else(|| Error::io(format!("the name of {path:?} is not UTF-8")))?;
            Ok(Split { id: id.to_owned(), size: stat.size, version: stat.version() })
        });
        splits.collect()
    }

    fn unit(&self) -> Option<leat_core::Unit> {
        Some(leat_core::Unit::Bytes)
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.monitor_interval
    }

    fn has_fixed_splits(&self) -> bool {
        self.monitor_interval.is_none() || self.is_local()
    }

    fn is_local(&self) -> bool {
        is_stdin(&self.path)
    }

    fn remarks(&self) -> Vec<String> {
        let of_decoder = if let Contents::Lines(text) = &self.contents { text.decoder.remarks() } else { Vec::new() };
        self.absent_columns().into_iter().chain(of_decoder).collect()
    }

    fn is_changelog(&self) -> bool {
        self.is_changelog
    }

    fn open(&self, split: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>> {
        match &self.contents {
            Contents::Lines(text) => {
                let is_packed = self.is_local() || text.encoding.is_some() || Compression::of(&split.id).is_some();
                // A file that was begun as plain text, whatever its name, goes on so.
                if is_packed && position.is_none_or(stream::Position::has_version) {
                    return Streamed::open(self, split, position, text.clone());
                }
                Tracked::open(self, split, position, Lines::new(text.clone(), self.inputs.clone()))
            }
            Contents::Parquet { stored, wanted } => {
                Tracked::open(self, split, position, RowGroups::new(stored.clone(), wanted.clone()))
            }
            #[cfg(feature = "avro")]
            Contents::Avro(blocks) => Tracked::open(self, split, position, blocks.clone()),
        }
    }
}
