//! From a request to a stored job. All that can be checked is checked before anything is stored.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use leat_core::{Error, text::quoted};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::failure::{Answer, Body, Failure};
use super::{App, templates};
use crate::executor::{LocalExecutor, RunExecutor};
use crate::job::{Definition, Job, Kind, Record};
use crate::server::Server;
use crate::state::RunLocation;
use crate::store::Insertion;
use crate::template::Arguments;

/// Of a name or an idempotency key. A name must fit in a file's.
const MAX_LABEL_BYTES: usize = 200;
const ORIGIN: &str = "the script";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub name: Option<String>,
    pub idempotency_key: Option<String>,
    pub sql: Option<String>,
    pub template: Option<String>,
    #[serde(default)]
    pub parameters: Arguments,
    pub run: Option<RunLocation>,
}

type Reply = (StatusCode, Json<Job>);

pub async fn submit(State(app): State<App>, Body(submission): Body<Submission>) -> Answer<Reply> {
    let request_digest = hex::encode(Sha256::digest(serde_json::to_vec(&submission).map_err(Error::internal)?));
    let Submission { name, idempotency_key, sql, template, parameters, run } = submission;
    check_label("name", name.as_deref())?;
    check_label("idempotency_key", idempotency_key.as_deref())?;
    // A repeated request gets its job even if its template or its input has changed since.
    if let Some(key) = idempotency_key.clone()
        && let Some(earlier) = app.blocking(move |server| Ok(server.store.job_with_key(&key)?)).await?
    {
        return repeated(earlier, &request_digest);
    }
    let definition = match (sql, template.clone(), run) {
        (None, Some(template), None) => {
            app.blocking(move |server| Ok(templates::find(server, &template)?.fill(&parameters)?)).await?
        }
        _ if !parameters.is_empty() && template.is_none() => {
            return Err(Failure::invalid("`parameters` need a `template`"));
        }
        (Some(script), None, None) => Definition::Sql(script),
        (None, None, Some(run)) => Definition::Run(run.anchored()?),
        _ => return Err(Failure::invalid("a job must have exactly one of `sql`, `template` and `run`")),
    };
    let (mut record, definition) = app.slow(move |server| Ok((examine(server, &definition)?, definition))).await?;
    let job = &mut record.job;
    job.name = name.or(template.clone()).unwrap_or_else(|| as_label(&job.name));
    (job.template, job.idempotency_key, record.request_digest) = (template, idempotency_key, request_digest);
    app.blocking(move |server| store(server, record, &definition)).await
}

fn check_label(field: &str, label: Option<&str>) -> Answer<()> {
    match label {
        Some(label) if label.is_empty() || label != as_label(label) => Err(Failure::invalid(format!(
            "`{field}` must have from 1 to {MAX_LABEL_BYTES} bytes, and no control characters"
        ))),
        _ => Ok(()),
    }
}

fn as_label(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL_BYTES)].replace(char::is_control, " ")
}

/// A new job for the definition, if that is sound.
fn examine(server: &Server, definition: &Definition) -> Answer<Record> {
    match definition {
        Definition::Command(_) => Ok(Record::queued(String::new(), Kind::Command, LocalExecutor::NAME)),
        Definition::Sql(script) => {
            let plan = plan(server, script)?;
            if plan.graph.reads().any(|read| read.source.is_local()) {
                return Err(Failure::invalid("a server's jobs have no standard input to read"));
            }
            let keeps_state = !plan.written_tables.is_empty();
            let name = plan.name.into_iter().chain(plan.written_tables).find(|name| !name.is_empty());
            let record = Record::queued(name.unwrap_or("query".into()), Kind::Sql, LocalExecutor::NAME);
            Ok(Record { keeps_state, ..record })
        }
        Definition::Run(location) => {
            let status = location.admin().and_then(|admin| admin.status());
            let status = status.map_err(|error| Failure::invalid(format!("the run cannot be read: {error}")))?;
            let mut record = Record::queued(status.job, Kind::Run, RunExecutor::NAME);
            record.job.state = Some(location.state.clone());
            Ok(record.started(RunExecutor::execution_id(&status.run.id), None))
        }
    }
}

/// Plans as the job's worker will, with only the allow-listed variables in sight.
fn plan(server: &Server, script: &str) -> Answer<leat_sql::Plan> {
    let allowed = server.settings.job_environment();
    let environment = |name: &str| allowed.get(name)?.to_str().map(str::to_owned);
    let options =
        leat_sql::PlanOptions { origin: ORIGIN, results: leat::ResultFormat::Json, environment: &environment };
    leat_sql::plan(script, &options).map_err(|error| match leat_sql::split_error(&error, ORIGIN) {
        Some((line, column, cause)) => Failure::in_script(line, column, cause),
        None => error.into(),
    })
}

fn store(server: &Server, record: Record, definition: &Definition) -> Answer<Reply> {
    let limit = server.settings.max_queued_jobs;
    match server.store.insert(&record, definition, limit)? {
        Insertion::Stored => {
            server.counters.submitted.add();
            server.local.bell.ring();
            Ok((StatusCode::CREATED, Json(record.job)))
        }
        Insertion::Duplicate(earlier) => repeated(*earlier, &record.request_digest),
        Insertion::Full => {
            let message = format!("there are already {limit} {} jobs; try again later", record.job.status);
            Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message))
        }
    }
}

fn repeated(Record { job, request_digest, .. }: Record, digest: &str) -> Answer<Reply> {
    if request_digest == digest {
        return Ok((StatusCode::OK, Json(job)));
    }
    let key = quoted(job.idempotency_key.as_deref().unwrap_or_default());
    Err(Failure::conflict(format!("the key {key} belongs to job {}, which was a different request", job.id)))
}
