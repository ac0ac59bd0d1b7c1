//! A worker's life: join the run, work, leave it as it ended, and join again after a fault that passes.

use std::rc::Rc;

use leat_core::{Error, ErrorKind, Result};
use leat_protocol::{Exit, Joined, Member, Past, View, World, collect, join};

use super::Session;
use super::applicant::Applicant;
use super::commit_loop::{CommitLoop, DAMAGED};
use crate::checks;
use crate::job::Job;
use crate::services::Link;
use crate::sim::trace;

/// A worker's command line, and the id in its local folder.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub id: String,
    pub key: Option<String>,
    pub version: u32,
    pub new_run: bool,
    pub upgrade: bool,
    pub is_solo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finished,
    Suspended,
}

pub async fn run(link: Rc<Link>, options: &Options) -> Result<Ending> {
    let (job, mut past) = (Rc::new(Job::new(&link.sim.settings, options.version)), Past::None);
    let ending = loop {
        link.process.last_membership.swap(&link.process.membership);
        let mut member = match join(&*link, &mut Applicant { link: &link, job: &job, options }, past.clone()).await? {
            Joined::Member(member, _) => member,
            Joined::Suspended(_) => return Ok(Ending::Suspended),
            Joined::Finished(_) => break Ending::Finished,
        };
        link.process.last_membership.take();
        checks::admission(&member, options, &past);
        let (run, log) = (member.run().id.clone(), member.log().head.log.clone());
        let error = match take_part(&link, &job, &mut member).await {
            Ok(ending) => break ending,
            Err(error) => error,
        };
        trace!(link.sim, "{} meets a fault in {log}: {error}", options.id);
        let why = if error.to_string() == DAMAGED { DAMAGED } else { recover(&link, &mut member, error).await? };
        link.sim.reach(why);
        past = Past::Worked { run, log, why };
    };
    collect(&*link, None).await.map(|()| ending)
}

async fn take_part(link: &Rc<Link>, job: &Rc<Job>, member: &mut Member) -> Result<Ending> {
    let log = member.log().head.log.clone();
    let session = Session::start(link.clone(), job.clone(), log.clone());
    let ending = CommitLoop::new(&session, member).run().await;
    session.stop().await;
    let ending = ending?;
    member.close(&**link, if ending == Ending::Finished { &Exit::Finished } else { &Exit::Stopped }).await?;
    if ending == Ending::Finished {
        member.finish(&**link, async || Ok(String::new())).await?;
    }
    let view = member.view();
    if let Some(last) = view.logs.values().rfind(|log| log.head.is_settled()) {
        link.sim.sink.borrow_mut().discard(view, (&last.head.log).max(&log));
    }
    Ok(ending)
}

/// Deals with a fault. Returns why the worker's log is to be sealed, if it should join again.
async fn recover(link: &Link, member: &mut Member, error: Error) -> Result<&'static str> {
    let log = member.log().head.log.clone();
    let discard = |view: &View| link.sim.sink.borrow_mut().discard(view, &log);
    if !member.may_owe_output() {
        discard(member.view());
    }
    let exit = match error.kind() {
        ErrorKind::Superseded => Exit::Stopped,
        ErrorKind::Unavailable if link.keeps_waiting() => {
            return link.pause().await.map(|()| "could not reach a service");
        }
        ErrorKind::Data | ErrorKind::Invalid | ErrorKind::Internal => Exit::JobFailed(error.to_string()),
        _ => Exit::WorkerFailed(error.to_string()),
    };
    let closed = if exit == Exit::Stopped { Err(error.clone()) } else { member.close(link, &exit).await };
    match closed.as_ref().map_err(Error::kind) {
        Err(ErrorKind::Superseded) => {}
        // The fault may be only that it was sealed, but it could not find that out.
        Err(ErrorKind::Unavailable) => return closed.map(|()| ""),
        _ => return Err(error),
    }
    if member.may_owe_output() {
        link.sim.reach("a worker was sealed in the middle of a commit");
        let mut view = link.view().await?;
        view.settle(link).await?;
        discard(&view);
    }
    Ok("was lost")
}
