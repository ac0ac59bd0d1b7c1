//! Applies each new commit to the copies.

use std::collections::BTreeMap;

use leat_core::{ErrorKind, Result};
use leat_protocol::{Place, Step, TaskId};

use super::Copies;
use super::builder::changes;

/// After so many commits the worker is told how far its copies are.
const COMMITS_AT_ONCE: usize = 16;

impl Copies<'_> {
    pub(super) fn follow(&self) -> Result<()> {
        let is_short = || self.worker.disk.memory().wants_spill();
        let mut has_spilled = false;
        while let Some((places, steps)) = self.next(|shared| {
            let usable = shared.copies.iter().filter(|(task, copy)| shared.view.can_follow(**task, copy));
            let places: BTreeMap<_, _> = usable.map(|(&task, copy)| (task, copy.at)).collect();
            let steps = shared.view.steps(places.clone());
            // If the copies were not what took the memory, it waits to be woken before it looks again.
            let is_due = !steps.is_empty() || (is_short() && !std::mem::take(&mut has_spilled));
            is_due.then_some((places, steps))
        }) {
            self.advance(places, &steps[..steps.len().min(COMMITS_AT_ONCE)])?;
            has_spilled = is_short();
            if has_spilled {
                let _changing = self.changing.lock();
                self.worker.spill_copies()?;
            }
        }
        Ok(())
    }

    /// Takes copies on from their `places`, except those that have been replaced or dropped meanwhile.
    fn advance(&self, mut places: BTreeMap<TaskId, Place>, steps: &[Step]) -> Result<()> {
        for (step, changes) in steps.iter().zip(changes(self.worker, &self.services.ledger.location, steps)) {
            let _changing = self.changing.lock();
            let changes = match changes {
                // The commit was collected, or is damaged. Building the copies anew shows which.
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    self.tell(|shared| step.tasks.iter().for_each(|(task, _)| _ = shared.copies.remove(task)));
                    return Ok(());
                }
                changes => changes?,
            };
            for &(task, at) in &step.tasks {
                let is_as_it_was = self.get(task).is_some_and(|copy| Some(&copy.at) == places.get(&task));
                if !is_as_it_was {
                    places.remove(&task);
                    continue;
                }
                if let Some(changes) = changes.get(&task) {
                    self.worker.apply(task, changes)?;
                    self.log_bytes(task, changes.len());
                }
                places.insert(task, at);
                self.shared.lock().copies.entry(task).and_modify(|copy| copy.at = at);
            }
            if self.worker.disk.memory().wants_spill() {
                break;
            }
        }
        if !steps.is_empty() {
            self.tell(|_| ());
        }
        Ok(())
    }
}
