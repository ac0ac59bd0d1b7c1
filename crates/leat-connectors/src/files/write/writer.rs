//! Stages the files of one epoch after another.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem::take;
use std::path::{Path, PathBuf};

use leat_core::{Append, Batch, Context, EpochEnd, Error, ErrorKind, RejectKind, Result, SinkWriter, Staged};
use parking_lot::Mutex;

use super::Target;
use super::durable::{side_by_side, sync_folder};
use super::encoding::{Encoding, OutputFile, Piece};
use super::names::Names;
use super::receipt::{Receipt, Rename};
use super::spool::Spool;
use crate::files::listing::list;
use crate::files::s3::{self, Scratch};
use crate::stored::Stored;

/// The most that all of an epoch's files keep in memory.
const MAX_HELD_BYTES: usize = 64 << 20;
/// The longest path that Linux takes. A longer one must fail before it is committed.
const MAX_PATH_BYTES: usize = 4095;

pub struct FileWriter<E: Encoding> {
    target: Target,
    encoding: E,
    epoch: Mutex<Epoch<E::File>>,
}

struct Epoch<F> {
    names: Names,
    /// The file that takes the rows of each partition folder.
    open: BTreeMap<String, Part<F>>,
    /// The files that have reached their size.
    full: Vec<Part<F>>,
    held: usize,
    scratch: Scratch,
    /// Whether the files of earlier runs are still to be replaced.
    replaces: bool,
}

struct Part<F> {
    file: F,
    rename: Rename,
    bytes: u64,
}

impl<E: Encoding> FileWriter<E> {
    pub fn new(target: Target, names: Names, encoding: E) -> Self {
        let epoch = Epoch {
            names,
            open: BTreeMap::new(),
            full: Vec::new(),
            held: 0,
            scratch: Scratch::default(),
            replaces: target.overwrite,
        };
        Self { target, encoding, epoch: epoch.into() }
    }

    /// The encoded rows of each partition, with their size.
    fn pieces(&self, batch: Batch) -> Result<Vec<(String, Piece<E>, usize)>> {
        let partitions = self.target.partitioning.split(batch)?.into_iter().filter(|(_, rows)| !rows.is_empty());
        partitions
            .map(|(partition, rows)| self.encoding.encode(&rows).map(|(piece, bytes)| (partition, piece, bytes)))
            .collect()
    }

    /// Says where the first row that cannot be written came from.
    fn first_bad_row(&self, batch: &Batch) -> Result<Option<Error>> {
        let bad = (0..batch.len()).find_map(|row| Some((row, self.pieces(batch.slice(row, 1)).err()?)));
        bad.map(|(row, error)| batch.reject(row, RejectKind::Uncomputable, error.to_string()).map(Error::data))
            .transpose()
    }

    fn append(&self, partition: String, piece: Piece<E>, bytes: usize) -> Result<()> {
        let epoch = &mut *self.epoch.lock();
        let mut entry = match epoch.open.entry(partition) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                let part = self.create(entry.key(), &mut epoch.names, &epoch.scratch, &piece)?;
                epoch.held += part.file.held();
                entry.insert_entry(part)
            }
        };
        let part = entry.get_mut();
        epoch.held -= part.file.held();
        part.file.append(piece)?;
        part.bytes += bytes as u64;
        if self.target.max_file_bytes.is_some_and(|max| part.bytes >= max.get()) {
            part.file.spill()?;
            epoch.full.push(entry.remove());
        } else {
            epoch.held += part.file.held();
        }
        if epoch.held > MAX_HELD_BYTES {
            epoch.open.values_mut().try_for_each(|part| part.file.spill())?;
            epoch.held = epoch.open.values().map(|part| part.file.held()).sum();
        }
        Ok(())
    }

    fn create(&self, partition: &str, names: &mut Names, scratch: &Scratch, first: &Piece<E>) -> Result<Part<E::File>> {
        let (staged, published) = names.next();
        let folder = &self.target.folder;
        let rename = Rename { staged: folder.join(staged), published: folder.join(partition).join(published) };
        let keys = [&rename.staged, &rename.published].map(|path| s3::url(path).map(|url| url.key.len()));
        let (len, max) = match keys.into_iter().flatten().max() {
            Some(len) => (len, s3::MAX_KEY_BYTES),
            None => (rename.published.as_os_str().len(), MAX_PATH_BYTES),
        };
        if len > max {
            return Err(Error::data(format!("the path of a partition is over {max} bytes long")));
        }
        Ok(Part { file: self.encoding.create(Spool::new(rename.staged.clone(), scratch), first)?, rename, bytes: 0 })
    }
}

impl<E: Encoding> SinkWriter for FileWriter<E> {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let pieces = match self.pieces(batch.clone()) {
            Err(error) if error.kind() == ErrorKind::Data => return Err(self.first_bad_row(&batch)?.unwrap_or(error)),
            pieces => pieces?,
        };
        Ok(Box::new(move || {
            pieces
                .into_iter()
                .try_for_each(|(partition, piece, bytes)| self.append(partition, piece, bytes))
                .context(|| cannot_write(&self.target.folder))
        }))
    }

    fn cut(&self, end: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        let mut epoch = self.epoch.lock();
        let mut parts = take(&mut epoch.full);
        parts.extend(take(&mut epoch.open).into_values());
        (epoch.held, epoch.scratch) = (0, Scratch::default());
        if parts.is_empty() && !(epoch.replaces && end == EpochEnd::Finishes) {
            return Ok(None);
        }
        let replacing = take(&mut epoch.replaces).then(|| epoch.names.clone());
        Ok(Some(Box::new(StagedFiles { folder: self.target.folder.clone(), parts, replacing })))
    }
}

struct StagedFiles<F> {
    folder: PathBuf,
    parts: Vec<Part<F>>,
    /// The names of this run, if the files of earlier ones go when these appear.
    replacing: Option<Names>,
}

impl<F: OutputFile> Staged for StagedFiles<F> {
    fn store(self: Box<Self>) -> Result<Vec<u8>> {
        let (files, renames): (Vec<F>, _) = self.parts.into_iter().map(|part| (part.file, part.rename)).unzip();
        let mut receipt = Receipt { folder: self.folder, renames, replaced: Vec::new() };
        side_by_side(files, |file| file.finish()?.sync()).context(|| cannot_write(&receipt.folder))?;
        if s3::url(&receipt.folder).is_none() {
            sync_folder(&receipt.folder)?;
        }
        // They are named one by one, so that publishing this late can never remove a newer run's files.
        if let Some(names) = self.replacing {
            let present = list(&receipt.folder)?.into_iter().flatten().map(|(path, _)| path);
            receipt.replaced =
                present.filter(|path| path.to_str().is_some() && names.is_from_earlier_run(path)).collect();
        }
        Ok(receipt.to_bytes())
    }
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write to {}", folder.display())
}
