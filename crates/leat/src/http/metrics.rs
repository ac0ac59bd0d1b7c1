//! A worker's metrics. Each is of this worker alone, so that a sum over workers is the job's.

use std::collections::BTreeMap;

use leat_core::Unit;
use leat_http::Metrics;

use crate::live::{Live, watermark};
use crate::{Control, Status, TaskStatus};

pub fn of(live: &Live) -> Metrics {
    let (mut metrics, control) = (Metrics::default(), &*live.control);
    let (worker, run) = (control.worker_id().unwrap_or_default(), control.run_id().unwrap_or_default());
    // Prometheus keeps the label `job` for itself.
    let labels = [("name", &*live.name), ("run", &run), ("worker", &worker), ("version", env!("CARGO_PKG_VERSION"))];
    metrics.gauge("leat_worker_info", "Always 1. Its labels name the job, run and worker.").with(&labels, 1);
    rows(&mut metrics, control);
    backlog(&mut metrics, control);
    if let Some(status) = control.status() {
        tasks(&mut metrics, &status, &worker);
        requests(&mut metrics, control);
    }
    metrics
}

fn rows(metrics: &mut Metrics, control: &Control) {
    let rows = control.own_totals();
    for (name, help, tables) in [
        ("leat_rows_read_total", "Records read from a table, bad ones included.", &rows.read),
        ("leat_rows_written_total", "Rows added to a table.", &rows.written),
        ("leat_rows_retracted_total", "Rows retracted from a table.", &rows.retracted),
    ] {
        metrics.counter(name, help).by("table", tables);
    }
    let kinds = [("undecodable", rows.undecodable), ("uncomputable", rows.uncomputable), ("late", rows.late)];
    metrics.counter("leat_rejects_total", "Rows that were set aside.").by("kind", kinds);
}

fn backlog(metrics: &mut Metrics, control: &Control) {
    let backlogs = control.backlogs();
    for (name, help, unit) in [
        ("leat_unread_bytes", "Known input in files that is not yet read.", Unit::Bytes),
        ("leat_unread_records", "Known input in topics that is not yet read.", Unit::Records),
    ] {
        let tables = backlogs.iter().filter(|backlog| backlog.unit == unit);
        metrics.gauge(name, help).by("table", tables.map(|backlog| (&backlog.table, backlog.unread)));
    }
    let left = control.activity().restoring.map_or(0, |(done, size)| size.saturating_sub(done));
    metrics.gauge("leat_restore_remaining_bytes", "What a restore in progress has yet to fetch.").value(left);
}

fn tasks(metrics: &mut Metrics, status: &Status, worker: &str) {
    let mut stages: BTreeMap<&str, Vec<&TaskStatus>> = BTreeMap::new();
    for task in status.tasks.iter().filter(|task| task.owner.as_deref() == Some(worker)) {
        stages.entry(task.id.split('.').next().unwrap_or_default()).or_default().push(task);
    }
    let standbys = status.tasks.iter().filter(|task| task.standbys.iter().any(|standby| standby == worker));
    let roles = [("active", stages.values().map(Vec::len).sum()), ("standby", standbys.count())];
    metrics.gauge("leat_tasks", "Tasks that it runs, or keeps a copy of.").by("role", roles);
    let lag = status.tasks.iter().filter_map(|task| task.lags.get(worker)).max().unwrap_or(&0);
    metrics.gauge("leat_standby_lag_commits", "How far its least current copy is behind.").value(lag);

    let sizes = stages.iter().map(|(stage, tasks)| (stage, tasks.iter().map(|task| task.state_bytes).sum::<u64>()));
    metrics.gauge("leat_state_bytes", "About how large the state of its tasks is.").by("stage", sizes);
    let times =
        stages.iter().filter_map(|(stage, tasks)| Some((stage, watermark(tasks.iter().copied())? as f64 / 1e3)));
    metrics.gauge("leat_watermark_seconds", "The least watermark of its tasks, since 1970.").by("stage", times);
    metrics.gauge("leat_run_workers", "The workers that it sees in the run.").value(status.workers.len());
    metrics.counter("leat_run_commits_total", "The commits of all the run's workers.").value(status.run.commits);
}

fn requests(metrics: &mut Metrics, control: &Control) {
    let counters = control.counters();
    let writes = metrics.counter("leat_coordinator_writes_total", "Compare-and-sets at the coordinator.");
    writes.value(counters.coordinator_writes);
    let store = counters.store;
    let kinds = [("read", store.reads), ("write", store.writes), ("list", store.lists), ("delete", store.deletes)];
    metrics.counter("leat_store_requests_total", "Requests to the state location.").by("kind", kinds);
}
