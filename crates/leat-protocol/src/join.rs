//! How a worker finds its run, or makes it, and opens a log in it.

use std::sync::Arc;

use leat_core::{Error, ErrorKind, Result};

use crate::{
    Decision, Head, Intent, JobShape, Log, Member, Profile, Progress, Refusal, Request, Roster, Run, RunStatus, Task,
    TaskKind, View, World, decide,
};

/// A worker that is starting, and its job.
pub trait Applicant {
    /// What it says of itself.
    fn profile(&self) -> Profile;

    /// Text that nobody has used before.
    fn nonce(&mut self) -> String;

    /// What it asks for, given the records.
    async fn intent(&mut self, view: &View) -> Result<Intent>;

    /// Makes a new run. It is recorded only if no other worker's is first.
    fn new_run(&mut self, intent: &Intent) -> Run;

    /// Settles in `run` whatever its job needs that the job `before` did not, and returns the job's tasks.
    async fn plan(&mut self, run: &mut Run, before: &JobShape) -> Result<Vec<TaskKind>>;

    /// Lets a new run's side inputs start from a snapshot of the run before, where that is exact.
    async fn seed(&mut self, earlier: &View, run: &Run, tasks: &mut [Task]) -> Result<()>;

    /// Counts it among the live workers under this log's id.
    async fn enrol(&mut self, log: &str) -> Result<()>;

    /// Learns that it must wait for another worker to stop. Returns whether to go on waiting.
    fn stands_by(&mut self, worker: &str) -> bool;
}

/// What a worker has had to do with a run so far. Once it belongs to one, it never moves on to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Past {
    /// Nothing.
    None,
    /// It has waited for its turn in the run with this id.
    StoodBy(String),
    /// It has worked in a run.
    Worked {
        /// The run's id.
        run: String,
        /// Its last log. If that is still open, it is sealed for the reason `why`.
        log: String,
        /// Follows the worker's id in a sentence.
        why: &'static str,
    },
}

/// How an application ended, other than by a refusal.
pub enum Joined {
    /// The worker has a log. The flag says whether the run was there before.
    Member(Box<Member>, bool),
    /// The run is finished, and its output is published.
    Finished(View),
    /// The run's workers have been asked to stop.
    Suspended(View),
}

/// Joins the run that the applicant's intent and the records decide on. Workers that start together
/// race for one compare-and-set, and the losers find the winner's run.
pub async fn join(world: &impl World, applicant: &mut impl Applicant, mut past: Past) -> Result<Joined> {
    let (profile, mut view, mut proposed) = (applicant.profile(), world.view().await?, None::<(Head, bool)>);
    loop {
        if let Some((Head { run, log, .. }, resumes)) = proposed.take() {
            // The reply to a proposal that got through may have been lost.
            if view.logs.get(&log).is_some_and(|log| !log.head.sealed) {
                return admit(world, view, &log, resumes).await;
            }
            if !resumes && view.run.as_ref().is_some_and(|current| current.id == run) {
                past = Past::StoodBy(run);
            }
        }
        if view.run.as_ref().is_some_and(|run| run.status.is_final()) {
            view.settle(world).await?;
        }
        let intent = applicant.intent(&view).await?;
        let decision = match &past {
            Past::None => decide(view.run.as_deref(), &intent),
            Past::StoodBy(run) => decide_again(&view, run, &intent, None)?,
            Past::Worked { run, log, .. } => decide_again(&view, run, &intent, Some((log, &profile)))?,
        };
        let (mut next, resumes) = (view.clone(), decision == Decision::Resume);
        let mut run = match (decision, view.run.as_deref()) {
            (Decision::Refuse(refusal), _) => return Err(Error::invalid(refusal)),
            (Decision::Report, _) => return Ok(Joined::Finished(view)),
            (Decision::Resume, Some(run)) => run.clone(),
            (_, earlier) => Run { starts: earlier.map_or(0, |run| run.starts), ..applicant.new_run(&intent) },
        };
        if resumes {
            let (members, is_upgrade) = (world.members().await?, view.roster.fingerprint != intent.job.fingerprint);
            next.seal_where(|log| match &past {
                Past::Worked { log: own, why, .. } if *own == log.head.log => Some(why),
                // The lock on the local folder proves that its last worker is dead.
                _ if log.worker.id == profile.id => Some("was restarted"),
                _ if is_upgrade => Some("ran an earlier version of the job"),
                _ if run.status != RunStatus::Running => Some("was stopped with its run"),
                _ => (profile.is_solo || log.worker.is_solo)
                    .then_some("was lost")
                    .filter(|_| !members.contains(&log.head.log)),
            });
            let is_alone = !next.open_logs().any(|log| members.contains(&log.head.log));
            if run.request == Some(Request::Suspend) && (past != Past::None || !is_alone) {
                return Ok(Joined::Suspended(view));
            }
            if let Some(other) = next.open_logs().find(|log| profile.is_solo || log.worker.is_solo) {
                if !applicant.stands_by(&other.worker.id) {
                    return Ok(Joined::Suspended(view));
                }
                past = if past == Past::None { Past::StoodBy(run.id) } else { past };
                world.pause().await?;
                view = world.view().await?;
                continue;
            }
        }
        let before = std::mem::replace(&mut run.job, intent.job);
        let kinds = applicant.plan(&mut run, &before).await?;
        if !resumes {
            let mut tasks: Vec<_> = kinds.into_iter().map(Task::new).collect();
            applicant.seed(&view, &run, &mut tasks).await?;
            next.roster = Arc::new(Roster { fingerprint: run.job.fingerprint.clone(), tasks, ..Roster::default() });
        } else if next.roster.fingerprint != run.job.fingerprint {
            upgrade(&mut next, &run, kinds)?;
        }
        let log = run.next_log(&applicant.nonce());
        applicant.enrol(&log).await?;
        // A drain outlives the workers that were asked for it; a suspend is over once they are gone.
        run.request = run.request.filter(|&request| request == Request::Drain);
        (run.status, run.reason, run.starts) = (RunStatus::Running, None, run.starts + 1);
        let head = Head { run: run.id.clone(), log: log.clone(), ..Head::default() };
        proposed = Some((head.clone(), resumes));
        next.logs.insert(log.clone(), Arc::new(Log { head, worker: profile.clone(), ..Log::default() }));
        next.run = Some(Arc::new(run));
        if view.propose(world, next).await? {
            return admit(world, view, &log, resumes).await;
        }
    }
}

