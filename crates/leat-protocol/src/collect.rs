//! Deletes the files and records that nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use leat_core::{ErrorKind, Result};

use crate::{CommitId, FileId, Log, TaskKind, View, World};

/// A file that may one day be deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StoredFile {
    /// A commit.
    Commit(CommitId),
    /// A commit's rejects.
    Rejects(CommitId),
    /// A manifest or a sorted file, by name.
    Snapshot(String),
}

/// The state location.
pub trait Archive {
    /// All its files.
    async fn files(&self) -> Result<Vec<StoredFile>>;

    /// The names of the files that a manifest lists for some of its tasks.
    async fn listed(&self, manifest: &FileId, tasks: &[&TaskKind]) -> Result<Vec<String>>;

    /// Deletes files, and whatever the workers of the `sealed` logs were killed in the middle of writing.
    async fn delete(&self, files: Vec<StoredFile>, sealed: &[&str]) -> Result<()>;
}

/// Collects garbage. An open log may be about to record files of its own, so only its worker collects
/// those: it names its log as `own`, at a time when it has no snapshot that is not on record.
pub async fn collect(world: &(impl World + Archive), own: Option<&str>) -> Result<()> {
    // Files are listed before the records are read, so each file's log is among them if it still exists.
    let mut files = world.files().await?;
    let mut view = View::latest(world).await?;
    let (needed, referenced) = (needed_commits(&view), referenced(world, &view).await?);
    let heads = || view.logs.values().map(|log| &log.head);
    let is_being_written =
        |name: &str| heads().any(|head| !head.sealed && Some(&*head.log) != own && name.starts_with(&head.log));
    files.retain(|file| match file {
        StoredFile::Commit(id) => {
            !needed.get(&id.log).is_some_and(|all| all.iter().any(|range| range.contains(&id.sequence)))
        }
        StoredFile::Rejects(id) => !view.own_logs().any(|log| log.head.may_hold(id)),
        StoredFile::Snapshot(name) => {
            referenced.as_ref().is_some_and(|names| !names.contains(name)) && !is_being_written(name)
        }
    });
    world.delete(files, &heads().filter(|head| head.sealed).map(|head| &*head.log).collect::<Vec<_>>()).await?;

    let has_rejects = |log: &Log| view.own_logs().any(|own| own.has_rejects && own.head == log.head);
    let mut next = view.clone();
    next.logs.retain(|id, log| !log.head.sealed || has_rejects(log) || needed.contains_key(id));
    // After a conflict, the next collection tries again.
    view.propose(world, next).await.map(drop)
}

/// For each log that has any, the commits that may yet be made, published, applied or read for their mail.
fn needed_commits(view: &View) -> BTreeMap<String, Vec<Range<u64>>> {
    let goes_on = view.run.as_ref().is_some_and(|run| !run.status.is_final());
    let unpublished = view.logs.values().map(|log| {
        let last = if log.head.sealed { log.head.committed } else { u64::MAX - 1 };
        (&**log, log.head.published + 1..last + 1)
    });
    // While a log is open, those who are behind in it cannot know which of its commits have mail.
    let mail = view.own_logs().map(|log| {
        (log, view.mail_taken(log) + 1..if log.head.sealed { log.last_mail } else { log.head.committed } + 1)
    });
    let changes = view.tasks().flat_map(|task| view.stretches_after(task, view.roster.tasks[task].horizon()));
    let for_tasks = mail.chain(changes.map(|(log, _, range)| (log, range))).filter(|_| goes_on);
    let mut needed: BTreeMap<String, Vec<Range<u64>>> = BTreeMap::new();
    for (log, range) in unpublished.chain(for_tasks).filter(|(_, range)| !range.is_empty()) {
        let ranges = needed.entry(log.head.log.clone()).or_default();
        ranges.extend((!ranges.contains(&range)).then_some(range));
    }
    needed
}

/// The snapshot files that are in use; `None` if a manifest cannot be read, so that nobody knows.
async fn referenced(archive: &impl Archive, view: &View) -> Result<Option<BTreeSet<String>>> {
    let Some(run) = &view.run else { return Ok(None) };
    let mut manifests: BTreeMap<&FileId, Vec<&TaskKind>> = BTreeMap::new();
    for task in view.tasks().filter(|&task| view.has_state(task)).map(|task| &view.roster.tasks[task]) {
        // Of a run that is over, only what the next can start its side inputs from is kept.
        let kept =
            if run.status.is_final() { usize::from(task.kind.is_side && view.keeps_seeds()) } else { usize::MAX };
        for snapshot in task.snapshots.iter().rev().take(kept) {
            manifests.entry(&snapshot.manifest).or_default().push(&task.kind);
        }
    }
    let mut names = BTreeSet::new();
    for (manifest, tasks) in manifests {
        match archive.listed(manifest, &tasks).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(None),
            listed => names.extend(listed?.into_iter().chain([manifest.name.clone()])),
        }
    }
    Ok(Some(names))
}
