//! Errors and panics in users' code, and where they happened.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use leat_core::Batch;

use crate::{Error, Reject, RejectKind, Result};

/// What users' code returns: `?` works on any error. An error fails the job, which loses nothing.
pub type Fallible<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Keeps the kind of one of leat's own errors, and the causes of any other.
pub(crate) fn own<T>(result: Fallible<T>) -> Result<T> {
    result.map_err(|error| match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(error) => {
            let causes = std::iter::successors(error.source(), |cause| cause.source());
            Error::data(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
        }
    })
}

pub(crate) fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::data(format!("panicked: {}", message.unwrap_or("no message")))
}

/// Turns a panic into an error. What `work` leaves half done is never committed.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(panic)))
}

/// A row that cannot be computed. `record` describes it if its source record is not known.
pub(crate) fn reject(batch: &Batch, row: usize, reason: String, record: impl FnOnce() -> String) -> Result<Reject> {
    match batch.origins {
        Some(_) => batch.reject(row, RejectKind::Uncomputable, reason),
        None => Ok(Reject { kind: RejectKind::Uncomputable, place: None, reason, record: record() }),
    }
}

/// Names the step that failed, and the row that it was given.
pub(crate) fn at_row(
    error: &Error,
    step: impl Display,
    batch: &Batch,
    row: usize,
    record: impl FnOnce() -> String,
) -> Error {
    let reason = format!("{step}: {error}");
    Error::new(error.kind(), reject(batch, row, reason.clone(), record).map_or(reason, |reject| reject.to_string()))
}
