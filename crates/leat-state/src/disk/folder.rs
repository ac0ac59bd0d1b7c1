//! A folder that one worker has to itself.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use leat_core::{Context, Result};
use xxhash_rust::xxh3::Xxh3;

use super::FileId;

const IDENTITY: &str = "worker";

/// A worker's disposable copy of state. Nothing in it is trusted until its checksum has been checked.
pub struct Folder {
    path: PathBuf,
    /// Held from when the folder is made.
    lock: OnceLock<File>,
    /// Whether it outlives the worker, so that the next starts warm.
    kept: bool,
}

impl Folder {
    /// The first folder `root/ID-N` that no live worker has.
    pub fn claim(root: &Path, id: &str) -> Result<Self> {
        let try_claim = |path: &Path| {
            fs::create_dir_all(path)?;
            let lock = File::open(path)?;
            match lock.try_lock() {
                Ok(()) => Ok(Some(lock)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        let mut number = 0;
        loop {
            let path = root.join(format!("{id}-{number}"));
            if let Some(lock) =
                try_claim(&path).context(|| format!("cannot use the local folder {}", path.display()))?
            {
                return Ok(Self { path, lock: lock.into(), kept: true });
            }
            number += 1;
        }
    }

    /// A folder that is made if it is needed, for its owner's eyes only, and removed afterwards.
    pub fn scratch(path: PathBuf) -> Self {
        Self { path, lock: OnceLock::new(), kept: false }
    }

    /// The id of the workers that use it. If it has none, it gets `new`.
    pub fn identity(&self, new: String) -> Result<String> {
        let path = self.path.join(IDENTITY);
        let found = fs::read_to_string(&path)
            .ok()
            .filter(|id| id.len() == new.len() && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        found.map_or_else(
            || fs::write(&path, &new).map(|()| new).context(|| format!("cannot write {}", path.display())),
            Ok,
        )
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes sure that it exists.
    pub(super) fn make(&self) -> io::Result<()> {
        use std::os::unix::fs::DirBuilderExt;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let folder = File::open(&self.path)?;
        self.lock.get_or_init(|| folder);
        Ok(())
    }

    /// Removes all files of state but those that `keep` wants.
    pub fn sweep(&self, keep: impl Fn(&str) -> bool) -> Result<()> {
        let sweep = || {
            self.make()?;
            for entry in fs::read_dir(&self.path)? {
                let entry = entry?;
                if let Some(name) = entry.file_name().to_str().filter(|&name| name != IDENTITY && !keep(name)) {
                    self.remove(name);
                }
            }
            io::Result::Ok(())
        };
        sweep().context(|| self.path.display())
    }

    /// Removes a file that is of no more use. If that fails, the next sweep does it.
    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path.join(name)).ok();
    }

    /// Removes everything, its identity too.
    pub fn clear(&self) -> Result<()> {
        self.remove(IDENTITY);
        self.sweep(|_| false)
    }

    /// Whether it has a file of this name, damaged or not.
    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Whether it has this very file.
    pub(crate) fn verify(&self, id: &FileId) -> bool {
        let read = || {
            let (mut file, mut summer, mut buffer) =
                (File::open(self.path.join(&id.name))?, Summer::default(), vec![0; 256 << 10]);
            while let len @ 1.. = file.read(&mut buffer)? {
                summer.add(&buffer[..len]);
            }
            io::Result::Ok(summer.id(&id.name))
        };
        read().is_ok_and(|found| found == *id)
    }

    /// Writes a file from the pieces that `fill` gives, and returns what it turned out to be.
    pub(crate) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<FileId> {
        let (path, mut summer) = (self.path.join(name), Summer::default());
        let place = || format!("cannot write {}", path.display());
        let mut file = self.make().and_then(|()| File::create(&path)).context(place)?;
        fill(&mut |piece| {
            summer.add(piece);
            file.write_all(piece).context(place)
        })?;
        Ok(summer.id(name))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A kept folder goes only if it is empty. What cannot be removed does no harm.
        match (self.kept, self.lock.get()) {
            (true, _) => fs::remove_dir(&self.path).ok(),
            (false, Some(_)) => fs::remove_dir_all(&self.path).ok(),
            (false, None) => None,
        };
    }
}

#[derive(Default)]
struct Summer {
    hasher: Xxh3,
    size: u64,
}

impl Summer {
    fn add(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    fn id(&self, name: &str) -> FileId {
        super::file_id(name.to_owned(), self.size, self.hasher.digest128())
    }
}
