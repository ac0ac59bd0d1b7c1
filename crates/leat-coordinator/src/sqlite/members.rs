//! Membership on one machine. A worker holds a lock on a file, and the kernel frees it when the worker dies. A frozen
//! worker keeps its locks, so the lock covers a byte for each millisecond until its lease ends, and a thread keeps
//! extending it. The file stays empty, and nothing is written.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leat_core::time;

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
    let renew = move || byte_lock(&lock, libc::F_OFD_SETLK, 0, time::now() + timeout.as_millis() as i64);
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
        let is_held =
            |at| byte_lock(&file, libc::F_OFD_GETLK, at, 1).map(|lock| libc::c_int::from(lock.l_type) != libc::F_UNLCK);
        if is_held(time::now())? {
            live.push(name);
        } else if !is_held(0)? {
            unless_gone(fs::remove_file(path))?;
        }
    }
    Ok(names::workers(&live))
}

/// Takes, or looks for, a lock on some bytes that belongs to this opening of the file.
#[allow(unsafe_code)]
fn byte_lock(file: &File, command: libc::c_int, start: i64, len: i64) -> io::Result<libc::flock> {
    // SAFETY: all of `flock` is numbers, for which zero is valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, start, len);
    // SAFETY: the file is open, and these commands take a pointer to a `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0 {
        Ok(lock)
    } else {
        Err(io::Error::last_os_error())
    }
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
