//! One budget for a worker's memory.
//!
//! | Share | For |
//! |---|---|
//! | 18% | state tables; past this they spill |
//! | 18% | changes on their way to the log or to disk |
//! | 6% | cached blocks of the files on disk |
//! | 10% | those files' filters |
//! | 10% | batches in flight |
//! | 38% | what the allocator has not yet given back: a spill frees small blocks and takes large ones |

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// A budget, and how much of it is in use.
pub struct Memory {
    budget: usize,
    tables: AtomicUsize,
    buffers: AtomicUsize,
}

/// A buffer that counts against the budget until its last reader is done.
struct Held(Vec<u8>, Arc<Memory>);

impl Memory {
    /// A budget of this many bytes.
    pub fn new(budget: usize) -> Arc<Self> {
        Arc::new(Self { budget, tables: AtomicUsize::new(0), buffers: AtomicUsize::new(0) })
    }

    /// Half of the machine's memory, or of the container's if that is less.
    pub fn default_budget() -> usize {
        let number = |path: &str, word: usize| {
            std::fs::read_to_string(path).ok()?.split_whitespace().nth(word)?.parse::<usize>().ok()
        };
        let machine = number("/proc/meminfo", 1).map(|kibibytes| kibibytes << 10);
        let container =
            ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].map(|path| number(path, 0));
        container.into_iter().chain([machine]).flatten().min().unwrap_or(4 << 30) / 2
    }

    /// So many hundredths of the budget.
    pub fn share(&self, percent: usize) -> usize {
        self.budget / 100 * percent
    }

    /// What the tables take.
    pub fn tables(&self) -> usize {
        self.tables.load(Relaxed)
    }

    /// Whether the tables should move to disk at the next cut, and that cut should come now.
    pub fn wants_spill(&self) -> bool {
        self.tables.load(Relaxed) > self.share(18)
    }

    /// Whether new work must wait for a spill, or for buffers to be written.
    pub fn is_full(&self) -> bool {
        self.wants_spill() || self.tables.load(Relaxed) + self.buffers.load(Relaxed) > self.share(36)
    }

    /// Records that one task's tables have changed size.
    pub(crate) fn resize(&self, before: usize, after: usize) {
        self.tables.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    /// Counts a buffer for as long as it lives.
    pub(crate) fn hold(self: &Arc<Self>, bytes: Vec<u8>) -> Bytes {
        self.buffers.fetch_add(bytes.len(), Relaxed);
        Bytes::from_owner(Held(bytes, self.clone()))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.1.buffers.fetch_sub(self.0.len(), Relaxed);
    }
}
