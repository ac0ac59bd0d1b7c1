//! Whether one table would read the files that another writes.

use std::path::{Component, Path, PathBuf};

use super::listing::is_hidden;
use super::read::is_stdin;
use super::{Files, s3};
use crate::Table;

/// One part of the path of a written file.
enum Part {
    Known(String),
    /// A partition's folder, whose name starts so.
    Starting(String),
    /// The file, with the extension of its format.
    File(&'static str),
}

impl Files {
    /// Whether `reader` would find the files that this, the sink of `table`, publishes.
    pub fn feeds(&self, table: &Table, reader: &Self) -> bool {
        let folders = names(&self.path).into_iter().map(Part::Known);
        let partitions = table.partitioned_by.iter().map(|&index| table.schema.field(index).name());
        let partitions = partitions.map(|name| Part::Starting(format!("{name}=")));
        let written: Vec<_> = folders.chain(partitions).chain([Part::File(self.format.extension())]).collect();
        !is_stdin(&reader.path) && finds(&names(&reader.path), &written)
    }
}

/// Whether a path or a glob leads to the file, or to a folder in which it is visible.
fn finds(pattern: &[String], file: &[Part]) -> bool {
    let is_visible = |part: &Part| !matches!(part, Part::Known(name) if is_hidden(name.as_ref()));
    let ([wanted, pattern_rest @ ..], [part, file_rest @ ..]) = (pattern, file) else {
        return pattern.is_empty() && file.iter().all(is_visible);
    };
    if wanted == "**" {
        return finds(pattern_rest, file) || (is_visible(part) && finds(pattern, file_rest));
    }
    let is_match = |name: &str| glob::Pattern::new(wanted).is_ok_and(|glob| glob.matches(name));
    let (head, tail) = (wanted.split(WILDCARDS).next(), wanted.rsplit(WILDCARDS).next());
    let (head, tail, is_glob) = (head.unwrap_or_default(), tail.unwrap_or_default(), wanted.contains(WILDCARDS));
    let may_start = |start: &str| head.starts_with(start) || (is_glob && start.starts_with(head));
    let may_be_it = match part {
        Part::Known(name) => name == wanted || (is_match(name) && (is_visible(part) || is_hidden(wanted.as_ref()))),
        Part::Starting(start) => may_start(start),
        Part::File(extension) => {
            is_glob && may_start("part-") && (extension.ends_with(tail) || tail.ends_with(&format!(".{extension}")))
        }
    };
    may_be_it && finds(pattern_rest, file_rest)
}

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// The parts of the absolute path, with links and `..` resolved.
fn names(path: &Path) -> Vec<String> {
    let mut real = PathBuf::new();
    if s3::url(path).is_some() {
        real.push(path);
    } else {
        for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
            match component {
                Component::ParentDir => _ = real.pop(),
                other => real.push(other),
            }
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real.iter().map(|name| name.to_string_lossy().into_owned()).collect()
}
