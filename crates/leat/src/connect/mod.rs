//! Where records come from, and where they go.
//!
//! A [`Table`] is one of the built-in connectors. For anything else, implement [`Source`] or [`Sink`],
//! or use an [`inlet`] or an [`outlet`] within the process. The traits in [`batch`] work on Arrow
//! batches, and are all that the built-in connectors use.

mod channels;
mod sink;
mod source;
mod table;

pub use channels::{Inlet, InletSource, Outlet, OutletSink, inlet, outlet};
pub use sink::{Delivery, Sink};
pub use source::{Polled, Source};
pub use table::{Batches, Table};

use crate::{Flow, Record, Stream};

/// The traits of connectors that read and write Arrow batches. [`Batches`] brings one into a flow.
pub mod batch {
    pub use leat_core::{
        Append, Batch, Chunk, Decoded, EpochEnd, Next, Origins, Records, Sink, SinkContext, SinkWriter, Source, Split,
        SplitReader, Staged, Supervisor, arrow,
    };
}

/// What [`Flow::read`] takes: a [`Table`], a [`Source`] or [`Batches`].
pub trait Input<T: Record> {
    #[doc(hidden)]
    fn open(self, flow: &Flow, name: &str) -> Stream<T>;
}

/// What [`Stream::write`] takes: a [`Table`], a [`Sink`] or [`Batches`].
pub trait Output<T: Record> {
    #[doc(hidden)]
    fn open(self, stream: Stream<T>, name: &str);
}
