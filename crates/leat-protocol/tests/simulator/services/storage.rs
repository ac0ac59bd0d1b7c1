//! What the state location and the sink hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use leat_protocol::{CommitId, StoredFile, View};

use crate::job::{Name, Output, Row, State, Value};

#[derive(Debug, Default)]
pub struct Commit {
    pub mail: Vec<(Name, Row)>,
    /// The new state of each task that changed.
    pub changes: Vec<(Name, State)>,
    pub output: Vec<Output>,
    pub read: u64,
    pub rejects: u64,
}

/// A task's state, and the files that are needed to open it.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    pub state: State,
    pub files: Vec<String>,
}

pub type Manifest = BTreeMap<Name, Saved>;

#[derive(Default)]
pub struct Store {
    /// The files that are there now.
    pub files: BTreeSet<StoredFile>,
    pub damaged: BTreeSet<String>,
    /// The contents of files, even deleted ones.
    pub commits: BTreeMap<CommitId, Rc<Commit>>,
    pub manifests: BTreeMap<String, Rc<Manifest>>,
    pub writes: u64,
}

/// Like a folder: publishing renames what is staged, and passes over what is not there.
#[derive(Default)]
pub struct Sink {
    pub staged: BTreeMap<CommitId, VecDeque<Output>>,
    /// For each run, what each task's readers have seen.
    pub published: BTreeMap<String, BTreeMap<Name, Vec<Value>>>,
}

impl Store {
    pub fn create(&mut self, file: StoredFile) {
        self.writes += 1;
        self.files.insert(file);
    }

    pub fn has_snapshot_file(&self, name: &str) -> bool {
        self.files.contains(&StoredFile::Snapshot(name.to_owned()))
    }
}

impl Sink {
    /// Deletes what `log` staged, and the logs before it that `view` does not show to need it.
    pub fn discard(&mut self, view: &View, log: &str) {
        let is_spared = |id: &String| id != log && view.logs.get(id).is_some_and(|log| !log.head.is_settled());
        self.staged.retain(|id, _| *id.log > *log || is_spared(&id.log));
    }
}
