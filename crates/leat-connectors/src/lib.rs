//! The sources, sinks and formats of leat.

mod blackhole;
mod connector;
mod console;
mod files;
mod format;
#[cfg(feature = "kafka")]
mod kafka;
mod options;
mod stored;
mod table;

use leat_core::{Error, Result};

pub use console::result_sink;
pub use table::{Column, Inferred, OptionError, Reading, ResultFormat, Table, Writing};

/// Publishes a receipt of a built-in sink of this [`Sink::kind`](leat_core::Sink::kind), without its table.
pub fn publish(kind: &str, receipt: &[u8]) -> Result<()> {
    match kind {
        files::KIND => files::publish(receipt, None),
        console::KIND => console::publish(receipt),
        #[cfg(feature = "kafka")]
        kafka::KIND => kafka::publish(receipt),
        blackhole::KIND => Ok(()),
        _ => Err(Error::corrupt(format!("output was committed for the unknown connector '{kind}'"))),
    }
}
