//! The leader's job: puts the cluster to the assignor, and its answer in the roster.

use std::collections::BTreeMap;

use leat_core::Result;

use super::Member;
use crate::assign::{self, Settings, Worker};
use crate::{Log, Place, Placement, TaskId, View, World};

/// A copy that lacks no more commits than this is caught up.
pub const ACCEPTABLE_LAG: u64 = 4;
/// So many copies beyond the standbys may be warming up at once, or one for each worker if that is more.
const WARMUPS: usize = 4;
const RACK: &str = "rack";

/// All that a plan depends on, apart from the plan before it.
#[derive(PartialEq)]
pub(super) struct Problem {
    /// The logs of the workers that take tasks.
    logs: Vec<String>,
    units: Vec<Unit>,
}

/// Tasks that move together.
#[derive(PartialEq)]
struct Unit {
    tasks: Vec<TaskId>,
    has_state: bool,
    /// Workers are given by their places among the logs.
    owner: Option<usize>,
    lags: BTreeMap<usize, u64>,
}

impl Problem {
    fn of(view: &View) -> Self {
        let logs: Vec<&Log> = view.open_logs().filter(|log| !log.is_leaving).collect();
        let (sides, others): (Vec<_>, Vec<_>) = view.tasks().partition(|&task| view.roster.tasks[task].kind.is_side);
        let unit = |tasks: Vec<TaskId>| {
            let owner = view.owner(tasks[0]).and_then(|owner| logs.iter().position(|log| log.head == owner.head));
            let is_blank = tasks
                .iter()
                .all(|&task| view.roster.tasks[task].snapshots.is_empty() && view.lag(task, Place::default()) == 0);
            let lag = |(at, log): (usize, &&Log)| {
                let lags = tasks
                    .iter()
                    .map(|task| log.lags.get(task).copied().or((is_blank || owner == Some(at)).then_some(0)));
                let lag = lags.collect::<Option<Vec<_>>>()?.into_iter().max()?;
                Some((at, if lag <= ACCEPTABLE_LAG { 0 } else { lag }))
            };
            let lags = logs.iter().enumerate().filter_map(lag).collect();
            Unit { has_state: view.has_state(tasks[0]), owner, lags, tasks }
        };
        let units = others.into_iter().map(|task| vec![task]).chain((!sides.is_empty()).then_some(sides));
        Self { units: units.map(unit).collect(), logs: logs.iter().map(|log| log.head.log.clone()).collect() }
    }

    /// A placement for each unit.
    fn solve(&self, view: &View, standbys: usize) -> Vec<Placement> {
        let profiles: Vec<_> = self.logs.iter().map(|log| &view.logs[log].worker).collect();
        let places: BTreeMap<&str, usize> = profiles.iter().enumerate().map(|(at, worker)| (&*worker.id, at)).collect();
        let worker = |profile: &&crate::Profile| Worker {
            capacity: profile.threads,
            tags: BTreeMap::from_iter(profile.rack.clone().map(|rack| (RACK.to_owned(), rack))),
            ..Worker::default()
        };
        let (mut workers, mut tasks): (Vec<_>, _) = (profiles.iter().map(worker).collect(), Vec::new());
        for (number, unit) in self.units.iter().enumerate() {
            let (task, place) = (&view.roster.tasks[unit.tasks[0]], |id: &String| places.get(id.as_str()).copied());
            let before = task.placement.as_ref();
            let active = unit.owner.or_else(|| place(&before?.active));
            // While a task moves, its heir is a standby that the plan calls active.
            let copies = before.into_iter().flat_map(|before| before.standbys.iter().chain([&before.active]));
            copies
                .filter_map(place)
                .filter(|&at| Some(at) != active)
                .for_each(|at| _ = workers[at].standby.insert(number));
            active.into_iter().for_each(|at| _ = workers[at].active.insert(number));
            before
                .and_then(|before| place(&before.intended))
                .into_iter()
                .for_each(|at| _ = workers[at].intended.insert(number));
            unit.lags.iter().for_each(|(&at, &lag)| _ = workers[at].lags.insert(number, lag));
            tasks.push(assign::Task { group: task.kind.group, is_stateful: unit.has_state });
        }
        let spread_by = Vec::from_iter(profiles.iter().any(|worker| worker.rack.is_some()).then(|| RACK.to_owned()));
        let settings = Settings {
            acceptable_lag: Some(ACCEPTABLE_LAG),
            max_warmups: WARMUPS.max(workers.len()),
            standbys,
            spread_by,
        };
        let id = |at: usize| profiles[at].id.clone();
        let named = |assign::Placement { active, standbys, intended }| Placement {
            active: id(active),
            standbys: standbys.into_iter().map(id).collect(),
            intended: id(intended),
        };
        assign::assign(&tasks, &workers, &settings).placements.into_iter().map(named).collect()
    }
}

impl Member {
    /// Makes a plan if anything that it depends on has changed. A plan is only advice, so a stale one does no harm.
    pub(super) async fn plan(&mut self, world: &impl World) -> Result<()> {
        let problem = Problem::of(&self.view);
        if problem.logs.is_empty() || self.is_suspending() || self.planned.as_ref() == Some(&problem) {
            return Ok(());
        }
        let placements = problem.solve(&self.view, self.own.worker.standbys);
        self.write(world, |view, _| {
            for (unit, placement) in problem.units.iter().zip(&placements) {
                unit.tasks.iter().for_each(|&task| view.roster_mut().tasks[task].placement = Some(placement.clone()));
            }
        })
        .await?;
        self.planned = Some(problem);
        Ok(())
    }
}
