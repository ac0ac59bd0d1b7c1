//! The names and kinds of the files in a state location.
//!
//! ```text
//! binding                              the job and the coordinator that this location belongs to
//! commits/RUN/LOG/SEQUENCE             the commits that a restore or a receiver may need
//! snapshots/LOG-NUMBER                 the manifests and sorted files of snapshots
//! rejects/RUN/LOG/SEQUENCE             the rejects of a commit that has any
//! ```

use bytes::Bytes;
use leat_core::{Context, Error, Reject, Result};
use leat_protocol::{CommitId, StoredFile};
use serde::{Deserialize, Serialize};

use super::frame::Format;
use super::snapshot::stored_name;
use super::{Commit, Part, Requests, Store};
use crate::in_parallel;

const BINDING: Format = Format { kind: *b"bind", version: 1 };
const REJECTS: Format = Format { kind: *b"rjct", version: 1 };
/// One request for this much brings most commits whole, and the contents of the rest.
const FIRST_READ_BYTES: u64 = 256 << 10;
const DELETIONS: usize = 4;

/// A state location.
#[derive(Clone)]
pub struct Location {
    pub(super) store: Store,
}

/// Whom a location belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// Made with the coordinator's first record, and kept there too.
    pub id: String,
    /// The name of the job when it first ran.
    pub job: String,
}

impl Location {
    /// The location in `store`.
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Whom the location belongs to, if anyone.
    pub fn binding(&self) -> Result<Option<Binding>> {
        let Some(file) = self.store.read("binding")? else { return Ok(None) };
        Ok(Some(BINDING.decode(&file).context(|| self.store.describe("binding"))?))
    }

    /// Where it is, for messages.
    pub fn describe(&self) -> String {
        self.store.describe("").trim_end_matches('/').to_owned()
    }

    /// The error for a location that a run is said to have used, and that belongs to nobody.
    pub fn unbound(&self) -> Error {
        Error::corrupt(format!(
            "{}: the file is missing, so this is not the run's state location",
            self.store.describe("binding")
        ))
    }

    /// Gives the location away, unless that has been done.
    pub fn bind(&self, binding: &Binding) -> Result<()> {
        self.store.create("binding", vec![BINDING.encode(binding)?.into()])
    }

    /// Stores the files of a commit. Their names hold the writer's log, so if one exists it is this one.
    pub fn write(&self, id: &CommitId, commit: &Commit, rejects: &[Reject]) -> Result<()> {
        if !rejects.is_empty() {
            self.store.create(&name("rejects", id), vec![REJECTS.encode(&rejects)?.into()])?;
        }
        self.store.create(&name("commits", id), commit.encode()?)
    }

    /// Reads commits in turn, the next few ahead of time, and verifies the parts that are `wanted` of each.
    pub fn commits<'i>(
        &self,
        ids: impl IntoIterator<Item = &'i CommitId>,
        wanted: impl Fn(usize, &Part) -> bool,
    ) -> impl Iterator<Item = Result<Commit>> {
        let files: Vec<_> = ids.into_iter().map(|id| name("commits", id)).collect();
        self.store.read_starts(files.clone(), FIRST_READ_BYTES).zip(files).enumerate().map(
            move |(at, (start, file))| {
                // The outer result is the store's, whose errors name the file already.
                let mut failure = Ok(());
                let mut read = |range| match self.store.read_range(&file, range) {
                    Ok(bytes) => bytes.ok_or_else(missing),
                    Err(error) => {
                        failure = Err(error.clone());
                        Err(error)
                    }
                };
                let commit = self.decode(&file, start?, |start| {
                    Commit::decode(start, FIRST_READ_BYTES, &mut read, |part| wanted(at, part))
                });
                failure.and(commit)
            },
        )
    }

    /// How many requests have been made of the store.
    pub fn requests(&self) -> Requests {
        self.store.requests()
    }

    /// The commits of a run that have a file of rejects, in order. Some may never have been committed.
    pub fn with_rejects(&self, run: &str) -> Result<Vec<CommitId>> {
        Ok(self.store.list(&format!("rejects/{run}"))?.iter().filter_map(|file| parse(&file.name)).collect())
    }

    /// Reads and verifies the rejects of a commit.
    pub fn rejects(&self, id: &CommitId) -> Result<Vec<Reject>> {
        self.read(&name("rejects", id), |file| REJECTS.decode(&file))
    }

    /// All files but the binding.
    pub fn files(&self) -> Result<Vec<StoredFile>> {
        let listed = |folder| self.store.list(folder).map(|files| files.into_iter().map(|file| file.name));
        let commits = listed("commits")?.filter_map(|file| parse(&file)).map(StoredFile::Commit);
        let rejects = listed("rejects")?.filter_map(|file| parse(&file)).map(StoredFile::Rejects);
        let snapshots =
            listed("snapshots")?.filter_map(|file| Some(StoredFile::Snapshot(file.split_once('/')?.1.to_owned())));
        Ok(commits.chain(rejects).chain(snapshots).collect())
    }

    /// Deletes what the workers of these logs, which are sealed, were killed in the middle of writing.
    pub fn remove_unfinished(&self, logs: &[&str]) {
        for folder in ["commits", "rejects", "snapshots"] {
            self.store.remove_unfinished(folder, &|path| logs.iter().any(|log| path.contains(log)));
        }
    }

    /// Deletes files.
    pub fn delete(&self, files: Vec<StoredFile>) -> Result<()> {
        in_parallel(files, DELETIONS, |file| {
            self.store.delete(&match file {
                StoredFile::Commit(id) => name("commits", &id),
                StoredFile::Rejects(id) => name("rejects", &id),
                StoredFile::Snapshot(name) => stored_name(&name),
            })
        })
    }

    pub(super) fn read<T>(&self, file: &str, decode: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
        self.decode(file, self.store.read(file)?, decode)
    }

    fn decode<T>(&self, file: &str, bytes: Option<Bytes>, decode: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
        bytes.ok_or_else(missing).and_then(decode).context(|| self.store.describe(file))
    }
}

fn missing() -> Error {
    Error::corrupt("the file is missing")
}

fn name(folder: &str, id: &CommitId) -> String {
    format!("{folder}/{}/{}/{:012}", id.run, id.log, id.sequence)
}

fn parse(file: &str) -> Option<CommitId> {
    let [_, run, log, sequence] = file.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(CommitId { run: run.to_owned(), log: log.to_owned(), sequence: sequence.parse().ok()? })
}
