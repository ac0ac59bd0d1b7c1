//! The output of `status --json`, with workers called by their names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Layout {
    pub run: Run,
    /// The first one leads.
    pub workers: Vec<String>,
    pub tasks: Vec<Task>,
    pub rows: Value,
    pub snapshot_sizes: Vec<u64>,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Run {
    pub id: String,
    pub status: String,
    pub reason: Option<String>,
    pub commits: u64,
}

#[derive(Debug, Deserialize)]
pub struct Task {
    pub id: String,
    pub operator: String,
    pub owner: Option<String>,
    pub standbys: Vec<String>,
    pub lags: BTreeMap<String, u64>,
    pub intended: Option<String>,
    pub reason: Option<String>,
    pub finished: bool,
}

impl Layout {
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap()
    }

    pub fn read(&self, table: &str) -> u64 {
        self.rows["read"][table].as_u64().unwrap_or(0)
    }

    pub fn tasks_of(&self, worker: &str) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| task.owner.as_deref() == Some(worker))
    }

    pub fn owners(&self) -> Vec<Option<&str>> {
        self.tasks.iter().map(|task| task.owner.as_deref()).collect()
    }

    /// The tasks that had another owner `before`.
    pub fn moved_since(&self, before: &Self) -> Vec<&Task> {
        self.tasks.iter().zip(&before.tasks).filter(|(now, then)| now.owner != then.owner).map(|(now, _)| now).collect()
    }

    /// The number of stages whose tasks are on several workers.
    pub fn split_stages(&self) -> usize {
        let is_split = |stage: &&[Task]| stage.iter().map(|task| &task.owner).collect::<BTreeSet<_>>().len() > 1;
        self.tasks.chunk_by(|a, b| a.operator == b.operator).filter(is_split).count()
    }

    /// Whether just these workers run all tasks, each runs some, and no task or copy is on its way.
    pub fn is_balanced_over(&self, workers: &[&str]) -> bool {
        let is_placed = |task: &Task| {
            task.owner.as_deref().is_some_and(|owner| workers.contains(&owner))
                && task.owner == task.intended
                && task.standbys.iter().all(|standby| task.lags.contains_key(standby))
        };
        self.workers.len() == workers.len()
            && self.tasks.iter().all(is_placed)
            && workers.iter().all(|worker| self.tasks_of(worker).next().is_some())
    }

    /// Whether the others have taken all tasks of a worker.
    pub fn does_without(&self, worker: &str) -> bool {
        self.owners().into_iter().all(|owner| owner.is_some_and(|owner| owner != worker))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?} on {:?}, with {}", self.run, self.workers, self.rows)?;
        self.tasks.iter().try_for_each(|Task { id, owner, intended, standbys, lags, reason, finished, .. }| {
            writeln!(f, "{id} on {owner:?} for {intended:?}, copies {standbys:?} {lags:?}, {reason:?}, done {finished}")
        })
    }
}
