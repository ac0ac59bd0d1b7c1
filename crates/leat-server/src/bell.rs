//! Wakes a polling thread early.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Bell {
    has_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.has_rung.lock() = true;
        self.rung.notify_one();
    }

    /// Returns at once if the bell has rung since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let mut has_rung = self.has_rung.lock();
        self.rung.wait_while_for(&mut has_rung, |has_rung| !*has_rung, timeout);
        *has_rung = false;
    }
}
