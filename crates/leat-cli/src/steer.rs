//! The commands that look at or steer a run from outside.

use leat::{Error, Request, Result, RunStatus};

use crate::arguments::Target;
use crate::{report, terminal};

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
