//! The coordinator, the state location and the sinks, as the protocol calls them. Every call blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leat_core::{Context, ErrorKind, Result, SinkContext, Supervisor};
use leat_protocol::{Archive, Change, CommitId, FileId, Reply, StoredFile, TaskKind, View, World};
use leat_state::log::{Commit, Manifest, Part};
use parking_lot::Mutex;

use super::Publisher;
use super::ledger::Ledger;
use crate::graph::Graph;

/// How long a worker that waits for others leaves between two looks, or between two tries of a swap.
const PAUSE: Duration = Duration::from_millis(25);

/// Publishes committed receipts through their sinks.
#[derive(Clone, Copy)]
pub(super) struct Outbox<'a> {
    /// The job, if it is at hand.
    pub graph: Option<&'a Graph>,
    pub fallback: Publisher,
}

pub(super) struct Services<'a> {
    pub ledger: &'a Ledger,
    pub outbox: Outbox<'a>,
    /// With one, an outage of the coordinator is waited out.
    supervisor: Option<&'a Supervisor>,
    /// The manifests that the last collection read. They never change.
    manifests: Mutex<BTreeMap<FileId, (Arc<Manifest>, bool)>>,
}

impl Outbox<'_> {
    pub fn publish(&self, commit: &Commit) -> Result<()> {
        for (part, bytes) in &commit.parts {
            let Part::Receipt { sink: name, kind } = part else { continue };
            let sink =
                self.graph.and_then(|graph| graph.sinks().find(|(other, sink)| other == name && sink.kind() == kind));
            let published = sink.map_or_else(|| (self.fallback)(kind, bytes), |(_, sink)| sink.publish(bytes));
            published.context(|| format!("cannot publish to {name}"))?;
        }
        Ok(())
    }
}

impl<'a> Services<'a> {
    pub fn new(ledger: &'a Ledger, outbox: Outbox<'a>, supervisor: Option<&'a Supervisor>) -> Self {
        Self { ledger, outbox, supervisor, manifests: Mutex::default() }
    }

    /// Repeats a call to the coordinator for as long as that is unavailable.
    pub fn patiently<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match self.supervisor {
            Some(supervisor) => supervisor.retry(call),
            None => call(),
        }
    }

    /// Who writes in a log. The staged output of the other logs in `view` that may yet need it is spared.
    pub fn sink_context(&self, view: &View, run: &str, log: &str) -> SinkContext {
        let (job, location) = (self.ledger.binding.job.clone(), self.ledger.binding.id.clone());
        let spared =
            view.logs.iter().filter(|(id, other)| *id != log && !other.head.is_settled()).map(|(id, _)| id.clone());
        SinkContext { job, location, run: run.to_owned(), log: log.to_owned(), sink: 0, spared: spared.collect() }
    }

    /// Deletes what a log, and those before it that are not spared, staged and will never commit.
    pub fn discard(&self, context: &SinkContext) {
        for (sink, (_, table)) in self.outbox.graph.into_iter().flat_map(Graph::sinks).enumerate() {
            // If this fails, the next start does it.
            table.discard(&SinkContext { sink, ..context.clone() }).ok();
        }
    }
}

impl World for Services<'_> {
    async fn view(&self) -> Result<View> {
        self.patiently(|| self.ledger.view())
    }

    async fn swap(&self, changes: &[Change]) -> Result<Reply> {
        match (self.ledger.swap(changes), self.supervisor) {
            (Err(error), Some(supervisor)) if error.kind() == ErrorKind::Unavailable => {
                supervisor.keep_waiting(error)?;
                self.pause().await.map(|()| Reply::Unclear)
            }
            (result, _) => Ok(result?.map_or(Reply::Conflict, Reply::Swapped)),
        }
    }

    async fn members(&self) -> Result<Vec<String>> {
        self.patiently(|| self.ledger.coordinator.members())
    }

    async fn publish(&self, commit: &CommitId) -> Result<()> {
        let mut receipts = self.ledger.location.commits([commit], |_, part| matches!(part, Part::Receipt { .. }));
        receipts.try_for_each(|receipts| self.outbox.publish(&receipts?))
    }

    async fn pause(&self) -> Result<()> {
        std::thread::sleep(PAUSE);
        Ok(())
    }
}

impl Archive for Services<'_> {
    async fn files(&self) -> Result<Vec<StoredFile>> {
        self.manifests.lock().retain(|_, (_, is_used)| std::mem::take(is_used));
        self.ledger.location.files()
    }

    async fn listed(&self, id: &FileId, tasks: &[&TaskKind]) -> Result<Vec<String>> {
        let known = self.manifests.lock().get(id).map(|(manifest, _)| manifest.clone());
        let manifest = known.map_or_else(|| self.ledger.location.manifest(id).map(Arc::new), Ok)?;
        self.manifests.lock().insert(id.clone(), (manifest.clone(), true));
        Ok(tasks
            .iter()
            .filter_map(|task| manifest.runs(task))
            .flat_map(|runs| runs.files())
            .map(|file| file.name.clone())
            .collect())
    }

    async fn delete(&self, files: Vec<StoredFile>, sealed: &[&str]) -> Result<()> {
        self.ledger.location.remove_unfinished(sealed);
        self.ledger.location.delete(files)
    }
}
