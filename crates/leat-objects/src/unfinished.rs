//! A local file is written as `NAME#N` and then renamed. A kill leaves that behind, and no listing shows it.

use std::fs;
use std::path::Path;

use crate::Store;

impl Store {
    /// Deletes the half-written files under `folder` whose writers `is_dead` finds in their paths.
    /// What cannot be deleted now does no harm.
    pub fn remove_unfinished(&self, folder: &str, is_dead: &dyn Fn(&str) -> bool) {
        if let Some(root) = &self.root {
            remove_under(&root.join(folder), is_dead);
        }
    }
}

fn remove_under(folder: &Path, is_dead: &dyn Fn(&str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_under(&path, is_dead);
        } else if entry.file_name().to_string_lossy().contains('#') && is_dead(&path.to_string_lossy()) {
            fs::remove_file(path).ok();
        }
    }
}
