//! Sorted files. A record's key in them is its table's place (2 bytes, big-endian) and then its own key.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use leat_core::{Context, Error, Result};
use lsm_tree::table::Writer;
use lsm_tree::table::filter::standard_bloom;
use lsm_tree::{Checksum, InternalValue, SeqNo, Table, ValueType};
use smallvec::SmallVec;

use super::{Disk, FileId};
use crate::codec::fingerprint;

/// The files take keys of up to 64 KiB. A longer one is replaced by its fingerprint, and this bit is set in its place.
const LONGEST_KEY: usize = 60_000;
pub(super) const FINGERPRINTED: u16 = 1 << 15;

pub(super) type DiskKey = SmallVec<[u8; 64]>;

#[inline]
pub(super) fn disk_key(place: u16, key: &[u8]) -> DiskKey {
    let is_long = key.len() > LONGEST_KEY;
    let mut whole = DiskKey::from_slice(&if is_long { place | FINGERPRINTED } else { place }.to_be_bytes());
    if is_long {
        whole.extend_from_slice(&fingerprint(key))
    } else {
        whole.extend_from_slice(key)
    }
    whole
}

/// A key on disk, and its value or an empty one for a removal.
pub(super) type Item = (lsm_tree::Slice, lsm_tree::Slice);

pub(super) struct SortedFile {
    pub id: FileId,
    table: Table,
    disk: Arc<Disk>,
}

/// Files in the order of their keys, which do not overlap.
#[derive(Clone)]
pub(super) struct Run(pub Vec<Arc<SortedFile>>);

impl SortedFile {
    pub fn open(disk: &Arc<Disk>, id: FileId) -> Result<Arc<Self>> {
        let checksum = Checksum::from_raw(u128::from(id.checksum[0]) << 64 | u128::from(id.checksum[1]));
        let (number, cache, descriptors) =
            (disk.numbers.fetch_add(1, Relaxed), disk.cache.clone(), Some(disk.descriptors.clone()));
        let table = Table::recover(disk.path(&id.name), checksum, 0, number, cache, descriptors, true, false);
        let table = table.map_err(|error| disk.damage(&id.name, error))?;
        disk.pinned.fetch_add(table.pinned_filter_size(), Relaxed);
        Ok(Arc::new(Self { id, table, disk: disk.clone() }))
    }

    /// Has the file deleted once nothing reads it.
    pub fn discard(&self) {
        self.table.is_deleted.store(true, std::sync::atomic::Ordering::Release);
    }

    fn items(&self) -> impl Iterator<Item = Result<Item>> {
        let (items, failure) =
            self.table.scan().map_or_else(|error| (None, Some(Err(error))), |items| (Some(items), None));
        let items = failure.into_iter().chain(items.into_iter().flatten());
        items.map(|item| {
            item.map(|item| (item.key.user_key, item.value)).map_err(|error| self.disk.damage(&self.id.name, error))
        })
    }
}

impl Drop for SortedFile {
    fn drop(&mut self) {
        self.disk.pinned.fetch_sub(self.table.pinned_filter_size(), Relaxed);
    }
}

impl Run {
    /// Writes items that are in order.
    pub fn write(disk: &Arc<Disk>, items: impl Iterator<Item = Result<Item>>) -> Result<Self> {
        // A file is uploaded from memory, so it is kept small beside the budget.
        let file_size = disk.memory.share(3).clamp(1 << 20, 64 << 20);
        let (mut items, mut files) = (items.peekable(), Vec::new());
        while items.peek().is_some() {
            let name = disk.new_name();
            let path = disk.path(&name);
            let place = || format!("cannot write {}", path.display());
            disk.folder.make().context(place)?;
            let mut writer = Writer::new(path.clone(), 0, 0).map_err(cause).context(place)?.use_partitioned_index();
            // A whole filter is quick, and stays in memory. Past their share, filters are cached piece by piece.
            if disk.pinned.load(Relaxed) >= disk.memory.share(10) {
                writer = writer.use_partitioned_filter();
            }
            let mut size = 0;
            while size < file_size
                && let Some((key, value)) = items.next().transpose()?
            {
                size += key.len() + value.len();
                let kind = if value.is_empty() { ValueType::Tombstone } else { ValueType::Value };
                writer.write(InternalValue::from_components(key, value, 0, kind)).map_err(cause).context(place)?;
            }
            let checksum =
                writer.finish().map_err(cause).context(place)?.map_or(0, |(_, checksum)| checksum.into_u128());
            let size = std::fs::metadata(&path).context(place)?.len();
            files.push(SortedFile::open(disk, super::file_id(name, size, checksum))?);
        }
        Ok(Self(files))
    }

    pub fn key_hash(key: &[u8]) -> u64 {
        standard_bloom::Builder::get_hash(key)
    }

    /// False only if the run has nothing for the key. It reads nothing from disk.
    pub fn may_have(&self, key: &[u8], hash: u64) -> bool {
        let passes = |file: &SortedFile| {
            file.table
                .pinned_filter_block
                .as_ref()
                .is_none_or(|filter| filter.maybe_contains_hash(hash).unwrap_or(true))
        };
        self.file_for(key).is_some_and(passes)
    }

    fn file_for(&self, key: &[u8]) -> Option<&SortedFile> {
        self.0.get(self.0.partition_point(|file| &**file.table.metadata.key_range.max() < key)).map(|file| &**file)
    }

    /// The key's value, which is empty if this run removes it.
    pub fn get(&self, key: &[u8], hash: u64) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file_for(key) else { return Ok(None) };
        let found = file.table.get(key, SeqNo::MAX, hash).map_err(|error| file.disk.damage(&file.id.name, error))?;
        Ok(found.map(|item| item.value.to_vec()))
    }

    pub fn items(&self) -> impl Iterator<Item = Result<Item>> {
        self.0.iter().flat_map(|file| file.items())
    }

    pub fn size(&self) -> u64 {
        self.0.iter().map(|file| file.id.size).sum()
    }

    /// The number of its records, and how many of them are removals.
    pub fn counts(&self) -> (u64, u64) {
        let counts = self.0.iter().map(|file| (file.table.metadata.item_count, file.table.tombstone_count()));
        counts.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1))
    }
}

fn cause(error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(error) => error.into(),
        other => Error::io(other),
    }
}
