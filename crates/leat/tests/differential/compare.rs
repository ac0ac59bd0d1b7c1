//! Folds what leat wrote, and compares it with SQLite's rows.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::case::Case;
use crate::query::Rel;

const SHOWN_DIFFERENCES: usize = 6;

/// A sink's published files, in the order of their commits.
pub fn published(folder: &Path, result: &Rel) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.join(&result.name)).into_iter().flatten().map(Result::unwrap);
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn compare(case: &Case, folder: &Path, result: &Rel) -> Result<(), String> {
    let columns = &result.step.columns;
    let text = |values: Vec<Json>| {
        columns.iter().zip(values).map(|(column, value)| column.ty.comparable(&value)).collect::<Vec<_>>().join(" | ")
    };
    let rows = fold(&published(folder, result), case.may_retract(result))?;
    let found = rows.iter().map(|row| text(columns.iter().map(|column| row[&column.sql].clone()).collect()));
    let rows = case.oracle.rows(&format!("SELECT * FROM {} ORDER BY rowid", result.name));
    let expected =
        rows.iter().map(|row| text(columns.iter().zip(row).map(|(column, value)| column.ty.to_json(value)).collect()));
    let (found, expected): (Vec<_>, Vec<_>) = (found.collect(), expected.collect());

    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    found.iter().for_each(|row| counts.entry(row).or_default()[0] += 1);
    expected.iter().for_each(|row| counts.entry(row).or_default()[1] += 1);
    let differences = counts.iter().filter(|(_, [found, expected])| found != expected);
    let differences = differences.map(|(row, [found, expected])| format!("\n  leat {found}, SQLite {expected}: {row}"));
    let differences: Vec<_> = differences.collect();
    if !differences.is_empty() {
        let first = differences[..differences.len().min(SHOWN_DIFFERENCES)].concat();
        return Err(format!("{} of {} different rows have other counts:{first}", differences.len(), counts.len()));
    }
    match found.iter().zip(&expected).find(|(found, expected)| result.step.is_sorted && found != expected) {
        Some((found, expected)) => Err(format!("the order differs: leat has {found} where SQLite has {expected}")),
        None => Ok(()),
    }
}

/// The rows that are left after all changes, in the order in which they were added.
fn fold(files: &[PathBuf], may_retract: bool) -> Result<Vec<Json>, String> {
    let mut rows: Vec<Option<Json>> = Vec::new();
    let mut places: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for file in files {
        for line in fs::read_to_string(file).unwrap().lines() {
            let mut event: Json = serde_json::from_str(line).unwrap();
            let [before, after] = match event.get("op") {
                Some(_) => ["before", "after"].map(|image| event[image].take()),
                None => [Json::Null, event],
            };
            if !before.is_null() {
                if !may_retract {
                    return Err(format!("an append-only result retracts {before}"));
                }
                let place = places.get_mut(&before.to_string()).and_then(Vec::pop);
                rows[place.ok_or_else(|| format!("{before} is retracted, but is not there"))?] = None;
            }
            if !after.is_null() {
                places.entry(after.to_string()).or_default().push(rows.len());
                rows.push(Some(after));
            }
        }
    }
    Ok(rows.into_iter().flatten().collect())
}
