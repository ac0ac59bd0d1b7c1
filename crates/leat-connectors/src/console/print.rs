//! The `print` connector.

use std::sync::Arc;

use leat_core::text::printable;
use leat_core::{Batch, Result, Sink};

use super::{Console, Lines, op};
use crate::format::{Encoder, changes, readable_writer, write_joined};
use crate::options::{Checked, Options};

#[derive(Clone)]
pub struct Print {
    prefix: String,
    to_standard_error: bool,
}

impl Print {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let prefix = options.text("print-identifier").map_or_else(String::new, |name| format!("{name}> "));
        Ok(Self { prefix, to_standard_error: options.flag("standard-error")? })
    }

    pub fn sink(self, overwrite: bool) -> Arc<dyn Sink> {
        Arc::new(Console {
            overwrite,
            open: move || Lines::writer(Arc::new(self.clone()), String::new(), self.to_standard_error),
        })
    }
}

impl Encoder for Print {
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()> {
        let columns = batch.rows.columns().iter().map(|column| readable_writer(column, "null"));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for (row, retracts) in changes(batch) {
            let mut line = self.prefix.clone() + op(retracts);
            write_joined(&mut line, ["[", ", ", "]"], &columns, |line, column| column(line, row));
            out.push_str(&printable(&line));
            out.push('\n');
        }
        Ok(())
    }
}
