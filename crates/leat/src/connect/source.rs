//! Sources of Rust values.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use leat_core::arrow::array::{ArrayRef, AsArray};
use leat_core::arrow::datatypes::SchemaRef;
use leat_core::{Batch, Chunk, Context, Decoded, Next, Origins, Records, Split, SplitReader};
use parking_lot::Mutex;

use super::Input;
use super::table::{add_read, custom, positions};
use crate::encoding::{self, Encoded};
use crate::faults::{guarded, own};
use crate::stream::chain;
use crate::{Error, Fallible, Flow, Place, Record, Result, Stream};

const POSITION_VERSION: u8 = 1;

/// A source of your own. It is made of splits, each with its own order, position and watermark.
///
/// Positions are committed with the job's state, so results are exactly-once if reading from the same
/// position gives the same records.
pub trait Source: Send + Sync + 'static {
    /// What it gives.
    type Item: Record;
    /// A point in a split. The default is its beginning.
    type Position: Record + Default;

    /// The names of the splits that exist now.
    fn splits(&self) -> Fallible<Vec<String>>;

    /// Returns some of the records after `position`, best a few thousand, and moves it past them. It
    /// should not wait for new ones, since a commit waits for it.
    fn read(&self, split: &str, position: &mut Self::Position) -> Fallible<Polled<Self::Item>>;

    /// How often to read quiet splits again, and to look for new ones. `None` means that it is bounded.
    fn poll_interval(&self) -> Option<Duration> {
        None
    }

    /// Whether no split is ever added, so that it ends once all its splits have.
    fn has_fixed_splits(&self) -> bool {
        self.poll_interval().is_none()
    }

    /// Whether its records reach only this process. Workers of such a job take turns, and do not share its splits.
    fn is_local(&self) -> bool {
        false
    }

    /// Says that a split is committed up to `position`, so that what lies before it can be acknowledged.
    /// A crash may skip this call.
    fn committed(&self, _split: &str, _position: Self::Position) {}
}

/// What a split has to offer.
#[derive(Debug)]
pub enum Polled<T> {
    /// The next records.
    Records(Vec<T>),
    /// Nothing is unread at this moment. Only a source with a poll interval may say so.
    Quiet,
    /// There will never be another record.
    Ended,
}

impl<S: Source> Input<S::Item> for S {
    fn open(self, flow: &Flow, name: &str) -> Stream<S::Item> {
        let schema = chain::timed(&["value"], None).0.schema;
        let shared = Shared { source: self, name: name.to_owned(), schema, moved: Mutex::default() };
        let reading = custom(Adapter(Arc::new(shared)));
        flow.draft().stores_records::<S::Position>(&positions(name, &reading.identity), "the position");
        Stream::of_records(flow, add_read(flow, name, reading))
    }
}

struct Adapter<S>(Arc<Shared<S>>);

struct Shared<S> {
    source: S,
    name: String,
    schema: SchemaRef,
    /// The position of each split that has moved since the last cut.
    moved: Mutex<BTreeMap<String, Vec<u8>>>,
}

/// The number of records before a stored position, and the source's own part of it.
fn parse<P: Record>(position: &[u8]) -> Result<(u64, P)> {
    match position {
        [POSITION_VERSION, rest @ ..] => encoding::read(rest),
        _ => Err(Error::corrupt("a stored position has an unknown version")),
    }
}

impl<S: Source> leat_core::Source for Adapter<S> {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// With a size that is never reached, a side input has caught up only when its splits say so.
    fn discover(&self) -> Result<Vec<Split>> {
        let splits = guarded(|| own(self.0.source.splits())).context(|| &self.0.name)?;
        Ok(splits.into_iter().map(|id| Split { id, size: 1, version: String::new() }).collect())
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.0.source.poll_interval()
    }

    fn has_fixed_splits(&self) -> bool {
        self.0.source.has_fixed_splits()
    }

    fn is_local(&self) -> bool {
        self.0.source.is_local()
    }

    fn rewind(&self) {
        self.0.moved.lock().clear();
    }

    fn cut(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let (shared, moved) = (self.0.clone(), std::mem::take(&mut *self.0.moved.lock()));
        Some(Box::new(move || {
            for (split, position) in moved {
                parse(&position).into_iter().for_each(|(_, position)| shared.source.committed(&split, position));
            }
        }))
    }

    fn open(&self, split: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>> {
        let (count, position) = position.map(parse).transpose()?.unwrap_or_default();
        let mut reader = Reader { shared: self.0.clone(), split: split.id.clone(), count, position, stored: vec![] };
        reader.store()?;
        Ok(Box::new(reader))
    }
}

struct Reader<S: Source> {
    shared: Arc<Shared<S>>,
    split: String,
    count: u64,
    position: S::Position,
    stored: Vec<u8>,
}

impl<S: Source> Reader<S> {
    fn store(&mut self) -> Result<()> {
        self.stored = vec![POSITION_VERSION];
        encoding::write(&(self.count, &self.position), &mut self.stored)
    }
}

impl<S: Source> SplitReader for Reader<S> {
    fn next(&mut self) -> Result<Next> {
        let Shared { source, name, schema, .. } = &*self.shared;
        let polled = guarded(|| match own(source.read(&self.split, &mut self.position))? {
            Polled::Quiet if source.poll_interval().is_none() => {
                Err(Error::invalid("a bounded source cannot be quiet"))
            }
            polled => Ok(polled),
        });
        let items = match polled.context(|| format!("{name}, in {} after {} records", self.split, self.count))? {
            Polled::Records(items) => items,
            Polled::Quiet => return Ok(Next::Quiet),
            Polled::Ended => return Ok(Next::Ended),
        };
        let (schema, before) = (schema.clone(), self.count);
        self.count += items.len() as u64;
        self.store()?;
        self.shared.moved.lock().insert(self.split.clone(), self.stored.clone());
        Ok(Next::Chunk(Box::new(Items { items, schema, split: self.split.clone(), before })))
    }

    fn position(&self) -> Vec<u8> {
        self.stored.clone()
    }

    fn progress(&self) -> u64 {
        0
    }
}

struct Items<T> {
    items: Vec<T>,
    schema: SchemaRef,
    split: String,
    /// The number of the split's records before these.
    before: u64,
}

impl<T: Record> Chunk for Items<T> {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let (Self { items, schema, split, before }, mut values) = (*self, Encoded::default());
        items.iter().try_for_each(|item| values.push(item))?;
        let values = values.finish();
        let mut batch = Batch::new(schema, vec![values.clone()], items.len())?;
        let records = Arc::new(Numbered::<T> { values, split, before, item: PhantomData });
        batch.origins = Some(Origins { records, offsets: (0..items.len() as u32).collect() });
        Ok(Decoded { batches: vec![batch], rejects: Vec::new() })
    }
}

struct Numbered<T> {
    values: ArrayRef,
    split: String,
    before: u64,
    item: PhantomData<fn() -> T>,
}

impl<T: Record> Records for Numbered<T> {
    fn describe(&self, offset: u32) -> Result<(Place, String)> {
        let place = Place { split: self.split.clone(), line: self.before + u64::from(offset) + 1, column: None };
        Ok((place, encoding::describe::<T>(self.values.as_binary_view().value(offset as usize))))
    }
}
