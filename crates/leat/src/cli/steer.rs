//! The commands that look at or steer a run from outside.

use crate::{Admin, Error, Request, Result, RunStatus};

use super::subject::Planned;
use super::whereabouts::Whereabouts;
use super::{report, terminal};

pub fn explain(Planned { job, options }: Planned, whereabouts: &Whereabouts) -> Result<()> {
    let state = whereabouts.state(&options.name, options.state.clone())?;
    let state = state.filter(|state| state.coordinator.is_some() || state.folder.exists());
    let upgrade = state.map(|state| job.upgrade(&state)).transpose();
    // A coordinator that no job has used has no run to compare with.
    let upgrade = upgrade
        .or_else(|error| if error.kind() == crate::ErrorKind::Invalid { Ok(None) } else { Err(error) })?
        .flatten();
    terminal::warn(job.remarks());
    terminal::print(job.explain()?.trim_end())?;
    upgrade.map_or(Ok(()), |upgrade| terminal::print(&report::upgrade(&upgrade)))
}

pub fn status(admin: &Admin, json: bool) -> Result<()> {
    let status = admin.status()?;
    terminal::print(&if json {
        serde_json::to_string_pretty(&status).map_err(Error::internal)?
    } else {
        report::status(&status)
    })
}

pub fn rejects(admin: &Admin, json: bool) -> Result<()> {
    admin.rejects(|reject| {
        terminal::print(&if json {
            serde_json::to_string(&reject).map_err(Error::internal)?
        } else {
            report::reject(&reject)
        })
    })
}

pub fn ask(admin: &Admin, request: Request) -> Result<()> {
    let run = admin.ask(request)?.run;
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

pub fn cancel(admin: &Admin) -> Result<()> {
    let run = admin.cancel()?.run;
    terminal::note(&format!("Run {} is {}.", run.id, run.status));
    Ok(())
}
