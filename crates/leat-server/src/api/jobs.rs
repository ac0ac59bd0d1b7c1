//! Reading and cancelling jobs. None of it depends on which server runs them.

use axum::Json;
use axum::extract::State;
use leat_core::text::quoted;
use serde::{Deserialize, Serialize};

use super::failure::{Answer, Failure, Options, Segment};
use super::{App, cut_page, page_size};
use crate::job::{Definition, Job, Record, Status, is_id};
use crate::server::Server;
use crate::store::LogPage;
use crate::urls::without_password;

#[derive(Deserialize)]
pub struct ListOptions {
    status: Option<Status>,
    limit: Option<u32>,
    cursor: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct JobPage {
    pub jobs: Vec<Job>,
    pub next: Option<i64>,
}

#[derive(Deserialize)]
pub struct LogOptions {
    cursor: Option<u64>,
}

fn missing(id: &str) -> Failure {
    Failure::not_found(format!("there is no job {}", quoted(id)))
}

pub fn find(server: &Server, id: &str) -> Answer<Record> {
    if is_id(id) { server.store.job(id)? } else { None }.ok_or_else(|| missing(id))
}

pub async fn list(State(app): State<App>, Options(options): Options<ListOptions>) -> Answer<Json<JobPage>> {
    let size = page_size(options.limit)?;
    app.blocking(move |server| {
        let mut records = server.store.jobs_before(options.cursor.unwrap_or(i64::MAX), options.status, size + 1)?;
        let next = cut_page(&mut records, size).map(|last| last.sequence);
        Ok(Json(JobPage { jobs: records.into_iter().map(|record| record.job).collect(), next }))
    })
    .await
}

pub async fn show(State(app): State<App>, Segment(id): Segment) -> Answer<Json<Job>> {
    app.blocking(move |server| Ok(Json(find(server, &id)?.job))).await
}

pub async fn definition(State(app): State<App>, Segment(id): Segment) -> Answer<Json<Definition>> {
    app.blocking(move |server| {
        let mut definition = server.store.definition(&find(server, &id)?.job.id)?.ok_or_else(|| missing(&id))?;
        if let Definition::Run(run) = &mut definition {
            run.coordinator = run.coordinator.as_deref().map(without_password);
        }
        Ok(Json(definition))
    })
    .await
}

pub async fn logs(
    State(app): State<App>,
    Segment(id): Segment,
    Options(options): Options<LogOptions>,
) -> Answer<Json<LogPage>> {
    let cursor = i64::try_from(options.cursor.unwrap_or(0)).map_err(|_| Failure::malformed("`cursor` is too large"))?;
    app.blocking(move |server| {
        // The status is read first, since the log is complete before the status is final.
        let is_final = find(server, &id)?.job.status.is_final();
        let page = server.store.log(&id, cursor)?;
        Ok(Json(LogPage { complete: is_final && !page.more, ..page }))
    })
    .await
}

pub async fn cancel(State(app): State<App>, Segment(id): Segment) -> Answer<Json<Job>> {
    app.blocking(move |server| {
        // A swap is lost only to a step that takes the job towards its end.
        loop {
            let record = find(server, &id)?;
            match record.job.status {
                Status::Cancelling | Status::Cancelled => return Ok(Json(record.job)),
                status @ (Status::Succeeded | Status::Failed) => {
                    return Err(Failure::conflict(format!("job {id} has already {status}")));
                }
                Status::Queued | Status::Started => {}
            }
            if let Some(Record { job, .. }) = server.store.swap(record.asked_to_cancel())? {
                server.counters.ended(job.status).inspect(|count| count.add());
                server.local.bell.ring();
                return Ok(Json(job));
            }
        }
    })
    .await
}
