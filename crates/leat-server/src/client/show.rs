//! Jobs and templates, as text for people.

use std::io::{IsTerminal, Write};

use leat_core::text::{printable, printable_lines};
use leat_core::{Error, Result, output_failure};
use unicode_width::UnicodeWidthStr;

use crate::job::Job;
use crate::template::Template;
use crate::time::Time;

/// On a terminal, control characters in a job's output are shown and not obeyed.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let text = if out.is_terminal() { &printable_lines(text) } else { text };
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(output_failure)
}

pub fn note(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value).map_err(Error::internal)? + "\n")
}

pub fn jobs(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let took = job.started_at.map_or(String::new(), |start| took(start, job.finished_at));
        [job.id.clone(), job.status.to_string(), job.submitted_at.to_string(), took, job.name.clone()]
    };
    table([["ID", "STATUS", "SUBMITTED", "TOOK", "NAME"].map(String::from)].into_iter().chain(jobs.iter().map(row)))
}

pub fn job(job: &Job) -> String {
    let facts = [
        ("id", Some(job.id.clone())),
        ("name", Some(job.name.clone())),
        ("status", Some(job.status.to_string())),
        ("reason", job.reason.clone()),
        ("exit code", job.exit_code.map(|code| code.to_string())),
        ("template", job.template.clone()),
        ("key", job.idempotency_key.clone()),
        ("state", job.state.clone()),
        ("submitted", Some(job.submitted_at.to_string())),
        ("started", job.started_at.map(|time| time.to_string())),
        ("finished", job.finished_at.map(|time| time.to_string())),
    ];
    let attempts = job.attempts.iter().map(|attempt| {
        let mut text = took(attempt.started_at, attempt.ended_at);
        text.extend(attempt.server.iter().map(|server| format!(" on server {server}")));
        text.extend(attempt.reason.iter().map(|reason| format!("; {reason}")));
        [format!("attempt {}", attempt.number), text]
    });
    table(facts.into_iter().filter_map(|(label, fact)| Some([label.to_owned(), fact?])).chain(attempts))
}

pub fn templates(templates: &[Template]) -> String {
    let row = |template: &Template| {
        let parameters: Vec<_> = template.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let kind = if template.sql.is_some() { "sql" } else { "command" };
        [template.name.clone(), kind.to_owned(), parameters.join(","), template.description.clone().unwrap_or_default()]
    };
    let header = ["NAME", "KIND", "PARAMETERS", "DESCRIPTION"].map(String::from);
    table([header].into_iter().chain(templates.iter().map(row)))
}

fn took(start: Time, end: Option<Time>) -> String {
    let took = end.unwrap_or_else(Time::now).since(start);
    match took.as_secs() {
        0..60 => format!("{:.1} s", took.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
