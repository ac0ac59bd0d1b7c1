//! All that is done to a cluster on purpose. Lost, late and stale messages are the link's doing.

use std::rc::Rc;

use leat_protocol::{Request, ask, cancel};

use crate::fleet::Fleet;
use crate::sim::{Mishap, Process, SESSION_TIMEOUT, Sim, trace};
use crate::worker::Options;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash,
    Freeze,
    CutFromCoordinator,
    CutFromStore,
    ExpireSession,
    Terminate,
    Befall(Mishap),
    DamageSnapshot,
    Collect,
    Join,
    JoinSolo,
    Suspend,
    Drain,
    DrainOneWorker,
    Cancel,
    Upgrade,
    NewRun,
}

/// Each with its weight.
const FAULTS: &[(Fault, usize)] = &[
    (Fault::Crash, 8),
    (Fault::Freeze, 6),
    (Fault::CutFromCoordinator, 4),
    (Fault::CutFromStore, 3),
    (Fault::ExpireSession, 6),
    (Fault::Terminate, 6),
    (Fault::Befall(Mishap::DamagedState), 4),
    (Fault::Befall(Mishap::DamagedStandby), 2),
    (Fault::Befall(Mishap::OutdatedSideInput), 2),
    (Fault::Befall(Mishap::FullDisk), 1),
    (Fault::Befall(Mishap::BadRow), 1),
    (Fault::DamageSnapshot, 4),
    (Fault::Collect, 8),
    (Fault::Join, 6),
    (Fault::JoinSolo, 1),
    (Fault::Suspend, 2),
    (Fault::Drain, 1),
    (Fault::DrainOneWorker, 1),
    (Fault::Cancel, 1),
    (Fault::Upgrade, 3),
    (Fault::NewRun, 3),
];

/// A seed uses about half of the kinds, so that each mix gets deep and none drowns the rest.
pub fn choose(sim: &Sim) -> Vec<Fault> {
    let chosen = FAULTS.iter().filter(|_| sim.dice.percent(50));
    chosen.flat_map(|&(fault, weight)| std::iter::repeat_n(fault, weight)).chain([Fault::Collect]).collect()
}

pub fn inject(fleet: &mut Fleet, fault: Fault) {
    let sim = fleet.sim.clone();
    let victim = fleet.workers[sim.dice.below(fleet.workers.len())].process.clone();
    let outage = sim.now()..sim.now() + sim.dice.within(5..=3 * SESSION_TIMEOUT);
    trace!(sim, "{fault:?} {} until {}", victim.name, outage.end);
    match fault {
        Fault::Crash => crash(&sim, &victim),
        Fault::Freeze if victim.is_running() => {
            victim.life.frozen_until.set(outage.end);
            victim.fall_silent(outage);
        }
        Fault::CutFromCoordinator if victim.is_running() => {
            victim.cut_from_coordinator_until.set(outage.end);
            victim.fall_silent(outage);
        }
        Fault::ExpireSession if victim.is_running() => _ = victim.absence.replace(outage),
        Fault::Freeze | Fault::CutFromCoordinator | Fault::ExpireSession => {}
        Fault::CutFromStore => victim.cut_from_store_until.set(outage.end),
        Fault::Terminate => victim.is_asked_to_stop.set(true),
        // Whoever next takes the side tasks finds this.
        Fault::Befall(mishap @ Mishap::OutdatedSideInput) => {
            fleet.workers.iter().for_each(|worker| worker.process.mishap.set(Some(mishap)));
        }
        Fault::Befall(mishap) => victim.mishap.set(Some(mishap)),
        Fault::DamageSnapshot => damage_snapshot(&sim),
        Fault::Collect => maybe_crash(fleet.command("collect", async |_| Ok(())), &sim),
        Fault::Join => fleet.add(fleet.options()),
        Fault::JoinSolo => fleet.add(Options { is_solo: true, ..fleet.options() }),
        Fault::Suspend => maybe_crash(fleet.command("suspend", async |link| ask(link, Request::Suspend).await), &sim),
        Fault::Drain => maybe_crash(fleet.command("drain", async |link| ask(link, Request::Drain).await), &sim),
        Fault::DrainOneWorker => {
            sim.history.borrow_mut().may_be_drained = true;
            victim.is_asked_to_drain.set(true);
        }
        Fault::Cancel => maybe_crash(fleet.command("cancel", async |link| cancel(link).await), &sim),
        Fault::Upgrade => {
            let options = fleet.options();
            fleet.add(Options { upgrade: true, version: options.version + 1, ..options });
        }
        Fault::NewRun => fleet.add_new_run(),
    }
}

fn crash(sim: &Sim, process: &Process) {
    if !process.life.is_over.replace(true) {
        process.fall_silent(sim.now()..u64::MAX);
    }
}

/// A command may be killed, or frozen, midway.
fn maybe_crash(command: Rc<Process>, sim: &Rc<Sim>) {
    let own = sim.clone();
    sim.executor.spawn(Default::default(), async move {
        own.executor.sleep(own.dice.within(1..=10)).await;
        match own.dice.below(5) {
            0 => crash(&own, &command),
            1 => command.life.frozen_until.set(own.now() + own.dice.within(5..=3 * SESSION_TIMEOUT)),
            _ => {}
        }
    });
}

/// Damages a task's newest snapshot, if all tasks in it have a sound point to fall back to, or can do without.
fn damage_snapshot(sim: &Sim) {
    let (view, store) = (sim.truth(), &mut *sim.store.borrow_mut());
    let newest: Vec<_> = view.roster.tasks.iter().filter_map(|task| task.snapshots.last()).collect();
    if newest.is_empty() {
        return;
    }
    let name = &sim.dice.pick(&newest).manifest.name;
    let survives = |task: &leat_protocol::Task| {
        let mut names = task.snapshots.iter().map(|snapshot| &snapshot.manifest.name);
        !task.is_truncated || names.any(|other| other != name && !store.damaged.contains(other))
    };
    if view.roster.tasks.iter().all(survives) {
        store.damaged.insert(name.clone());
    }
}
