//! Health, metrics and the list of servers.

use axum::Json;
use axum::extract::State;
use clap::ValueEnum;
use leat_core::Error;
use leat_http::Metrics;
use serde_json::{Value, json};

use super::App;
use super::failure::Answer;
use crate::job::Status;
use crate::server::Server;

/// It needs no token, so it does no work and tells nothing more.
pub async fn health(State(app): State<App>) -> Answer<Json<Value>> {
    if app.server.local.is_stopping() {
        Err(Error::unavailable("the server is stopping").into())
    } else if !app.server.lease.is_sound() {
        Err(Error::unavailable("the server cannot renew its lease in the database").into())
    } else {
        Ok(Json(json!({ "status": "ok" })))
    }
}

pub async fn servers(State(app): State<App>) -> Answer<Json<Value>> {
    app.blocking(|server| Ok(Json(json!({ "servers": server.store.peers()? })))).await
}

pub async fn metrics(State(app): State<App>) -> Metrics {
    let server = &app.server;
    let mut metrics = own_metrics(server);
    // A scrape is most useful while the database is down, so it does not wait for one that is known to be.
    if server.lease.is_sound() {
        let count = |server: &Server| {
            Status::value_variants().iter().map(|&status| Ok((status, server.store.count(status)?))).collect()
        };
        let counts: Vec<_> = app.blocking(count).await.unwrap_or_default();
        let mut jobs = metrics.gauge("leat_server_jobs", "Jobs in the database, of all servers.");
        for (status, count) in counts {
            jobs.with(&[("status", &status.to_string())], count);
        }
    }
    metrics
}

fn own_metrics(server: &Server) -> Metrics {
    let (mut metrics, counters) = (Metrics::default(), &server.counters);
    let gauges = [
        ("leat_server_lease_held", "1 while this server can renew its lease.", server.lease.is_sound().into()),
        ("leat_server_running_jobs", "Jobs that run on this server.", server.local.load()),
        ("leat_server_max_running_jobs", "The most that may.", server.settings.max_running_jobs as usize),
    ];
    gauges.into_iter().for_each(|(name, help, value)| metrics.gauge(name, help).value(value));
    let totals = [
        ("leat_server_jobs_submitted_total", "Jobs that this server has accepted.", counters.submitted.get()),
        ("leat_server_jobs_started_total", "First attempts that it has started.", counters.started.get()),
        ("leat_server_jobs_resumed_total", "Later attempts that it has started.", counters.resumed.get()),
        (
            "leat_server_runs_cancelled_total",
            "Cancels that it has sent to tracked runs.",
            counters.runs_cancelled.get(),
        ),
        ("leat_server_database_errors_total", "Statements that have failed.", server.store.failures()),
    ];
    totals.into_iter().for_each(|(name, help, value)| metrics.counter(name, help).value(value));
    let waited = metrics.counter("leat_server_queued_seconds_total", "Time that its first attempts were waiting.");
    waited.value(counters.waited_millis.get() as f64 / 1000.0);
    let mut ended = metrics.counter("leat_server_jobs_ended_total", "Final statuses that this server has written.");
    for &status in Status::value_variants() {
        counters.ended(status).map(|count| ended.with(&[("status", &status.to_string())], count.get()));
    }
    metrics
}
