//! Copies committed positions to the consumer group, for the tools that show its lag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::monitor::Monitor;
use crate::kafka::client::Partition;

/// How long a commit waits for the group to take its offsets, so that the last ones are there when the job ends.
const PATIENCE: Duration = Duration::from_secs(5);

type Offsets = BTreeMap<Partition, i64>;

#[derive(Default)]
pub struct Group {
    state: Mutex<State>,
    sent: Condvar,
}

#[derive(Default)]
struct State {
    /// The positions that have moved since the last cut.
    moved: Offsets,
    /// Those that are committed, and that the group lacks.
    unsent: Offsets,
    is_sending: bool,
}

impl Group {
    pub fn note(&self, partition: &Partition, offset: i64) {
        self.state.lock().moved.insert(partition.clone(), offset);
    }

    /// Forgets a partition that another worker may read from now on.
    pub fn forget(&self, partition: &Partition) {
        let mut state = self.state.lock();
        state.moved.remove(partition);
        state.unsent.remove(partition);
    }

    pub fn reset(&self) {
        self.state.lock().moved.clear();
    }

    /// What it returns is to be called once the epoch is committed.
    pub fn cut(self: &Arc<Self>, monitor: Arc<Monitor>) -> Box<dyn FnOnce() + Send> {
        let (group, mut moved) = (self.clone(), std::mem::take(&mut self.state.lock().moved));
        Box::new(move || {
            let mut state = group.state.lock();
            state.unsent.append(&mut moved);
            // A group that is slow or out of reach is waited for once, and not at every commit.
            if state.unsent.is_empty() || state.is_sending {
                return;
            }
            let (thread, own) = (std::thread::Builder::new().name("leat-kafka-group".to_owned()), group.clone());
            state.is_sending = thread.spawn(move || own.send(&monitor)).is_ok();
            group.sent.wait_while_for(&mut state, |state| state.is_sending, PATIENCE);
        })
    }

    fn send(&self, monitor: &Monitor) {
        let mut state = self.state.lock();
        while !state.unsent.is_empty() {
            let offsets = state.unsent.clone();
            match parking_lot::MutexGuard::unlocked(&mut state, || monitor.client.commit(offsets.iter())) {
                Ok(()) => state.unsent.retain(|partition, offset| offsets.get(partition) != Some(offset)),
                Err(error) => {
                    monitor
                        .client
                        .contact
                        .supervisor()
                        .warn(format!("{error}; only the lag that tools show is affected"));
                    break;
                }
            }
        }
        state.is_sending = false;
        self.sent.notify_all();
    }
}
