//! One task's records that are outside its tables: frozen buffers, and under them runs of files.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use leat_core::Result;
use parking_lot::RwLock;

use super::file::{FINGERPRINTED, Run, SortedFile, disk_key};
use super::frozen::Frozen;
use super::merge::{merged, runs_to_merge};
use super::{Disk, Runs};
use crate::Memory;
use crate::codec::{compare, word};
use crate::tables::changes::Change;

/// How much of a key a ceiling holds.
const CEILING_BYTES: usize = 64;

/// The task reads and freezes, while one other thread at a time flushes and merges.
pub struct Layers {
    disk: Arc<Disk>,
    stack: RwLock<Stack>,
}

/// Both lists are newest first.
#[derive(Default)]
struct Stack {
    frozen: VecDeque<Arc<Frozen>>,
    runs: Vec<Run>,
    /// Keys often rise, as ids and times do, so most new ones are above these and need no search.
    ceilings: Vec<Option<Vec<u8>>>,
    garbage: u64,
    is_discarded: bool,
}

fn beginning(key: &[u8]) -> &[u8] {
    &key[..key.len().min(CEILING_BYTES)]
}

impl Stack {
    fn is_above(&self, place: u16, key: &[u8]) -> bool {
        self.ceilings
            .get(usize::from(place))
            .and_then(Option::as_deref)
            .is_none_or(|ceiling| compare(beginning(key), ceiling).is_gt())
    }
}

impl Layers {
    pub(crate) fn new(disk: Arc<Disk>) -> Self {
        Self { disk, stack: RwLock::default() }
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.disk.memory
    }

    /// How much one call of an operator may keep of what it reads from here.
    pub(crate) fn read_allowance(&self) -> usize {
        self.disk.memory.share(2)
    }

    pub(crate) fn open(&self, saved: &Runs) -> Result<()> {
        let open = |files: &Vec<_>| {
            files.iter().cloned().map(|id| SortedFile::open(&self.disk, id)).collect::<Result<_>>().map(Run)
        };
        let runs = saved.runs.iter().map(open).collect::<Result<_>>()?;
        *self.stack.write() = Stack {
            frozen: VecDeque::new(),
            runs,
            ceilings: saved.ceilings.clone(),
            garbage: saved.garbage,
            is_discarded: false,
        };
        Ok(())
    }

    pub(crate) fn get(&self, place: u16, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let stack = self.stack.read();
        if stack.is_above(place, key) {
            return Ok(None);
        }
        let key = disk_key(place, key);
        let hash = Run::key_hash(&key);
        let in_files = stack.runs.iter().filter_map(|run| run.get(&key, hash).transpose());
        let newest = stack.frozen.iter().filter_map(|frozen| frozen.get(&key).map(Ok)).chain(in_files).next();
        Ok(newest.transpose()?.filter(|value| !value.is_empty()))
    }

    /// Mostly false if there is no such record, and never if there is. It reads nothing from disk.
    pub(crate) fn may_have(&self, place: u16, key: &[u8]) -> bool {
        let (stack, whole) = (self.stack.read(), disk_key(place, key));
        let hash = Run::key_hash(&whole);
        !stack.is_above(place, key)
            && (stack.runs.iter().any(|run| run.may_have(&whole, hash))
                || stack.frozen.iter().any(|frozen| frozen.get(&whole).is_some()))
    }

    /// Visits every record in the files. Gives up, and returns false, at one whose key they do not hold.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Change<'_>) -> Result<()>) -> Result<bool> {
        for item in merged(&self.stack.read().runs) {
            let (key, value) = item?;
            let place = u16::from_be_bytes(word(&key, 0));
            if place & FINGERPRINTED != 0 {
                return Ok(false);
            }
            if !value.is_empty() {
                visit(Change { place, key: &key[2..], value: &value })?;
            }
        }
        Ok(true)
    }

    /// Takes changes, which replace so many records that are here. Each call needs one [`flush`](Self::flush).
    pub(crate) fn freeze(&self, changes: Bytes, superseded: u64) {
        let (frozen, mut stack) = (Frozen::new(changes, superseded), self.stack.write());
        for (_, Change { place, key, .. }) in frozen.changes() {
            let tables = stack.ceilings.len().max(usize::from(place) + 1);
            stack.ceilings.resize(tables, None);
            let ceiling = &mut stack.ceilings[usize::from(place)];
            if ceiling.as_deref() < Some(beginning(key)) {
                beginning(key).clone_into(ceiling.get_or_insert_default());
            }
        }
        stack.frozen.push_front(Arc::new(frozen));
    }

    /// Writes the oldest frozen changes to files. Those then hold the task as of that cut.
    pub fn flush(&self) -> Result<()> {
        let Some(frozen) = self.stack.read().frozen.back().cloned() else { return Ok(()) };
        let run = Run::write(&self.disk, frozen.items())?;
        let mut stack = self.stack.write();
        stack.frozen.pop_back();
        stack.garbage += frozen.superseded;
        if !run.0.is_empty() {
            stack.runs.insert(0, run);
        }
        Ok(())
    }

    /// Merges runs if they are too many or hold too much garbage, unless `give_up` says to stop.
    pub fn compact(&self, give_up: &(dyn Fn() -> bool + Sync)) -> Result<()> {
        let (all, garbage) = {
            let stack = self.stack.read();
            (stack.runs.clone(), stack.garbage)
        };
        let Some(range) = runs_to_merge(&all, garbage) else { return Ok(()) };
        let (old, is_whole) = (&all[range.clone()], range.len() == all.len());
        let wanted = merged(old).filter(|item| !(is_whole && item.as_ref().is_ok_and(|(_, value)| value.is_empty())));
        let mut gave_up = false;
        let run = Run::write(
            &self.disk,
            wanted.take_while(|_| {
                gave_up = give_up();
                !gave_up
            }),
        )?;
        if gave_up {
            run.0.iter().for_each(|file| file.discard());
            return Ok(());
        }
        let dropped = old.iter().map(|run| run.counts().0).sum::<u64>() - run.counts().0;
        let mut stack = self.stack.write();
        stack.garbage = if is_whole { 0 } else { stack.garbage.saturating_sub(dropped) };
        stack.runs.splice(range, Some(run).filter(|run| !run.0.is_empty()));
        old.iter().flat_map(|run| &run.0).for_each(|file| file.discard());
        Ok(())
    }

    /// Has the files deleted once nothing needs these layers.
    pub fn discard(&self) {
        self.stack.write().is_discarded = true;
    }

    /// The files as they are now.
    pub fn runs(&self) -> Runs {
        let stack = self.stack.read();
        let runs = stack.runs.iter().map(|run| run.0.iter().map(|file| file.id.clone()).collect()).collect();
        Runs { runs, ceilings: stack.ceilings.clone(), garbage: stack.garbage }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.runs.iter().filter(|_| self.is_discarded).flat_map(|run| &run.0).for_each(|file| file.discard());
    }
}
