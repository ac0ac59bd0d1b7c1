//! Finishes what sealed logs left undone, and deletes what nothing needs.

use std::collections::BTreeSet;

use leat_coordinator::{Change, Write};
use leat_core::{ErrorKind, Result};
use leat_protocol::{CommitId, Head};
use leat_state::log::StoredFile;

use super::ledger::{Ledger, Log, View};
use super::outbox::Outbox;

impl Ledger {
    /// Publishes what the sealed logs committed, and then collects garbage.
    pub fn settle(&self, outbox: &Outbox<'_>) -> Result<()> {
        self.update(|view| {
            let mut changes = Vec::new();
            for (log, version) in view.logs.iter().filter(|(log, _)| log.head.sealed) {
                if let Some(id) = log.head.unpublished() {
                    outbox.publish(&self.location.commit(&id)?.outbox)?;
                    let head = Head { published: log.head.committed, ..log.head.clone() };
                    changes.push(Log { head, ..log.clone() }.write(Some(*version))?);
                }
            }
            Ok(changes)
        })?;
        self.collect(None)
    }

    /// Deletes the files and heads that nothing needs. An open log may be about to record files of
    /// its own, so only its worker, which names it, collects those.
    pub fn collect(&self, own_log: Option<&str>) -> Result<()> {
        // Files are listed before the records are read, so each file's log is among them if it still exists.
        let (mut files, view) = (self.location.files()?, self.view()?);
        let (needs_commit, referenced) = (needs_commit(&view), self.referenced(&view)?);
        let heads = || view.logs.iter().map(|(log, _)| &log.head);
        let is_being_written =
            |name: &str| heads().any(|head| !head.sealed && Some(&*head.log) != own_log && name.starts_with(&head.log));
        files.retain(|file| match file {
            StoredFile::Commit(id) => {
                !heads().any(|head| head.unpublished().as_ref() == Some(id) || (head.may_hold(id) && needs_commit(id)))
            }
            StoredFile::Rejects(id) => !view.own_logs().any(|log| log.head.may_hold(id)),
            StoredFile::Snapshot(name) => {
                referenced.as_ref().is_some_and(|names| !names.contains(name)) && !is_being_written(name)
            }
        });
        self.location.remove_unfinished(&heads().filter(|head| head.sealed).map(|head| &*head.log).collect::<Vec<_>>());
        self.location.delete(files)?;

        let latest = view.own_logs().next_back().map(|log| &log.head);
        let is_spent = |log: &Log| {
            let (head, is_current) = (&log.head, view.own_logs().any(|own| own.head == log.head));
            let is_needed = Some(head) == latest
                || log.has_rejects
                || (head.committed > 0 && needs_commit(&head.commit(head.committed)));
            head.sealed && head.unpublished().is_none() && !(is_current && is_needed)
        };
        let spent = view.logs.iter().filter(|(log, _)| is_spent(log));
        let deletions: Vec<_> = spent
            .map(|(log, version)| Change { key: log.key(), expected: Some(*version), write: Write::Delete })
            .collect();
        // After a conflict, the next collection tries again.
        if deletions.is_empty() { Ok(()) } else { self.coordinator.swap(&deletions).map(drop) }
    }

    /// The snapshot files that are in use; `None` if a manifest cannot be read, so that nobody knows.
    fn referenced(&self, view: &View) -> Result<Option<BTreeSet<String>>> {
        let points = view.standing().points;
        let manifests = match &view.run {
            Some(run) if run.status.is_final() => {
                points.handed_on().seed.into_iter().filter(|_| run.job.has_side_tables).collect()
            }
            _ => points.snapshots.into_iter().map(|snapshot| snapshot.manifest).chain(points.seed).collect::<Vec<_>>(),
        };
        let mut names = BTreeSet::new();
        for id in manifests {
            match self.location.manifest(&id) {
                Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(None),
                manifest => names.extend(manifest?.files().chain([&id]).map(|file| file.name.clone())),
            }
        }
        Ok(Some(names))
    }
}

/// Whether a restore of the current run could need a commit.
fn needs_commit(view: &View) -> impl Fn(&CommitId) -> bool {
    let (points, run) = (view.standing().points, view.run.as_ref().filter(|run| !run.status.is_final()));
    move |id| run.is_some_and(|run| run.id == id.run) && points.needs(id)
}
