//! A store, and the requests that move no file's contents.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use leat_core::{Context, Result};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error as Failure, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

use crate::failure::{cause, if_found};
use crate::patience::{OUTAGE, Patience};
use crate::runtime;

/// Files that are written whole and durably, in a folder or an object store.
///
/// Calls block, on any thread. Errors name the file and never a secret.
#[derive(Clone)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    /// How users know it.
    name: Arc<str>,
    pub(crate) patience: Patience,
    /// Its folder, if it is one.
    pub(crate) root: Option<std::path::PathBuf>,
    requests: Arc<Mutex<Requests>>,
}

/// How many requests have been made of a store and its clones. Retries are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    /// For a file, or a part of one.
    pub reads: u64,
    /// To write a file.
    pub writes: u64,
    /// For the files of a folder.
    pub lists: u64,
    /// To delete a file.
    pub deletes: u64,
}

/// One version of a file in a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its path in the store.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was written.
    pub modified: SystemTime,
    /// Differs whenever its contents do, in a store that has such tags.
    pub tag: Option<String>,
}

impl From<ObjectMeta> for Object {
    fn from(meta: ObjectMeta) -> Self {
        Self { name: meta.location.into(), size: meta.size, modified: meta.last_modified.into(), tag: meta.e_tag }
    }
}

impl Store {
    /// Any object store that can create a file only if it is new. Messages call it `name`.
    pub fn new(objects: Arc<dyn ObjectStore>, name: &str) -> Self {
        Self { objects, name: name.into(), patience: Patience::new(Some(OUTAGE)), root: None, requests: Arc::default() }
    }

    /// The store in a folder that exists.
    pub fn folder(folder: &std::path::Path) -> Result<Self> {
        let name = folder.display().to_string();
        let files = LocalFileSystem::new_with_prefix(folder).map_err(cause).context(|| &name)?;
        let objects = Arc::new(files.with_fsync(true).with_automatic_cleanup(true));
        Ok(Self { patience: Patience::new(None), root: Some(folder.to_owned()), ..Self::new(objects, &name) })
    }

    /// Sets how long an outage may last before a request fails. The default is 75 seconds.
    pub fn with_patience(mut self, outage: Duration) -> Self {
        self.patience.outage = Some(outage);
        self
    }

    /// The object store underneath.
    pub fn objects(&self) -> &Arc<dyn ObjectStore> {
        &self.objects
    }

    /// How many requests it has made.
    pub fn requests(&self) -> Requests {
        *self.requests.lock()
    }

    pub(crate) fn count(&self, verb: &str) {
        let requests = &mut *self.requests.lock();
        *match verb {
            "write" => &mut requests.writes,
            "list" => &mut requests.lists,
            "delete" => &mut requests.deletes,
            _ => &mut requests.reads,
        } += 1;
    }

    /// A file's full name, for messages.
    pub fn describe(&self, file: &str) -> String {
        format!("{}/{file}", self.name)
    }

    /// The files under a folder, in order.
    pub fn list(&self, folder: &str) -> Result<Vec<Object>> {
        self.request("list", folder, async |folder| {
            let mut files = self.patience.repeat(|| self.listing(folder)).await?;
            files.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(files)
        })
    }

    /// The file that has a name under which [`list`](Self::list) found nothing, if there is one.
    pub fn find(&self, file: &str) -> Result<Option<Object>> {
        self.request("read", file, async |path| match self.head(path).await {
            // Leave to use a folder does not cover the folder's own name.
            Err(Failure::PermissionDenied { .. }) => Ok(None),
            found => Ok(found?.map(Object::from)),
        })
    }

    /// Copies a file and deletes the original. If that is gone, somebody has done so already.
    pub fn rename(&self, file: &str, to: &str) -> Result<()> {
        self.request("write", to, async |to| {
            let from = Path::parse(file)?;
            let Some(ObjectMeta { size, .. }) = self.head(&from).await? else { return Ok(()) };
            let copied = self.patience.repeat(|| self.patience.timed(size, self.objects.copy(&from, to))).await;
            match copied {
                Err(failure) if self.head(&from).await?.is_some() => Err(failure),
                _ => Ok(()),
            }
        })?;
        self.delete(file)
    }

    /// Deletes a file, if it exists.
    pub fn delete(&self, file: &str) -> Result<()> {
        self.request("delete", file, async |path| {
            if_found(self.patience.repeat(|| self.patience.timed(0, self.objects.delete(path))).await).map(drop)
        })
    }

    /// Waits for work on a file. `verb` says what could not be done if it fails.
    pub(crate) fn request<T>(
        &self,
        verb: &str,
        file: &str,
        work: impl AsyncFnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<T> {
        self.count(verb);
        let _entered = self.patience.outage.map(|_| runtime::handle()).transpose()?.map(|handle| handle.enter());
        let result = runtime::block_on(async { work(&Path::parse(file)?).await });
        result.map_err(cause).context(|| format!("cannot {verb} {}", self.describe(file)))
    }

    pub(crate) async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>, Failure> {
        if_found(self.patience.repeat(|| self.patience.timed(0, self.objects.head(path))).await)
    }

    async fn listing(&self, folder: &Path) -> Result<Vec<Object>, Failure> {
        let (mut listing, mut files) = (self.objects.list(Some(folder)), Vec::new());
        while let Some(file) = self.patience.timed(0, listing.try_next()).await? {
            files.push(file.into());
        }
        Ok(files)
    }
}

/// Shows only the name, since an object store's own description can hold its keys.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.name).finish()
    }
}
