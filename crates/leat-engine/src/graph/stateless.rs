//! Sources, and the operators that keep no state.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use leat_core::{Expr, Source};

/// Reads a source. The output is the source's columns or, if given, those of `computed`.
#[derive(Clone)]
pub struct Read {
    /// The table's name, for the summary.
    pub table: String,
    /// The rows.
    pub source: Arc<dyn Source>,
    /// Appends the time of reading to the source's columns, as a millisecond timestamp in UTC.
    pub stamps_rows: bool,
    /// Computes the output from those columns, before the watermark is taken.
    pub computed: Option<(Vec<Expr>, SchemaRef)>,
    /// What moves the watermark. With none it waits for the end of input.
    pub time: Option<SourceTime>,
    /// Whether a row that cannot be decoded or computed is a reject. If not, it stops the job.
    pub keeps_bad_rows: bool,
}

/// What moves a source's watermark.
#[derive(Clone, Debug)]
pub enum SourceTime {
    /// Each split's watermark trails the greatest time in an output column.
    Event {
        /// The column. A row in which it is NULL is a bad row.
        column: usize,
        /// By how many milliseconds the watermark trails.
        delay: i64,
        /// Once every split has been quiet for this long, the watermark moves with the wall clock.
        idle_timeout: Option<Duration>,
    },
    /// The wall clock that stamps the rows.
    Processing,
}

/// Keeps the rows that pass a filter, and then computes the output's columns from them.
#[derive(Clone)]
pub struct Calculate {
    /// A row is kept if this is true.
    pub filter: Option<Expr>,
    /// One expression for each output column.
    pub columns: Vec<Expr>,
}

/// Repeats each row for every element of a `List` column, which the element replaces.
#[derive(Clone, Debug, PartialEq)]
pub struct Unnest {
    /// The list.
    pub column: usize,
    /// Whether an empty or NULL list gives one row with a NULL element, or none.
    pub keeps_empty: bool,
    /// Appends the element's position, from 1, as an `Int32` column.
    pub numbered: bool,
}
