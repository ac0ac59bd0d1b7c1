//! Top-N, deduplication and sorting.

/// Emits the leading rows of each partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    /// The columns to partition by.
    pub keys: Vec<usize>,
    /// The order of a partition. With none it is the order of arrival.
    pub order: Vec<SortKey>,
    /// Whether, among tied rows of an append-only input, the last to arrive leads. On an updating input it
    /// reads upserts, with `last` 1 and no `order`: a row replaces its partition's, and any retraction removes that.
    pub newest_first: bool,
    /// How ties are numbered.
    pub ranking: Ranking,
    /// Rows with a rank up to this are left out.
    pub offset: u64,
    /// Rows with a rank above this are left out.
    pub last: Option<u64>,
    /// The input columns to emit.
    pub output: Vec<usize>,
    /// Appends the rank, from 1, as an `Int64` column.
    pub numbered: bool,
    /// When rows are emitted.
    pub emit: Emit,
}

impl Rank {
    /// The column that it judges time by.
    pub fn time(&self) -> Option<usize> {
        match self.emit {
            Emit::Final { closes_with } => closes_with,
            Emit::WhenPassed => self.order.first().map(|key| key.column),
            Emit::Updating | Emit::OnArrival => None,
        }
    }
}

/// One column of an ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The column's index.
    pub column: usize,
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come before all values.
    pub nulls_first: bool,
}

/// How ties are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    /// 1, 2, 3.
    RowNumber,
    /// 1, 1, 3.
    Rank,
    /// 1, 1, 2.
    DenseRank,
}

/// When a rank emits. All but `Updating` give append-only output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// Whenever a partition's leaders have changed, with retractions.
    Updating,
    /// Once, in order, when the partition is complete. With no keys the order reaches the sink.
    Final {
        /// A key column that the watermark must pass; with none, the input must end.
        closes_with: Option<usize>,
    },
    /// At once. For the first rows to arrive on an append-only input, with no `order`.
    OnArrival,
    /// When the watermark passes the row. For the one first row by an ascending time column, which
    /// is the first key of `order`.
    WhenPassed,
}
