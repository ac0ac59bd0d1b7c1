//! One commit: cuts an epoch, stores it, and publishes it.

use std::collections::BTreeMap;
use std::time::Duration;

use leat_core::time::END;
use leat_core::{Context, Reject, Result, Staged, kill_points};
use leat_protocol::{CommitId, Epoch, Member, Payload, Progress, TaskId};
use leat_state::log::{Commit, Location, Part};
use leat_state::tables::Flush;

use super::commit_loop::{CommitLoop, Occasion};
use super::errands::Sequels;
use super::services::Outbox;
use crate::worker::Cut;

/// How far beyond its interval an epoch may read while the one before it is being committed.
const GRACE: Duration = Duration::from_secs(2);
const REJECTS_SHOWN: usize = 3;

struct Contents<'a> {
    commit: Commit,
    rejects: Vec<Reject>,
    location: &'a Location,
    outbox: Outbox<'a>,
}

impl Payload for Contents<'_> {
    async fn store(&mut self, id: &CommitId) -> Result<()> {
        self.location.write(id, &self.commit, &self.rejects).inspect(|()| kill_points::reached("stored"))
    }

    async fn publish(&mut self, _: &CommitId) -> Result<()> {
        kill_points::reached("committed");
        self.outbox.publish(&self.commit).inspect(|()| kill_points::reached("published"))
    }

    fn mail_bytes(&self) -> u64 {
        self.commit
            .parts
            .iter()
            .filter(|(part, _)| matches!(part, Part::Mail(..)))
            .map(|(_, bytes)| bytes.len() as u64)
            .sum()
    }

    fn has_rejects(&self) -> bool {
        !self.rejects.is_empty()
    }
}

impl CommitLoop<'_> {
    /// Returns whether all the job's tasks have finished.
    pub fn commit(&mut self, occasion: Occasion) -> Result<bool> {
        let (worker, tally, writers, graph) = (self.worker, &self.control.tally, self.writers, self.worker.graph);
        let flush = match (
            worker.disk.memory().wants_spill() && !occasion.is_last && occasion.leaving.is_empty(),
            occasion.saves,
        ) {
            (true, _) => Flush::Spill,
            (false, true) => Flush::Copy,
            (false, false) => Flush::No,
        };
        self.cluster.iter().filter(|_| flush == Flush::Spill).for_each(|cluster| cluster.copies.nudge());
        let limit = if graph.manual_commits { Duration::MAX } else { self.options.commit_interval + GRACE };
        let (mut sequels, mut staged) = (Sequels::new(), Vec::new());
        let (cut, (rejects, totals)) =
            worker.cut(flush, &occasion.leaving, (!occasion.is_last).then_some(limit), |has_finished| {
                sequels.extend(self.answer_reads(true));
                sequels.extend(graph.reads().filter_map(|read| read.source.cut()));
                let rejects = tally.take_rejects();
                graph.write_rejects(writers, &rejects)?;
                let open = writers.iter().filter(|_| !self.has_ended);
                staged = open.map(|writer| writer.cut(occasion.end(has_finished))).collect::<Result<_>>()?;
                self.has_ended = has_finished;
                Ok((rejects, tally.own_totals()))
            })?;
        kill_points::reached("cut");
        self.first_rejects.extend(rejects.iter().take(REJECTS_SHOWN - self.first_rejects.len()).cloned());
        let saves = self.flush(&cut, flush, &occasion);
        let commit = Commit { parts: [self.parts(&cut), self.store(staged)?].concat() };
        kill_points::reached("staged");
        match &mut self.cluster {
            None => self.outbox.publish(&commit)?,
            Some(cluster) => {
                let is_news = !commit.parts.is_empty() || !rejects.is_empty();
                let mut tasks: BTreeMap<_, _> =
                    cut.reports.into_iter().map(|(task, report)| (task, report.progress)).collect();
                if !is_news && occasion.leaving.is_empty() && worker.follows_the_clock() {
                    hold_back_the_clock(cluster.member, &mut tasks);
                }
                let contents =
                    Contents { commit, rejects, location: &cluster.services.ledger.location, outbox: self.outbox };
                let epoch = Epoch { tasks, totals, has_loaded: cut.has_loaded, payload: is_news.then_some(contents) };
                cluster.commit(epoch, &occasion.leaving)?;
                self.snapshots.expect(saves, cluster);
            }
        }
        sequels.into_iter().for_each(|sequel| sequel());
        Ok(self.has_ended)
    }

    /// Mail comes first, since most readers of the file want only that.
    fn parts(&self, cut: &Cut) -> Vec<(Part, bytes::Bytes)> {
        let (graph, layout) = (self.worker.graph, &self.worker.layout);
        let mail = cut.mail.iter().map(|(task, bytes)| (Part::Mail as fn(_, _) -> _, task, bytes));
        let changes = cut.reports.iter().map(|(task, report)| (Part::Changes as fn(_, _) -> _, task, &report.changes));
        let parts = mail.chain(changes).filter(|(.., bytes)| !bytes.is_empty());
        parts
            .map(|(part, &task, bytes)| (part(layout.name(graph, task).to_owned(), layout.index(task)), bytes.clone()))
            .collect()
    }

    fn store(&self, staged: Vec<Option<Box<dyn Staged>>>) -> Result<Vec<(Part, bytes::Bytes)>> {
        let mut receipts = Vec::new();
        for ((name, sink), staged) in self.worker.graph.sinks().zip(staged) {
            if let Some(staged) = staged {
                let bytes = staged.store().context(|| format!("cannot write to {name}"))?;
                receipts.push((Part::Receipt { sink: name.to_owned(), kind: sink.kind().to_owned() }, bytes.into()));
            }
        }
        Ok(receipts)
    }
}

/// A watermark that follows the clock is no news by itself, so that an idle job writes nothing,
/// unless another worker's task waits for one.
fn hold_back_the_clock(member: &Member, tasks: &mut BTreeMap<TaskId, Progress>) {
    let view = member.view();
    if view.tasks().any(|task| !member.owns(task) && view.takes_mail(task) && view.progress(task).waiting_for.is_some())
    {
        return;
    }
    for (&task, progress) in tasks.iter_mut().filter(|(_, progress)| progress.watermark != END) {
        progress.watermark = view.progress(task).watermark;
    }
}
