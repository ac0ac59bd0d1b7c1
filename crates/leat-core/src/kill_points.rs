//! Lets tests of recovery kill or freeze the process at a chosen step.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

struct Target {
    signal: libc::c_int,
    step: String,
    /// How many more times the step may be reached.
    left: AtomicU64,
}

/// From `LEAT_KILL_AT` or `LEAT_FREEZE_AT`, set to `STEP` or `STEP:N`.
static TARGET: LazyLock<Option<Target>> = LazyLock::new(|| {
    [("LEAT_KILL_AT", libc::SIGKILL), ("LEAT_FREEZE_AT", libc::SIGSTOP)].into_iter().find_map(|(name, signal)| {
        let setting = std::env::var(name).ok()?;
        let (step, nth) = setting.split_once(':').unwrap_or((&setting, "1"));
        Some(Target { signal, step: step.to_owned(), left: AtomicU64::new(nth.parse().ok()?) })
    })
});

/// Whether the process is to be stopped at `step`, some time.
pub fn is_chosen(step: &str) -> bool {
    TARGET.as_ref().is_some_and(|target| target.step == step)
}

/// Raises the signal if this is the chosen time that `step` is reached.
#[allow(unsafe_code)]
pub fn reached(step: &str) {
    if let Some(target) = TARGET.as_ref().filter(|target| target.step == step && target.left.fetch_sub(1, Relaxed) == 1)
    {
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(target.signal) };
    }
}
