//! `leat job`: the server's client.

mod arguments;
mod connection;
mod show;

use std::path::Path;
use std::time::Duration;

use leat_core::text::printable;
use leat_core::{Error, ErrorKind, Result};
use reqwest::Method;

use crate::api::{JobPage, MAX_PAGE, Submission, TemplatePage};
use crate::job::{Job, Status};
use crate::state::RunLocation;
use crate::store::LogPage;
use crate::template::Template;
pub use arguments::Arguments;
use arguments::{Action, Submit, TemplateAction};
use connection::Connection;
use show::{note, print};

const POLL: Duration = Duration::from_millis(200);

pub fn run(Arguments { server, token_file, action }: Arguments) -> Result<()> {
    let server = Connection::new(server, token_file)?;
    match action {
        Action::Submit(arguments) => submit(&server, arguments),
        Action::List { status, limit, json } => {
            let jobs = list(&server, status, limit)?;
            print(&if json { show::json(&jobs)? } else { show::jobs(&jobs) })
        }
        Action::Show { id, json } => {
            let job: Job = server.get(&["jobs", &id], &[])?;
            print(&if json { show::json(&job)? } else { show::job(&job) })
        }
        Action::Logs { id, follow } => logs(&server, &id, follow),
        Action::Wait { id } => wait(&server, &id),
        Action::Cancel { id } => {
            let job: Job = server.send(Method::POST, &["jobs", &id, "cancel"], None::<&()>, None)?;
            print(&format!("{}\n", job.status))
        }
        Action::Template(action) => template(&server, action),
    }
}

fn read(path: &Path) -> Result<String> {
    let text = if path == "-" { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(path) };
    let text = text.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn submit(server: &Connection, arguments: Submit) -> Result<()> {
    let Submit { script, sql, template, parameters, track, coordinator, name, key, wait: waits } = arguments;
    let file = script.as_deref().filter(|path| *path != "-");
    let mut submission = Submission {
        name: name.or_else(|| Some(file?.file_stem()?.to_string_lossy().into_owned())),
        idempotency_key: key,
        sql: script.as_deref().map(read).transpose()?.or(sql),
        template,
        run: track.map(|state| RunLocation { state, coordinator }.anchored()).transpose()?,
        ..Submission::default()
    };
    for (name, value) in parameters {
        if submission.parameters.insert(name.clone(), value.into()).is_some() {
            return Err(Error::invalid(format!("the parameter `{name}` is given twice")));
        }
    }
    let origin = file.map(|path| path.display().to_string());
    let job: Job = server.send(Method::POST, &["jobs"], Some(&submission), origin.as_deref())?;
    print(&format!("{}\n", job.id))?;
    if waits { wait(server, &job.id) } else { Ok(()) }
}

fn list(server: &Connection, status: Option<Status>, limit: u32) -> Result<Vec<Job>> {
    let (mut jobs, mut cursor) = (Vec::new(), Some(i64::MAX));
    while let Some(from) = cursor.filter(|_| jobs.len() < limit as usize) {
        let size = (limit - jobs.len() as u32).min(MAX_PAGE);
        let mut query = vec![("limit", size.to_string()), ("cursor", from.to_string())];
        query.extend(status.map(|status| ("status", status.to_string())));
        let page: JobPage = server.get(&["jobs"], &query)?;
        jobs.extend(page.jobs);
        cursor = page.next;
    }
    if cursor.is_some() {
        note(&format!("These are the newest {limit}; --limit shows more."));
    }
    Ok(jobs)
}

/// Makes a call that watches a job. Once an earlier one has been answered, it waits out a server's restart.
fn patiently<T>(has_answered: bool, call: impl Fn() -> Result<T>) -> Result<T> {
    let mut tries = if has_answered { 60 } else { 0 };
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Unavailable && tries > 0 => tries -= 1,
            outcome => return outcome,
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn logs(server: &Connection, id: &str, follow: bool) -> Result<()> {
    let mut cursor = None;
    loop {
        let query = [("cursor", cursor.unwrap_or(0).to_string())];
        let page: LogPage = patiently(follow && cursor.is_some(), || server.get(&["jobs", id, "logs"], &query))?;
        if page.skipped {
            note("Some of the log was dropped here, to keep it within the server's --max-log-size.");
        }
        print(&page.text)?;
        cursor = Some(page.next);
        if page.complete || !(page.more || follow) {
            return Ok(());
        }
        if !page.more {
            std::thread::sleep(POLL);
        }
    }
}

fn wait(server: &Connection, id: &str) -> Result<()> {
    let mut job: Job = server.get(&["jobs", id], &[])?;
    while !job.status.is_final() {
        std::thread::sleep(POLL);
        job = patiently(true, || server.get(&["jobs", id], &[]))?;
    }
    match job.status {
        Status::Succeeded => Ok(()),
        status => Err(Error::data(format!("job {id} {status}: {}", printable(&job.reason.unwrap_or_default())))),
    }
}

fn template(server: &Connection, action: TemplateAction) -> Result<()> {
    match action {
        TemplateAction::Put { name, file } => {
            let unreadable = |error| Error::invalid(format!("{}: {error}", file.display()));
            let template: Template = serde_json::from_str(&read(&file)?).map_err(unreadable)?;
            server.send::<Template>(Method::PUT, &["templates", &name], Some(&template), None).map(drop)
        }
        TemplateAction::List => {
            let page: TemplatePage = server.get(&["templates"], &[("limit", MAX_PAGE.to_string())])?;
            print(&show::templates(&page.templates))
        }
        TemplateAction::Show { name } => print(&show::json(&server.get::<Template>(&["templates", &name], &[])?)?),
        TemplateAction::Delete { name } => server.delete(&["templates", &name]),
    }
}
