//! Batches, time, errors, and the source, sink and expression traits of leat.

mod batch;
pub mod decimal;
mod error;
mod expression;
mod file;
#[doc(hidden)]
pub mod kill_points;
mod reject;
mod sink;
mod source;
mod spelling;
mod supervisor;
pub mod text;
pub mod time;
pub mod types;

pub use arrow;
pub use batch::{BATCH_ROWS, Batch, Origins};
pub use error::{Context, Error, ErrorKind, Result, output_failure, root_cause};
pub use expression::{Expr, Expression};
pub use file::create_whole;
pub use reject::{Place, Reject, RejectKind};
pub use sink::{Append, EpochEnd, Sink, SinkContext, SinkWriter, Staged};
pub use source::{Chunk, Decoded, Next, Records, Source, Split, SplitReader, Unit};
pub use spelling::nearest;
pub use supervisor::Supervisor;
