//! All records as of one moment, and what follows from them. An edited copy is a transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use leat_core::time::END;
use leat_core::{Error, Result};

use crate::{Change, Cursor, Key, Log, Progress, Record, Roster, Run, RunStatus, TaskId, Totals, Version, Write};

/// More than any log makes, and few enough that sums of them do not overflow.
const MAX_COMMITS: u64 = 1 << 48;

/// The coordinator's records. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// The current run.
    pub run: Option<Arc<Run>>,
    /// Its tasks.
    pub roster: Arc<Roster>,
    /// The logs that something still needs, of this run and earlier ones, in the order in which they were opened.
    pub logs: BTreeMap<String, Arc<Log>>,
    versions: BTreeMap<Key, Version>,
}

impl View {
    /// Adds a record that was read.
    pub fn insert(&mut self, record: Record, version: Version) {
        self.versions.insert(record.key(), version);
        match record {
            Record::Run(run) => self.run = Some(run),
            Record::Roster(roster) => self.roster = roster,
            Record::Log(log) => drop(self.logs.insert(log.head.log.clone(), log)),
            Record::Retired { .. } => {}
        }
    }

    /// Fails if records that were read refer to what is not there.
    pub fn check(&self) -> Result<()> {
        let is_held = |task: TaskId| {
            self.roster.tasks[task].tenure().is_none()
                || self.owner(task).is_some_and(|log| log.tasks.contains_key(&task))
        };
        let is_known = |log: &Log| log.tasks.keys().chain(log.lags.keys()).all(|task| self.tasks().contains(task));
        let agree = self.tasks().all(is_held) && self.own_logs().all(is_known);
        if !agree {
            return Err(Error::corrupt("a task or its owner is missing"));
        }
        let tenures = self.roster.tasks.iter().flat_map(|task| &task.tenures);
        let bounds = tenures.flat_map(|tenure| [tenure.after, tenure.until.unwrap_or(0)]);
        let mut sequences = bounds.chain(self.logs.values().flat_map(|log| [log.head.committed, log.head.published]));
        if sequences.any(|sequence| sequence > MAX_COMMITS) {
            return Err(Error::corrupt("a commit's number is out of range"));
        }
        Ok(())
    }

