//! What a server does between requests. Each duty has a thread, so that a slow one holds up no other.

mod cleanup;
mod orphans;
mod queue;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use leat_core::Result;

use crate::bell::Bell;
use crate::executor::RunExecutor;
use crate::server::{Server, note};

/// How soon a server notices a job or a cancel that came through another.
const POLL: Duration = Duration::from_millis(100);
const SLOW_POLL: Duration = Duration::from_millis(250);

pub fn start(server: &Arc<Server>) -> Result<()> {
    let runs = RunExecutor::default();
    let sweep = (server.settings.keep / 2).clamp(SLOW_POLL, Duration::from_secs(60));
    repeat(server, "lease", POLL, Arc::default(), |server| server.lease.keep(&server.store))?;
    // The jobs of this server's last process go back in the queue before others can take their places.
    orphans::settle(server).ok();
    repeat(server, "jobs", POLL, server.local.bell.clone(), |server| {
        tracker::track(server, &server.local)?;
        queue::dispatch(server)
    })?;
    repeat(server, "runs", SLOW_POLL, Arc::default(), move |server| tracker::track(server, &runs))?;
    repeat(server, "logs", SLOW_POLL, Arc::default(), |server| server.local.ship())?;
    repeat(server, "orphans", SLOW_POLL, Arc::default(), orphans::settle)?;
    repeat(server, "clean-up", sweep, Arc::default(), cleanup::sweep)
}

fn repeat(
    server: &Arc<Server>,
    name: &'static str,
    pause: Duration,
    bell: Arc<Bell>,
    duty: impl Fn(&Server) -> Result<()> + Send + 'static,
) -> Result<()> {
    let server = server.clone();
    let work = move || {
        let mut trouble = None;
        loop {
            // A lasting fault is reported once.
            match (duty(&server).err(), trouble.take()) {
                (Some(error), before) => {
                    if before.as_ref() != Some(&error) {
                        note(format_args!("warning: {name}: {error}"));
                    }
                    trouble = Some(error);
                }
                (None, Some(_)) => note(format_args!("{name}: working again")),
                (None, None) => {}
            }
            bell.wait(pause);
        }
    };
    // A server that renewed its lease without tracking its jobs would leave them active for ever.
    let work_or_abort = move || {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
        std::process::abort()
    };
    std::thread::Builder::new().name(name.to_owned()).spawn(work_or_abort)?;
    Ok(())
}

/// Does `work` for every item, and returns the first failure.
fn each<T>(items: impl IntoIterator<Item = T>, work: impl FnMut(T) -> Result<()>) -> Result<()> {
    items.into_iter().map(work).fold(Ok(()), Result::and)
}
