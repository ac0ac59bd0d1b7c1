//! A process's calls to the services. Anything may happen before each, and again before its reply.

use std::cell::Cell;
use std::rc::Rc;

use leat_core::{Error, Result};
use leat_protocol::{Archive, Change, CommitId, FileId, Key, Reply, StoredFile, TaskKind, View, World};

use super::{Commit, Manifest};
use crate::checks;
use crate::executor::Ticks;
use crate::sim::{Process, SESSION_TIMEOUT, Sim, trace};

const MAX_STALENESS: Ticks = 40;

pub struct Link {
    pub sim: Rc<Sim>,
    pub process: Rc<Process>,
    /// A worker waits out an outage of the coordinator; a command does not.
    is_patient: bool,
    /// The last write that it has seen. No later read is older.
    seen: Cell<usize>,
}

impl Link {
    pub fn new(sim: Rc<Sim>, process: Rc<Process>, is_patient: bool) -> Self {
        Self { sim, process, is_patient, seen: Cell::new(0) }
    }

    /// Whether it goes on after an outage. One that is asked to stop soon gives up.
    pub fn keeps_waiting(&self) -> bool {
        self.is_patient && !(self.process.is_asked_to_stop.get() && self.sim.strikes(30))
    }

    pub async fn is_retired(&self, key: &str) -> Result<bool> {
        self.read(|| {
            let (moment, key) = (self.moment(), Key::Retired(key.to_owned()));
            self.sim.coordinator.borrow().version(&key).is_some_and(|version| version as usize <= moment)
        })
        .await
    }

    pub async fn enrol(&self, log: &str) -> Result<()> {
        self.read(|| drop(self.process.membership.replace(Some(log.to_owned())))).await
    }

    /// Calls the state location or the sink.
    pub async fn request<T>(&self, act: impl FnOnce(&Sim) -> Result<T>) -> Result<T> {
        let is_lost = || self.process.cut_from_store_until.get() > self.sim.now() || self.loses(8);
        self.travel().await;
        let result = if is_lost() { None } else { Some(act(&self.sim)) };
        self.travel().await;
        result.filter(|_| !is_lost()).ok_or_else(|| Error::unavailable("the store cannot be reached"))?
    }

    pub async fn commit(&self, id: &CommitId) -> Result<Rc<Commit>> {
        self.request(|sim| {
            let store = sim.store.borrow();
            let is_there = store.files.contains(&StoredFile::Commit(id.clone()));
            is_there.then(|| store.commits[id].clone()).ok_or_else(|| Error::corrupt(format!("{id:?} is missing")))
        })
        .await
    }

    pub async fn manifest(&self, FileId { name, .. }: &FileId) -> Result<Rc<Manifest>> {
        self.request(|sim| {
            let store = sim.store.borrow();
            let is_sound = store.has_snapshot_file(name) && !store.damaged.contains(name);
            is_sound
                .then(|| store.manifests[name].clone())
                .ok_or_else(|| Error::corrupt(format!("{name} is unreadable")))
        })
        .await
    }

    /// Makes a commit's staged output visible, sometimes in several steps.
    pub async fn reveal(&self, id: &CommitId) -> Result<()> {
        let reveal_some = |sim: &Sim| {
            let sink = &mut *sim.sink.borrow_mut();
            let Some(mut staged) = sink.staged.remove(id) else { return Ok(false) };
            let count = if sim.strikes(15) { sim.dice.below(staged.len()) } else { staged.len() };
            for output in staged.drain(..count) {
                let seen = sink.published.entry(id.run.clone()).or_default().entry(output.task).or_default();
                checks::publication(sim, id, &output, seen);
                seen.push(output.value);
            }
            Ok(!staged.is_empty() && sink.staged.insert(id.clone(), staged).is_none())
        };
        while self.request(reveal_some).await? {}
        Ok(())
    }

    async fn travel(&self) {
        let longest = if self.sim.strikes(self.sim.settings.stalls) { SESSION_TIMEOUT } else { 1 };
        self.sim.executor.sleep(self.sim.dice.within(0..=longest)).await;
    }

    /// Whether a message is lost, which is so many times less likely than the settings say.
    fn loses(&self, rarity: usize) -> bool {
        self.sim.strikes(self.sim.settings.losses) && self.sim.dice.below(rarity) == 0
    }

