//! What the protocol needs of the services around it, and the one way in which it changes records.

use std::sync::Arc;

use leat_core::Result;

use crate::{CommitId, Log, Roster, Run, View};

/// Tells one write of a record from all others.
pub type Version = i64;

/// Names a record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// The current run.
    Run,
    /// Its tasks.
    Roster,
    /// The log with this id.
    Log(String),
    /// A run's key, once a later run has replaced that one. It is no part of a [`View`].
    Retired(String),
}

/// A record's contents.
#[derive(Clone, Debug)]
pub enum Record {
    /// See [`Key::Run`].
    Run(Arc<Run>),
    /// See [`Key::Roster`].
    Roster(Arc<Roster>),
    /// See [`Key::Log`].
    Log(Arc<Log>),
    /// See [`Key::Retired`].
    Retired {
        /// The key.
        key: String,
        /// The id of the run that had it.
        run: String,
    },
}

/// A conditional write.
#[derive(Clone, Debug)]
pub struct Change {
    /// The record.
    pub key: Key,
    /// Its present version; `None` if it must not exist.
    pub expected: Option<Version>,
    /// What becomes of it.
    pub write: Write,
}

/// What a [`Change`] does.
#[derive(Clone, Debug)]
pub enum Write {
    /// Creates or replaces the record.
    Put(Record),
    /// Removes it.
    Delete,
    /// Only checks its version.
    Keep,
}

/// The answer to a compare-and-set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// All changes were made, with this version.
    Swapped(Version),
    /// None was made.
    Conflict,
    /// They may have been made, or may yet be.
    Unclear,
}

/// The coordinator, and the sinks.
pub trait World {
    /// The records as of one moment, which may lie a little in the past, but not before an earlier read or swap.
    async fn view(&self) -> Result<View>;

    /// Makes all the changes if each finds the version that it expects.
    async fn swap(&self, changes: &[Change]) -> Result<Reply>;

    /// The logs whose workers are alive.
    async fn members(&self) -> Result<Vec<String>>;

    /// Makes the output of a sealed log's commit visible. That may have been done, wholly or in part.
    async fn publish(&self, commit: &CommitId) -> Result<()>;

    /// Waits a moment for others to act.
    async fn pause(&self) -> Result<()>;
}

impl Record {
    /// Its name.
    pub fn key(&self) -> Key {
        match self {
            Self::Run(_) => Key::Run,
            Self::Roster(_) => Key::Roster,
            Self::Log(log) => Key::Log(log.head.log.clone()),
            Self::Retired { key, .. } => Key::Retired(key.clone()),
        }
    }
}

/// Repeats a compare-and-set until the reply is clear. Versions are never used again, so after a
/// conflict no earlier try can still get through, though one may have.
async fn swap(world: &impl World, changes: &[Change]) -> Result<Option<Version>> {
    loop {
        match world.swap(changes).await? {
            Reply::Swapped(version) => return Ok(Some(version)),
            Reply::Conflict => return Ok(None),
            Reply::Unclear => {}
        }
    }
}

impl View {
    /// Tries once to make the records what `next` has. After a conflict it returns false, having read them anew.
    pub(crate) async fn propose(&mut self, world: &impl World, next: Self) -> Result<bool> {
        let changes = self.changes_to(&next);
        if changes.is_empty() {
            return Ok(true);
        }
        let version = swap(world, &changes).await?;
        *self = if version.is_some() { next } else { world.view().await? };
        Ok(version.map(|version| self.stamp(changes, version)).is_some())
    }

    /// Makes an edit, which must change nothing once it has been made.
    pub async fn update(&mut self, world: &impl World, edit: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let mut next = self.clone();
            edit(&mut next)?;
            if self.propose(world, next).await? {
                return Ok(());
            }
        }
    }

    /// A view that is no older than this call.
    pub async fn latest(world: &impl World) -> Result<Self> {
        // Whatever its answer, no later read is older than a swap.
        swap(world, &[Change { key: Key::Run, expected: None, write: Write::Keep }]).await?;
        world.view().await
    }

    /// Seals the logs that can no longer commit, and publishes what sealed logs have committed.
    pub async fn settle(&mut self, world: &impl World) -> Result<()> {
        while self.logs.values().any(|log| !log.head.sealed && !self.may_commit(log)) {
            let mut next = self.clone();
            next.seal_where(|log| (!self.may_commit(log)).then_some("was stopped with its run"));
            self.propose(world, next).await?;
        }
        let sealed = self.logs.values().filter(|log| log.head.sealed);
        for commit in sealed.filter_map(|log| log.head.unpublished()).collect::<Vec<_>>() {
            if let Err(error) = world.publish(&commit).await {
                // Somebody else may have published it, and collected its file.
                *self = Self::latest(world).await?;
                if self.logs.get(&commit.log).is_some_and(|log| !log.head.is_settled()) {
                    return Err(error);
                }
            }
            self.update(world, |view| {
                if view.logs.contains_key(&commit.log) {
                    view.log_mut(&commit.log).head.published = commit.sequence;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
