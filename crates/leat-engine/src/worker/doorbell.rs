//! Carries a split's wake-up to the worker's threads.
//!
//! A connector may wake while it holds locks of its own, so a waker takes no lock that is ever held
//! around a call to a connector. A thread of the worker takes those for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Doorbell {
    is_rung: Mutex<bool>,
    rung: Condvar,
}

impl Doorbell {
    pub fn ring(&self) {
        *self.is_rung.lock() = true;
        self.rung.notify_one();
    }

    pub fn wait(&self) {
        let mut is_rung = self.is_rung.lock();
        self.rung.wait_while(&mut is_rung, |is_rung| !*is_rung);
        *is_rung = false;
    }
}

/// The splits of one reader that have woken it since it last looked.
#[derive(Clone, Default)]
pub(super) struct Woken(Arc<Mutex<BTreeSet<usize>>>);

impl Woken {
    pub fn waker(&self, split: usize, doorbell: &Arc<Doorbell>) -> Waker {
        Arc::new(SplitWaker { split, woken: self.clone(), doorbell: doorbell.clone() }).into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn take(&self) -> BTreeSet<usize> {
        std::mem::take(&mut self.0.lock())
    }
}

struct SplitWaker {
    split: usize,
    woken: Woken,
    doorbell: Arc<Doorbell>,
}

impl Wake for SplitWaker {
    fn wake(self: Arc<Self>) {
        if self.woken.0.lock().insert(self.split) {
            self.doorbell.ring();
        }
    }
}
