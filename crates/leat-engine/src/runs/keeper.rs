//! The thread that writes spilled state to disk, merges it, uploads snapshots and collects garbage.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use leat_core::{Error, Result, kill_points};
use leat_state::disk::{Disk, FileId, Layers};
use leat_state::in_parallel;
use leat_state::log::{Manifest, TaskCut};

use super::services::Services;

/// Flushes spend much of their time waiting for the disk, so there are more of them than cores may suggest.
const FLUSH_THREADS: usize = 4;

/// Chores are done in order, so after a round the files hold each task as of that round's cut.
pub(super) enum Chore {
    Round { tasks: Vec<(TaskCut, Option<Arc<Layers>>)>, compacts: bool, saves: bool },
    Collect,
}

/// A snapshot that is in the state location, and not yet on record.
pub(super) struct Saved {
    pub manifest: FileId,
    /// The size of each task's files, and of all those that it had to upload.
    pub sizes: Vec<u64>,
    pub uploaded: u64,
}

pub(super) struct Keeper {
    chores: mpsc::Sender<Chore>,
    /// One for each chore.
    results: mpsc::Receiver<Result<Option<Saved>>>,
    /// For each chore that is not known to be done, whether it works on tasks.
    pending: VecDeque<bool>,
}

impl Keeper {
    /// Runs a keeper for as long as `work` runs. Chores that are left then are dropped.
    pub fn run<T>(
        disk: &Disk,
        log: Option<(&Services<'_>, String)>,
        work: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let ((chores, to_do), (done, results), abandoned) = (mpsc::channel(), mpsc::channel(), AtomicBool::new(false));
        let is_abandoned = || abandoned.load(Relaxed);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for chore in to_do.iter().take_while(|_| !is_abandoned()) {
                    let result = carry_out(chore, disk, log.as_ref(), &is_abandoned);
                    let failed = result.is_err();
                    if done.send(result).is_err() || failed {
                        break;
                    }
                }
            });
            let result = work(Self { chores, results, pending: VecDeque::new() });
            abandoned.store(true, Relaxed);
            result
        })
    }

    pub fn ask(&mut self, chore: Chore) {
        self.pending.push_back(matches!(chore, Chore::Round { .. }));
        // If the thread has gone, the next result says why.
        self.chores.send(chore).ok();
    }

    pub fn is_done_with_tasks(&self) -> bool {
        !self.pending.contains(&true)
    }

    /// The next snapshot that has been saved. If `waits`, that is `None` only once all chores are done.
    pub fn saved(&mut self, waits: bool) -> Result<Option<Saved>> {
        while !self.pending.is_empty() {
            let result = match if waits { self.results.recv().map_err(Into::into) } else { self.results.try_recv() } {
                Err(mpsc::TryRecvError::Empty) => break,
                result => result.map_err(|_| Error::internal("the thread that writes state has stopped"))?,
            };
            self.pending.pop_front();
            if let Some(saved) = result? {
                return Ok(Some(saved));
            }
        }
        Ok(None)
    }
}

fn carry_out(
    chore: Chore,
    disk: &Disk,
    log: Option<&(&Services<'_>, String)>,
    is_abandoned: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Saved>> {
    let Chore::Round { tasks, compacts, saves } = chore else {
        return log
            .map_or(Ok(()), |(services, log)| pollster::block_on(leat_protocol::collect(*services, Some(log))))
            .map(|()| None);
    };
    let all = || tasks.iter().filter_map(|(_, layers)| layers.as_ref()).collect::<Vec<_>>();
    in_parallel(all(), FLUSH_THREADS, |layers| if is_abandoned() { Ok(()) } else { layers.flush() })?;
    in_parallel(all(), FLUSH_THREADS, |layers| if compacts { layers.compact(is_abandoned) } else { Ok(()) })?;
    kill_points::reached("flushed");
    let Some((services, _)) = log.filter(|_| saves && !is_abandoned()) else { return Ok(None) };
    let tasks = tasks.into_iter().map(|(cut, layers)| (cut, layers.map(|layers| layers.runs()).unwrap_or_default()));
    let contents = Manifest { tasks: tasks.collect() };
    let (manifest, uploaded) = services.ledger.location.save(disk, &contents)?;
    kill_points::reached("uploaded");
    Ok(Some(Saved { manifest, sizes: contents.tasks.iter().map(|(_, runs)| runs.size()).collect(), uploaded }))
}
