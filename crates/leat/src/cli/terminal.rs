//! Writes text that may hold users' data. No control character but a newline or tab gets through.

use std::io::{self, Write};

use crate::{Error, ErrorKind, Result};

/// Writes a line to standard output.
pub fn print(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", printable(text)).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::new(ErrorKind::OutputClosed, error),
        _ => Error::io(format!("cannot write to standard output: {error}")),
    })
}

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

pub fn warn(remarks: impl IntoIterator<Item = String>) {
    remarks.into_iter().for_each(|remark| note(&format!("warning: {remark}")));
}

/// The escapes are JSON's, so JSON stays valid.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\n' | '\t' => shown.push(letter),
            _ if letter.is_control() => shown += &format!("\\u{:04x}", u32::from(letter)),
            _ => shown.push(letter),
        }
    }
    shown
}
