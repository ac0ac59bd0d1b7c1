//! Where rows come from.
//!
//! A split is cut into chunks by one thread at a time, and the chunks are decoded on all threads.
//! The engine puts the results back in order, so a position is always a prefix of its split.

use std::task::Waker;
use std::time::Duration;

use arrow::datatypes::SchemaRef;

use crate::{Batch, Place, Reject, Result, Supervisor};

/// A table that can be read.
pub trait Source: Send + Sync {
    /// The columns of every batch that it decodes.
    fn schema(&self) -> SchemaRef;

    /// Called before anything else by each worker that is going to run it.
    fn attach(&self, _supervisor: &Supervisor) {}

    /// Decides what must be the same for all of a run's workers, such as where "latest" is, and
    /// returns it for the run's record. `stored` is what that record has. The source follows the
    /// result from now on, and is asked for its splits again if there is one.
    fn resolve(&self, _stored: Option<&str>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether records after a position in the split with this id may have been removed unread. A
    /// side input is then built again from what the source has.
    fn has_lost(&self, _split: &str, _position: &[u8]) -> Result<bool> {
        Ok(false)
    }

    /// The splits that exist now, in the order in which they should be read.
    fn discover(&self) -> Result<Vec<Split>>;

    /// How often to look for new splits and new rows. `None` means that the source is bounded.
    fn poll_interval(&self) -> Option<Duration> {
        None
    }

    /// What the sizes of its splits count, if they say how much there is to read.
    fn unit(&self) -> Option<Unit> {
        None
    }

    /// Whether no split is ever added, so that the source ends once all its splits have.
    fn has_fixed_splits(&self) -> bool {
        self.poll_interval().is_none()
    }

    /// Whether its rows reach only this process, as those of a channel do. Such a job runs on one worker at a time.
    fn is_local(&self) -> bool {
        false
    }

    /// Called before a worker reads. All that was claimed since the last commit will be claimed again.
    fn rewind(&self) {}

    /// Called at each cut, while no split is being read. What it returns is called once all that
    /// has been claimed so far is committed.
    fn cut(&self) -> Option<Box<dyn FnOnce() + Send>> {
        None
    }

    /// Whether rows can have negative weights. Such splits are read one after another, so that a
    /// retraction follows the row that it retracts.
    fn is_changelog(&self) -> bool {
        false
    }

    /// What the user should know about the rows that this process has read, though none of them was bad.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// Starts reading a split at its beginning, or at an earlier [`SplitReader::position`].
    ///
    /// Every split of a source may be open at once, so a reader should hold little between chunks.
    fn open(&self, split: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>>;
}

/// What a source's input is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Bytes, as they are stored.
    Bytes,
    /// Records, or offsets.
    Records,
}

/// A part of a source with its own order, position and watermark: a file or a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// Names the split in state and in messages.
    pub id: String,
    /// Its present size, in the unit of [`SplitReader::progress`].
    pub size: u64,
    /// Differs whenever its contents do. A finished run compares it to tell that its input changed.
    pub version: String,
}

/// What a split has to offer.
pub enum Next {
    /// Some whole records.
    Chunk(Box<dyn Chunk>),
    /// The source confirms that nothing is unread at this moment.
    Quiet,
    /// It cannot tell yet, and will [wake](SplitReader::wake_with) the reader when it can. A `Quiet`
    /// that follows speaks of a moment after the first of these answers.
    Pending,
    /// There will never be another record.
    Ended,
}

/// Cuts one split into chunks.
pub trait SplitReader: Send {
    /// Claims the next chunk. This is the serial part of reading: leave work to [`Chunk::decode`].
    fn next(&mut self) -> Result<Next>;

    /// Called once, before [`next`](Self::next). `waker` has the split read again at once.
    fn wake_with(&mut self, _waker: Waker) {}

    /// The point just after the last claimed chunk. It is stored, so it must carry a version.
    fn position(&self) -> Vec<u8>;

    /// How much of the split lies before [`position`](Self::position).
    fn progress(&self) -> u64;

    /// The split's size, if it may know that sooner than [`Source::discover`]. It is asked after each chunk,
    /// only to show lag, and must not wait.
    fn size(&mut self) -> Option<u64> {
        None
    }
}

/// Claimed records that are not yet decoded.
pub trait Chunk: Send {
    /// Decodes every record. A bad record is a reject, and only a failure to read is an error.
    fn decode(self: Box<Self>) -> Result<Decoded>;
}

/// The contents of a chunk.
#[derive(Default)]
pub struct Decoded {
    /// The good rows, in order.
    pub batches: Vec<Batch>,
    /// The bad records, in order. The table's options decide whether the first one stops the job.
    pub rejects: Vec<Reject>,
}

/// The records of a decoded chunk, kept to say where a row came from.
pub trait Records: Send + Sync {
    /// The place and text of the record at `offset`. Only called for rejects, mostly in order.
    fn describe(&self, offset: u32) -> Result<(Place, String)>;
}
