//! What a starting worker tells the protocol.

use leat_core::Result;
use leat_protocol::{Intent, JobShape, Place, Profile, Run, Snapshot, Task, TaskKind, View};

use super::Options;
use crate::job::Job;
use crate::services::Link;

pub struct Applicant<'a> {
    pub link: &'a Link,
    pub job: &'a Job,
    pub options: &'a Options,
}

impl leat_protocol::Applicant for Applicant<'_> {
    fn profile(&self) -> Profile {
        let Options { id, is_solo, .. } = self.options.clone();
        Profile { id, threads: 1, standbys: self.link.sim.settings.standbys, is_solo, ..Profile::default() }
    }

    fn nonce(&mut self) -> String {
        // It ends in a letter, so that no log's id is the start of another's.
        self.link.sim.name("-") + "n"
    }

    async fn intent(&mut self, view: &View) -> Result<Intent> {
        let Options { key, new_run, upgrade, .. } = self.options.clone();
        let key_is_superseded = if let Some(key) = &key { self.link.is_retired(key).await? } else { false };
        let may_lose = view.run.as_ref().map(|run| run.job.states.clone()).unwrap_or_default();
        Ok(Intent { key, key_is_superseded, new_run, upgrade, may_lose, job: self.job.shape(), only_overwrites: false })
    }

    fn new_run(&mut self, intent: &Intent) -> Run {
        Run::new(self.link.sim.name("run"), intent.key.clone(), self.link.sim.settings.parallelism)
    }

    async fn plan(&mut self, _: &mut Run, _: &JobShape) -> Result<Vec<TaskKind>> {
        Ok(self.job.kinds())
    }

    async fn seed(&mut self, earlier: &View, _: &Run, tasks: &mut [Task]) -> Result<()> {
        let sides = earlier.roster.tasks.iter().filter(|task| task.kind.is_side && earlier.keeps_seeds());
        let newest: Vec<_> = sides.filter_map(|task| task.snapshots.last()).collect();
        // It does not read the snapshot first, since that may as well be damaged afterwards.
        if self.job.has_side() && matches!(newest[..], [reader, table] if reader.manifest == table.manifest) {
            self.link.sim.reach("a new run was seeded with a side input");
            for (task, snapshot) in tasks.iter_mut().zip(newest) {
                task.snapshots = vec![Snapshot { after: Place::default(), ..snapshot.clone() }];
                task.is_truncated = true;
            }
        }
        Ok(())
    }

    async fn enrol(&mut self, log: &str) -> Result<()> {
        self.link.enrol(log).await
    }

    fn stands_by(&mut self, _: &str) -> bool {
        self.link.sim.reach("a worker stood by");
        !self.link.process.is_asked_to_stop.get()
    }
}
