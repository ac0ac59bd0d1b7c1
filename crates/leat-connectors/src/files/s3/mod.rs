//! What `s3://` paths need that local ones do not. An object's path is its URL, so all else treats both alike.

mod blocks;
mod read;
mod scratch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use leat_core::Result;
use leat_objects::{Object, S3Url, Store};
use parking_lot::Mutex;

pub use read::{ObjectReader, Objects};
pub use scratch::{Scratch, ScratchFile};

use super::input::Stat;
use super::listing::Listed;

/// The longest key that S3 takes, and a safe way below the largest object that it copies.
pub const MAX_KEY_BYTES: usize = 1024;
pub const MAX_OBJECT_BYTES: u64 = 4 << 30;

/// Tables share a bucket's connections, and so do receipts, which are published without their table.
static BUCKETS: Mutex<BTreeMap<String, Store>> = Mutex::new(BTreeMap::new());

/// `None` for a local path.
pub fn url(path: &Path) -> Option<S3Url<'_>> {
    S3Url::parse(path.to_str()?).ok()?
}

pub fn bucket(url: S3Url<'_>) -> Result<Store> {
    let mut buckets = BUCKETS.lock();
    if let Some(store) = buckets.get(url.bucket) {
        return Ok(store.clone());
    }
    let store = Store::s3(&format!("s3://{}", url.bucket))?;
    Ok(buckets.entry(url.bucket.to_owned()).or_insert(store).clone())
}

/// The key of a path that is known to be in a bucket.
pub fn key(path: &Path) -> &str {
    url(path).expect("the paths under an S3 URL are S3 URLs").key
}

pub fn exists(url: S3Url<'_>) -> Result<bool> {
    Ok(!list(url)?.is_empty())
}

/// The objects under a folder, hidden or not, or else the object of that very name.
pub fn list(url: S3Url<'_>) -> Result<Listed> {
    let store = bucket(url)?;
    let mut objects = store.list(url.key)?;
    if objects.is_empty() && !url.key.is_empty() {
        objects.extend(store.find(url.key)?);
    }
    let listed = |Object { name, size, modified, tag }| {
        let modified_nanos = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        (PathBuf::from(store.describe(&name)), Stat { size, modified_nanos, tag: tag.map(Into::into) })
    };
    Ok(objects.into_iter().map(listed).collect())
}
