//! Writes files. One is never seen before it is complete.

use std::io::Read;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use leat_core::Result;
use object_store::path::Path;
use object_store::{Error as Failure, MultipartUpload, ObjectStoreExt, PutMode, PutPayload};
use tokio::sync::Semaphore;

use crate::Store;
use crate::failure::passing;

const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
/// The bytes that all uploads of the process may hold in memory.
static ROOM: Semaphore = Semaphore::const_new(64 << 20);

impl Store {
    /// Writes a file unless it exists, which may be the work of an earlier try of this very call.
    pub fn create(&self, file: &str, pieces: Vec<Bytes>) -> Result<()> {
        let contents: &PutPayload = &pieces.into_iter().collect();
        self.request("write", file, async |path| {
            let attempt = || async move {
                let put = self.objects.put_opts(path, contents.clone(), PutMode::Create.into());
                match self.patience.timed(contents.content_length() as u64, put).await {
                    // S3 says the same of a conflict with a write that may yet fail.
                    Err(Failure::AlreadyExists { .. }) => {
                        self.head(path).await?.map(drop).ok_or_else(|| passing("another write is under way".into()))
                    }
                    result => result.map(drop),
                }
            };
            self.patience.repeat(attempt).await
        })
    }

    /// Writes or replaces a file of `size` bytes. `open` reads them from the start, once for each try.
    pub fn upload<R: Read>(&self, file: &str, size: u64, open: impl Fn() -> R) -> Result<()> {
        self.request("write", file, async |path| self.patience.repeat(|| self.send(path, size, open())).await)
    }

    async fn send(&self, path: &Path, size: u64, mut contents: impl Read) -> Result<(), Failure> {
        let _room = ROOM.acquire_many(size.min(PART_BYTES * PARTS_AT_ONCE as u64) as u32).await;
        if size <= PART_BYTES {
            return self.patience.timed(size, self.objects.put(path, part(&mut contents, size)?)).await.map(drop);
        }
        let mut upload = self.patience.timed(0, self.objects.put_multipart(path)).await?;
        let result = self.send_parts(&mut *upload, size, contents).await;
        if result.is_err() {
            // If this fails too, the parts are left to the bucket's lifecycle rule.
            self.patience.timed(0, upload.abort()).await.ok();
        }
        result
    }

    async fn send_parts(
        &self,
        upload: &mut dyn MultipartUpload,
        size: u64,
        mut contents: impl Read,
    ) -> Result<(), Failure> {
        let parts = stream::iter((0..size).step_by(PART_BYTES as usize)).map(|start| {
            let sending = part(&mut contents, PART_BYTES.min(size - start)).map(|part| upload.put_part(part));
            async { self.patience.timed(PART_BYTES * PARTS_AT_ONCE as u64, sending?).await }
        });
        parts.buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await?;
        self.patience.timed(PART_BYTES, upload.complete()).await.map(drop)
    }
}

fn part(contents: &mut impl Read, len: u64) -> Result<PutPayload, Failure> {
    let mut bytes = vec![0; len as usize];
    contents.read_exact(&mut bytes).map_err(|error| Failure::NotSupported { source: error.into() })?;
    Ok(bytes.into())
}
