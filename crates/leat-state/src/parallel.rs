//! Blocking work on a few threads.

use leat_core::Result;
use parking_lot::Mutex;

/// Calls `work` for each item on up to `threads` threads. After an error no more items are begun.
pub fn in_parallel<T: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let (items, outcome) = (Mutex::new(items.into_iter()), Mutex::new(Ok(())));
    let next = || if outcome.lock().is_ok() { items.lock().next() } else { None };
    let serve = || {
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            *outcome.lock() = Err(error);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(serve);
        }
        serve();
    });
    outcome.into_inner()
}
