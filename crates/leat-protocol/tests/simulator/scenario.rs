//! The course of one seed: a storm of faults, and then calm, in which the cluster must come to rest and finish.

use std::rc::Rc;

use leat_protocol::RunStatus;

use crate::executor::{Life, Ticks};
use crate::fleet::Fleet;
use crate::sim::{Mishap, Process, Reached, SESSION_TIMEOUT, Sim, trace};
use crate::worker::Ending;
use crate::{checks, faults};

/// How long a calm cluster may take over anything.
const PATIENCE: Ticks = 40 * SESSION_TIMEOUT;

#[derive(Debug, PartialEq)]
pub struct Report {
    /// A hash of which thread ran when.
    pub schedule: u64,
    pub reached: Reached,
}

pub fn simulate(seed: u64, is_traced: bool) -> Report {
    let (sim, main) = (Rc::new(Sim::new(seed, is_traced)), Rc::<Life>::default());
    trace!(sim, "{:?}", sim.settings);
    let (mut fleet, own) = (Fleet::new(sim.clone()), main.clone());
    sim.executor.spawn(main.clone(), async move {
        storm(&mut fleet).await;
        calm(&mut fleet).await;
        end(&mut fleet).await;
        own.is_over.set(true);
    });
    Report { schedule: sim.executor.run(&main), reached: sim.reached.take() }
}

async fn storm(fleet: &mut Fleet) {
    let sim = fleet.sim.clone();
    let (faults, count) = (faults::choose(&sim), sim.dice.within(2..=12));
    // Most inputs outlast the storm.
    let rows = sim.settings.rows;
    let last = if sim.dice.percent(25) { rows } else { rows - 2 };
    fleet.replenish(|| false);
    let mut new_runs = 0;
    for round in 1..=count {
        sim.input.set(last.min((u64::from(rows) * (round + 1) / count) as u32));
        sim.executor.sleep(sim.dice.within(0..=sim.dice.pick(&[5, 40, 100]))).await;
        let fault = sim.dice.pick(&faults);
        new_runs += usize::from(matches!(fault, faults::Fault::NewRun));
        faults::inject(fleet, fault);
        if sim.dice.percent(60) {
            fleet.replenish(|| sim.dice.percent(70));
        }
    }
    sim.executor.sleep(sim.dice.within(0..=SESSION_TIMEOUT)).await;
    // With no key, a new run whose reply is lost, and which is replaced and collected meanwhile, is made again.
    let may_repeat =
        new_runs > 1 && !sim.settings.has_keys && sim.reached.borrow().contains_key("a swap's reply was lost");
    assert!(sim.history.borrow().runs <= 1 + new_runs || may_repeat, "workers that started together made several runs");
}

async fn calm(fleet: &mut Fleet) {
    let sim = fleet.sim.clone();
    trace!(sim, "the faults stop");
    sim.is_calm.set(true);
    for worker in &fleet.workers {
        worker.process.mishap.take();
        worker.process.is_asked_to_stop.update(|is_asked| is_asked || worker.options.is_solo);
    }
    come_to_rest(fleet).await;
    if fleet.status() == Some(RunStatus::Finished) {
        return sim.reach("a run finished amid faults");
    }
    sim.reach("a cluster came to rest");
    if sim.dice.percent(30) {
        let owners = || {
            let view = sim.truth();
            Vec::from_iter(view.tasks().map(|task| view.owner(task).map(|log| log.worker.id.clone())))
        };
        let (before, victim) = (owners(), fleet.workers[sim.dice.below(fleet.workers.len())].process.clone());
        victim.mishap.set(Some(Mishap::DamagedState));
        until(fleet, "the damage is found", |_| victim.mishap.get().is_none()).await;
        come_to_rest(fleet).await;
        // A lull in reading can pass for rest, and the input may then end.
        if fleet.status() == Some(RunStatus::Finished) {
            return;
        }
        assert_eq!(owners(), before, "{} was repaired, and did not get its tasks back", victim.name);
        sim.reach("a repaired worker got its tasks back");
    }
}

/// Keeps the workers running until the run has finished, or its layout has converged and nothing is written.
async fn come_to_rest(fleet: &mut Fleet) {
    let sim = fleet.sim.clone();
    let writes = || (sim.coordinator.borrow().swaps, sim.store.borrow().writes);
    let mut last = (writes(), sim.now());
    until(fleet, "the cluster is at rest", |fleet| {
        // Outages that have begun last their time, and what was started may yet take effect.
        let is_disturbed = |process: &Rc<Process>| {
            let outages =
                [&process.life.frozen_until, &process.cut_from_coordinator_until, &process.cut_from_store_until];
            let is_worker = fleet.workers.iter().any(|worker| Rc::ptr_eq(&worker.process, process));
            let end = outages.map(|until| until.get()).into_iter().fold(process.absence.borrow().end, u64::max);
            process.is_running() && (end > sim.now() || !is_worker || process.is_asked_to_stop.get())
        };
        let is_disturbed = sim.processes.borrow().iter().any(is_disturbed);
        last = if last.0 == writes() && !is_disturbed { last } else { (writes(), sim.now()) };
        match fleet.status() {
            Some(RunStatus::Finished) => {
                return !is_disturbed && fleet.workers.iter().all(|one| !one.process.is_running());
            }
            Some(RunStatus::Cancelled) if fleet.workers.iter().all(|one| !one.process.is_running()) => {
                fleet.add_new_run()
            }
            Some(RunStatus::Cancelled) => {}
            _ => {
                let current = sim.truth().run.as_ref().map(|run| run.key.clone());
                fleet.key = current.unwrap_or(fleet.key.take());
                fleet.replenish(|| true);
            }
        }
        let workers: Vec<_> = fleet.workers.iter().map(|worker| &*worker.options.id).collect();
        sim.now() > last.1 + SESSION_TIMEOUT + 10 && checks::is_converged(&sim, &workers)
    })
    .await;
}

async fn end(fleet: &mut Fleet) {
    let sim = fleet.sim.clone();
    let have_exited = |fleet: &mut Fleet| fleet.sim.processes.borrow().iter().all(|process| !process.is_running());
    fleet.workers.retain(|worker| worker.process.is_running());
    sim.input.set(sim.settings.rows);
    until(fleet, "all workers have exited", have_exited).await;

    fleet.key = sim.truth().run.as_ref().unwrap().key.clone();
    let run = sim.truth().run.clone();
    fleet.add(fleet.options());
    until(fleet, "a late worker has exited", have_exited).await;
    assert_eq!(sim.truth().run, run, "a worker that started after the end changed the run");
    assert!(
        fleet.workers.iter().all(|worker| worker.ending.get() == Some(Ending::Finished)),
        "a worker did not finish"
    );
    checks::answers(&sim);
    checks::leftovers(&sim);
}

async fn until(fleet: &mut Fleet, what: &str, mut is_so: impl FnMut(&mut Fleet) -> bool) {
    let sim = fleet.sim.clone();
    let deadline = sim.now() + PATIENCE;
    while !is_so(fleet) {
        assert!(sim.now() < deadline, "the faults have stopped, and still it is not so that {what}");
        sim.executor.sleep(10).await;
    }
}
