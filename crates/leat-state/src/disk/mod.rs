//! The log-structured merge tree under the tables, on the worker's own disk.
//!
//! The files, their filters and the block cache are `lsm-tree`'s. Which files make up a task is
//! ours to record, so that a snapshot is a list of immutable files with names that are never reused.

mod file;
mod folder;
mod frozen;
mod layers;
mod merge;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use lsm_tree::{Cache, DescriptorTable};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use folder::Folder;
pub use layers::Layers;
pub use leat_protocol::FileId;

use crate::Memory;

const OPEN_FILES: usize = 256;

/// What a worker's tasks share of the disk.
pub struct Disk {
    folder: Arc<Folder>,
    /// Starts the name of each file that this worker makes.
    writer: String,
    memory: Arc<Memory>,
    cache: Arc<Cache>,
    descriptors: Arc<DescriptorTable>,
    /// Numbers the files made or opened.
    numbers: AtomicU64,
    /// The memory of the filters that are kept in it.
    pinned: AtomicUsize,
    damaged: Mutex<BTreeSet<String>>,
}

/// The files that hold one task's records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    /// Newest first. The files of a run are in the order of their keys.
    runs: Vec<Vec<FileId>>,
    /// For each table, how its greatest key begins.
    ceilings: Vec<Option<Vec<u8>>>,
    /// About how many records newer ones have replaced or removed.
    garbage: u64,
}

impl Disk {
    /// The disk of the worker whose log is `writer`.
    pub fn new(folder: Arc<Folder>, writer: &str, memory: Arc<Memory>) -> Arc<Self> {
        let cache = Arc::new(Cache::with_capacity_bytes(memory.share(6) as u64));
        let (descriptors, writer) = (Arc::new(DescriptorTable::new(OPEN_FILES)), writer.to_owned());
        let (numbers, pinned, damaged) = Default::default();
        Arc::new(Self { folder, writer, memory, cache, descriptors, numbers, pinned, damaged })
    }

    /// Where its files are.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The budget that it works within.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// Whether this worker made a file.
    pub fn has_made(&self, name: &str) -> bool {
        name.starts_with(&self.writer)
    }

    /// Deletes the files that have turned out to be damaged, and returns whether any has. Restoring again mends that.
    pub fn wipe_damaged(&self) -> bool {
        std::mem::take(&mut *self.damaged.lock()).into_iter().inspect(|name| self.folder.remove(name)).count() > 0
    }

    /// Notes that a file is damaged, and describes that.
    pub(crate) fn damage(&self, name: &str, cause: impl std::fmt::Display) -> leat_core::Error {
        self.damaged.lock().insert(name.to_owned());
        leat_core::Error::corrupt(format!("{}: the local copy is damaged: {cause}", self.path(name).display()))
    }

    pub(crate) fn new_name(&self) -> String {
        format!("{}-{}", self.writer, self.numbers.fetch_add(1, Relaxed))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

pub(crate) fn file_id(name: String, size: u64, checksum: u128) -> FileId {
    FileId { name, size, checksum: [(checksum >> 64) as u64, checksum as u64] }
}

impl Runs {
    /// All the files.
    pub fn files(&self) -> impl Iterator<Item = &FileId> {
        self.runs.iter().flatten()
    }

    /// Their size together.
    pub fn size(&self) -> u64 {
        self.files().map(|file| file.size).sum()
    }
}
