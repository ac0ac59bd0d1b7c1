//! Summaries, statuses and rejects, as text for people.

use std::time::Duration;

use crate::{Ending, Notice, Outcome, Reject, Restored, RunStatus, Status, TaskStatus, Totals, Upgrade};
use indicatif::{DecimalBytes, HumanCount};

/// `state` is the flags that lead to the run's state, if it has any. A worker `has_heirs` if it alone was stopped.
pub fn summary(outcome: &Outcome, state: Option<&str>, has_heirs: bool, elapsed: Duration) -> String {
    let (seconds, run) = (elapsed.as_secs_f64(), state.map_or(String::new(), |_| format!(" run {}", outcome.run)));
    let mut lines = vec![match (outcome.ending, state) {
        (Ending::Finished, _) => format!("Finished{run} in {seconds:.2} s."),
        (Ending::AlreadyFinished, _) => format!("Run {} is already finished; --new-run starts another.", outcome.run),
        (Ending::CaughtUp, _) => format!("Caught up{run} in {seconds:.2} s; its windows stay open."),
        (Ending::Suspended, _) if has_heirs => format!("Left{run} after {seconds:.2} s; its other workers go on."),
        (Ending::Suspended, Some(_)) => format!("Suspended{run} after {seconds:.2} s; the same command resumes it."),
        (Ending::Discarded, _) => {
            format!("The input ended after {seconds:.2} s, and its uncommitted tail was discarded.")
        }
        (Ending::Suspended, None) => format!("Stopped after {seconds:.2} s."),
    }];
    lines.extend(accounts(&outcome.totals));
    lines.extend(outcome.first_rejects.iter().map(|reject| format!("    {reject}")));
    lines.extend((outcome.totals.rejected() > 0).then(|| match state {
        Some(state) => format!("  `leat rejects {state}` lists them."),
        None => "  Run with --state DIR to keep them for `leat rejects`.".to_owned(),
    }));
    lines.join("\n")
}

/// The notices that are worth a line.
pub fn notice(notice: &Notice) -> Option<String> {
    Some(match notice {
        Notice::Resuming(run) => format!("Resuming run {run}."),
        Notice::Rejoining(run) => {
            format!("This worker's log was sealed. It drops what it had not committed, and joins run {run} again.")
        }
        Notice::StandingBy(worker) => format!("Worker {worker} has this run. Standing by, to take over if it stops."),
        Notice::Restored(Restored { fetched, reused, commits, took }) => format!(
            "Restored in {:.2} s: fetched {}, reused {} from the local disk, applied {}.",
            took.as_secs_f64(),
            DecimalBytes(*fetched),
            DecimalBytes(*reused),
            counted(*commits as u64, "commit"),
        ),
        Notice::SkippedSnapshot(cause) => format!("warning: skipping a snapshot: {cause}"),
        Notice::Repairing(cause) => format!("warning: restoring again: {cause}"),
        Notice::Warning(warning) => format!("warning: {warning}"),
        Notice::Saved { .. } => return None,
    })
}

pub fn upgrade(upgrade: &Upgrade) -> String {
    let mut lines = vec![format!("\nAn upgrade of run {} to this job:", upgrade.run)];
    for (fate, states) in [("kept", &upgrade.kept), ("new", &upgrade.new), ("lost", &upgrade.lost)] {
        lines.extend(states.iter().map(|state| format!("  {fate:<5} {state}")));
    }
    lines.join("\n")
}

