//! Side inputs, and looking rows up in them.
//!
//! All that feeds a side input belongs to it alone: no node may feed both a side input and the
//! main stream. Main sources are not read until every side input has caught up, and side inputs
//! end when the main sources have.

use super::Join;

/// Keeps the present rows of its input, in one copy that all of a worker's threads read.
///
/// It emits nothing, and its node's output describes its input. If it is fed straight from a
/// source, a new run starts it from an earlier run's snapshot that has the same two node names, so
/// those names must stand for all that decides its rows, filters included.
#[derive(Clone, Debug)]
pub struct SideTable {
    /// The columns that rows are looked up by.
    pub keys: Vec<usize>,
    /// If given, a row replaces the one with the same keys and the same values in these columns.
    /// If not, rows add up by their weights.
    pub replaces_by: Option<Vec<usize>>,
}

/// Joins each row of an append-only stream, its first input, with rows of a side input.
///
/// The join is `Inner` or `Left`, and has no `earliest` or `latest`.
#[derive(Clone)]
pub enum LookUp {
    /// With the rows that a [`SideTable`], its second input, has at that moment. The join's right
    /// keys are the table's. It keeps no state, and passes the stream's watermark on.
    Latest(Join),
    /// With the version of the key's one row that was valid at the stream row's `time`. Both inputs
    /// are sharded by key. A version is valid from its own `time`, which may have a watermark even
    /// though the second input updates; a retraction that is not half of an update ends it at the
    /// retracted row's time. A stream row waits until that watermark has passed it.
    AsOf(Join),
}
