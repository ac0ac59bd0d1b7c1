//! A blocking view of an object store, whose errors name the file.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use leat_core::{Context, Error, Result};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

/// Files that are written once, whole, and durably.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// How users know it.
    name: String,
}

impl Store {
    /// Any object store that can create a file only if it is new. Messages call it `name`.
    pub fn new(objects: Arc<dyn ObjectStore>, name: &str) -> Self {
        Self { objects, name: name.to_owned() }
    }

    /// The store in a folder that exists.
    pub fn folder(folder: &std::path::Path) -> Result<Self> {
        let name = folder.display().to_string();
        let files = LocalFileSystem::new_with_prefix(folder).map_err(cause).context(|| &name)?;
        Ok(Self { objects: Arc::new(files.with_fsync(true).with_automatic_cleanup(true)), name })
    }

    /// A file's full name, for messages.
    pub(super) fn describe(&self, file: &str) -> String {
        format!("{}/{file}", self.name)
    }

    /// Writes a file, unless it exists. Returns whether it did.
    pub(super) fn create(&self, file: &str, pieces: Vec<Bytes>) -> Result<bool> {
        match block_on(self.objects.put_opts(&Path::from(file), pieces.into_iter().collect(), PutMode::Create.into())) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(cause(error)).context(|| format!("cannot write {}", self.describe(file))),
        }
    }

    pub(super) fn read(&self, file: &str) -> Result<Option<Bytes>> {
        match block_on(async { self.objects.get(&Path::from(file)).await?.bytes().await }) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(cause(error)).context(|| format!("cannot read {}", self.describe(file))),
        }
    }

    /// Hands a file to `take` piece by piece. Returns whether it exists.
    pub(super) fn stream(&self, file: &str, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        let place = || format!("cannot read {}", self.describe(file));
        let mut pieces = match block_on(self.objects.get(&Path::from(file))) {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            found => found.map_err(cause).context(place)?.into_stream(),
        };
        while let Some(piece) = block_on(pieces.try_next()).map_err(cause).context(place)? {
            take(&piece)?;
        }
        Ok(true)
    }

    /// The files under a folder, in order.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self.objects.list(Some(&Path::from(folder))).map_ok(|object| object.location.to_string());
        let mut files: Vec<String> = block_on(listing.try_collect())
            .map_err(cause)
            .context(|| format!("cannot list {}", self.describe(folder)))?;
        files.sort();
        Ok(files)
    }

    pub(super) fn delete(&self, file: &str) -> Result<()> {
        match block_on(self.objects.delete(&Path::from(file))) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(cause(error)).context(|| format!("cannot delete {}", self.describe(file))),
        }
    }
}

/// The innermost cause, without the layers that repeat it.
fn cause(error: object_store::Error) -> Error {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::io(chain.last().map(ToString::to_string).unwrap_or_default())
}