    fn misses_coordinator(&self) -> bool {
        self.process.cut_from_coordinator_until.get() > self.sim.now() || self.loses(1)
    }

    async fn time_out(&self) -> Result<()> {
        self.sim.executor.sleep(self.sim.dice.within(1..=20)).await;
        if self.keeps_waiting() { Ok(()) } else { Err(Error::unavailable("the coordinator cannot be reached")) }
    }

    async fn read<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        self.travel().await;
        while self.misses_coordinator() {
            self.time_out().await?;
        }
        let answer = read();
        self.travel().await;
        Ok(answer)
    }

    /// The write as of which a read is answered.
    fn moment(&self) -> usize {
        let (sim, coordinator) = (&self.sim, self.sim.coordinator.borrow());
        let age = if sim.strikes(sim.settings.stale_reads) { sim.dice.within(1..=MAX_STALENESS) } else { 0 };
        let then = coordinator.past.iter().rposition(|(time, _)| time + age <= sim.now()).unwrap_or(0);
        self.seen.set(self.seen.get().max(then));
        if self.seen.get() + 1 < coordinator.past.len() {
            sim.reach("a read was stale");
        }
        self.seen.get()
    }

    fn swap_later(&self, changes: Vec<Change>) {
        let sim = self.sim.clone();
        self.sim.executor.spawn(Rc::default(), async move {
            sim.executor.sleep(sim.dice.within(1..=SESSION_TIMEOUT)).await;
            if sim.swap(&changes) != Reply::Conflict {
                sim.reach("a swap was applied late");
            }
        });
    }
}

impl World for Link {
    async fn view(&self) -> Result<View> {
        self.read(|| View::clone(&self.sim.coordinator.borrow().past[self.moment()].1)).await
    }

    async fn swap(&self, changes: &[Change]) -> Result<Reply> {
        self.travel().await;
        if self.misses_coordinator() {
            if self.sim.strikes(50) {
                self.swap_later(changes.to_vec());
            }
            return self.time_out().await.map(|()| Reply::Unclear);
        }
        trace!(self.sim, "{} swaps {:?}", self.process.name, Vec::from_iter(changes.iter().map(|change| &change.key)));
        let reply = self.sim.swap(changes);
        self.seen.set(self.sim.coordinator.borrow().past.len() - 1);
        self.travel().await;
        if self.misses_coordinator() {
            self.sim.reach("a swap's reply was lost");
            return self.time_out().await.map(|()| Reply::Unclear);
        }
        Ok(reply)
    }

    async fn members(&self) -> Result<Vec<String>> {
        self.read(|| self.sim.members()).await
    }

    async fn publish(&self, commit: &CommitId) -> Result<()> {
        // A sink may have to connect first.
        if self.sim.strikes(40) {
            self.sim.executor.sleep(self.sim.dice.within(1..=2 * SESSION_TIMEOUT)).await;
        }
        self.commit(commit).await?;
        if self.sim.sink.borrow().staged.contains_key(commit) {
            self.sim.reach("a sealed log's output was published");
        }
        self.reveal(commit).await
    }

    async fn pause(&self) -> Result<()> {
        self.sim.executor.sleep(10).await;
        Ok(())
    }
}

impl Archive for Link {
    async fn files(&self) -> Result<Vec<StoredFile>> {
        self.request(|sim| Ok(sim.store.borrow().files.iter().cloned().collect())).await
    }

    async fn listed(&self, manifest: &FileId, tasks: &[&TaskKind]) -> Result<Vec<String>> {
        let is_asked_for = |(stage, index): &crate::job::Name| {
            let state = format!("{stage:?}");
            tasks.iter().any(|task| (&task.state, task.index) == (&state, *index))
        };
        let manifest = self.manifest(manifest).await?;
        Ok(manifest.iter().filter(|(name, _)| is_asked_for(name)).flat_map(|(_, saved)| saved.files.clone()).collect())
    }

    async fn delete(&self, files: Vec<StoredFile>, _: &[&str]) -> Result<()> {
        for some in files.chunks(8) {
            self.request(|sim| {
                trace!(sim, "{} deletes {some:?}", self.process.name);
                some.iter().for_each(|file| _ = sim.store.borrow_mut().files.remove(file));
                checks::deletion(sim, some);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
