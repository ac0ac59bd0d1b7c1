//! Queries inside a Rust job: over its streams, with its functions, and giving it their rows.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use leat_core::Result;
use leat_engine::graph::{Graph, Stream};

/// What a Rust job offers to a query.
pub struct Embedding {
    /// What it can read as views.
    pub streams: Vec<RustStream>,
    /// What it can call.
    pub functions: Vec<RustFunction>,
    /// Whether even bounded input has watermarks, and gives updates.
    pub is_streaming: bool,
    /// The name of the result's column of event time, if it has one.
    pub time_column: &'static str,
}

/// An append-only stream.
pub struct RustStream {
    /// Its name in queries.
    pub name: String,
    /// Its columns.
    pub rows: Stream,
    /// Its column of event time.
    pub time: Option<usize>,
    /// Whether it ends.
    pub is_bounded: bool,
}

/// Computes a column from the arguments' columns and the number of rows.
pub type Kernel = Arc<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync>;

/// A deterministic scalar function.
#[derive(Clone)]
pub struct RustFunction {
    /// Its name, in any letter case.
    pub name: String,
    /// The types that its arguments are converted to.
    pub parameters: Vec<DataType>,
    /// The type of its result.
    pub returns: DataType,
    /// What it computes.
    pub kernel: Kernel,
}

/// A planned query.
pub struct Query {
    /// A union of nothing stands for the stream of its name. The last node is a sink that stands for the result.
    pub graph: Graph,
    /// The result's column of event time and, unless it waits for the end of input, its watermark's lead.
    pub time: Option<(usize, Option<i64>)>,
    /// Whether all its input ends, and it emits only final rows.
    pub is_batch: bool,
    /// For the messages of the job's run.
    pub path_mask: crate::PathMask,
}
