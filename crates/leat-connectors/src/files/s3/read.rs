//! Reads the objects of a source, each in the version that was last listed.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use leat_core::{Error, Result};
use leat_objects::{Download, Object, Store};
use parking_lot::Mutex;

use super::blocks::{BLOCK_BYTES, Block, Blocks};
use crate::files::input::{CHECKED_BYTES, Stat};
use crate::files::listing::Listed;

/// Ranges this near each other are fetched as one, and a long one in requests of this size.
const MAX_GAP_BYTES: u64 = 256 << 10;
const REQUEST_BYTES: u64 = 8 << 20;

/// Ranges of an object that are fetched apart from its blocks, in order.
type Parts = Arc<[(Range<u64>, Download)]>;

#[derive(Default)]
pub struct Objects {
    /// Asking the store about each object at each poll would take far too long.
    listing: Mutex<Option<Arc<Listing>>>,
    blocks: Mutex<Blocks>,
    /// The parts that the last chunk left for the next.
    handed_on: Mutex<Option<(Arc<Object>, Parts)>>,
}

struct Listing {
    store: Store,
    /// In the order of reading.
    entries: Vec<Entry>,
    places: HashMap<PathBuf, usize>,
}

struct Entry {
    object: Arc<Object>,
    stat: Stat,
    /// Every position's checksum covers these bytes, and they are not worth a block.
    beginning: OnceLock<Bytes>,
}

#[derive(Clone)]
pub struct ObjectReader {
    objects: Arc<Objects>,
    listing: Arc<Listing>,
    place: usize,
    parts: Parts,
}

impl Objects {
    pub fn set_listing(&self, store: Store, files: &Listed) {
        let entries = files.iter().map(|(path, stat)| {
            let (name, tag) = (super::key(path).to_owned(), stat.tag.as_deref().map(Into::into));
            let object = Arc::new(Object { name, size: stat.size, modified: UNIX_EPOCH, tag });
            Entry { object, stat: stat.clone(), beginning: OnceLock::new() }
        });
        let places = files.iter().map(|(path, _)| path.clone()).zip(0..).collect();
        *self.listing.lock() = Some(Arc::new(Listing { store, entries: entries.collect(), places }));
    }

    /// `None` if the last listing did not have it.
    pub fn open(self: &Arc<Self>, path: &Path) -> Option<(ObjectReader, Stat)> {
        let listing = self.listing.lock().clone()?;
        let place = *listing.places.get(path)?;
        let stat = listing.entries[place].stat.clone();
        Some((ObjectReader { objects: self.clone(), listing, place, parts: Parts::default() }, stat))
    }
}

impl ObjectReader {
    /// Adds the bytes of a range that is within the object.
    pub fn read(&self, mut range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        while !range.is_empty() {
            let (start, piece) = self.piece(&range)?;
            let end = range.end.min(start + piece.len() as u64);
            if end <= range.start {
                return Err(Error::io("the store sent less of it than was asked for"));
            }
            out.extend_from_slice(&piece[(range.start - start) as usize..(end - start) as usize]);
            range.start = end;
        }
        Ok(())
    }

    /// Starts fetching these ranges and nothing else. If `hands_on`, the next chunk needs the same.
    pub fn with_ranges(&self, ranges: Vec<Range<u64>>, hands_on: bool) -> Result<Self> {
        let object = &self.entry().object;
        if object.size <= BLOCK_BYTES {
            return Ok(self.clone());
        }
        let (requests, mut handed_on) = (requests(ranges, object.size), self.objects.handed_on.lock());
        let is_usable = |parts: &Parts| {
            parts.iter().map(|(range, _)| range).eq(&requests) && !parts.iter().any(|(_, part)| part.has_failed())
        };
        let parts = match handed_on.take() {
            Some((of, parts)) if of == *object && is_usable(&parts) => parts,
            _ => {
                let fetch = |range: Range<u64>| Ok((range.clone(), self.listing.store.download(object, range)?));
                requests.into_iter().map(fetch).collect::<Result<_>>()?
            }
        };
        *handed_on = hands_on.then(|| (object.clone(), parts.clone()));
        Ok(Self { parts, ..self.clone() })
    }

    /// Bytes that hold the first of `range`, and where they start.
    fn piece(&self, range: &Range<u64>) -> Result<(u64, Bytes)> {
        let Entry { object, beginning, .. } = self.entry();
        if let Some((part, download)) = self.parts.iter().find(|(part, _)| part.contains(&range.start)) {
            return Ok((part.start, download.wait()?));
        }
        if let Some(beginning) = beginning.get().filter(|_| range.end <= CHECKED_BYTES) {
            return Ok((0, beginning.clone()));
        }
        let start = range.start - range.start % BLOCK_BYTES;
        let block = Block { object: object.clone(), start };
        let download = self.objects.blocks.lock().get(&self.listing.store, block, self.blocks_after(start))?;
        let bytes = download.wait()?;
        if start == 0 && object.size > BLOCK_BYTES {
            beginning.get_or_init(|| bytes.iter().copied().take(CHECKED_BYTES as usize).collect());
        }
        Ok((start, bytes))
    }

    /// They go on into the next objects, so that small ones are fetched side by side too.
    fn blocks_after(&self, start: u64) -> impl Iterator<Item = Block> {
        let firsts = std::iter::once(start + BLOCK_BYTES).chain(std::iter::repeat(0));
        self.listing.entries[self.place..].iter().zip(firsts).flat_map(|(Entry { object, .. }, first)| {
            (first..object.size).step_by(BLOCK_BYTES as usize).map(|start| Block { object: object.clone(), start })
        })
    }

    fn entry(&self) -> &Entry {
        &self.listing.entries[self.place]
    }
}

/// The requests that cover these ranges of an object of `size` bytes.
fn requests(mut ranges: Vec<Range<u64>>, size: u64) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end.saturating_add(MAX_GAP_BYTES);
        if is_near {
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
    let cut = |range: Range<u64>| {
        let end = range.end.min(size);
        (range.start..end).step_by(REQUEST_BYTES as usize).map(move |start| start..end.min(start + REQUEST_BYTES))
    };
    ranges.into_iter().flat_map(cut).collect()
}
