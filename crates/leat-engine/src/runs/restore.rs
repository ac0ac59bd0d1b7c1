//! The one restore path: keep the local files that verify, fetch the rest, apply later commits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use leat_core::time::START;
use leat_core::{Error, ErrorKind, Result, Split};
use leat_protocol::{CommitId, Run};
use leat_state::disk::{Disk, FileId};
use leat_state::log::{Manifest, Transfer};

use super::journal::Journal;
use super::ledger::Ledger;
use super::snapshots::Snapshot;
use super::{Control, Notice, Restored, keeper, kill_points};
use crate::worker::Worker;

pub(super) struct Restore<'r, 'a> {
    pub ledger: &'r Ledger,
    pub run: &'r Run,
    pub disk: &'r Disk,
    pub control: &'r Control,
    pub threads: usize,
    /// Makes a worker with empty state.
    pub new_worker: &'r dyn Fn() -> Result<Worker<'a>>,
}

impl<'a> Restore<'_, 'a> {
    /// A worker as of the run's last commit. The journal's restore points lose those that proved damaged.
    pub fn worker(&self, journal: &mut Journal<'_>, splits: &[Vec<Split>]) -> Result<Worker<'a>> {
        let (began, transfer) = (Instant::now(), Arc::new(Transfer::default()));
        self.control.show_transfer(Some(transfer.clone()));
        let (worker, after) = match journal.standing.points.seed.take() {
            Some(seed) => (self.seeded(journal, &seed, splits, &transfer)?, None),
            None => self.newest_usable(journal, &transfer)?,
        };
        let view = self.ledger.view()?;
        let is_later = |id: &CommitId| after.as_ref().is_none_or(|snapshot| snapshot.precedes(id));
        let commits: Vec<_> = view.own_logs().flat_map(|log| log.head.commits()).filter(is_later).collect();
        for (id, commit) in commits.iter().zip(self.ledger.location.commits(&commits)) {
            let commit = commit?;
            let size = commit.tasks.iter().map(|cut| cut.changes.len() as u64).sum();
            [&transfer.needed, &transfer.fetched].into_iter().for_each(|counter| _ = counter.fetch_add(size, Relaxed));
            worker.apply(
                commit.tasks.iter().filter(|cut| self.run.still_has(&cut.state, &id.log)).collect(),
                self.threads,
            )?;
            kill_points::reached("restoring");
        }
        self.control.show_transfer(None);
        let (fetched, reused) = (transfer.fetched.load(Relaxed), transfer.reused.load(Relaxed));
        if fetched + reused > 0 {
            self.control.notify(Notice::Restored(Restored {
                fetched,
                reused,
                commits: commits.len(),
                took: began.elapsed(),
            }));
        }
        worker.check_restored().map(|()| worker)
    }

    fn newest_usable(&self, journal: &mut Journal<'_>, transfer: &Transfer) -> Result<(Worker<'a>, Option<Snapshot>)> {
        let (mut points, mut first_fault) = (journal.standing.points.clone(), None);
        while let Some(snapshot) = points.snapshots.last().cloned() {
            let opened = self.ledger.location.fetch_manifest(self.disk, &snapshot.manifest, transfer).and_then(
                |mut manifest| {
                    manifest.tasks.retain(|(cut, _)| self.run.still_has(&cut.state, &snapshot.after.0));
                    self.open(&manifest, &snapshot.manifest, transfer)
                },
            );
            match opened {
                Ok(worker) => {
                    journal.standing.points = points;
                    return Ok((worker, Some(snapshot)));
                }
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                Err(error) => {
                    self.control.notify(Notice::SkippedSnapshot(error.to_string()));
                    first_fault.get_or_insert(error);
                    points.snapshots.pop();
                    (points.log_commits, points.log_bytes) =
                        (points.log_commits + 1, points.log_bytes + snapshot.log_bytes);
                }
            }
        }
        if points.is_truncated {
            let fault = first_fault.map_or("none is on record".to_owned(), |error| error.to_string());
            return Err(Error::corrupt(format!("no snapshot of run {} can be used: {fault}", self.run.id)));
        }
        journal.standing.points = points;
        self.disk.folder().sweep(|_| false)?;
        Ok(((self.new_worker)()?, None))
    }

    fn open(&self, manifest: &Manifest, own: &FileId, transfer: &Transfer) -> Result<Worker<'a>> {
        let wanted: BTreeSet<&str> = manifest.files().chain([own]).map(|file| file.name.as_str()).collect();
        self.disk.folder().sweep(|name| wanted.contains(name))?;
        self.ledger.location.fetch(self.disk, manifest.files().collect(), transfer)?;
        kill_points::reached("fetched");
        let worker = (self.new_worker)()?;
        worker.open(&manifest.tasks, self.threads).map(|()| worker)
    }

    /// A new run's worker, whose side inputs start from an earlier run's snapshot where that is exact.
    fn seeded(
        &self,
        journal: &mut Journal<'_>,
        seed: &FileId,
        splits: &[Vec<Split>],
        transfer: &Transfer,
    ) -> Result<Worker<'a>> {
        let opened = self
            .usable_part(seed, splits, transfer)
            .and_then(|manifest| Ok((self.open(&manifest, seed, transfer)?, manifest)));
        match opened {
            Ok((worker, manifest)) if manifest.tasks.is_empty() => Ok(worker),
            Ok((worker, manifest)) => {
                // The run's commits build on this, so it becomes the run's own first snapshot.
                let saved = keeper::save(self.ledger, self.disk, &manifest)?;
                let (after, points) = ((journal.head().log.clone(), 0), &mut journal.standing.points);
                points.add(Snapshot { after, manifest: saved.manifest, size: saved.size, log_bytes: 0 });
                points.keep_newest(1);
                Ok(worker)
            }
            Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
            Err(error) => {
                self.control.notify(Notice::SkippedSnapshot(error.to_string()));
                self.disk.folder().sweep(|_| false).and_then(|()| (self.new_worker)())
            }
        }
    }

    /// The side tables in a snapshot that this job has too, and whose sources have only been added to.
    fn usable_part(&self, seed: &FileId, splits: &[Vec<Split>], transfer: &Transfer) -> Result<Manifest> {
        let (trial, mut usable) = ((self.new_worker)()?, Manifest::default());
        if trial.side_tables().next().is_none() {
            return Ok(usable);
        }
        let mut earlier = self.ledger.location.fetch_manifest(self.disk, seed, transfer)?;
        earlier.tasks.iter_mut().for_each(|(cut, _)| cut.watermark = START);
        let part = |name: &str| Manifest {
            tasks: earlier.tasks.iter().filter(|(cut, _)| cut.state == name).cloned().collect(),
        };
        for (source, table, tasks) in trial.side_tables() {
            let (positions, rows) = (part(source), part(table));
            if positions.tasks.is_empty() || rows.tasks.len() != tasks {
                continue;
            }
            self.ledger.location.fetch(self.disk, positions.files().collect(), transfer)?;
            trial.open(&positions.tasks, 1)?;
            if trial.can_continue(source, splits)? {
                usable.tasks.extend(positions.tasks.into_iter().chain(rows.tasks));
            }
        }
        Ok(usable)
    }
}
