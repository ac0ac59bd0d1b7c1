//! Files as a source. Each file is one split.

#[cfg(feature = "avro")]
mod avro;
mod layout;
mod lines;
mod numbering;
mod parquet;
mod tracked;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leat_core::arrow::datatypes::{Fields, SchemaRef};
use leat_core::{Error, Result, Source, Split, SplitReader};

pub use layout::Metadata;

use super::Files;
use super::input::Inputs;
use super::listing::{is_glob, list_matching};
use crate::format::{Decoder, Syntax};
use crate::{Column, Table};
use layout::Layout;
use lines::Lines;
use parquet::RowGroups;
use tracked::Tracked;

pub struct FileSource {
    path: PathBuf,
    monitor_interval: Option<Duration>,
    is_changelog: bool,
    layout: Arc<Layout>,
    inputs: Inputs,
    contents: Contents,
}

enum Contents {
    Lines(Arc<dyn Decoder>),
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
        let contents = match files.format.syntax {
            Syntax::Json(json) => Contents::Lines(json.decoder(wanted)),
            Syntax::Debezium(debezium) => Contents::Lines(debezium.decoder(wanted)),
            Syntax::Csv(csv) => Contents::Lines(csv.decoder(&stored, wanted)?),
            Syntax::Raw(raw) => Contents::Lines(raw.decoder(&stored, wanted)?),
            Syntax::Parquet(_) => Contents::Parquet { stored, wanted },
            #[cfg(feature = "avro")]
            Syntax::Avro(avro) => Contents::Avro(avro::Blocks::new(avro, stored, wanted)?),
        };
        Ok(Self {
            inputs: Inputs::at(&files.path),
            path: files.path,
            monitor_interval: files.monitor_interval,
            is_changelog,
            layout: layout.into(),
            contents,
        })
    }
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn discover(&self) -> Result<Vec<Split>> {
        let files = match list_matching(&self.path)? {
            Some(files) => files,
            None if self.monitor_interval.is_some() => Vec::new(),
            None if is_glob(&self.path) => return Err(Error::io(format!("no file matches {}", self.path.display()))),
            None => return Err(Error::io(format!("{}: no such file or folder", self.path.display()))),
        };
        self.inputs.discovered(&self.path, &files)?;
        let splits = files.into_iter().map(|(path, stat)| {
            let id = path.to_str().ok_or_else(|| Error::io(format!("the name of {path:?} is not UTF-8")))?;
            Ok(Split { id: id.to_owned(), size: stat.size, version: stat.version() })
        });
        splits.collect()
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.monitor_interval
    }

    fn is_changelog(&self) -> bool {
        self.is_changelog
    }

    fn open(&self, split: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>> {
        match &self.contents {
            Contents::Lines(decoder) => {
                Tracked::open(self, split, position, Lines::new(decoder.clone(), self.inputs.clone()))
            }
            Contents::Parquet { stored, wanted } => {
                Tracked::open(self, split, position, RowGroups::new(stored.clone(), wanted.clone()))
            }
            #[cfg(feature = "avro")]
            Contents::Avro(blocks) => Tracked::open(self, split, position, blocks.clone()),
        }
    }
}
