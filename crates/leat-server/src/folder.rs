//! A server's data folder: its identity, and its jobs' staging folders.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use leat_core::{Context, Error, Result, create_whole};

use crate::job::{is_id, new_id};

pub struct DataFolder {
    pub path: PathBuf,
    /// The id of the server, and of its local executor.
    pub id: String,
    _lock: File,
}

impl DataFolder {
    /// Creates the folder if need be, and keeps other servers out of it.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).context(|| path.display())?;
        create_private(&path.join("staging"))?;
        let lock = File::create(path.join("lock")).context(|| path.display())?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { id: identity(&path.join("id"))?, path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                Err(Error::invalid(format!("another server uses {}; give each its own --data-dir", path.display())))
            }
            Err(TryLockError::Error(cause)) => Err(cause).context(|| path.display()),
        }
    }

    /// It has a folder for each job that has run here, named by the job's id.
    pub fn staging(&self) -> PathBuf {
        self.path.join("staging")
    }
}

pub fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).context(|| folder.display())
}

/// The id in a file, which the first process to ask makes up.
pub fn identity(path: &Path) -> Result<String> {
    let read = || {
        if !path.exists() {
            let folder = path.parent().unwrap_or(path);
            match create_whole(path, &new_id()) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => File::open(folder)?.sync_all()?,
            }
        }
        fs::read_to_string(path)
    };
    let id = read().context(|| path.display())?.trim().to_owned();
    if is_id(&id) { Ok(id) } else { Err(Error::corrupt(format!("{} does not hold an id", path.display()))) }
}