pub fn status(status: &Status) -> String {
    let Status { job, run, workers, tasks, rows, snapshot_sizes, .. } = status;
    let key = run.key.as_ref().map_or(String::new(), |key| format!(" ({key})"));
    let mut lines =
        vec![format!("Run {}{key} of {job} is {}, after {}.", run.id, run.status, counted(run.commits, "commit"))];
    lines.extend(run.reason.iter().map(|reason| format!("  reason    {reason}")));
    lines.extend(workers.iter().map(|id| worker(id, tasks)));
    if workers.is_empty() && run.status == RunStatus::Running {
        lines.push("  Its workers are gone; `leat run` resumes it.".to_owned());
    }
    lines.extend(accounts(rows));
    lines.extend(snapshot_sizes.last().map(|size| format!("  snapshot  {}", DecimalBytes(*size))));
    lines.extend(
        tasks.chunk_by(|a, b| a.operator == b.operator).enumerate().map(|(number, tasks)| stage(number + 1, tasks)),
    );
    if workers.len() > 1 {
        lines.push(format!("  {:<9} {:<13} standbys, with their lags in commits", "task", "owner"));
        lines.extend(tasks.iter().filter(|task| !task.finished).map(placement));
    }
    lines.join("\n")
}

fn worker(id: &String, tasks: &[TaskStatus]) -> String {
    let count =
        |has: &dyn Fn(&TaskStatus) -> bool| tasks.iter().filter(|task| !task.finished && has(task)).count() as u64;
    let (runs, copies) = (count(&|task| task.owner.as_ref() == Some(id)), count(&|task| task.standbys.contains(id)));
    format!("  worker    {id}: {}, {}", counted(runs, "task"), counted(copies, "standby"))
}

fn placement(task: &TaskStatus) -> String {
    let standby = |id: &String| format!("{id} ({})", task.lags.get(id).map_or("restoring".to_owned(), u64::to_string));
    let standbys = task.standbys.iter().map(standby).collect::<Vec<_>>().join(", ");
    let mut text = format!("  {:<9} {:<13} {standbys}", task.id, task.owner.as_deref().unwrap_or("none"));
    text.extend(
        task.intended.iter().filter(|&id| task.owner.as_ref() != Some(id)).map(|id| format!("; bound for {id}")),
    );
    text.extend(task.reason.iter().map(|reason| format!("; moved as {reason}")));
    text
}

pub fn reject(reject: &Reject) -> String {
    match reject.place {
        Some(_) => format!("{reject}\n  {}", reject.record.replace('\n', "\n  ")),
        None => reject.to_string(),
    }
}

fn stage(number: usize, tasks: &[TaskStatus]) -> String {
    let open: Vec<_> = tasks.iter().filter(|task| !task.finished).collect();
    let mut text = format!("  stage {number:<3} {}: ", tasks[0].operator);
    let Some(slowest) = open.iter().min_by_key(|task| &task.watermark) else { return text + "finished" };
    text += &counted(open.len() as u64, "task");
    text.extend(slowest.watermark.iter().map(|watermark| format!(", watermark {watermark}")));
    text.extend(
        open.iter().filter_map(|task| task.waiting_for.as_ref()).min().map(|what| format!(", waiting for {what}")),
    );
    text
}

/// What became of every row.
fn accounts(totals: &Totals) -> Vec<String> {
    let mut lines: Vec<_> =
        totals.read.iter().map(|(table, rows)| format!("  read      {} from {table}", counted(*rows, "row"))).collect();
    for (table, rows) in &totals.written {
        let retracted =
            totals.retracted.get(table).map_or(String::new(), |rows| format!(", and retracted {}", HumanCount(*rows)));
        lines.push(format!("  wrote     {} to {table}{retracted}", counted(*rows, "row")));
    }
    if let Some(first) = &totals.first_ahead_of_clock {
        let rows = counted(totals.ahead_of_clock, "row");
        lines
            .push(format!("  outliers  {rows} too far ahead of the clock to move the watermark; the first is {first}"));
    }
    let kinds = [(totals.undecodable, "undecodable"), (totals.uncomputable, "uncomputable"), (totals.late, "late")];
    let kinds: Vec<_> = kinds
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, kind)| format!("{} {kind}", HumanCount(*rows)))
        .collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(": {}", kinds.join(", ")) };
    lines.push(format!("  rejected  {}{kinds}", counted(totals.rejected(), "row")));
    lines
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
