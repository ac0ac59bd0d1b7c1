//! Which run a starting worker belongs to. Only what it asks for and what is on record decide it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use crate::{JobShape, Run, RunStatus};

/// What a worker starts with.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// The run that it asks for by name.
    pub key: Option<String>,
    /// Whether `key` named a run that a later one has replaced.
    pub key_is_superseded: bool,
    /// Whether it asks for a new run, whatever the current one is.
    pub new_run: bool,
    /// Whether a changed job may take over the current run.
    pub upgrade: bool,
    /// The names of the state that the upgrade may lose.
    pub may_lose: BTreeSet<String>,
    /// Its job, and the present state of that job's data.
    pub job: JobShape,
    /// Whether every sink replaces the output of earlier runs.
    pub only_overwrites: bool,
}

/// What a starting worker does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Seal the current run, if any, and create another.
    Create,
    /// Go on with the current run.
    Resume,
    /// Report the result of the current run.
    Report,
    /// Change nothing, and exit.
    Refuse(Refusal),
}

/// Why a worker will not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A later run has replaced the one with this key.
    Superseded(String),
    /// A new run was asked for under the current run's key.
    KeyInUse(String),
    /// The run was cancelled.
    Cancelled,
    /// The run is finished, and these things have changed since.
    ChangedSinceFinish(Vec<&'static str>),
    /// The job is not the one that the run was started with.
    NeedsUpgrade,
    /// The upgrade would lose the state with these names.
    WouldLose(Vec<String>),
    /// Rows are on their way to the state with this name, in columns that the upgrade changes.
    MailInFlight(String),
}

/// Decides by the table in the manual's page on runs.
pub fn decide(current: Option<&Run>, intent: &Intent) -> Decision {
    let Some(run) = current else { return Decision::Create };
    match &intent.key {
        Some(key) if intent.key_is_superseded => return Decision::Refuse(Refusal::Superseded(key.clone())),
        Some(_) if intent.key != run.key => return Decision::Create,
        Some(key) if intent.new_run => return Decision::Refuse(Refusal::KeyInUse(key.clone())),
        None if intent.new_run => return Decision::Create,
        _ => {}
    }
    let (before, now) = (&run.job, &intent.job);
    match run.status {
        RunStatus::Cancelled => Decision::Refuse(Refusal::Cancelled),
        RunStatus::Finished => {
            let same_script = before.fingerprint == now.fingerprint;
            // Another script may read and write other places, which says nothing about the old ones.
            let changes = [
                ("the script", !same_script),
                ("the input", same_script && before.input != now.input),
                ("the output", same_script && before.output != now.output),
            ];
            let changed: Vec<_> = changes.into_iter().filter(|(_, changed)| *changed).map(|(what, _)| what).collect();
            match (changed.is_empty(), intent.key.is_none() && intent.only_overwrites) {
                (true, _) => Decision::Report,
                (false, true) => Decision::Create,
                (false, false) => Decision::Refuse(Refusal::ChangedSinceFinish(changed)),
            }
        }
        _ if before.fingerprint == now.fingerprint => Decision::Resume,
        _ if !intent.upgrade => Decision::Refuse(Refusal::NeedsUpgrade),
        _ => {
            let lost: Vec<_> = before
                .states
                .difference(&now.states)
                .filter(|state| !intent.may_lose.contains(*state))
                .cloned()
                .collect();
            if lost.is_empty() { Decision::Resume } else { Decision::Refuse(Refusal::WouldLose(lost)) }
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const START_OVER: &str = "--new-run starts again from the beginning";
        match self {
            Self::Superseded(key) => write!(f, "the run '{key}' was superseded by a later one; choose a new key"),
            Self::KeyInUse(key) => write!(f, "'{key}' is the current run's key, so a new run needs another"),
            Self::Cancelled => write!(f, "this run was cancelled; {START_OVER}"),
            Self::ChangedSinceFinish(what) => {
                write!(f, "this run is finished, but {} changed since; {START_OVER}", what.join(" and "))
            }
            Self::NeedsUpgrade => {
                write!(
                    f,
                    "the job changed since this run began; --upgrade keeps its positions and state, and {START_OVER}"
                )
            }
            Self::MailInFlight(state) => write!(
                f,
                "rows are still on their way to {state}, and the upgrade changes their columns; \
                 suspend the run, and run the earlier job once with --catch-up first"
            ),
            Self::WouldLose(states) => {
                let flags: Vec<_> =
                    states.iter().map(|state| format!("--drop-state '{}'", state.replace('\'', r"'\''"))).collect();
                write!(f, "the upgrade would lose state; {} allows that, and {START_OVER}", flags.join(" "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::Refusal::{ChangedSinceFinish, NeedsUpgrade, Superseded, WouldLose};
    use super::*;
    use crate::RunStatus::*;

    fn job(fingerprint: &str, states: &[&str]) -> JobShape {
        let states = states.iter().map(ToString::to_string).collect();
        JobShape { fingerprint: fingerprint.into(), states, ..JobShape::default() }
    }

    fn decision(status: RunStatus, change: impl FnOnce(&mut Intent)) -> Decision {
        let run = Run { status, job: job("v1", &["count"]), ..Run::new("id".into(), Some("monday".into()), 4) };
        let mut intent = Intent { job: run.job.clone(), ..Intent::default() };
        change(&mut intent);
        decide(Some(&run), &intent)
    }

    #[test]
    fn an_unfinished_run_is_resumed_and_upgraded_only_without_loss() {
        for status in [Running, Suspended, Failed] {
            assert_eq!(decision(status, |_| ()), Resume);
            assert_eq!(decision(status, |i| i.key = Some("monday".into())), Resume);
            assert_eq!(decision(status, |i| i.job = job("v2", &["count"])), Refuse(NeedsUpgrade));
            assert_eq!(decision(status, |i| (i.job, i.upgrade) = (job("v2", &["count", "sum"]), true)), Resume);
            let lossy = decision(status, |i| (i.job, i.upgrade) = (job("v2", &["sum"]), true));
            assert_eq!(lossy, Refuse(WouldLose(vec!["count".into()])));
            assert_eq!(
                decision(status, |i| (i.job, i.upgrade, i.may_lose) =
                    (job("v2", &["sum"]), true, ["count".into()].into())),
                Resume
            );
        }
    }

    #[test]
    fn a_finished_run_is_repeated_only_where_that_replaces_its_output() {
        assert_eq!(decision(Finished, |_| ()), Report);
        assert_eq!(decision(Finished, |i| i.job.input = "more".into()), Refuse(ChangedSinceFinish(vec!["the input"])));
        assert_eq!(decision(Finished, |i| (i.job.output, i.only_overwrites) = ("gone".into(), true)), Create);
        let keyed =
            decision(Finished, |i| (i.job, i.only_overwrites, i.key) = (job("v2", &[]), true, Some("monday".into())));
        assert_eq!(keyed, Refuse(ChangedSinceFinish(vec!["the script"])));
    }

    #[test]
    fn a_new_run_is_asked_for_by_name() {
        assert_eq!(decide(None, &Intent::default()), Create);
        assert_eq!(decision(Cancelled, |_| ()), Refuse(Refusal::Cancelled));
        for status in [Running, Suspended, Failed, Finished, Cancelled] {
            assert_eq!(decision(status, |i| i.new_run = true), Create);
            assert_eq!(decision(status, |i| i.key = Some("tuesday".into())), Create);
            let old = decision(status, |i| (i.key, i.key_is_superseded) = (Some("sunday".into()), true));
            assert_eq!(old, Refuse(Superseded("sunday".into())));
        }
    }
}
