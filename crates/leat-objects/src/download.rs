//! Reads files: whole, piece by piece, or in the background.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use futures::future::{RemoteHandle, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use leat_core::{Error, Result};
use object_store::path::Path;
use object_store::{Error as Failure, GetOptions, GetRange, GetResult, GetResultPayload};

use crate::failure::{cause, if_found, passing};
use crate::patience::Failures;
use crate::{Object, Store, runtime};

/// How many files are read ahead of their turn.
const FILES_AHEAD: usize = 16;
const LOCAL_PIECE_BYTES: usize = 256 << 10;

/// Bytes that are on their way. Clones share them, and dropping the last one ends the transfer.
#[derive(Clone)]
pub struct Download(Shared<RemoteHandle<Result<Bytes>>>);

impl Download {
    fn start(work: impl Future<Output = Result<Bytes>> + Send + 'static) -> Result<Self> {
        let (task, arrival) = work.remote_handle();
        runtime::handle()?.spawn(task);
        Ok(Self(arrival.shared()))
    }

    /// Whether it is known by now that they will not arrive.
    pub fn has_failed(&self) -> bool {
        self.0.clone().now_or_never().is_some_and(|result| result.is_err())
    }

    /// Waits for them. It is for the caller to name the file in an error.
    pub fn wait(&self) -> Result<Bytes> {
        runtime::block_on(self.0.clone())
    }
}

impl Store {
    /// A whole file; `None` if it does not exist.
    pub fn read(&self, file: &str) -> Result<Option<Bytes>> {
        self.request("read", file, async |path| if_found(self.get(path, GetOptions::new()).await))
    }

    /// As much of a range as a file has; `None` if it does not exist.
    pub fn read_range(&self, file: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.request("read", file, async |path| {
            match if_found(self.get(path, GetOptions::new().with_range(Some(range.clone()))).await) {
                // A range that starts at or past the end is refused, in each store's own words.
                Err(failure) => match self.head(path).await? {
                    Some(found) if found.size <= range.start => Ok(Some(Bytes::new())),
                    _ => Err(failure),
                },
                found => found,
            }
        })
    }

    /// The first `len` bytes of each file in turn, without a round trip's wait for each.
    pub fn read_starts(&self, files: Vec<String>, len: u64) -> impl Iterator<Item = Result<Option<Bytes>>> {
        let (mut files, mut ahead) = (files.into_iter(), VecDeque::new());
        std::iter::from_fn(move || {
            ahead
                .extend(files.by_ref().take(FILES_AHEAD - ahead.len()).map(|file| (self.read_ahead(&file, len), file)));
            let (download, file) = ahead.pop_front()?;
            // Whatever kept it from being read ahead is met again, and reported, by the plain read.
            let early = download.and_then(|download| download.wait().ok());
            Some(early.map_or_else(|| self.read_range(&file, 0..len), |bytes| Ok(Some(bytes))))
        })
    }

    /// Starts reading a part of this very version of a file.
    pub fn download(&self, object: &Object, range: Range<u64>) -> Result<Download> {
        let (store, name) = (self.clone(), object.name.clone());
        let options = GetOptions::new().with_range(Some(range)).with_if_match(object.tag.clone());
        Download::start(async move {
            match if_found(async { store.get(&Path::parse(name)?, options).await }.await) {
                Ok(bytes) => bytes.ok_or_else(|| Error::io("it was removed while it was being read")),
                Err(Failure::Precondition { .. }) => Err(Error::io("it was replaced while it was being read")),
                Err(failure) => Err(cause(failure)),
            }
        })
    }

    /// Hands a file that never changes to `take`, piece by piece. Returns whether it exists.
    pub fn stream(&self, file: &str, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        self.request("read", file, async |path| {
            let (mut offset, mut failures) = (0, Failures::default());
            loop {
                let before = offset;
                match if_found(self.stream_from(path, &mut offset, take).await) {
                    Ok(taken) => return Ok(taken.transpose().map(|found| found.is_some())),
                    Err(failure) => {
                        if offset > before {
                            failures = Failures::default();
                        }
                        self.patience.pause(&mut failures, failure).await?;
                    }
                }
            }
        })?
    }

    /// The inner result is that of `take`.
    async fn stream_from(
        &self,
        path: &Path,
        offset: &mut u64,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Result<()>, Failure> {
        let options = GetOptions::new().with_range((*offset > 0).then_some(GetRange::Offset(*offset)));
        let found = self.patience.timed(0, self.objects.get_opts(path, options)).await?;
        let size = found.meta.size;
        let mut pieces = match found.payload {
            GetResultPayload::Stream(pieces) => pieces,
            GetResultPayload::File(file, _) => local_pieces(file, found.range),
        };
        while *offset < size
            && let Some(piece) = self.patience.timed(0, pieces.try_next()).await?
        {
            *offset += piece.len() as u64;
            if let Err(error) = take(&piece) {
                return Ok(Err(error));
            }
        }
        // Reading to the very end lets the connection be used again.
        self.patience.timed(0, pieces.try_next()).await.ok();
        Ok(Ok(()))
    }

    fn read_ahead(&self, file: &str, len: u64) -> Option<Download> {
        self.patience.outage?;
        let (store, path) = (self.clone(), Path::parse(file).ok()?);
        self.count("read");
        Download::start(
            async move { store.get(&path, GetOptions::new().with_range(Some(0..len))).await.map_err(cause) },
        )
        .ok()
    }

    async fn get(&self, path: &Path, options: GetOptions) -> Result<Bytes, Failure> {
        let options = &options;
        let attempt = || async move {
            let found = self.patience.timed(0, self.objects.get_opts(path, options.clone())).await?;
            self.body(found).await
        };
        self.patience.repeat(attempt).await
    }

    async fn body(&self, found: GetResult) -> Result<Bytes, Failure> {
        let GetResultPayload::Stream(mut pieces) = found.payload else { return found.bytes().await };
        let mut bytes = Vec::with_capacity((found.range.end - found.range.start) as usize);
        while let Some(piece) = self.patience.timed(0, pieces.try_next()).await? {
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    }
}

/// `object_store`'s own pieces of a local file are so small that they slow a restore.
fn local_pieces(file: File, range: Range<u64>) -> BoxStream<'static, Result<Bytes, Failure>> {
    let pieces = range.clone().step_by(LOCAL_PIECE_BYTES).map(move |start| {
        let mut piece = vec![0; LOCAL_PIECE_BYTES.min((range.end - start) as usize)];
        let read = file.read_exact_at(&mut piece, start);
        read.map(|()| piece.into()).map_err(|error| passing(error.to_string()))
    });
    Box::pin(futures::stream::iter(pieces))
}
