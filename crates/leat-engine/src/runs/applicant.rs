//! Gathers the facts that decide which run a worker belongs to.

use std::sync::Arc;

use leat_coordinator::Membership;
use leat_core::{ErrorKind, Result};
use leat_protocol::{Intent, JobShape, Place, Profile, Request, Run, RunStatus, Snapshot, Task, TaskKind, View};
use leat_state::Memory;
use leat_state::disk::{Disk, Folder};
use leat_state::log::Transfer;

use super::services::Services;
use super::shape::{self, Found};
use super::{Control, Notice, RunOptions, new_id};
use crate::graph::{Graph, Operator};
use crate::worker::{Layout, TaskState};

pub(super) struct Applicant<'a> {
    pub graph: &'a Graph,
    pub options: &'a RunOptions,
    pub control: &'a Control,
    pub services: &'a Services<'a>,
    pub folder: &'a Arc<Folder>,
    /// The id that the folder holds.
    pub id: String,
    /// The splits of the graph's sources.
    pub found: Found,
    pub has_waited: bool,
    pub membership: Option<Membership>,
}

impl leat_protocol::Applicant for Applicant<'_> {
    fn profile(&self) -> Profile {
        let RunOptions { threads, rack, address, standbys, catch_up, .. } = self.options.clone();
        let is_solo = catch_up || self.graph.manual_commits || self.graph.reads().any(|read| read.source.is_local());
        Profile { id: self.id.clone(), threads, rack, address, standbys, is_solo }
    }

    fn nonce(&mut self) -> String {
        new_id()
    }

    async fn intent(&mut self, view: &View) -> Result<Intent> {
        let (graph, finished) = (self.graph, view.run.as_ref().filter(|run| run.status == RunStatus::Finished));
        let job = JobShape {
            input: shape::input_version(&self.found),
            output: finished.map(|run| shape::output_version(graph, &run.id)).transpose()?.unwrap_or_default(),
            ..shape::shape(graph)?
        };
        let RunOptions { key, new_run, upgrade, drop_states, .. } = self.options.clone();
        let is_retired = |key: &String| self.services.patiently(|| self.services.ledger.is_retired(key));
        let key_is_superseded = key.as_ref().map_or(Ok(false), is_retired)?;
        let (only_overwrites, may_lose) =
            (graph.sinks().all(|(_, sink)| sink.overwrites()), drop_states.into_iter().collect());
        Ok(Intent { key, key_is_superseded, new_run, upgrade, may_lose, job, only_overwrites })
    }

    fn new_run(&mut self, intent: &Intent) -> Run {
        Run::new(new_id(), intent.key.clone(), self.graph.keyed_tasks())
    }

    async fn plan(&mut self, run: &mut Run, before: &JobShape) -> Result<Vec<TaskKind>> {
        self.graph.stored_types.iter().try_for_each(|types| types.check_against(&before.types))?;
        if self.has_waited {
            self.found = shape::discover(self.graph)?;
        }
        let is_new = |state: &str| !before.states.contains(state);
        run.sources = shape::plan(self.graph, &run.sources, is_new, run.parallelism, &mut self.found)?;
        shape::tasks(self.graph, run)
    }

    async fn seed(&mut self, earlier: &View, run: &Run, tasks: &mut [Task]) -> Result<()> {
        let layout = Layout::new(self.graph, run.parallelism, &run.sources)?;
        for (source, table) in layout.side_tables(self.graph) {
            let namesakes = |stage: &std::ops::Range<usize>| {
                let state = &tasks[stage.start].kind.state;
                Vec::from_iter(
                    earlier
                        .roster
                        .tasks
                        .iter()
                        .filter(|task| task.kind.state == *state)
                        .map(|task| task.snapshots.last()),
                )
            };
            let newest: Option<Vec<&Snapshot>> =
                [namesakes(&source.tasks), namesakes(&table.tasks)].concat().into_iter().collect();
            let is_whole = |all: &Vec<&Snapshot>| {
                all.len() == 1 + table.tasks.len() && all.iter().all(|one| one.manifest == all[0].manifest)
            };
            let Some(newest) = newest.filter(|all| earlier.keeps_seeds() && is_whole(all)) else { continue };
            match self.can_continue(source.head, &tasks[source.tasks.start].kind, newest[0]) {
                Ok(true) => {}
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                other => {
                    other
                        .err()
                        .into_iter()
                        .for_each(|error| self.control.notify(Notice::SkippedSnapshot(error.to_string())));
                    continue;
                }
            }
            for (task, snapshot) in source.tasks.clone().chain(table.tasks.clone()).zip(newest) {
                tasks[task].snapshots = vec![Snapshot { after: Place::default(), log_bytes: 0, ..snapshot.clone() }];
                tasks[task].is_truncated = true;
            }
        }
        Ok(())
    }

    async fn enrol(&mut self, log: &str) -> Result<()> {
        self.membership = Some(self.services.patiently(|| self.services.ledger.coordinator.join(log))?);
        Ok(())
    }

    fn stands_by(&mut self, worker: &str) -> bool {
        if !std::mem::replace(&mut self.has_waited, true) {
            self.control.notify(Notice::StandingBy(worker.to_owned()));
        }
        std::thread::sleep(super::commit_loop::POLL);
        self.control.requested() != Some(Request::Suspend)
    }
}

impl Applicant<'_> {
    /// Whether a source has only been added to since a snapshot of its positions.
    fn can_continue(&self, node: usize, reader: &TaskKind, snapshot: &Snapshot) -> Result<bool> {
        let Operator::Read(read) = &self.graph.nodes()[node].operator else { return Ok(false) };
        let (location, transfer) = (&self.services.ledger.location, &Transfer::default());
        let disk = Disk::new(self.folder.clone(), &new_id(), Memory::new(self.options.budget()));
        let manifest = location.fetch_manifest(&disk, &snapshot.manifest, transfer)?;
        let Some(runs) = manifest.runs(reader) else { return Ok(false) };
        location.fetch(&disk, runs.files().collect(), transfer)?;
        let mut positions = TaskState::of_reader(&disk);
        positions.backing.open(&mut positions.tables, runs)?;
        positions.can_continue(&self.found[&node], &*read.source)
    }
}
