//! The one restore path: open a snapshot, and apply the commits after it. A standby never stops doing that.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::{Error, ErrorKind, Result};

use crate::{CommitId, FileId, Log, Place, Snapshot, TaskId, View, World};

/// What a worker's copy of a task reflects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replica {
    /// The snapshot whose files it builds on.
    pub base: Option<FileId>,
    /// The last commit that it has.
    pub at: Place,
    /// The newer snapshots that were found damaged.
    pub damaged: BTreeSet<FileId>,
}

/// A commit, and the copies that it takes to a new place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The commit.
    pub commit: CommitId,
    /// The tasks whose changes in it are wanted.
    pub tasks: Vec<(TaskId, Place)>,
}

/// Makes new copies of tasks. A file that is damaged or missing is [`ErrorKind::Corrupt`].
pub trait Builder {
    /// Starts copies from a snapshot, or empty, and drops any that were begun before.
    async fn open(&mut self, tasks: &[TaskId], manifest: Option<&FileId>) -> Result<()>;

    /// Applies commits to them, in order.
    async fn apply(&mut self, steps: &[Step]) -> Result<()>;

    /// Learns that a snapshot on record cannot be used.
    fn skip(&mut self, fault: &Error);
}

impl View {
    /// The commits that a copy of a task lacks, in order.
    pub fn commits_after(&self, task: TaskId, at: Place) -> impl Iterator<Item = (&Log, Place)> {
        self.stretches_after(task, at)
            .flat_map(|(log, term, range)| range.map(move |sequence| (log, Place { term, sequence })))
    }

    /// The number of those commits.
    pub fn lag(&self, task: TaskId, at: Place) -> u64 {
        self.stretches_after(task, at).map(|(.., range)| range.end.saturating_sub(range.start)).sum()
    }

    /// For each tenure with such commits: its log, its term, and their numbers.
    pub(crate) fn stretches_after(
        &self,
        task: TaskId,
        at: Place,
    ) -> impl Iterator<Item = (&Log, u64, std::ops::Range<u64>)> {
        let tenures = self.roster.tasks[task].tenures.iter().filter(move |_| self.has_state(task));
        tenures.filter(move |tenure| tenure.term >= at.term).filter_map(move |tenure| {
            let log = self.logs.get(&tenure.log)?;
            let after = if tenure.term == at.term { at.sequence.max(tenure.after) } else { tenure.after };
            Some((&**log, tenure.term, after + 1..tenure.until.unwrap_or(log.head.committed) + 1))
        })
    }

    /// Whether the commits that a copy lacks are all still kept.
    pub fn can_follow(&self, task: TaskId, copy: &Replica) -> bool {
        !self.has_state(task) || copy.at >= self.roster.tasks[task].horizon()
    }

    /// Whether a copy can become the task's state: it can follow, and its files are safe from collection.
    pub fn can_promote(&self, task: TaskId, copy: &Replica) -> bool {
        let is_on_record =
            |base: &FileId| self.roster.tasks[task].snapshots.iter().any(|snapshot| snapshot.manifest == *base);
        !self.has_state(task) || (self.can_follow(task, copy) && copy.base.as_ref().is_none_or(is_on_record))
    }

    /// The newest snapshot of a task that is not known to be damaged.
    pub fn restore_point(&self, task: TaskId, damaged: &BTreeSet<FileId>) -> Option<&Snapshot> {
        let snapshots = self.roster.tasks[task].snapshots.iter().filter(|_| self.has_state(task));
        snapshots.rev().find(|snapshot| !damaged.contains(&snapshot.manifest))
    }

    /// Whether a copy should be built anew. One that starts from the owner's newest snapshot shares
    /// its files, and has little to upload when it takes over.
    pub fn has_outdated(&self, task: TaskId, copy: &Replica) -> bool {
        if !self.has_state(task) {
            return *copy != Replica::default();
        }
        let newest = self.restore_point(task, &copy.damaged).map(|snapshot| &snapshot.manifest);
        !self.can_promote(task, copy) || (newest.is_some() && newest != copy.base.as_ref())
    }