/// Earlier runs are sealed and published before this one can write.
async fn admit(world: &impl World, mut view: View, log: &str, resumes: bool) -> Result<Joined> {
    let member = Member::new(view.clone(), log);
    view.settle(world).await?;
    Ok(Joined::Member(Box::new(member.seeing(view)), resumes))
}

/// For a worker that already belongs to the run `own`. If it has `worked`, that was in a log and with a profile.
fn decide_again(view: &View, own: &str, intent: &Intent, worked: Option<(&String, &Profile)>) -> Result<Decision> {
    let twin = worked
        .and_then(|(own, profile)| view.open_logs().find(|log| log.worker.id == profile.id && log.head.log > *own));
    let cause = match view.run.as_deref() {
        None => "has no record any more".to_owned(),
        Some(run) if run.id != own => format!("was superseded by run {}", run.id),
        Some(run) if run.job.fingerprint != intent.job.fingerprint => {
            "was taken over by another version of the job".to_owned()
        }
        Some(run) => match (run.status, twin) {
            (RunStatus::Finished, _) => return Ok(Decision::Report),
            (RunStatus::Cancelled, _) => "was cancelled".to_owned(),
            (RunStatus::Failed, _) if worked.is_some() => {
                format!("has failed: {}", run.reason.as_deref().unwrap_or_default())
            }
            (_, Some(twin)) => {
                format!("has another worker with the id {}, from a copy of its local folder", twin.worker.id)
            }
            _ => return Ok(Decision::Resume),
        },
    };
    Err(Error::new(ErrorKind::Superseded, format!("run {own} {cause}; this worker stopped at its last commit")))
}

/// Gives the roster the tasks of a changed job. Those that it had keep their history.
fn upgrade(view: &mut View, run: &Run, kinds: Vec<TaskKind>) -> Result<()> {
    let mut tasks = Vec::new();
    for kind in kinds {
        let is_same = |old: &Task| (&old.kind.state, old.kind.index) == (&kind.state, kind.index);
        tasks.push(match view.roster.tasks.iter().position(is_same) {
            Some(old) if view.has_mail(old) && view.roster.tasks[old].kind.intake != kind.intake => {
                return Err(Error::invalid(Refusal::MailInFlight(kind.state)));
            }
            Some(old) => Task { kind, ..view.roster.tasks[old].clone() },
            None => {
                Task { progress: Progress { cursor: Some(view.frontier()), ..Progress::default() }, ..Task::new(kind) }
            }
        });
    }
    let roster = view.roster_mut();
    (roster.fingerprint, roster.tasks) = (run.job.fingerprint.clone(), tasks);
    Ok(())
}