    /// Whether the snapshots of its side inputs are kept for the next run to start from, even once it is over.
    pub fn keeps_seeds(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.job.has_side_tables)
    }

    /// The current run's logs.
    pub fn own_logs(&self) -> impl Iterator<Item = &Log> + Clone {
        let run = self.run.as_ref().map(|run| &run.id);
        self.logs.values().map(|log| &**log).filter(move |log| Some(&log.head.run) == run)
    }

    /// Those of them that are not sealed: one for each worker, dead or alive. The first one's leads.
    pub fn open_logs(&self) -> impl Iterator<Item = &Log> + Clone {
        self.own_logs().filter(|log| !log.head.sealed)
    }

    /// Whether a log may still commit, if its worker is alive.
    pub fn may_commit(&self, log: &Log) -> bool {
        !log.head.sealed
            && self.run.as_ref().is_some_and(|run| run.id == log.head.run && run.status == RunStatus::Running)
    }

    /// The log that owns a task.
    pub fn owner(&self, task: TaskId) -> Option<&Log> {
        self.logs.get(&self.roster.tasks[task].tenure()?.log).map(|log| &**log)
    }

    /// A task as of its last commit.
    pub fn progress(&self, task: TaskId) -> &Progress {
        self.owner(task).and_then(|log| log.tasks.get(&task)).unwrap_or(&self.roster.tasks[task].progress)
    }

    /// The ids of all tasks.
    pub fn tasks(&self) -> std::ops::Range<TaskId> {
        0..self.roster.tasks.len()
    }

    /// Whether a task has state that somebody may read. A side table's outlives its input.
    pub fn has_state(&self, task: TaskId) -> bool {
        self.roster.tasks[task].kind.is_side || self.progress(task).watermark != END
    }

    /// Whether a task may still be sent rows through the logs. Side tasks never are, since they all have one owner.
    pub fn takes_mail(&self, task: TaskId) -> bool {
        let kind = &self.roster.tasks[task].kind;
        kind.intake.is_some() && !kind.is_side && self.progress(task).watermark != END
    }

    /// The mail that a task has taken, as of its last commit.
    pub fn cursor(&self, task: TaskId) -> Option<&Cursor> {
        self.progress(task).cursor.as_ref().or_else(|| self.owner(task).map(|log| &log.cursor))
    }

    /// The last commit of a log whose mail every task has taken.
    pub fn mail_taken(&self, log: &Log) -> u64 {
        let taken = |task| self.cursor(task).map_or(0, |cursor| cursor.get(&log.head.log));
        self.tasks().filter(|&task| self.takes_mail(task)).map(taken).min().unwrap_or(log.head.committed)
    }

    /// Whether a task may have mail that it has not taken.
    pub fn has_mail(&self, task: TaskId) -> bool {
        let taken = |log: &Log| self.cursor(task).map_or(0, |cursor| cursor.get(&log.head.log));
        self.takes_mail(task) && self.own_logs().any(|log| taken(log) < log.last_mail)
    }

    /// The cursor that has taken all mail.
    pub fn frontier(&self) -> Cursor {
        self.own_logs().map(|log| &log.head).collect()
    }

    /// What has become of the run's rows, in all logs but `except`.
    pub fn totals(&self, except: Option<&str>) -> Totals {
        let mut totals = self.roster.totals.clone();
        self.open_logs().filter(|log| Some(&*log.head.log) != except).for_each(|log| totals.add(&log.totals));
        totals
    }

    /// The number of the run's commits.
    pub fn commits(&self) -> u64 {
        self.open_logs().map(|log| log.head.committed).fold(self.roster.commits, u64::saturating_add)
    }

    /// The run, to change.
    pub fn run_mut(&mut self) -> Option<&mut Run> {
        self.run.as_mut().map(Arc::make_mut)
    }

    pub(crate) fn roster_mut(&mut self) -> &mut Roster {
        Arc::make_mut(&mut self.roster)
    }

    pub(crate) fn log_mut(&mut self, log: &str) -> &mut Log {
        Arc::make_mut(self.logs.get_mut(log).expect("only logs in the view are changed"))
    }

    /// Ends a log's tenure of a task at its last commit.
    pub(crate) fn release(&mut self, log: &str, task: TaskId, why: &str) {
        let log = self.log_mut(log);
        let Some(mut progress) = log.tasks.remove(&task) else { return };
        progress.cursor.get_or_insert_with(|| log.cursor.clone());
        let until = log.head.committed;
        let task = &mut self.roster_mut().tasks[task];
        progress.cursor = progress.cursor.filter(|_| task.kind.intake.is_some());
        task.close(until, progress, why);
    }

    /// Makes sure that a log commits nothing more, and frees its tasks. `why` follows its worker's id.
    pub fn seal(&mut self, log: &str, why: &str) {
        let Some(open) = self.logs.get(log).filter(|log| !log.head.sealed).cloned() else { return };
        if self.run.as_ref().is_some_and(|run| run.id == open.head.run) {
            let why = format!("worker {} {why}", open.worker.id);
            open.tasks.keys().for_each(|&task| self.release(log, task, &why));
            let roster = self.roster_mut();
            roster.totals.add(&open.totals);
            roster.commits += open.head.committed;
            // Every seal changes the roster, so of two workers that leave at once, one learns that it is the last.
            roster.term += 1;
        }
        let log = self.log_mut(log);
        (log.tasks, log.lags, log.cursor, log.totals) = Default::default();
        log.head.sealed = true;
    }

    /// Seals each open log for which `reason` gives one.
    pub fn seal_where(&mut self, reason: impl Fn(&Log) -> Option<&'static str>) {
        let open = self.logs.values().filter(|log| !log.head.sealed);
        let doomed: Vec<_> = open.filter_map(|log| Some((log.head.log.clone(), reason(log)?))).collect();
        doomed.into_iter().for_each(|(log, why)| self.seal(&log, why));
    }

    /// The writes that turn this into `next`; none if they are the same.
    ///
    /// All of them check the run's record, so changing that fences every worker at once. A change to
    /// the run also checks the roster, since it was decided on that too.
    pub(crate) fn changes_to(&self, next: &Self) -> Vec<Change> {
        fn differs<T: PartialEq>(before: Option<&Arc<T>>, after: &Arc<T>) -> bool {
            before.is_none_or(|before| !Arc::ptr_eq(before, after) && before != after)
        }
        let run = next.run.as_ref().filter(|run| differs(self.run.as_ref(), run));
        let replaced = self.run.as_ref().filter(|old| run.is_some_and(|run| run.id != old.id));
        let retired = replaced.and_then(|old| Some(Record::Retired { key: old.key.clone()?, run: old.id.clone() }));
        let logs = next.logs.iter().filter(|(id, log)| differs(self.logs.get(*id), log));
        let records = (run.cloned().map(Record::Run).into_iter().chain(retired))
            .chain(differs(Some(&self.roster), &next.roster).then(|| Record::Roster(next.roster.clone())))
            .chain(logs.map(|(_, log)| Record::Log(log.clone())));
        let deleted = self.logs.keys().filter(|id| !next.logs.contains_key(*id));
        let mut writes: BTreeMap<Key, Write> = records.map(|record| (record.key(), Write::Put(record))).collect();
        writes.extend(deleted.map(|id| (Key::Log(id.clone()), Write::Delete)));
        if run.is_some() {
            writes.entry(Key::Roster).or_insert(Write::Keep);
        }
        if !writes.is_empty() {
            writes.entry(Key::Run).or_insert(Write::Keep);
        }
        writes.into_iter().map(|(key, write)| self.change(key, write)).collect()
    }

    /// A write that expects the version that was read.
    pub fn change(&self, key: Key, write: Write) -> Change {
        Change { expected: self.versions.get(&key).copied(), key, write }
    }

    /// Notes that changes were made with this version.
    pub(crate) fn stamp(&mut self, changes: Vec<Change>, version: Version) {
        for Change { key, write, .. } in changes {
            match write {
                Write::Put(_) => self.versions.insert(key, version),
                Write::Delete => self.versions.remove(&key),
                Write::Keep => None,
            };
        }
    }
}
