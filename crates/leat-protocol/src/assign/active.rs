//! Finds who runs each task now, while intended owners may still be catching up.
//!
//! Stand-ins are chosen in the order of the tasks, each from the choices before it. So the answer
//! stays the same as workers take up, in any order, what they were given.

use super::holders::Holders;
use super::loads::Loads;

/// Returns the active owner of each task.
pub(super) fn choose(holders: &[Holders], intended: &[usize], capacities: &[u64]) -> Vec<usize> {
    let mut active = intended.to_vec();
    let displaced = place_stateful(holders, &mut active, capacities);

    // How many more tasks each worker is meant to run than it does.
    let mut room = vec![0_i64; capacities.len()];
    for task in displaced {
        room[intended[task]] += 1;
        room[active[task]] -= 1;
    }
    place_stateless(holders, &mut active, room);
    active
}

/// Gives a stand-in to each task whose intended owner is not ready, and returns those tasks.
fn place_stateful(holders: &[Holders], active: &mut [usize], capacities: &[u64]) -> Vec<usize> {
    let (ready, displaced): (Vec<usize>, Vec<usize>) =
        (0..active.len()).partition(|&task| holders[task].can_run(active[task]));
    let mut loads = Loads::new(capacities, ready.iter().map(|&task| active[task]));
    for &task in &displaced {
        let holders = &holders[task];
        let present = holders.active.iter().copied().find(|&worker| holders.can_run(worker));
        let able = holders.with_state().filter(|&worker| holders.can_run(worker));
        let stand_in = present.or_else(|| able.min_by_key(|&worker| loads.with_one_more(worker)));
        active[task] = stand_in.expect("a worker is readier than the intended owner");
        loads.add(active[task]);
    }
    displaced
}

/// Keeps stateless tasks away from intended owners that are busy standing in. One that already runs
/// on its intended owner stays: a failover pauses no other task.
fn place_stateless(holders: &[Holders], active: &mut [usize], mut room: Vec<i64>) {
    let is_arriving = |&task: &usize| !holders[task].is_stateful && !holders[task].active.contains(&active[task]);
    let arriving: Vec<usize> = (0..active.len()).filter(is_arriving).collect();
    let mut waiting = Vec::new();
    for &task in arriving.iter().rev() {
        if room[active[task]] < 0 {
            room[active[task]] += 1;
            waiting.push(task);
        }
    }
    for task in waiting {
        let roomiest = || (0..room.len()).max_by_key(|&worker| room[worker]);
        active[task] = holders[task].active.first().copied().or_else(roomiest).expect("there is a worker");
        room[active[task]] -= 1;
    }
}
