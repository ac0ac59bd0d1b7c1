//! The threads that drive connections and timers. A process that uses only folders never starts them.

use std::num::NonZero;
use std::sync::LazyLock;

use leat_core::{Context, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// They only move and decrypt bytes.
const MAX_THREADS: usize = 4;

static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("leat-objects").enable_all().build();
    runtime.context(|| "cannot start the threads that talk to object stores")
});

pub fn handle() -> Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(Clone::clone)
}

/// Polls `work` on this thread, which may belong to a host's runtime.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    // A task that had used up its budget would wait for the host's scheduler, which this call holds up.
    pollster::block_on(tokio::task::unconstrained(work))
}
