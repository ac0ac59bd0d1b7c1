//! A stateful stream processor with exactly-once results, as a library.
//!
//! A [`Flow`] describes a job in typed [`Stream`]s and [`Task`]s, and builds a [`Job`], which runs
//! inside your process under a [`Handle`]. [`connect`] has its sources and sinks, and [`testing`] a
//! driver for its tests.
//!
//! ```
//! use leat::connect::{inlet, outlet};
//! use leat::Flow;
//!
//! let ((lines, source), (sink, counts)) = (inlet::<String>(16), outlet(16));
//! let flow = Flow::new("words");
//! flow.read("lines", source)
//!     .flat_map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>())
//!     .key_by(String::clone)
//!     .count("counts")
//!     .filter(|(_, count)| *count > 1)
//!     .write("repeated", sink);
//!
//! let job = flow.build()?.start();
//! lines.send_blocking("to be or not to".to_owned())?;
//! lines.close();
//! job.finished().wait()?;
//! assert_eq!(counts.take(), [("to".to_owned(), 2)]);
//! # Ok::<(), leat::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sql` | `Job::from_sql`, and `Flow::sql` for queries over streams |
//! | `cli` | `Job::main`, which gives a job the flags and subcommands of `leat` |
//! | `http` | `Job::http` and `--http`: metrics, the job's page, and state reads across workers |
//! | `s3` | State and files on S3 |
//! | `kafka` | The `kafka` and `upsert-kafka` connectors |
//! | `avro` | The formats `avro` and `avro-confluent` |
//! | `postgres`, `zookeeper` | `postgres://` and `zk://` coordinators |

#[cfg(feature = "cli")]
pub mod cli;
mod columns;
pub mod connect;
mod encoding;
mod faults;
mod flow;
mod handle;
#[cfg(feature = "http")]
mod http;
mod job;
#[cfg(any(feature = "cli", feature = "http"))]
mod live;
mod pending;
mod reads;
mod shape;
mod stream;
mod task;
pub mod testing;
mod timestamp;

pub use connect::Table;
pub use encoding::{Key, Record};
pub use faults::Fallible;
pub use flow::Flow;
pub use handle::{Handle, Metrics};
pub use job::{Job, admin};
pub use leat_connectors::ResultFormat;
pub use leat_core::{Error, ErrorKind, Place, Reject, RejectKind, Result, Unit, text};
pub use leat_engine::{
    Activity, Admin, Backlog, Control, Counters, Ending, Notice, Outcome, Request, Requests, Restored, RunOptions,
    RunStatus, RunSummary, State, Status, Store, TaskStatus, Totals, Upgrade,
};
pub use leat_objects::object_store;
#[cfg(any(feature = "cli", feature = "http"))]
pub use live::Report;
pub use pending::Pending;
pub use reads::Reading;
/// Raw bytes. A `Vec<u8>` works too, but serde treats that as a list of numbers.
pub use serde_bytes::ByteBuf as Bytes;
#[cfg(feature = "sql")]
pub use stream::sql::Change;
pub use stream::{CallLimits, KeyedStream, SideInput, Stream, Window, Windowed, WindowedStream};
pub use task::{Context, End, KeyedState, ListState, MapState, Task, Timer, Uses, ValueState};
pub use timestamp::Timestamp;

/// Compiles the guide's samples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Guide;
