//! Membership on one machine. A worker holds a lock on a file, and the kernel frees it when the worker dies. A frozen
//! worker keeps its locks, so the file's time says when the lease ends, and a thread keeps moving it on.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::bell::Bell;
use super::ticker::Ticker;
use crate::{RENEWALS_PER_TIMEOUT, names};

pub(super) struct Lease {
    path: PathBuf,
    bell: Bell,
    _renewal: Ticker,
}

pub(super) fn join(folder: &Path, worker: &str, timeout: Duration, bell: Bell) -> io::Result<Lease> {
    fs::create_dir_all(folder)?;
    // The file gets its name once it is locked, so that nobody takes it for a dead worker's.
    let name = names::membership(worker);
    let (hidden, path) = (folder.join(format!(".{name}")), folder.join(name));
    let lock = File::create(&hidden)?;
    lock.lock()?;
    let renew = move || lock.set_modified(SystemTime::now() + timeout);
    renew()?;
    let renewal = Ticker::start("leat-lease", timeout / RENEWALS_PER_TIMEOUT, move || drop(renew()))?;
    fs::rename(hidden, &path)?;
    bell.ring();
    Ok(Lease { path, bell, _renewal: renewal })
}

/// The live workers. The files of dead ones are removed.
pub(super) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let mut live = Vec::new();
    let Some(entries) = unless_gone(fs::read_dir(folder))? else { return Ok(live) };
    for entry in entries {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        let (false, Some(file)) = (name.starts_with('.'), unless_gone(File::open(&path))?) else { continue };
        match file.try_lock_shared() {
            Ok(()) => drop(unless_gone(fs::remove_file(path))?),
            Err(TryLockError::WouldBlock) if file.metadata()?.modified()? > SystemTime::now() => live.push(name),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(names::workers(&live))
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
        self.bell.ring();
    }
}
