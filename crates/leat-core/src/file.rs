//! Files that the first process to ask creates.

use std::io::{self, Write};
use std::path::Path;

/// Writes a line to a new file that appears whole, and that only its owner can read.
/// If the file is there already, the error is [`io::ErrorKind::AlreadyExists`].
pub fn create_whole(path: &Path, line: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}
