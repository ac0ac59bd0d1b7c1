//! Writes text that may hold users' data. No control character but a newline gets through.

use std::io::{self, Write};

use leat_core::{Context, output_failure};

use crate::Result;
use crate::text::printable_lines;

/// Writes a line to standard output.
pub fn print(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", printable_lines(text))
        .map_err(output_failure)
        .context(|| "cannot write to standard output")
}

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", printable_lines(text)).ok();
}

pub fn warn(remarks: impl IntoIterator<Item = String>) {
    remarks.into_iter().for_each(|remark| note(&format!("warning: {remark}")));
}
