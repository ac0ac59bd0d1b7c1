//! Lets the holders of numbered tickets through one at a time, in order.

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Turnstile {
    serving: Mutex<u64>,
    moved: Condvar,
}

impl Turnstile {
    /// Waits until every earlier ticket has passed.
    pub fn wait(&self, ticket: u64) {
        self.moved.wait_while(&mut self.serving.lock(), |serving| *serving < ticket);
    }

    /// Lets the next ticket in, once it is this one's turn. Passing twice does nothing.
    pub fn pass(&self, ticket: u64) {
        let mut serving = self.serving.lock();
        self.moved.wait_while(&mut serving, |serving| *serving < ticket);
        *serving = (*serving).max(ticket + 1);
        self.moved.notify_all();
    }
}
