//! Nothing that is needed is ever collected.

use leat_core::time::END;
use leat_protocol::{CommitId, StoredFile, View};

use super::job_of;
use crate::job::{Job, Name};
use crate::sim::Sim;

/// These files have just been deleted.
pub fn deletion(sim: &Sim, files: &[StoredFile]) {
    let view = sim.truth();
    let (job, run) = (job_of(sim, &view), view.run.as_ref().unwrap());
    for file in files {
        match file {
            StoredFile::Commit(id) => commit_is_spent(sim, &job, &view, id),
            StoredFile::Rejects(id) => {
                assert!(id.run != run.id || !sim.history.borrow().commits.contains_key(id), "{file:?} was collected");
            }
            StoredFile::Snapshot(_) => {}
        }
    }
    if files.iter().any(|file| matches!(file, StoredFile::Snapshot(_))) {
        snapshots_are_whole(sim, &job, &view);
    }
}

fn commit_is_spent(sim: &Sim, job: &Job, view: &View, id: &CommitId) {
    let (history, store, run) = (sim.history.borrow(), sim.store.borrow(), view.run.as_ref().unwrap());
    let Some(&place) = history.commits.get(id) else {
        return sim.reach("a file that was never committed was collected");
    };
    assert!(!sim.sink.borrow().staged.contains_key(id), "{id:?} was collected before it was published");
    if id.run != run.id || run.status.is_final() {
        return;
    }
    sim.reach("a commit was collected while its run went on");
    let concerned = |name: &Name| job.find(*name).filter(|_| history.tasks[name].1 <= place);
    for (to, row) in store.commits[id].mail.iter().filter(|(to, _)| concerned(to).is_some()) {
        assert!(row.number < history.tasks[to].0.taken[row.from], "{id:?} was collected with mail for {to:?}");
    }
    for (name, state) in &store.commits[id].changes {
        let Some(task) = concerned(name).filter(|&task| has_state(job, view, task)) else { continue };
        let task = &view.roster.tasks[task];
        let oldest = task.snapshots.first().filter(|_| task.is_truncated);
        let kept_from = oldest.map_or(0, |oldest| store.manifests[&oldest.manifest.name][name].state.revision);
        assert!(state.revision <= kept_from, "{id:?} was collected with changes that {name:?} may need");
    }
}

/// Every restore point has all its files. Once a run is over, that is only the next run's seed.
pub fn snapshots_are_whole(sim: &Sim, job: &Job, view: &View) {
    let store = sim.store.borrow();
    for (name, manifest) in kept_snapshots(job, view) {
        for file in store.manifests[manifest][&name].files.iter().chain([manifest]) {
            assert!(store.has_snapshot_file(file), "{file} is gone, and a snapshot of {name:?} needs it");
        }
    }
}

pub fn kept_snapshots<'a>(job: &'a Job, view: &'a View) -> impl Iterator<Item = (Name, &'a String)> {
    let is_over = view.run.as_ref().is_some_and(|run| run.status.is_final());
    view.tasks().filter(|&task| has_state(job, view, task)).flat_map(move |task| {
        let name = job.tasks[task];
        let count = if is_over { usize::from(name.0.is_side()) } else { usize::MAX };
        view.roster.tasks[task].snapshots.iter().rev().take(count).map(move |snapshot| (name, &snapshot.manifest.name))
    })
}

fn has_state(job: &Job, view: &View, task: usize) -> bool {
    job.tasks[task].0.is_side() || view.progress(task).watermark != END
}
