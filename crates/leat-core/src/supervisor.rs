//! Lets a connector wait for a service without hiding that from the user, or keeping the worker from stopping.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result};

/// How long a worker that is asked to stop still waits for a service.
const STOP_DEADLINE: Duration = Duration::from_secs(5);
/// The same warning is given no more often than this.
const REMINDER: Duration = Duration::from_secs(60);
const MAX_WARNINGS: usize = 100;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A connector's line to the worker that runs it. Clones are the same line.
#[derive(Clone, Default)]
pub struct Supervisor(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    stop_asked: Option<Instant>,
    untold: Vec<String>,
    recent: Vec<(String, Instant)>,
}

impl Supervisor {
    /// Tells the user, unless it was told the same a moment ago.
    pub fn warn(&self, warning: String) {
        let mut shared = self.0.lock();
        shared.recent.retain(|(_, told)| told.elapsed() < REMINDER);
        let is_full = shared.recent.len().max(shared.untold.len()) >= MAX_WARNINGS;
        if !is_full && shared.recent.iter().all(|(told, _)| *told != warning) {
            shared.recent.push((warning.clone(), Instant::now()));
            shared.untold.push(warning);
        }
    }

    /// Repeats `attempt` for as long as it finds a service [unavailable](ErrorKind::Unavailable).
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut pause = FIRST_PAUSE;
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::Unavailable => self.keep_waiting(error)?,
                result => return result,
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Tells the user what is being waited for, or gives it back as an error if the worker must stop.
    pub fn keep_waiting(&self, cause: Error) -> Result<()> {
        if self.is_out_of_time() {
            return Err(cause);
        }
        self.warn(format!("{cause}; waiting for it"));
        Ok(())
    }

    /// Whether the worker was asked to stop so long ago that nothing should be waited for.
    fn is_out_of_time(&self) -> bool {
        self.0.lock().stop_asked.is_some_and(|asked| asked.elapsed() > STOP_DEADLINE)
    }

    /// For the worker: makes connectors give up waiting soon.
    pub fn ask_to_stop(&self) {
        self.0.lock().stop_asked.get_or_insert_with(Instant::now);
    }

    /// For the worker: the warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().untold)
    }
}
