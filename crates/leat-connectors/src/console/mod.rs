//! The sinks that write to standard output. Their text travels in the receipt, and appears once it is committed.

mod print;
mod result;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use leat_core::text::printable_lines;
use leat_core::{Append, Batch, Context, EpochEnd, Result, Sink, SinkContext, SinkWriter, Staged, output_failure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use print::Print;
pub use result::result_sink;

use crate::format::Encoder;
use crate::stored::Stored;

pub const KIND: &str = "console";

/// A sink that opens a writer of its own kind.
struct Console<F> {
    overwrite: bool,
    open: F,
}

impl<F: Fn() -> Box<dyn SinkWriter> + Send + Sync> Sink for Console<F> {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn overwrites(&self) -> bool {
        self.overwrite
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn SinkWriter>> {
        Ok((self.open)())
    }

    fn publish(&self, receipt: &[u8]) -> Result<()> {
        publish(receipt)
    }
}

#[derive(Serialize, Deserialize)]
struct Output {
    to_standard_error: bool,
    text: String,
}

impl Stored for Output {
    const NAME: &str = "console receipt";
    const VERSION: u8 = 1;
}

impl Output {
    fn staged(self) -> Option<Box<dyn Staged>> {
        (!self.text.is_empty()).then(|| Box::new(self) as _)
    }
}

impl Staged for Output {
    fn store(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.to_bytes())
    }
}

pub fn publish(receipt: &[u8]) -> Result<()> {
    let Output { to_standard_error, text } = Output::from_bytes(receipt)?;
    if to_standard_error {
        show(io::stderr().lock(), io::stderr().is_terminal(), &text)
    } else {
        show(io::stdout().lock(), io::stdout().is_terminal(), &text)
    }
}

/// A pipe or a file gets exact values, and a terminal no control character but newlines.
fn show(mut stream: impl Write, is_terminal: bool, text: &str) -> Result<()> {
    let escaped = is_terminal.then(|| printable_lines(text));
    stream
        .write_all(escaped.as_deref().unwrap_or(text).as_bytes())
        .and_then(|()| stream.flush())
        .map_err(output_failure)
        .context(|| "cannot write the results")
}

fn op(retracts: bool) -> &'static str {
    if retracts { "-D" } else { "+I" }
}

/// Collects a line for each row.
struct Lines {
    encoder: Arc<dyn Encoder>,
    to_standard_error: bool,
    /// Empty once it has been written.
    header: Mutex<String>,
    text: Mutex<String>,
}

impl Lines {
    fn writer(encoder: Arc<dyn Encoder>, header: String, to_standard_error: bool) -> Box<dyn SinkWriter> {
        Box::new(Self { encoder, to_standard_error, header: header.into(), text: Mutex::default() })
    }
}

impl SinkWriter for Lines {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let mut lines = String::new();
        self.encoder.encode(&batch, &mut lines)?;
        Ok(Box::new(move || {
            self.text.lock().push_str(&lines);
            Ok(())
        }))
    }

    fn held_bytes(&self) -> usize {
        self.text.lock().len()
    }

    fn cut(&self, end: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        let mut text = std::mem::take(&mut *self.text.lock());
        if !text.is_empty() || end == EpochEnd::Finishes {
            text.insert_str(0, &std::mem::take(&mut *self.header.lock()));
        }
        Ok(Output { to_standard_error: self.to_standard_error, text }.staged())
    }
}
