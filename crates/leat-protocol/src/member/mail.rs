//! Rows between workers. A sender commits them as mail, and their receiver commits how far it has taken each log.
//!
//! A worker's tasks share one cursor, and are sent its own rows in memory. A task that has just
//! arrived has a cursor of its own, and takes everything from the logs, until it has caught up with the rest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use leat_core::Result;

use super::{Member, Tasks};
use crate::{CommitId, Cursor, Log, Progress, Roster, TaskId, View};

/// With more than this of one worker's mail waiting, all sources pause. Tasks never wait for each
/// other, since the backlog is in the state location, so two workers cannot block each other.
const MAX_BACKLOG_BYTES: u64 = 256 << 20;
/// So many commits are offered at a time, so that a long backlog delays nothing else.
const COMMITS_AT_ONCE: usize = 16;

/// A commit whose mail some tasks are to take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The commit.
    pub commit: CommitId,
    /// The tasks. It may hold nothing for them.
    pub tasks: Vec<TaskId>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// What the connected tasks have been handed.
    cursor: Cursor,
    /// The tasks that are not connected yet.
    behind: BTreeMap<TaskId, Cursor>,
    /// The view that the cursor is being brought up to. Its watermarks count only once it is there.
    round: Option<View>,
    /// The roster of the last view that it was brought up to.
    reached: Arc<Roster>,
    /// The size of the mail in each of its own commits that somebody has yet to take.
    sent: VecDeque<(u64, u64)>,
}

impl View {
    /// The commits between two cursors that may have mail, in an order in which no row overtakes another from its sender.
    fn mail_between(&self, from: &Cursor, to: &Cursor) -> Vec<CommitId> {
        let mut commits: Vec<(u64, &Log, u64)> = Vec::new();
        for log in self.own_logs() {
            let sequences = from.get(&log.head.log) + 1..=to.get(&log.head.log).min(log.last_mail);
            commits.extend(sequences.take(COMMITS_AT_ONCE + 1).map(|sequence| (log.era(sequence), log, sequence)));
        }
        commits.sort_by_key(|&(era, _, sequence)| (era, sequence));
        commits.into_iter().take(COMMITS_AT_ONCE + 1).map(|(_, log, sequence)| log.head.commit(sequence)).collect()
    }
}

/// Moves a cursor towards another, and returns whether it has taken all mail up to there.
async fn advance(
    view: &View,
    cursor: &mut Cursor,
    to: &Cursor,
    receivers: &[TaskId],
    tasks: &mut impl Tasks,
) -> Result<bool> {
    let commits = if receivers.is_empty() { Vec::new() } else { view.mail_between(cursor, to) };
    let offered = commits.iter().take(COMMITS_AT_ONCE);
    let mail: Vec<_> = offered.map(|commit| Delivery { commit: commit.clone(), tasks: receivers.to_vec() }).collect();
    let delivered = if mail.is_empty() || tasks.is_loading() { 0 } else { tasks.deliver(&mail).await? };
    commits[..delivered].iter().for_each(|commit| cursor.set(&commit.log, commit.sequence));
    Ok(delivered == commits.len())
}

impl Mailbox {
    /// Notes a commit of its own, and fills in the cursors of its tasks. Returns the one that they share.
    pub fn cut(&mut self, commit: &CommitId, mail_bytes: u64, tasks: &mut BTreeMap<TaskId, Progress>) -> Cursor {
        if commit.sequence > 0 {
            self.cursor.set(&commit.log, commit.sequence);
        }
        self.sent.extend((mail_bytes > 0).then_some((commit.sequence, mail_bytes)));
        tasks.iter_mut().for_each(|(task, progress)| progress.cursor = self.behind.get(task).cloned());
        self.cursor.clone()
    }

    /// Whether a task that nobody owns can join the others. They must have all that it has sent and all
    /// that it has taken, which they do if it was already as it is when their last round began.
    pub fn is_ready_for(&self, view: &View, task: TaskId) -> bool {
        let (now, then) = (&view.roster.tasks[task], self.reached.tasks.get(task));
        then.is_some_and(|then| now.tenures == then.tenures && now.progress == then.progress)
    }

    pub fn add(&mut self, task: TaskId, cursor: Cursor) {
        self.behind.insert(task, cursor);
    }

    pub fn remove(&mut self, task: TaskId) {
        self.behind.remove(&task);
    }

    /// Whether too much of a log's mail is waiting.
    pub fn is_congested(&mut self, view: &View, own: &Log) -> bool {
        let taken = if self.sent.is_empty() { 0 } else { view.mail_taken(own) };
        self.sent.retain(|&(sequence, _)| sequence > taken);
        self.sent.iter().map(|(_, bytes)| bytes).sum::<u64>() > MAX_BACKLOG_BYTES
    }
}

impl Member {
    /// Delivers some of the mail that is waiting, and returns whether more is.
    pub(super) async fn take_mail(&mut self, tasks: &mut impl Tasks) -> Result<bool> {
        let (own, mailbox) = (&self.own, &mut self.mailbox);
        let is_connected = |task: &TaskId| self.view.takes_mail(*task) && !mailbox.behind.contains_key(task);
        let receivers: Vec<_> = own.tasks.keys().copied().filter(is_connected).collect();
        let is_stale = mailbox.round.is_some();
        let round = mailbox.round.take().unwrap_or_else(|| self.view.clone());
        let mut frontier = round.frontier();
        if own.head.committed > 0 {
            frontier.set(&own.head.log, own.head.committed);
        }
        if advance(&round, &mut mailbox.cursor, &frontier, &receivers, tasks).await? {
            (mailbox.cursor, mailbox.reached) = (frontier, round.roster.clone());
            let others = round.tasks().filter(|task| !own.tasks.contains_key(task));
            others.for_each(|task| tasks.hear(task, round.progress(task)));
        } else {
            mailbox.round = Some(round);
        }
        self.catch_up(tasks).await?;
        Ok(is_stale || self.mailbox.round.is_some() || !self.mailbox.behind.is_empty())
    }

    /// Takes the tasks that are behind a step towards the others, and connects those that get there.
    pub(super) async fn catch_up(&mut self, tasks: &mut impl Tasks) -> Result<()> {
        let (mailbox, mut groups) = (&mut self.mailbox, BTreeMap::<Cursor, Vec<TaskId>>::new());
        mailbox.behind.iter().for_each(|(&task, cursor)| groups.entry(cursor.clone()).or_default().push(task));
        for (mut cursor, group) in groups {
            let receivers: Vec<_> = group.iter().copied().filter(|&task| self.view.takes_mail(task)).collect();
            let has_arrived = advance(&self.view, &mut cursor, &mailbox.cursor, &receivers, tasks).await?;
            for task in group {
                if has_arrived || !receivers.contains(&task) {
                    mailbox.behind.remove(&task);
                    tasks.connect(task);
                } else {
                    mailbox.behind.insert(task, cursor.clone());
                }
            }
        }
        Ok(())
    }
}
