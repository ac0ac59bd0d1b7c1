//! Aggregates over groups, windows and frames.

use super::{SortKey, Windows};

/// Emits the keys, then the window's start and end if the grouping makes windows, then the calls.
///
/// With no keys and no windows it emits one row even for empty input.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    /// The columns to group by.
    pub keys: Vec<usize>,
    /// What to compute. With none, it emits the distinct keys.
    pub calls: Vec<Call>,
    /// When a group is emitted.
    pub grouping: Grouping,
}

/// When a group is emitted. All but `Updating` emit each group once, so their output is append-only.
#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    /// Whenever it has changed, with a retraction of its former row.
    Updating,
    /// When it is complete. A tumbling window is a group that closes with its `window_end` key.
    Final {
        /// A key column that the watermark must pass; with none, the input must end.
        closes_with: Option<usize>,
    },
    /// For each window, merged from slices that overlapping windows share. A row is late once the
    /// first of its windows has closed. The input is append-only.
    Sliced {
        /// The time column. Rows in which it is NULL are in no window.
        time: usize,
        /// The windows.
        windows: Windows,
    },
    /// For each run of rows at most `gap` milliseconds apart. The input is append-only.
    Session {
        /// The time column. Rows in which it is NULL are in no session.
        time: usize,
        /// A session ends this long after its last row.
        gap: i64,
    },
}

impl Grouping {
    /// The column that it judges time by.
    pub fn time(&self) -> Option<usize> {
        match *self {
            Self::Updating => None,
            Self::Final { closes_with } => closes_with,
            Self::Sliced { time, .. } | Self::Session { time, .. } => Some(time),
        }
    }
}

/// One aggregate function and its input. Its result has the type of its output column.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The function.
    pub function: Function,
    /// Its argument; absent for `COUNT(*)`. Except by `Collect` and `Lag`, NULLs are skipped.
    pub argument: Option<usize>,
    /// A boolean column that must be true for a row to count.
    pub filter: Option<usize>,
    /// Whether equal arguments count once.
    pub distinct: bool,
}

/// An aggregate function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// To `Int64`.
    Count,
    /// Integers to `Int64`, floats to `Float64`, decimals to a decimal of the same scale.
    Sum,
    /// Integers and floats to `Float64`, decimals to a decimal of at least the same scale.
    Avg,
    /// Of any type but a map.
    Min,
    /// Of any type but a map.
    Max,
    /// Integers and floats to `Float64`.
    Variance {
        /// Divides by `n - 1`, not by `n`.
        sample: bool,
        /// Takes the square root, which is the standard deviation.
        root: bool,
    },
    /// The first value to arrive. Not for an updating input.
    First,
    /// The last value to arrive. Not for an updating input.
    Last,
    /// All values, NULLs too, as a `List`; NULL if there are none.
    Collect,
    /// The value this many rows back. Only in an [`Over`] with the frame `Rows(None)`.
    Lag(usize),
}

/// Emits each row of an append-only input, with the calls' results over its frame appended.
#[derive(Clone, Debug, PartialEq)]
pub struct Over {
    /// The columns to partition by.
    pub keys: Vec<usize>,
    /// The order of a partition; ties keep their order of arrival. If the first key is an ascending
    /// time column, rows are emitted as the watermark passes them, and else at the end of input.
    pub order: Vec<SortKey>,
    /// Promises that rows arrive in order, as by processing time, so that they are emitted at once.
    pub presorted: bool,
    /// The rows that each result covers.
    pub frame: Frame,
    /// What to compute.
    pub calls: Vec<Call>,
}

impl Over {
    /// The column that it judges time by.
    pub fn time(&self) -> Option<usize> {
        self.order.first().filter(|key| !key.descending && !self.presorted).map(|key| key.column)
    }
}

/// How far back from the current row a frame reaches. `None` is the start of the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// This many rows.
    Rows(Option<u64>),
    /// This distance in the only order key, an integer, date or timestamp, in that column's own
    /// unit. The frame also holds all rows that tie with the current one, so with no order keys it
    /// is the whole partition.
    Range(Option<i64>),
}
