//! Gathers the facts that decide which run a worker belongs to, and makes it that run's owner.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use leat_core::{Error, Result, Split};
use leat_protocol::{Decision, Head, Intent, JobShape, Request, Run, RunStatus, decide};
use xxhash_rust::xxh3::Xxh3;

use super::commit_loop::POLL;
use super::journal::{Journal, superseded};
use super::ledger::{Ledger, Log, Standing, View};
use super::outbox::Outbox;
use super::{Control, Ending, Notice, Outcome, RunOptions, new_id, plans};
use crate::graph::{Graph, Operator};
use crate::worker::Layout;

/// A run that this worker owns, and the splits of the graph's sources.
pub(super) struct Taken<'l> {
    pub journal: Journal<'l>,
    pub run: Run,
    pub splits: Vec<Vec<Split>>,
}

pub(super) fn discover(graph: &Graph) -> Result<Vec<Vec<Split>>> {
    graph.reads().map(|read| read.source.discover()).collect()
}

/// Takes the right run, or returns how that run ended without this worker.
pub(super) fn take_run<'l>(
    graph: &Graph,
    options: &RunOptions,
    control: &Control,
    ledger: &'l Ledger,
    mut splits: Vec<Vec<Split>>,
) -> Result<ControlFlow<Outcome, Taken<'l>>> {
    let mut stands_by_for: Option<String> = None;
    loop {
        if ledger.current()?.is_some_and(|run| run.status.is_final()) {
            ledger.settle(&Outbox { graph: Some(graph), fallback: options.publisher })?;
        }
        let view = ledger.view()?;
        let intent = intent(graph, options, ledger, &view, &splits)?;
        let leave = |ending, run: &Run| {
            Ok(ControlFlow::Break(Outcome {
                ending,
                run: run.id.clone(),
                totals: view.standing().progress.totals,
                first_rejects: Vec::new(),
            }))
        };
        let decision = match &stands_by_for {
            Some(own) => decide_as_standby(view.run.as_ref(), own, &intent)?,
            None => decide(view.run.as_ref(), &intent),
        };
        let (stood_by, resumes) = (stands_by_for.is_some(), decision == Decision::Resume);
        let (run, standing) = match (decision, &view.run) {
            (Decision::Refuse(refusal), _) => return Err(Error::invalid(refusal)),
            (Decision::Report, Some(run)) => return leave(Ending::AlreadyFinished, run),
            (Decision::Resume, Some(run)) => {
                graph.stored_types.iter().try_for_each(|types| types.check_against(&run.job.types))?;
                let owner = ledger.live_owner(run)?.filter(|_| run.job.fingerprint == intent.job.fingerprint);
                let is_suspended = stood_by && run.request == Some(Request::Suspend);
                if is_suspended || (owner.is_some() && control.requested() == Some(Request::Suspend)) {
                    return leave(Ending::Suspended, run);
                }
                if let Some(owner) = owner {
                    if stands_by_for.replace(run.id.clone()).is_none() {
                        control.notify(Notice::StandingBy(owner));
                    }
                    std::thread::sleep(POLL);
                    continue;
                }
                (run.clone(), view.standing())
            }
            (_, earlier) => {
                let has_seed =
                    intent.job.has_side_tables && earlier.as_ref().is_some_and(|run| run.job.has_side_tables);
                let points = if has_seed { view.standing().points.handed_on() } else { Default::default() };
                let starts = earlier.as_ref().map_or(0, |run| run.starts);
                (
                    Run { starts, ..Run::new(new_id(), intent.key.clone(), graph.keyed_tasks()) },
                    Standing { points, ..Standing::default() },
                )
            }
        };
        let run = Run { plans: plans::resolve(graph, &run.plans)?, ..run };
        if stood_by || !run.plans.is_empty() {
            splits = discover(graph)?;
        }
        let log = Log { head: Head::open(&run.id, &run.next_log(&new_id())), has_rejects: false, standing };
        let (membership, run) = (ledger.coordinator.join(&log.head.log)?, run.started(&log.head.log, intent.job));
        if let Some(version) = ledger.coordinator.swap(&[view.take_over(&run)?, vec![log.write(None)?]].concat())? {
            if resumes {
                control.notify(Notice::Resuming(run.id.clone()));
            }
            return Ok(ControlFlow::Continue(Taken {
                journal: Journal::new(ledger, log, version, membership),
                run,
                splits,
            }));
        }
    }
}

/// A standby belongs to one run of one job. It never moves on to another, or undoes an upgrade.
fn decide_as_standby(current: Option<&Run>, own: &str, intent: &Intent) -> Result<Decision> {
    match current.filter(|run| run.id == own && run.job.fingerprint == intent.job.fingerprint).map(|run| run.status) {
        None | Some(RunStatus::Cancelled) => Err(superseded(own, current)),
        Some(RunStatus::Finished) => Ok(Decision::Report),
        Some(_) => Ok(Decision::Resume),
    }
}

fn intent(graph: &Graph, options: &RunOptions, ledger: &Ledger, view: &View, splits: &[Vec<Split>]) -> Result<Intent> {
    let finished = view.run.as_ref().filter(|run| run.status == RunStatus::Finished);
    let job = JobShape {
        input: digest(splits.iter().flatten().flat_map(|split| [&split.id, &split.version])),
        output: finished.map(|run| output_version(graph, &run.id)).transpose()?.unwrap_or_default(),
        ..shape(graph)?
    };
    let RunOptions { key, new_run, upgrade, drop_states, .. } = options.clone();
    let key_is_superseded = key.as_ref().map_or(Ok(false), |key| ledger.is_retired(key))?;
    let only_overwrites = graph.sinks().all(|(_, sink)| sink.overwrites());
    Ok(Intent {
        key,
        key_is_superseded,
        new_run,
        upgrade,
        may_lose: drop_states.into_iter().collect(),
        job,
        only_overwrites,
    })
}

/// The part of a job's shape that its graph decides.
pub(super) fn shape(graph: &Graph) -> Result<JobShape> {
    let nodes = graph.nodes();
    let states: BTreeSet<_> =
        Layout::new(graph, 1)?.stages.iter().map(|stage| nodes[stage.head].name.clone()).collect();
    let parts = nodes.iter().flat_map(|node| [node.name.clone(), node.detail.clone(), format!("{:?}", node.inputs)]);
    let fingerprint = digest(parts.chain(graph.state_ttl.map(|time| time.as_millis().to_string())));
    let has_side_tables = nodes.iter().any(|node| matches!(node.operator, Operator::SideTable(_)));
    let types = graph.stored_types.as_ref().map(|types| types.descriptions.clone()).unwrap_or_default();
    Ok(JobShape { fingerprint, states, types, has_side_tables, ..JobShape::default() })
}

pub(super) fn output_version(graph: &Graph, run: &str) -> Result<String> {
    Ok(digest(graph.sinks().map(|(_, sink)| sink.output_version(run)).collect::<Result<Vec<_>>>()?))
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(part.as_ref().as_bytes());
        hasher.update(&[0xff]);
    }
    format!("{:016x}", hasher.digest())
}
