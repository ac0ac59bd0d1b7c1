//! Builds copies: keeps the local files that verify, fetches the rest, and applies later commits.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use leat_core::{Context, Error, ErrorKind, Result, kill_points};
use leat_protocol::{FileId, Step, TaskId, View};
use leat_state::in_parallel;
use leat_state::log::{Location, Part, Transfer};

use super::Copies;
use crate::runs::Notice;
use crate::worker::{TaskState, Worker};

pub(super) struct Builder<'c, 'a> {
    pub copies: &'c Copies<'a>,
    /// For the tasks' names.
    pub view: View,
    pub transfer: &'c Transfer,
    /// Whether tasks wait for it. If not, it leaves most of the machine to those that run.
    pub is_awaited: bool,
    /// Each copy, with the size of the changes that have been applied to it.
    pub built: BTreeMap<TaskId, (TaskState, u64)>,
    pub commits: usize,
}

/// For each step in turn, the changes of those of its tasks that have any.
pub(super) fn changes(
    worker: &Worker<'_>,
    location: &Location,
    steps: &[Step],
) -> impl Iterator<Item = Result<BTreeMap<TaskId, Bytes>>> {
    let task_of = |at: usize, part: &Part| {
        let Part::Changes(state, index) = part else { return None };
        worker
            .layout
            .find(worker.graph, state, *index)
            .filter(|task| steps[at].tasks.iter().any(|(wanted, _)| wanted == task))
    };
    let commits = location.commits(steps.iter().map(|step| &step.commit), move |at, part| task_of(at, part).is_some());
    commits.enumerate().map(move |(at, commit)| {
        Ok(commit?.parts.into_iter().filter_map(|(part, bytes)| Some((task_of(at, &part)?, bytes))).collect())
    })
}

impl Builder<'_, '_> {
    fn threads(&self) -> usize {
        if self.is_awaited { self.copies.options.threads } else { 1 }
    }

    fn go_on(&self) -> Result<()> {
        if self.copies.shared.lock().is_stopping {
            Err(Error::new(ErrorKind::Superseded, "the worker is stopping"))
        } else {
            Ok(())
        }
    }
}

impl leat_protocol::Builder for Builder<'_, '_> {
    async fn open(&mut self, tasks: &[TaskId], manifest: Option<&FileId>) -> Result<()> {
        let (Copies { worker, services, .. }, kind) = (self.copies, |task: TaskId| &self.view.roster.tasks[task].kind);
        let threads = self.threads();
        let (location, disk) = (&services.ledger.location, &worker.disk);
        for &task in tasks {
            self.built.insert(task, (worker.blank(task)?, 0));
        }
        let Some(id) = manifest else { return Ok(()) };
        let manifest = location.fetch_manifest(disk, id, self.transfer)?;
        let missing = |task| Error::corrupt(format!("the snapshot {} lacks {}", id.name, kind(task).state));
        let runs = tasks.iter().map(|&task| Ok((task, manifest.runs(kind(task)).ok_or_else(|| missing(task))?)));
        let runs = runs.collect::<Result<BTreeMap<_, _>>>()?;
        location.fetch_while(
            disk,
            runs.values().flat_map(|runs| runs.files()).collect(),
            self.transfer,
            self.is_awaited,
            &|| self.go_on(),
        )?;
        kill_points::reached("fetched");
        let states = self.built.iter_mut().filter_map(|(task, (state, _))| Some((*task, state, runs.get(task)?)));
        in_parallel(states.collect(), threads, |(task, state, runs)| {
            state.backing.open(&mut state.tables, runs).context(|| format!("cannot restore {}", kind(task).state))
        })
    }

    async fn apply(&mut self, steps: &[Step]) -> Result<()> {
        let (Copies { worker, services, .. }, threads) = (self.copies, self.threads());
        for changes in changes(worker, &services.ledger.location, steps) {
            let changes = self.go_on().and(changes)?;
            let size = changes.values().map(|bytes| bytes.len() as u64).sum();
            [&self.transfer.needed, &self.transfer.fetched]
                .into_iter()
                .for_each(|counter| _ = counter.fetch_add(size, Relaxed));
            let changed = self.built.iter_mut().filter_map(|(task, built)| Some((*task, built, changes.get(task)?)));
            in_parallel(changed.collect(), threads, |(task, (state, log_bytes), changes)| {
                *log_bytes += changes.len() as u64;
                let applied = state.backing.apply(&mut state.tables, changes);
                applied.context(|| format!("cannot restore {}", worker.layout.name(worker.graph, task)))
            })?;
            if worker.disk.memory().wants_spill() {
                in_parallel(self.built.iter_mut().collect(), threads, |(&task, (state, _))| {
                    state.backing.spill(&mut state.tables)?;
                    // Merging deletes files, which a copy that is in use may share.
                    if worker.files(task).size() == 0 { state.backing.layers().compact(&|| false) } else { Ok(()) }
                })?;
            }
            self.commits += 1;
            kill_points::reached("restoring");
        }
        Ok(())
    }

    fn skip(&mut self, fault: &Error) {
        self.copies.control.notify(Notice::SkippedSnapshot(fault.to_string()));
    }
}
