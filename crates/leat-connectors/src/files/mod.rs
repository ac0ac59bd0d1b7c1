//! The `filesystem` connector.

mod infer;
mod input;
mod listing;
mod overlap;
mod partition;
mod read;
mod s3;
mod write;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use encoding_rs::Encoding;
use leat_core::text::quoted;
use leat_core::{Error, Result};
use leat_objects::S3Url;

pub use infer::infer_format;
pub use read::Metadata;
pub use write::publish;

use crate::format::{Format, Syntax};
use crate::options::{Checked, Options};
use crate::{Column, OptionError, Reading, Table, Writing};
use partition::Partitioning;

pub const KIND: &str = "filesystem";

/// How much text the columns of a table are inferred from, unless it says otherwise.
const SAMPLE_BYTES: u64 = 16 << 20;

/// The options of a `filesystem` table.
pub struct Files {
    path: PathBuf,
    format: Format,
    /// Absent for UTF-8.
    encoding: Option<&'static Encoding>,
    sample_bytes: u64,
    partitioning: Partitioning,
    monitor_interval: Option<Duration>,
    idle_timeout: Option<Duration>,
    max_file_bytes: Option<NonZeroU64>,
}

impl Files {
    pub fn parse(table: &Table, options: &mut Options<'_>) -> Checked<Self> {
        let path = options.parsed("path", parse_path)?.ok_or_else(|| options.missing("path"))?;
        let format = Format::parse(options)?;
        let is_text = matches!(format.syntax, Syntax::Json(_) | Syntax::Debezium(_) | Syntax::Csv(_));
        let encoding = is_text.then(|| options.parsed(&format!("{}.encoding", format.name), parse_encoding));
        let files = Self {
            path,
            format,
            encoding: encoding.transpose()?.flatten().filter(|&encoding| encoding != encoding_rs::UTF_8),
            sample_bytes: options.parsed("scan.sample-size", parse_sample_size)?.unwrap_or(SAMPLE_BYTES),
            partitioning: Partitioning::parse(table, options)?,
            monitor_interval: options.duration("source.monitor-interval")?,
            idle_timeout: options.duration("scan.watermark.idle-timeout")?.filter(|timeout| !timeout.is_zero()),
            max_file_bytes: options.parsed("sink.rolling-policy.file-size", parse_size)?,
        };
        if files.monitor_interval.is_some_and(|interval| interval < Duration::from_millis(1)) {
            return Err(OptionError::at("source.monitor-interval", "it must be at least 1 ms"));
        }
        check_options_without_effect(options)?;
        Ok(files)
    }

    pub fn reading(self, table: &Table, columns: &[Column]) -> Result<Reading> {
        Ok(Reading {
            keeps_bad_rows: self.format.keeps_bad_rows,
            idle_timeout: self.idle_timeout,
            identity: self.identity(table),
            source: Arc::new(read::FileSource::new(self, table, columns)?),
        })
    }

    pub fn writing(self, table: &Table, overwrite: bool) -> Result<Writing> {
        if self.encoding.is_some() {
            return Err(Error::invalid(format!(
                "'{}.encoding' is only for reading; files are written as UTF-8",
                self.format.name
            )));
        }
        if read::is_stdin(&self.path) {
            return Err(Error::invalid(
                "'-' is standard input; a query or the 'print' connector writes to standard output",
            ));
        }
        let takes_updates = self.format.is_changelog();
        Ok(Writing { sink: Arc::new(write::FileSink::new(self, table, overwrite)?), takes_updates })
    }

    /// Leaves out how strictly the files are read, which may change while a run keeps its positions.
    fn identity(&self, table: &Table) -> String {
        let mut identity = format!("{} files at {}", self.format.name, self.path.display());
        for (key, value) in &table.options {
            let name = key.strip_prefix(self.format.name).and_then(|name| name.strip_prefix('.'));
            if let Some(name) = name.filter(|name| !crate::format::STRICTNESS.contains(name)) {
                identity += &format!(", {name} {}", quoted(value));
            }
        }
        identity
    }
}

fn check_options_without_effect(options: &mut Options<'_>) -> Checked<()> {
    // Every commit closes its files, so none stays open for long.
    for limit in ["rollover-interval", "check-interval", "inactivity-interval"] {
        options.duration(&format!("sink.rolling-policy.{limit}"))?;
    }
    options.allow("sink.shuffle-by-partition.enable", &["true", "false"])?;
    options.allow("source.report-statistics", &["ALL", "NONE"])?;
    options.allow("scan.watermark.emit.strategy", &["on-event", "on-periodic"])?;
    options.refuse("source.path.regex-pattern", "put a glob in 'path'")?;
    options.refuse("scan.watermark.alignment.", "files that run far ahead are always paused")?;
    for prefix in ["sink.partition-commit.", "partition.time-extractor."] {
        options.refuse(prefix, "files appear at each commit, and partitions are not marked as complete")?;
    }
    const NO_COMPACTION: &str = "a longer commit interval gives larger files";
    if options.flag("auto-compaction")? {
        options.refuse("auto-compaction", NO_COMPACTION)?;
    }
    options.refuse("compaction.", NO_COMPACTION)
}

fn parse_path(text: &str) -> Result<PathBuf, String> {
    if let Some(S3Url { bucket, key }) = S3Url::parse(text).map_err(|error| error.to_string())? {
        return Ok(format!("s3://{bucket}/{key}").trim_end_matches('/').into());
    }
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let path = match text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        Some(("file", path)) if path.starts_with('/') => path,
        Some(("file", _)) => return Err("a file URL has an absolute path, as in 'file:///data/orders'".to_owned()),
        Some((scheme, _)) => return Err(format!("'{scheme}://' is not supported; give a local path or an s3:// URL")),
        None => text.strip_prefix("file:").filter(|path| path.starts_with('/')).unwrap_or(text),
    };
    if path.is_empty() {
        return Err("it is empty".to_owned());
    }
    Ok(PathBuf::from(path).components().collect())
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, String> {
    let unknown = || format!("{} is not an encoding such as 'windows-1252', 'utf-16le' or 'shift_jis'", quoted(label));
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
}

fn parse_sample_size(text: &str) -> Result<u64, String> {
    if text.eq_ignore_ascii_case("all") { Ok(u64::MAX) } else { parse_size(text).map(NonZeroU64::get) }
}

fn parse_size(text: &str) -> Result<NonZeroU64, String> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|size| NonZeroU64::new(size.as_u64()));
    bytes.ok_or_else(|| format!("{} is not a size such as '128MB'", quoted(text)))
}
