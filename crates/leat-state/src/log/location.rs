//! The names and kinds of the files in a state location.
//!
//! ```text
//! binding                              the job and the coordinator that this location belongs to
//! commits/RUN/LOG/SEQUENCE             one for each commit of an unfinished run
//! rejects/RUN/LOG/SEQUENCE             the rejects of a commit that has any
//! ```

use leat_core::{Context, Error, Reject, Result};
use leat_protocol::CommitId;
use serde::{Deserialize, Serialize};

use super::frame::Format;
use super::{Commit, Store};

const BINDING: Format = Format { kind: *b"bind", version: 1 };
const REJECTS: Format = Format { kind: *b"rjct", version: 1 };

/// A state location.
#[derive(Clone)]
pub struct Location {
    store: Store,
}

/// Whom a location belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// Made with the coordinator's first record, and kept there too.
    pub id: String,
    /// The name of the job when it first ran.
    pub job: String,
}

/// The names of a location's files.
pub struct Listing {
    commits: Vec<String>,
    rejects: Vec<String>,
}

impl Location {
    /// The location in `store`.
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Whom the location belongs to, if anyone.
    pub fn binding(&self) -> Result<Option<Binding>> {
        let Some(file) = self.store.read("binding")? else { return Ok(None) };
        Ok(Some(BINDING.decode(&file).context(|| self.store.describe("binding"))?.0))
    }

    /// Gives the location away, unless that has been done.
    pub fn bind(&self, binding: &Binding) -> Result<()> {
        self.store.create("binding", vec![BINDING.encode(binding)?.into()]).map(drop)
    }

    /// Stores the files of a commit. Their names hold the writer's log, so nobody else writes them.
    pub fn write(&self, id: &CommitId, commit: &Commit, rejects: &[Reject]) -> Result<()> {
        if !rejects.is_empty() {
            self.store.create(&name("rejects", id), vec![REJECTS.encode(&rejects)?.into()])?;
        }
        self.store.create(&name("commits", id), commit.encode()?).map(drop)
    }

    /// Reads and verifies a commit.
    pub fn commit(&self, id: &CommitId) -> Result<Commit> {
        self.read(&name("commits", id), Commit::decode)
    }

    /// The commits of a run that have a file of rejects, in order. Some may never have been committed.
    pub fn with_rejects(&self, run: &str) -> Result<Vec<CommitId>> {
        Ok(self.store.list(&format!("rejects/{run}"))?.iter().filter_map(|file| parse(file)).collect())
    }

    /// Reads and verifies the rejects of a commit.
    pub fn rejects(&self, id: &CommitId) -> Result<Vec<Reject>> {
        self.read(&name("rejects", id), |file| Ok(REJECTS.decode(&file)?.0))
    }

    /// The files that [`collect`](Self::collect) may delete, as they are now.
    pub fn files(&self) -> Result<Listing> {
        Ok(Listing { commits: self.store.list("commits")?, rejects: self.store.list("rejects")? })
    }

    /// Deletes the commits and the rejects that the two tests no longer want.
    pub fn collect(
        &self,
        files: Listing,
        wants_commit: impl Fn(&CommitId) -> bool,
        wants_rejects: impl Fn(&CommitId) -> bool,
    ) -> Result<()> {
        let commits = files.commits.iter().filter(|file| parse(file).is_some_and(|id| !wants_commit(&id)));
        let rejects = files.rejects.iter().filter(|file| parse(file).is_some_and(|id| !wants_rejects(&id)));
        commits.chain(rejects).try_for_each(|file| self.store.delete(file))
    }

    fn read<T>(&self, file: &str, decode: impl FnOnce(bytes::Bytes) -> Result<T>) -> Result<T> {
        let bytes = self.store.read(file)?.ok_or_else(|| Error::corrupt("the file is missing"));
        bytes.and_then(decode).context(|| self.store.describe(file))
    }
}

fn name(folder: &str, id: &CommitId) -> String {
    format!("{folder}/{}/{}/{:012}", id.run, id.log, id.sequence)
}

fn parse(file: &str) -> Option<CommitId> {
    let [_, run, log, sequence] = file.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(CommitId { run: run.to_owned(), log: log.to_owned(), sequence: sequence.parse().ok()? })
}
