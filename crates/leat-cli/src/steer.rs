//! The commands that look at or steer a run from outside.

use std::path::PathBuf;

use leat::{Error, Request, Result, RunStatus, State};

use crate::arguments::{Source, Target};
use crate::script::Planned;
use crate::{report, terminal};

pub fn explain(source: &Source, state: Option<PathBuf>) -> Result<()> {
    let Planned { job, options } = source.plan(None)?;
    let state = state.map(State::from).or(options.state).filter(|state| state.folder.exists());
    let upgrade = state.map(|state| job.upgrade(&state)).transpose()?.flatten();
    terminal::print(job.explain()?.trim_end())?;
    upgrade.map_or(Ok(()), |upgrade| terminal::print(&report::upgrade(&upgrade)))
}

pub fn status(target: &Target, json: bool) -> Result<()> {
    let status = leat::admin(&target.state()?)?.status()?;
    terminal::print(&if json {
        serde_json::to_string_pretty(&status).map_err(Error::internal)?
    } else {
        report::status(&status)
    })
}

pub fn rejects(target: &Target, json: bool) -> Result<()> {
    leat::admin(&target.state()?)?.rejects(|reject| {
        terminal::print(&if json {
            serde_json::to_string(&reject).map_err(Error::internal)?
        } else {
            report::reject(&reject)
        })
    })
}

pub fn ask(target: &Target, request: Request) -> Result<()> {
    let run = leat::admin(&target.state()?)?.ask(request)?.run;
    match (run.status, request) {
        (RunStatus::Failed, _) if request == Request::Drain => {
            return Err(Error::data(format!("run {} failed: {}", run.id, run.reason.unwrap_or_default())));
        }
        (RunStatus::Suspended | RunStatus::Running, Request::Drain) => {
            terminal::note(&format!(
                "The input of run {} is ended. It has no worker; the next `leat run` finishes it.",
                run.id
            ));
        }
        (status, _) => terminal::note(&format!("Run {} is {status}.", run.id)),
    }
    Ok(())
}

pub fn cancel(target: &Target) -> Result<()> {
    let run = leat::admin(&target.state()?)?.cancel()?.run;
    terminal::note(&format!("Run {} is {}.", run.id, run.status));
    Ok(())
}
