//! The steps of a commit: store, swap, publish.

use std::collections::BTreeMap;

use leat_core::Result;

use super::{Member, Tasks};
use crate::{CommitId, Progress, Snapshot, TaskId, Totals, World};

/// What an epoch has to store and to publish: changes to state, mail, rejects and output.
pub trait Payload {
    /// Makes it durable, under a name that nobody else uses.
    async fn store(&mut self, id: &CommitId) -> Result<()>;

    /// Makes its output visible.
    async fn publish(&mut self, id: &CommitId) -> Result<()>;

    /// The size of its mail.
    fn mail_bytes(&self) -> u64;

    /// Whether it has rejects.
    fn has_rejects(&self) -> bool;
}

/// A worker at a cut. All mail that had been delivered by then has been processed.
pub struct Epoch<P> {
    /// Each task that it runs. Their cursors are filled in here.
    pub tasks: BTreeMap<TaskId, Progress>,
    /// What has become of all the rows that it has processed.
    pub totals: Totals,
    /// Whether its side inputs have caught up.
    pub has_loaded: bool,
    /// `None` if nothing but watermarks and cursors has moved. Such an epoch needs no file.
    pub payload: Option<P>,
}

impl Member {
    /// Commits an epoch and publishes it. One that has changed nothing writes nothing.
    pub async fn commit(&mut self, world: &impl World, epoch: Epoch<impl Payload>, copies: &impl Tasks) -> Result<()> {
        let Epoch { mut tasks, totals, has_loaded, mut payload } = epoch;
        let id = self.own.head.commit(self.own.head.committed + u64::from(payload.is_some()));
        let (mail_bytes, has_rejects) =
            payload.as_ref().map_or((0, false), |payload| (payload.mail_bytes(), payload.has_rejects()));
        if let Some(payload) = &mut payload {
            payload.store(&id).await?;
            self.is_in_doubt = true;
        }
        let cursor = self.mailbox.cut(&id, mail_bytes, &mut tasks);
        let (lags, published) = (self.lags(copies), self.published);
        self.write(world, |view, own| {
            let log = view.log_mut(own);
            (log.head.committed, log.head.published) = (id.sequence, published);
            (log.tasks, log.totals, log.cursor, log.lags) =
                (tasks.clone(), totals.clone(), cursor.clone(), lags.clone());
            log.last_mail = if mail_bytes > 0 { id.sequence } else { log.last_mail };
            log.loaded_at = log.loaded_at.or(has_loaded.then_some(id.sequence));
            log.has_rejects |= has_rejects;
        })
        .await?;
        if let Some(payload) = &mut payload {
            payload.publish(&id).await?;
            (self.published, self.is_in_doubt) = (id.sequence, false);
        }
        Ok(())
    }

    /// Whether it has made a commit, or may have, whose output is not yet visible.
    pub fn may_owe_output(&self) -> bool {
        self.is_in_doubt
    }

    /// Puts snapshots on record, for those of their tasks that it has run ever since, and keeps the
    /// newest `kept` restore points of each. A sealed worker can record none.
    pub async fn record(&mut self, world: &impl World, snapshots: &[(TaskId, Snapshot)], kept: usize) -> Result<()> {
        self.write(world, |view, _| {
            for (task, snapshot) in snapshots {
                let task = &mut view.roster_mut().tasks[*task];
                if task.tenure().is_some_and(|tenure| tenure.term == snapshot.after.term) {
                    task.add(snapshot.clone(), kept);
                }
            }
        })
        .await
    }
}
