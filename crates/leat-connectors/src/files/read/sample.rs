//! The first records of a table's files, for inferring its columns.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use leat_core::arrow::datatypes::Fields;
use leat_core::{Context, Error, Records, Result};

use super::find_files;
use super::parquet::stored_fields;
use super::stream::{Blocks, STDIN_NAME, Unpacked, is_stdin};
use super::text::{CHUNK_BYTES, Text, check_is_text};
use crate::files::input::{Inputs, Stat};
use crate::files::listing::Listed;
use crate::format::{Decoder, Rows, without_byte_order_mark};

/// Only so many Parquet files are asked for their columns.
const MAX_FOOTERS: usize = 100;

pub struct Sampler {
    inputs: Inputs,
    /// Those that are not empty. There is none for standard input.
    files: Vec<(Arc<str>, Stat)>,
    follows: bool,
    pub encoding: Option<&'static Encoding>,
    /// How much text is enough.
    max_bytes: u64,
}

/// The start of the first file.
pub struct Head {
    pub text: String,
    pub is_all: bool,
}

impl Sampler {
    pub fn new(path: &Path, follows: bool, max_bytes: u64) -> Result<Self> {
        let inputs = Inputs::at(path);
        let listed: Listed = if is_stdin(path) { Vec::new() } else { find_files(path, &inputs, false)? };
        let named = |(path, stat): (PathBuf, Stat)| (path.to_string_lossy().into(), stat);
        let files: Vec<_> = listed.into_iter().filter(|(_, stat)| stat.size > 0).map(named).collect();
        if files.is_empty() && !is_stdin(path) {
            return Err(Error::data(format!("{} is empty, so it has no columns to infer", path.display())));
        }
        Ok(Self { inputs, files, follows, encoding: None, max_bytes })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.iter().map(|(path, _)| &**path)
    }

    /// The first file, for messages.
    pub fn name(&self) -> &str {
        self.paths().next().unwrap_or(STDIN_NAME)
    }

    fn open(&self, index: usize) -> Result<Unpacked> {
        match self.files.get(index) {
            Some((path, stat)) => Unpacked::file(&self.inputs, path, stat, self.follows, self.encoding),
            None => Unpacked::start_of_stdin(self.max_bytes, self.encoding),
        }
    }

    /// The first bytes of the first file, and whether it has no more.
    pub fn first_bytes(&self) -> Result<(Vec<u8>, bool)> {
        let (mut unpacked, mut bytes) = (self.open(0).context(|| self.name())?, Vec::new());
        unpacked.fill(&mut bytes, CHUNK_BYTES).context(|| self.name())?;
        Ok((bytes, unpacked.has_ended()))
    }

    pub fn head(&self, format: &str) -> Result<Head> {
        let (bytes, is_all) = self.first_bytes()?;
        check_is_text(&bytes, format).context(|| self.name())?;
        let text = String::from_utf8_lossy(without_byte_order_mark(&bytes));
        Ok(Head { text: text.into_owned(), is_all })
    }

    /// Gives `take` the rows of one block after another. Unless `keeps_bad_rows`, a bad one is an error.
    pub fn rows(
        &self,
        decoder: Arc<dyn Decoder>,
        format: &'static str,
        keeps_bad_rows: bool,
        mut take: impl FnMut(&Rows, &dyn Records) -> Result<()>,
    ) -> Result<()> {
        let (text, mut left) = (Text { decoder, format, encoding: self.encoding, max_records: None }, self.max_bytes);
        for (index, path) in self.paths().chain(self.files.is_empty().then_some(STDIN_NAME)).enumerate() {
            let mut blocks = Blocks::new(path.into(), self.open(index).context(|| path)?, text.clone());
            while let Some(block) = blocks.next().context(|| path)? {
                let is_last = block.is_last;
                left = left.saturating_sub(block.bytes.len() as u64);
                let (rows, rejects, records) = block.rows().context(|| path)?;
                if let Some(reject) = rejects.first().filter(|_| !keeps_bad_rows) {
                    return Err(Error::data(reject));
                }
                take(&rows, &records).context(|| path)?;
                if left == 0 {
                    return Ok(());
                } else if is_last {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The columns of each of the first files, which are Parquet.
    pub fn parquet_fields(&self) -> Result<Vec<Fields>> {
        self.paths().take(MAX_FOOTERS).map(|path| stored_fields(&self.inputs, path).context(|| path)).collect()
    }
}
