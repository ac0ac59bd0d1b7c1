//! Column-at-a-time computation, whatever language it was written in.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use crate::Result;

/// Computes one value for each row. Its `Display` names it in plans and error messages.
pub trait Expression: Display + Send + Sync {
    /// An array as long as `rows`.
    ///
    /// A fault in some row's values is an [`ErrorKind::Data`](crate::ErrorKind::Data) error for the
    /// whole call. The engine finds the row by calling again with slices.
    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef>;
}

/// A shared expression.
pub type Expr = Arc<dyn Expression>;
