//! The inputs of the assignor, and the ways in which a cluster acts on its answers.

use leat_protocol::assign::{Assignment, Settings, Task, Worker, assign};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub tasks: Vec<Task>,
    pub workers: Vec<Worker>,
    pub settings: Settings,
}

impl Cluster {
    /// One round, checked against the invariants.
    pub fn assign(&self) -> Assignment {
        let assignment = assign(&self.tasks, &self.workers, &self.settings);
        assert_eq!(self.check_invariants(&assignment), Ok(()), "{self:?}\n{assignment:?}");
        assignment
    }

    /// Feeds back the standbys and intended owners.
    pub fn remember(&mut self, assignment: &Assignment) {
        for worker in &mut self.workers {
            worker.standby.clear();
            worker.intended.clear();
        }
        for (task, placement) in assignment.placements.iter().enumerate() {
            self.workers[placement.intended].intended.insert(task);
            for &standby in &placement.standbys {
                self.workers[standby].standby.insert(task);
            }
        }
    }

    /// Carries out the whole assignment: every copy catches up, and all other state is forgotten.
    pub fn complete(&mut self, assignment: &Assignment) {
        self.remember(assignment);
        self.workers.iter_mut().for_each(|worker| worker.active.clear());
        for (task, placement) in assignment.placements.iter().enumerate() {
            self.workers[placement.active].active.insert(task);
        }
        for worker in &mut self.workers {
            let copies = worker.active.union(&worker.standby).filter(|&&task| self.tasks[task].is_stateful);
            worker.lags = copies.map(|&task| (task, 0)).collect();
        }
    }

    /// How many tasks leave a worker that runs them, if they go to `owners`.
    pub fn moves(&self, owners: &[usize]) -> usize {
        let leaving =
            |(index, worker): (usize, &Worker)| worker.active.iter().filter(|&&task| owners[task] != index).count();
        self.workers.iter().enumerate().map(leaving).sum()
    }
}

pub fn actives(assignment: &Assignment) -> Vec<usize> {
    assignment.placements.iter().map(|placement| placement.active).collect()
}

pub fn intents(assignment: &Assignment) -> Vec<usize> {
    assignment.placements.iter().map(|placement| placement.intended).collect()
}