    /// The commits that bring copies up to date, each once, in an order that suits them all.
    pub fn steps(&self, copies: impl IntoIterator<Item = (TaskId, Place)>) -> Vec<Step> {
        // A log has one tenure of a task at a time, and a tenure lies within the eras from its own term on.
        let mut steps: BTreeMap<(u64, &String, u64), Step> = BTreeMap::new();
        for (task, at) in copies {
            for (log, place) in self.commits_after(task, at) {
                let new = || Step { commit: log.head.commit(place.sequence), tasks: Vec::new() };
                let order = (log.era(place.sequence), &log.head.log, place.sequence);
                steps.entry(order).or_insert_with(new).tasks.push((task, place));
            }
        }
        steps.into_values().collect()
    }
}

/// Builds copies of tasks as of `view`, or of a later one if collection overtakes it. A damaged
/// snapshot falls back to an older point.
pub async fn restore(
    world: &impl World,
    view: &mut View,
    tasks: &[TaskId],
    builder: &mut impl Builder,
) -> Result<BTreeMap<TaskId, Replica>> {
    let (mut copies, mut faults) = (BTreeMap::new(), BTreeMap::<FileId, Error>::new());
    loop {
        let damaged: BTreeSet<_> = faults.keys().cloned().collect();
        let mut to_open: BTreeMap<Option<FileId>, Vec<TaskId>> = BTreeMap::new();
        for &task in tasks {
            let (point, history) = (view.restore_point(task, &damaged), &view.roster.tasks[task]);
            if point.is_none() && history.is_truncated && view.has_state(task) {
                let fault = history.snapshots.iter().rev().find_map(|snapshot| faults.get(&snapshot.manifest));
                let fault = fault.map_or("none is on record".to_owned(), Error::to_string);
                return Err(Error::corrupt(format!("no snapshot of {} can be used: {fault}", history.kind.state)));
            }
            let base = point.map(|snapshot| snapshot.manifest.clone());
            let at = point.map_or_else(Place::default, |snapshot| snapshot.after);
            to_open.entry(base.clone()).or_default().push(task);
            let damaged =
                history.snapshots.iter().map(|snapshot| &snapshot.manifest).filter(|file| damaged.contains(file));
            copies.insert(
                task,
                Replica { base, at, damaged: damaged.filter(|_| view.has_state(task)).cloned().collect() },
            );
        }
        let Err((manifest, fault)) = build(view, to_open, &mut copies, builder).await else { return Ok(copies) };
        if fault.kind() != ErrorKind::Corrupt {
            return Err(fault);
        }
        let earlier = std::mem::replace(view, View::latest(world).await?);
        if view.run.as_ref().map(|run| &run.id) != earlier.run.as_ref().map(|run| &run.id)
            || view.roster.fingerprint != earlier.roster.fingerprint
        {
            return Err(fault);
        }
        let was_collected = |(&task, copy): (&TaskId, &Replica)| {
            !view.can_promote(task, copy) || view.has_state(task) != earlier.has_state(task)
        };
        match manifest {
            _ if copies.iter().any(was_collected) => {}
            Some(manifest) => {
                builder.skip(&fault);
                faults.insert(manifest, fault);
            }
            None => return Err(fault),
        }
    }
}

/// An error comes with the snapshot that was being opened.
async fn build(
    view: &View,
    to_open: BTreeMap<Option<FileId>, Vec<TaskId>>,
    copies: &mut BTreeMap<TaskId, Replica>,
    builder: &mut impl Builder,
) -> Result<(), (Option<FileId>, Error)> {
    for (manifest, tasks) in to_open {
        builder.open(&tasks, manifest.as_ref()).await.map_err(|fault| (manifest, fault))?;
    }
    let steps = view.steps(copies.iter().map(|(&task, copy)| (task, copy.at)));
    builder.apply(&steps).await.map_err(|fault| (None, fault))?;
    for (task, at) in steps.into_iter().flat_map(|step| step.tasks) {
        copies.entry(task).and_modify(|copy| copy.at = at);
    }
    Ok(())
}
