//! Finds the files that a path means.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use leat_core::{Context, Error, Result};

use super::input::{Stat, if_found};
use super::s3;

/// Files in natural order of their paths.
pub type Listed = Vec<(PathBuf, Stat)>;

/// The file at `path`, or the visible files under it; `None` if there is nothing there.
pub fn list(path: &Path) -> Result<Option<Listed>> {
    let mut walk = Walk::default();
    let found = match s3::url(path) {
        Some(url) => walk.take_objects(s3::list(url)?, |ancestor| ancestor == path),
        None => walk.visit(path)?,
    };
    Ok(found.then(|| walk.finish()))
}

/// As [`list`], for all that `pattern` matches unless something has that very name.
pub fn list_matching(pattern: &Path) -> Result<Option<Listed>> {
    if !is_glob(pattern) || s3::url(pattern).map_or_else(|| Ok(pattern.exists()), s3::exists)? {
        return list(pattern);
    }
    let text = pattern.to_string_lossy();
    let invalid = |error: glob::PatternError| Error::invalid(format!("{text} is not a valid glob: {}", error.msg));
    // A hidden name is only matched by a part of the pattern that starts as it does.
    let hidden_parts: Vec<_> = pattern.iter().filter(|part| is_hidden(part)).map(OsStr::to_string_lossy).collect();
    let hidden_parts = hidden_parts.iter().map(|part| glob::Pattern::new(part).map_err(invalid));
    let hidden_parts = hidden_parts.collect::<Result<Vec<_>>>()?;
    let is_wanted = |name: &OsStr| !is_hidden(name) || hidden_parts.iter().any(|part| part.matches_path(name.as_ref()));

    let (mut walk, mut found) = (Walk::default(), false);
    if let Some(url) = pattern.ancestors().find(|ancestor| !is_glob(ancestor)).and_then(s3::url) {
        let pattern = glob::Pattern::new(&text).map_err(invalid)?;
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let is_match = |path: &Path| pattern.matches_path_with(path, options) && path.iter().all(is_wanted);
        return Ok(walk.take_objects(s3::list(url)?, is_match).then(|| walk.finish()));
    }
    for matched in glob::glob(&text).map_err(invalid)? {
        let matched = matched.map_err(Error::io)?;
        if matched.iter().all(is_wanted) {
            found |= walk.visit(&matched)?;
        }
    }
    Ok(found.then(|| walk.finish()))
}

pub fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

pub fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

#[derive(Default)]
struct Walk {
    files: Listed,
    /// Links may lead to a folder twice, or in a circle.
    folders: HashSet<PathBuf>,
}

impl Walk {
    /// Whether `path` exists. What is removed during the walk is passed over.
    fn visit(&mut self, path: &Path) -> Result<bool> {
        let place = || path.display();
        let Some(metadata) = if_found(fs::metadata(path)).context(place)? else {
            return if path.is_symlink() { Err(Error::io(format!("{} is a broken link", place()))) } else { Ok(false) };
        };
        if metadata.is_file() {
            self.files.push((path.to_owned(), metadata.into()));
        } else if !metadata.is_dir() {
            return Err(Error::io(format!("{} is not a regular file or a folder", place())));
        } else if let Some(real) = if_found(path.canonicalize()).context(place)?
            && self.folders.insert(real)
        {
            let entries = if_found(fs::read_dir(path)).context(place)?.into_iter().flatten();
            let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>().context(place)?;
            names.sort();
            for name in names.iter().filter(|name| !is_hidden(name)) {
                self.visit(&path.join(name))?;
            }
        }
        Ok(true)
    }

    /// Takes the objects that are matches, or visible under one. Returns whether there is any match.
    fn take_objects(&mut self, objects: Listed, is_match: impl Fn(&Path) -> bool) -> bool {
        let mut found = false;
        for (path, stat) in objects {
            let Some(depth) = path.ancestors().position(&is_match) else { continue };
            found = true;
            // An empty object has no rows, and often only stands for a folder.
            if stat.size > 0 && !path.iter().rev().take(depth).any(is_hidden) {
                self.files.push((path, stat));
            }
        }
        found
    }

    fn finish(mut self) -> Listed {
        self.files.sort_by(|(a, _), (b, _)| natural_order(a.as_os_str(), b.as_os_str()));
        self.files.dedup_by(|(a, _), (b, _)| a == b);
        self.files
    }
}

/// Compares runs of digits as numbers, so that `part-2` is before `part-10`.
fn natural_order(a: &OsStr, b: &OsStr) -> Ordering {
    fn parts(name: &OsStr) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|part| {
            let significant = &part[part.iter().take_while(|&&byte| byte == b'0').count()..];
            (if part[0].is_ascii_digit() { b'0' } else { part[0] }, significant.len(), significant)
        })
    }
    parts(a).cmp(parts(b)).then_with(|| a.cmp(b))
}
