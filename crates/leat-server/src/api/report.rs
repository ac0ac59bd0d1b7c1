//! The figures of a job's page. Its worker writes them to a file, which its server copies to the store.

use axum::Json;
use axum::extract::State;
use leat::Report;
use leat_core::Error;
use serde_json::value::{RawValue, to_raw_value};

use super::App;
use super::failure::{Answer, Segment};
use super::jobs::find;
use crate::executor::RunExecutor;
use crate::job::Definition;

/// The latest report, or null if the job has made none.
pub async fn report(State(app): State<App>, Segment(id): Segment) -> Answer<Json<Option<Box<RawValue>>>> {
    let stored = app.blocking(move |server| {
        let job = find(server, &id)?.job;
        let text = server.store.report(&id)?;
        let definition = if text.is_none() { server.store.definition(&id)? } else { None };
        Ok((job, text, definition))
    });
    match stored.await? {
        (job, _, Some(Definition::Run(location))) => {
            app.slow(move |_| {
                // The location may have gone on to another run.
                let status = location.admin()?.status()?;
                let execution = RunExecutor::execution_id(&status.run.id);
                let is_tracked = job.attempts.iter().any(|attempt| attempt.execution == execution);
                let report = is_tracked.then(|| to_raw_value(&Report::from(status)));
                Ok(Json(report.transpose().map_err(Error::internal)?))
            })
            .await
        }
        // A command can write anything to its file.
        (_, text, _) => Ok(Json(text.and_then(|text| RawValue::from_string(text).ok()))),
    }
}
