//! Waits for the disk.

use std::fs::{self, File};
use std::path::Path;
use std::{panic, thread};

use leat_core::{Context, Result};
use parking_lot::Mutex;

/// A file system serves syncs that wait at the same time with one flush.
const SYNCS_AT_ONCE: usize = 16;

/// Creates a folder, and any above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(folder).context(|| format!("cannot create {}", folder.display()))?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).context(|| format!("cannot sync {}", folder.display()))
}

/// Calls `sync` for every item, on several threads if there are several items.
pub fn side_by_side<T: Send>(items: Vec<T>, sync: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let threads = items.len().min(SYNCS_AT_ONCE);
    let items = Mutex::new(items);
    let work = || std::iter::from_fn(|| items.lock().pop()).try_for_each(&sync);
    thread::scope(|scope| {
        // If a thread cannot start, the others do its share.
        let others: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let own = work();
        others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .fold(own, Result::and)
    })
}
