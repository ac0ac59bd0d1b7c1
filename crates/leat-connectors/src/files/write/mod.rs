//! Files as a sink: each commit adds a file to every partition that it has rows for.

#[cfg(feature = "avro")]
mod avro;
mod durable;
mod encoding;
mod names;
mod parquet;
mod receipt;
mod spool;
mod writer;

use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leat_core::arrow::datatypes::Fields;
use leat_core::{Context, Error, Result, Sink, SinkContext, SinkWriter};
use xxhash_rust::xxh3::Xxh3;

pub use receipt::publish;

use super::input::if_found;
use super::listing::list;
use super::partition::Partitioning;
use super::{Files, KIND, s3};
use crate::Table;
use crate::format::parquet::Parquet;
use crate::format::{Encoder, Syntax};
use encoding::Text;
use names::{Names, Published};
use parquet::RowGroups;
use writer::FileWriter;

pub struct FileSink {
    target: Target,
    contents: Contents,
}

/// Where and how files are placed.
#[derive(Clone)]
struct Target {
    /// Absolute and UTF-8, so that a receipt means the same to any process.
    folder: PathBuf,
    extension: &'static str,
    partitioning: Partitioning,
    max_file_bytes: Option<NonZeroU64>,
    overwrite: bool,
}

enum Contents {
    Lines(Arc<dyn Encoder>),
    Parquet(Parquet, Fields),
    #[cfg(feature = "avro")]
    Avro(avro::Container),
}

impl FileSink {
    pub fn new(files: Files, table: &Table, overwrite: bool) -> Result<Self> {
        let Files { path, partitioning, mut max_file_bytes, format, .. } = files;
        if path.to_string_lossy().contains(['*', '?']) {
            return Err(Error::invalid(format!("{} is a glob, and a sink needs a folder", path.display())));
        }
        let folder = if s3::url(&path).is_some() {
            max_file_bytes = max_file_bytes.into_iter().chain(NonZeroU64::new(s3::MAX_OBJECT_BYTES)).min();
            path
        } else {
            std::path::absolute(&path).context(|| path.display())?
        };
        if folder.to_str().is_none() {
            return Err(Error::invalid(format!("the name of {folder:?} is not UTF-8")));
        }
        let fields = partitioning.stored_fields(table);
        let extension = format.extension();
        let contents = match format.syntax {
            Syntax::Json(json) => Contents::Lines(json.encoder(fields)),
            Syntax::Debezium(debezium) => Contents::Lines(debezium.encoder(fields)?),
            Syntax::Csv(csv) => Contents::Lines(csv.encoder(&fields)?),
            Syntax::Raw(raw) => Contents::Lines(raw.encoder(&fields)?),
            Syntax::Parquet(parquet) => Contents::Parquet(parquet, fields),
            #[cfg(feature = "avro")]
            Syntax::Avro(avro) => Contents::Avro(avro::Container::new(avro, &fields)?),
        };
        Ok(Self { target: Target { folder, extension, partitioning, max_file_bytes, overwrite }, contents })
    }
}

impl Sink for FileSink {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn overwrites(&self) -> bool {
        self.target.overwrite
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn SinkWriter>> {
        let target = self.target.clone();
        let (folder, is_local) = (&target.folder, s3::url(&target.folder).is_none());
        if is_local && !folder.is_file() {
            durable::create_folder(folder)?;
        }
        let present = list(folder)?.unwrap_or_default();
        if present.iter().any(|(path, _)| path == folder) {
            return Err(Error::io(format!("{} is a file, and a sink needs a folder", folder.display())));
        }
        let names = Names::new(context, target.extension, &present);
        remove_staged(folder, &names).context(|| folder.display())?;
        Ok(match &self.contents {
            Contents::Lines(encoder) => Box::new(FileWriter::new(target, names, Text(encoder.clone()))),
            Contents::Parquet(parquet, fields) => {
                Box::new(FileWriter::new(target, names, RowGroups::new(*parquet, fields)))
            }
            #[cfg(feature = "avro")]
            Contents::Avro(container) => Box::new(FileWriter::new(target, names, container.clone())),
        })
    }

    fn discard(&self, context: &SinkContext) -> Result<()> {
        let Target { folder, extension, .. } = &self.target;
        remove_staged(folder, &Names::new(context, extension, &Vec::new())).context(|| folder.display())
    }

    fn publish(&self, receipt: &[u8]) -> Result<()> {
        publish(receipt, Some(&self.target.folder))
    }

    fn output_version(&self, run: &str) -> Result<String> {
        // A bucket has no empty folders.
        let files = list(&self.target.folder)?.or(s3::url(&self.target.folder).map(|_| Vec::new()));
        let Some(files) = files else { return Ok("no folder".to_owned()) };
        let mut hasher = Xxh3::new();
        for (path, stat) in files.iter().filter(|(path, _)| Published::parse(path).is_some_and(|name| name.run == run))
        {
            let path = path.strip_prefix(&self.target.folder).unwrap_or(path);
            hasher.update(format!("{}\0{}\0", path.display(), stat.version()).as_bytes());
        }
        Ok(format!("{:016x}", hasher.digest()))
    }
}

fn remove_staged(folder: &Path, names: &Names) -> Result<()> {
    if let Some(url) = s3::url(folder) {
        let (store, mut staged) = (s3::bucket(url)?, s3::list(url)?);
        staged.retain(|(path, _)| path.file_name().is_some_and(|name| names.is_staged(name)));
        return durable::side_by_side(staged, |(path, _)| store.delete(s3::key(&path)));
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if names.is_staged(&entry.file_name()) {
            if_found(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}
