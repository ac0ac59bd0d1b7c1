//! SIGINT and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

#[derive(Default)]
pub struct Signals {
    received: Arc<AtomicBool>,
    /// The first signal does not set this, because `timeout` and its like send each signal twice.
    next_kills: Arc<AtomicBool>,
    noticed: Option<Instant>,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let signals = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, signals.next_kills.clone())?;
            flag::register(signal, signals.received.clone())?;
        }
        // With a handler, a write past the file size limit fails as on a full disk, and does not kill us.
        flag::register(SIGXFSZ, Arc::default())?;
        Ok(signals)
    }

    /// The time since a signal was first noticed, if one has come.
    pub fn since_first(&mut self) -> Option<Duration> {
        self.received.load(Relaxed).then(|| self.noticed.get_or_insert_with(Instant::now).elapsed())
    }

    /// Makes a further signal end the process at once. Returns whether that is new.
    pub fn let_the_next_kill(&self) -> bool {
        !self.next_kills.swap(true, Relaxed)
    }
}
