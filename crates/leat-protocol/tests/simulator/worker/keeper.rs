//! The thread that uploads snapshots and collects garbage.

use std::collections::VecDeque;
use std::rc::Rc;

use leat_core::Result;
use leat_protocol::{FileId, StoredFile, TaskId};

use super::Session;
use crate::executor::Bell;
use crate::services::Manifest;

pub enum Chore {
    Save(Manifest),
    Collect,
}

#[derive(Default)]
pub struct Keeper {
    chores: VecDeque<Chore>,
    pub is_busy: bool,
    /// A snapshot that is in the state location, and not yet on record.
    pub saved: Option<FileId>,
    pub bell: Bell,
}

impl Keeper {
    pub fn ask(&mut self, chore: Chore) {
        self.chores.push_back(chore);
        self.is_busy = true;
        self.bell.ring();
    }
}

impl Session {
    /// Puts each task's latest state in a new file, on top of its earlier files or merged with them.
    pub fn flush(&self, tasks: &[TaskId]) -> Manifest {
        let flush = |&task: &TaskId| {
            let saved = &mut self.board.borrow_mut().desks[task].saved;
            saved.files.truncate(self.sim.dice.pick(&[0, 1, 2, 2]));
            saved.files.push(self.file_name());
            (self.job.tasks[task], saved.clone())
        };
        tasks.iter().map(flush).collect()
    }

    pub async fn keep(&self) -> Result<()> {
        let bell = self.keeper.borrow().bell.clone();
        while !self.is_stopping.get() {
            let chore = self.keeper.borrow_mut().chores.pop_front();
            match chore {
                Some(Chore::Save(manifest)) => self.save(manifest).await?,
                Some(Chore::Collect) => leat_protocol::collect(&*self.link, Some(&self.log)).await?,
                None => {
                    self.keeper.borrow_mut().is_busy = false;
                    self.link.process.bell.ring();
                    self.sim.executor.wait(&bell, u64::MAX).await;
                }
            }
        }
        Ok(())
    }

    /// Uploads only the files that are not there.
    async fn save(&self, manifest: Manifest) -> Result<()> {
        let (name, manifest) = (self.file_name(), Rc::new(manifest));
        let mut files: Vec<_> = manifest.values().flat_map(|saved| &saved.files).chain([&name]).collect();
        self.link
            .request(|sim| {
                files.retain(|file| !sim.store.borrow().has_snapshot_file(file));
                Ok(())
            })
            .await?;
        if manifest.values().flat_map(|saved| &saved.files).any(|file| !file.starts_with(&self.log)) {
            self.sim.reach("a snapshot shared another log's files");
        }
        self.link
            .request(|sim| {
                let store = &mut *sim.store.borrow_mut();
                files.iter().for_each(|&file| store.create(StoredFile::Snapshot(file.clone())));
                store.manifests.insert(name.clone(), manifest.clone());
                Ok(())
            })
            .await?;
        self.keeper.borrow_mut().saved = Some(FileId { name, size: 0, checksum: [0; 2] });
        Ok(())
    }

    fn file_name(&self) -> String {
        self.sim.name(&format!("{}-", self.log))
    }
}
