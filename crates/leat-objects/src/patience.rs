//! Time limits and retries, which let a job ride out an outage and still end if the store is gone for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use object_store::{Error as Failure, Result};

use crate::failure::{cause, may_pass, passing};

/// How long a request is repeated by default, from its first failure.
pub const OUTAGE: Duration = Duration::from_secs(75);
/// A store that has never answered more likely has a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
/// How long a store may be silent, beside the time that it is given to take a request's bytes.
const SILENCE: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Patience {
    /// `None` for a local folder, which needs no timers and whose failures do not pass.
    pub outage: Option<Duration>,
    has_answered: Arc<AtomicBool>,
}

/// The failures of one request since it last made progress.
#[derive(Default)]
pub struct Failures {
    since: Option<Instant>,
}

impl Patience {
    pub fn new(outage: Option<Duration>) -> Self {
        Self { outage, has_answered: Arc::default() }
    }

    /// Fails a step that takes too long for one that hands the store so many bytes.
    pub async fn timed<T>(&self, bytes: u64, step: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(outage) = self.outage else { return step.await };
        let limit = SILENCE.min(outage) + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
        let result = tokio::time::timeout(limit, step).await;
        let result = result.unwrap_or_else(|_| Err(passing(format!("the store did not answer within {limit:?}"))));
        if !result.as_ref().is_err_and(may_pass) {
            self.has_answered.store(true, Relaxed);
        }
        result
    }

    /// Repeats a request, which must be safe to repeat, while its failures may pass.
    pub async fn repeat<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut failures = Failures::default();
        loop {
            match attempt().await {
                Err(failure) => self.pause(&mut failures, failure).await?,
                success => return success,
            }
        }
    }

    /// Waits until it is time to try again, or gives up.
    pub async fn pause(&self, failures: &mut Failures, failure: Failure) -> Result<()> {
        let Some(outage) = self.outage.filter(|_| may_pass(&failure)) else { return Err(failure) };
        let limit = if self.has_answered.load(Relaxed) { outage } else { outage.min(FIRST_CONTACT) };
        let waited = failures.since.get_or_insert_with(Instant::now).elapsed();
        if waited >= limit {
            return Err(passing(format!("{}; gave up after {} s", cause(failure), waited.as_secs())));
        }
        tokio::time::sleep((waited / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
        Ok(())
    }
}
