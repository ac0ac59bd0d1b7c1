//! Reads what sinks wrote, with none of leat's own code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use parquet::file::reader::SerializedFileReader;
use serde_json::Value;

use super::Sandbox;

/// The values of a JSON object, with spaces between them.
pub fn values(object: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    object.as_object().unwrap().values().map(plain).collect::<Vec<_>>().join(" ")
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| matches!(part.as_encoded_bytes()[0], b'.' | b'_'))
}

/// A change is written as its row after `+` or `-`.
pub fn json_rows(line: &str) -> Vec<String> {
    let row: Value = serde_json::from_str(line).unwrap();
    if row.get("op").is_none() {
        return vec![values(&row)];
    }
    let sides = [("-", &row["before"]), ("+", &row["after"])].into_iter();
    sides.filter(|(_, row)| !row.is_null()).map(|(sign, row)| format!("{sign}{}", values(row))).collect()
}

/// What changes add up to. No row may be retracted before it is there.
pub fn fold(changes: Vec<String>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for change in changes {
        let count = counts.entry(change[1..].to_owned()).or_default();
        let step = if change.starts_with('+') { 1 } else { -1 };
        *count = count.checked_add_signed(step).unwrap_or_else(|| panic!("{change} retracts nothing"));
    }
    counts.into_iter().flat_map(|(row, count)| vec![row; count]).collect()
}

fn rows_of(file: &Path) -> Vec<String> {
    match file.extension().unwrap().to_str().unwrap() {
        "parquet" => {
            let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
            reader.into_iter().map(|row| row.unwrap().to_string()).collect()
        }
        "json" => fs::read_to_string(file).unwrap().lines().flat_map(json_rows).collect(),
        _ => fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect(),
    }
}

impl Sandbox {
    /// All files under a folder, by their path in it.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let (root, mut files) = (self.path(folder), Vec::new());
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten() {
                let path = entry.unwrap().path();
                if path.is_dir() {
                    folders.push(path)
                } else {
                    files.push(path.strip_prefix(&root).unwrap().to_owned())
                }
            }
        }
        files.sort();
        files
    }

    /// The visible rows under a folder, in the order of its files. Each follows its partition folder, if any.
    pub fn rows_in_order(&self, folder: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for file in self.files(folder).into_iter().filter(|file| !is_hidden(file)) {
            let partition = file.parent().unwrap().join("");
            rows.extend(
                rows_of(&self.path(folder).join(&file)).iter().map(|row| format!("{}{row}", partition.display())),
            );
        }
        rows
    }

    pub fn rows(&self, folder: &str) -> Vec<String> {
        let mut rows = self.rows_in_order(folder);
        rows.sort();
        rows
    }

    /// What the changes under a folder add up to.
    pub fn folded(&self, folder: &str) -> Vec<String> {
        fold(self.rows_in_order(folder))
    }

    #[track_caller]
    pub fn assert_no_strays(&self, folder: &str) {
        let strays: Vec<_> = self.files(folder).into_iter().filter(|file| is_hidden(file)).collect();
        assert!(strays.is_empty(), "left in {folder}: {strays:?}");
    }
}
