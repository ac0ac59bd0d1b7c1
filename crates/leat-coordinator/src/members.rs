//! Membership on one machine. A worker holds a lock on a file, and the kernel frees it when the worker dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub(crate) struct Lease {
    path: PathBuf,
    _lock: File,
}

pub(crate) fn join(folder: &Path, worker: &str) -> io::Result<Lease> {
    fs::create_dir_all(folder)?;
    // The file gets its name once it is locked, so that nobody takes it for a dead worker's.
    let (hidden, path) = (folder.join(format!(".{worker}")), folder.join(worker));
    let lock = File::create(&hidden)?;
    lock.lock()?;
    fs::rename(hidden, &path)?;
    Ok(Lease { path, _lock: lock })
}

/// The live workers. The files of dead ones are removed.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let mut live = Vec::new();
    let Some(entries) = unless_gone(fs::read_dir(folder))? else { return Ok(live) };
    for entry in entries {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        let (false, Some(file)) = (name.starts_with('.'), unless_gone(File::open(&path))?) else { continue };
        match file.try_lock_shared() {
            Ok(()) => drop(unless_gone(fs::remove_file(path))?),
            Err(TryLockError::WouldBlock) => live.push(name),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    live.sort();
    Ok(live)
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If this fails, the next listing removes the file.
        fs::remove_file(&self.path).ok();
    }
}
