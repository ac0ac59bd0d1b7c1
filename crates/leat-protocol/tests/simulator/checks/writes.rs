//! What must hold of each write to the coordinator.

use leat_protocol::{Log, Request, RunStatus, StoredFile, Task, View};

use super::{History, files, job_of};
use crate::job::{Job, State};
use crate::sim::{Sim, trace};

pub fn write(sim: &Sim, before: &View, after: &View) {
    let (history, job) = (&mut *sim.history.borrow_mut(), job_of(sim, after));
    if sim.is_traced {
        describe(sim, before, after);
    }
    after.check().unwrap();
    for task in after.tasks() {
        let owners = after.own_logs().filter(|log| log.tasks.contains_key(&task)).count();
        assert_eq!(owners, usize::from(after.owner(task).is_some()), "task {task} has {owners} owners");
    }
    if before.run != after.run {
        change_of_run(sim, history, before, after);
    }
    for (id, log) in &after.logs {
        match before.logs.get(id) {
            Some(old) if old.head.committed != log.head.committed => commit(sim, history, &job, before, old, log),
            Some(old) => assert!(log.head.sealed || !old.head.sealed, "{id} was opened again"),
            None => assert_eq!(log.head.committed, 0, "{id} came back"),
        }
    }
    if !std::sync::Arc::ptr_eq(&before.roster, &after.roster) {
        history.tasks.retain(|name, _| job.tasks.contains(name));
        for (&name, task) in job.tasks.iter().zip(&after.roster.tasks) {
            if !history.tasks.contains_key(&name) || (name.0.is_side() && has_begun_anew(task)) {
                let seed =
                    task.snapshots.last().map(|seed| sim.store.borrow().manifests[&seed.manifest.name][&name].state);
                history.tasks.insert(name, (seed.unwrap_or(State::default()), history.commits.len()));
            }
        }
        files::snapshots_are_whole(sim, &job, after);
    }
    let totals = after.totals(None);
    let totals = [totals.read.values().sum(), totals.written.values().sum(), totals.rejected()];
    assert_eq!(totals, history.totals, "the totals are not those of the commits");
}

fn has_begun_anew(task: &Task) -> bool {
    task.tenures.is_empty() && task.snapshots.is_empty()
}

fn change_of_run(sim: &Sim, history: &mut History, before: &View, after: &View) {
    let run = after.run.as_ref().unwrap();
    match before.run.as_ref().filter(|old| old.id == run.id) {
        Some(old) => {
            assert!(!old.status.is_final(), "{} was changed after it was {}", run.id, old.status);
            if old.job.fingerprint != run.job.fingerprint {
                sim.reach("a run was upgraded");
                history.is_disrupted = true;
            }
        }
        None => {
            assert!(run.key.iter().all(|key| history.keys.insert(key.clone())), "{:?} got two runs", run.key);
            if before.open_logs().next().is_some() {
                sim.reach("a run was replaced while it had workers");
            }
            history.is_disrupted |= before.run.is_some();
            (history.tasks, history.totals, history.runs) = (Default::default(), [0; 3], history.runs + 1);
        }
    }
    history.may_be_drained |= run.request == Some(Request::Drain);
    history.is_disrupted |= matches!(run.status, RunStatus::Cancelled | RunStatus::Failed);
    match run.status {
        RunStatus::Running => {}
        RunStatus::Suspended => sim.reach("a run was suspended"),
        RunStatus::Failed => sim.reach("a run failed"),
        RunStatus::Cancelled => sim.reach("a run was cancelled"),
        RunStatus::Finished => _ = history.finished.insert(run.id.clone()),
    }
}

fn commit(sim: &Sim, history: &mut History, job: &Job, before: &View, old: &Log, new: &Log) {
    let (id, run, store) = (new.head.commit(new.head.committed), before.run.as_ref().unwrap(), sim.store.borrow());
    assert_eq!(id.sequence, old.head.committed + 1, "{id:?} is not its log's next commit");
    assert!(!old.head.sealed, "{id:?} was committed to a sealed log");
    assert!(
        run.id == id.run && run.status == RunStatus::Running,
        "{id:?} was committed when {} was {}",
        run.id,
        run.status
    );
    assert!(store.files.contains(&StoredFile::Commit(id.clone())), "{id:?} was committed without its file");
    let is_earlier = |staged: &&leat_protocol::CommitId| staged.run != id.run && history.commits.contains_key(staged);
    assert_eq!(sim.sink.borrow().staged.keys().find(is_earlier), None, "{id:?} overtook an earlier run's output");
    let commit = &store.commits[&id];
    for (name, state) in &commit.changes {
        let owner = job.find(*name).and_then(|task| before.owner(task));
        assert!(owner.is_some_and(|owner| owner.head.log == id.log), "{id:?} changes {name:?}, which it does not own");
        let (committed, _) = history.tasks.get_mut(name).unwrap();
        assert_eq!(committed.revision + 1, state.revision, "{id:?} does not build on the last commit of {name:?}");
        *committed = *state;
    }
    let rows = [commit.read, commit.output.len() as u64, commit.rejects];
    history.totals = std::array::from_fn(|at| history.totals[at] + rows[at]);
    history.commits.insert(id, history.commits.len());
}

fn describe(sim: &Sim, before: &View, after: &View) {
    if before.run != after.run {
        trace!(sim, "  {:?}", after.run);
    }
    for task in after.tasks().filter(|&task| before.roster.tasks.get(task) != Some(&after.roster.tasks[task])) {
        trace!(sim, "  {task}: {:?}", after.roster.tasks[task]);
    }
    for (_, log) in after.logs.iter().filter(|(id, log)| before.logs.get(*id) != Some(log)) {
        trace!(sim, "  {log:?}");
    }
}
