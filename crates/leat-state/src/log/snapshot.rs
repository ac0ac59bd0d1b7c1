//! Snapshots: a manifest of checksummed files, moved between a worker's disk and the state location.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leat_core::{Context, Error, Result};
use leat_protocol::TaskKind;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Location;
use super::frame::Format;
use crate::disk::{Disk, FileId, Runs, file_id};
use crate::in_parallel;

/// The version also covers the sorted files, which have format 3 of `lsm-tree`.
const FORMAT: Format = Format { kind: *b"snap", version: 1 };
const DOWNLOADS: usize = 16;
/// More would starve the commits of the tasks that are running.
const BACKGROUND_DOWNLOADS: usize = 2;
const UPLOADS: usize = 3;

/// The tasks of a worker, as of one cut.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Each task, and its files.
    pub tasks: Vec<(TaskCut, Runs)>,
}

/// One task at the end of an epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskCut {
    /// The name of its stage's state.
    pub state: String,
    /// Its place in the stage.
    pub index: usize,
    /// The watermark that it has sent on.
    pub watermark: i64,
}

/// How a restore is getting on, in bytes.
#[derive(Default)]
pub struct Transfer {
    /// The size of the files that it needs.
    pub needed: AtomicU64,
    /// What it found on the worker's own disk.
    pub reused: AtomicU64,
    /// What it has downloaded.
    pub fetched: AtomicU64,
}

impl Manifest {
    /// All the files.
    pub fn files(&self) -> impl Iterator<Item = &FileId> {
        self.tasks.iter().flat_map(|(_, runs)| runs.files())
    }

    /// The files of one task.
    pub fn runs(&self, task: &TaskKind) -> Option<&Runs> {
        self.tasks.iter().find(|(cut, _)| (&cut.state, cut.index) == (&task.state, task.index)).map(|(_, runs)| runs)
    }
}

pub(super) fn stored_name(name: &str) -> String {
    format!("snapshots/{name}")
}

impl Disk {
    /// Reads a manifest that is on the disk.
    pub fn manifest(&self, id: &FileId) -> Result<Manifest> {
        FORMAT.decode(&std::fs::read(self.path(&id.name))?)
    }
}

impl Location {
    /// Uploads the manifest and those of its files that are not here yet. Returns the manifest's
    /// own file, and the number of bytes uploaded.
    pub fn save(&self, disk: &Disk, manifest: &Manifest) -> Result<(FileId, u64)> {
        let (name, bytes) = (disk.new_name(), FORMAT.encode(manifest)?);
        let own = disk.folder().write(&name, |add| add(&bytes))?;
        let present: BTreeSet<String> = self.store.list("snapshots")?.into_iter().map(|file| file.name).collect();
        let new: Vec<_> =
            manifest.files().chain([&own]).filter(|file| !present.contains(&stored_name(&file.name))).collect();
        let uploaded = new.iter().map(|file| file.size).sum();
        in_parallel(new, UPLOADS, |file| {
            let contents = std::fs::read(disk.path(&file.name)).map_err(|error| disk.damage(&file.name, error))?;
            if file_id(file.name.clone(), contents.len() as u64, xxh3_128(&contents)) != *file {
                return Err(disk.damage(&file.name, "its checksum is wrong"));
            }
            self.store.create(&stored_name(&file.name), vec![contents.into()])
        })?;
        Ok((own, uploaded))
    }

    /// Reads a manifest from the location.
    pub fn manifest(&self, id: &FileId) -> Result<Manifest> {
        self.read(&stored_name(&id.name), |file| FORMAT.decode(&file))
    }

    /// Reads a manifest from the disk, to which it is first fetched if need be.
    pub fn fetch_manifest(&self, disk: &Disk, id: &FileId, transfer: &Transfer) -> Result<Manifest> {
        self.fetch(disk, vec![id], transfer)?;
        disk.manifest(id).context(|| self.store.describe(&stored_name(&id.name)))
    }

    /// Gets files onto the disk: keeps those there that verify, and downloads the rest side by side.
    pub fn fetch(&self, disk: &Disk, files: Vec<&FileId>, transfer: &Transfer) -> Result<()> {
        self.fetch_while(disk, files, transfer, true, &|| Ok(()))
    }

    /// Does that, unless `go_on` fails, which it is asked before each file.
    pub fn fetch_while(
        &self,
        disk: &Disk,
        mut files: Vec<&FileId>,
        transfer: &Transfer,
        is_urgent: bool,
        go_on: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        transfer.needed.fetch_add(files.iter().map(|file| file.size).sum(), Relaxed);
        files.sort_by_key(|file| std::cmp::Reverse(file.size));
        in_parallel(files, if is_urgent { DOWNLOADS } else { BACKGROUND_DOWNLOADS }, |file| {
            go_on()?;
            if disk.folder().verify(file) {
                transfer.reused.fetch_add(file.size, Relaxed);
                return Ok(());
            }
            let (name, mut exists) = (stored_name(&file.name), false);
            let found = disk.folder().write(&file.name, |add| {
                exists = self.store.stream(&name, &mut |piece| {
                    transfer.fetched.fetch_add(piece.len() as u64, Relaxed);
                    add(piece)
                })?;
                Ok(())
            })?;
            let cause = if exists { "the file is damaged: its checksum is wrong" } else { "the file is missing" };
            if found == *file { Ok(()) } else { Err(Error::corrupt(cause)).context(|| self.store.describe(&name)) }
        })
    }
}
