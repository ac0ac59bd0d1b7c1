//! The thread that drives connections and heartbeats. Callers' work never runs on it.

use std::sync::LazyLock;
use std::time::Duration;

use leat_core::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("leat-coordinator").enable_all().build();
    runtime.expect("a thread can be started")
});

/// Polls `work` on this thread, which may belong to a host's runtime.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    let _ours = RUNTIME.enter();
    pollster::block_on(tokio::task::unconstrained(work))
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(silence(limit)))
}

pub(crate) fn silence(limit: Duration) -> Error {
    Error::unavailable(format!("no reply within {limit:?}"))
}

/// Work in the background, which ends when this is dropped.
pub(crate) struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(work))
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
