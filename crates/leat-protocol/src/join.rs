//! How a worker finds its run, or makes it, and opens a log in it.

use std::sync::Arc;

use leat_core::{Error, ErrorKind, Result};

use crate::{
    Decision, Head, Intent, JobShape, Log, Member, Profile, Refusal, Request, Roster, Run, RunStatus, Task, TaskKind,
    View, World, decide,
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
    /// It has waited for its turn in the run with this id, or has lost its log there before it could work.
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
        // A proposal may have got through even if the reply was a conflict, since an earlier reply may have been lost.
        if let Some((Head { run, log, .. }, resumes)) = proposed.take() {
            let is_open = |view: &View| view.logs.get(&log).is_some_and(|log| view.may_commit(log));
            let was_made =
                view.logs.contains_key(&log) || view.run.as_ref().is_some_and(|now| !resumes && now.id == run);
            if is_open(&view) {
                // Earlier runs are sealed and published before this one can write.
                view.settle(world).await?;
            }
            if is_open(&view) {
                return Ok(Joined::Member(Box::new(Member::new(view, &log)), resumes));
            }
            past = if was_made && past == Past::None { Past::StoodBy(run) } else { past };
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
        let resumes = decision == Decision::Resume;
        let mut run = match (decision, view.run.as_deref()) {
            (Decision::Refuse(refusal), _) => return Err(Error::invalid(refusal)),
            (Decision::Report, _) => return Ok(Joined::Finished(view)),
            (Decision::Resume, Some(run)) => run.clone(),
            (_, earlier) => Run { starts: earlier.map_or(0, |run| run.starts), ..applicant.new_run(&intent) },
        };
        let members = if resumes { world.members().await? } else { Vec::new() };
        let (is_upgrade, is_stopped) =
            (view.roster.fingerprint != intent.job.fingerprint, run.status != RunStatus::Running);
        let is_suspending = run.request == Some(Request::Suspend);
        let reason_to_seal = |log: &Log| match &past {
            Past::Worked { log: own, why, .. } if *own == log.head.log => Some(*why),
            // The lock on the local folder proves that its last worker is dead.
            _ if log.worker.id == profile.id => Some("was restarted"),
            _ if is_upgrade => Some("ran an earlier version of the job"),
            _ if is_stopped => Some("was stopped with its run"),
            _ if members.contains(&log.head.log) => None,
            // Others seal the dead, unless this worker would have to wait for that, or is about to end a suspend.
            _ => (profile.is_solo || log.worker.is_solo || is_suspending).then_some("was lost"),
        };
        let others: Vec<_> = view.open_logs().filter(|log| resumes && reason_to_seal(log).is_none()).collect();
        if is_suspending && (past != Past::None || !others.is_empty()) {
            return Ok(Joined::Suspended(view));
        }
        if let Some(other) = others.iter().find(|log| profile.is_solo || log.worker.is_solo) {
            if !applicant.stands_by(&other.worker.id) {
                return Ok(Joined::Suspended(view));
            }
            past = if past == Past::None { Past::StoodBy(run.id) } else { past };
            world.pause().await?;
            view = world.view().await?;
            continue;
        }
        let before = std::mem::replace(&mut run.job, intent.job);
        let mut tasks: Vec<_> = applicant.plan(&mut run, &before).await?.into_iter().map(Task::new).collect();
        if !resumes {
            applicant.seed(&view, &run, &mut tasks).await?;
        }
        let head = Head { run: run.id.clone(), log: run.next_log(&applicant.nonce()), ..Head::default() };
        applicant.enrol(&head.log).await?;
        // A drain outlives the workers that were asked for it; a suspend is over once they are gone.
        run.request = run.request.filter(|&request| request == Request::Drain);
        (run.status, run.reason, run.starts) = (RunStatus::Running, None, run.starts + 1);
        let (log, decided_on) =
            (Log { head: head.clone(), worker: profile.clone(), ..Log::default() }, view.run.clone());
        // The logs that it seals may change with every commit, so a conflict with one repeats none of the slow steps.
        loop {
            let (mut next, fingerprint) = (view.clone(), run.job.fingerprint.clone());
            if resumes {
                next.seal_where(reason_to_seal);
                if is_upgrade {
                    let tasks = upgraded(&next, &tasks)?;
                    (next.roster_mut().fingerprint, next.roster_mut().tasks) = (fingerprint, tasks);
                }
            } else {
                next.roster = Arc::new(Roster { fingerprint, tasks: tasks.clone(), ..Roster::default() });
            }
            next.logs.insert(head.log.clone(), Arc::new(log.clone()));
            next.run = Some(Arc::new(run.clone()));
            if view.propose(world, next).await? || !resumes || view.run != decided_on {
                break;
            }
        }
        proposed = Some((head, resumes));
    }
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

/// The `new` tasks of a changed job. Those that the roster has keep their history.
fn upgraded(view: &View, new: &[Task]) -> Result<Vec<Task>> {
    let carry_over = |Task { kind, .. }: &Task| {
        let is_same = |old: &Task| (&old.kind.state, old.kind.index) == (&kind.state, kind.index);
        match view.roster.tasks.iter().position(is_same) {
            Some(old) if view.has_mail(old) && (view.roster.tasks[old].kind.intake != kind.intake || kind.is_side) => {
                Err(Error::invalid(Refusal::MailInFlight(kind.state.clone())))
            }
            Some(old) if view.takes_mail(old) => Ok(Task { kind: kind.clone(), ..view.roster.tasks[old].clone() }),
            // No mail so far is for it, and some may have been collected.
            old => {
                let mut task = old.map_or_else(Task::default, |old| view.roster.tasks[old].clone());
                (task.kind, task.progress.cursor) = (kind.clone(), kind.intake.is_some().then(|| view.frontier()));
                Ok(task)
            }
        }
    };
    new.iter().map(carry_over).collect()
}
