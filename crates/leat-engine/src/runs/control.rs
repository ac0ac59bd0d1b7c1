//! A handle on a job that runs in this process.

use std::sync::Arc;

use leat_protocol::Request;
use parking_lot::Mutex;

use crate::Activity;
use crate::worker::Tally;

/// Something that a worker's user may want to know of at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It goes on with the run that has this id.
    Resuming(String),
    /// Another live worker, with this id, has the run. This one takes over if that one dies.
    StandingBy(String),
}

/// Watches and steers one call of [`run`](crate::run), from any thread.
#[derive(Default)]
pub struct Control {
    request: Mutex<Option<Request>>,
    notices: Mutex<Vec<Notice>>,
    pub(super) tally: Arc<Tally>,
}

impl Control {
    /// Asks the worker to suspend or drain.
    pub fn request(&self, request: Request) {
        *self.request.lock() = Some(request);
    }

    /// How far the worker has got.
    pub fn activity(&self) -> Activity {
        self.tally.activity()
    }

    /// The notices since the last call.
    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.lock())
    }

    pub(super) fn requested(&self) -> Option<Request> {
        *self.request.lock()
    }

    pub(super) fn notify(&self, notice: Notice) {
        self.notices.lock().push(notice);
    }
}
