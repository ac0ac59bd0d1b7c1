//! Lets tests of recovery kill the process at a chosen step.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// From `LEAT_KILL_AT=STEP` or `STEP:N`: the step, and how many more times it may be reached.
static TARGET: LazyLock<Option<(String, AtomicU64)>> = LazyLock::new(|| {
    let setting = std::env::var("LEAT_KILL_AT").ok()?;
    let (step, nth) = setting.split_once(':').unwrap_or((&setting, "1"));
    Some((step.to_owned(), AtomicU64::new(nth.parse().ok()?)))
});

/// Raises SIGKILL if this is the chosen time that `step` is reached.
#[allow(unsafe_code)]
pub(super) fn reached(step: &str) {
    if TARGET.as_ref().is_some_and(|(target, left)| target == step && left.fetch_sub(1, Relaxed) == 1) {
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    }
}
