//! How workers start and exit, where a calm cluster comes to rest, and what a run leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::{ErrorKind, Result};
use leat_protocol::{Member, Past, StoredFile};

use super::{files, job_of};
use crate::job::{Stage, Value, WINDOW, counter_of, is_reject};
use crate::sim::Sim;
use crate::worker::{Ending, Options};

/// A worker has opened a log.
pub fn admission(member: &Member, options: &Options, past: &Past) {
    let (run, roster) = (member.run(), &member.view().roster);
    assert!(options.key.is_none() || options.key == run.key, "{options:?} joined the run of {:?}", run.key);
    assert_eq!(member.log().head.run, run.id, "a worker's log is not in its run");
    let version = options.version.to_string();
    assert!(
        run.job.fingerprint == version && roster.fingerprint == version,
        "{options:?} was given another job's tasks"
    );
    assert!(!matches!(past, Past::Worked { run: own, .. } if *own != run.id), "{options:?} moved on to another run");
}

pub fn exit(sim: &Sim, result: &Result<Ending>) {
    let history = sim.history.borrow();
    match result.as_ref().map_err(|error| error.kind()) {
        Ok(Ending::Finished) => assert!(!history.finished.is_empty(), "a worker finished before its run"),
        Ok(Ending::Suspended) | Err(ErrorKind::Unavailable | ErrorKind::Io | ErrorKind::Data) => {}
        Err(ErrorKind::Invalid) => sim.reach("a worker was refused"),
        Err(ErrorKind::Superseded) if history.is_disrupted => sim.reach("a worker exited because its run had changed"),
        Err(_) => panic!("a worker failed: {result:?}"),
    }
}

/// Whether these workers share the tasks evenly, and each task has its owner and its standbys, caught up.
pub fn is_converged(sim: &Sim, workers: &[&str]) -> bool {
    let view = sim.truth();
    let mut loads: BTreeMap<&str, usize> = view.open_logs().map(|log| (&*log.worker.id, 0)).collect();
    if loads.len() != workers.len() || !workers.iter().all(|worker| loads.contains_key(worker)) {
        return false;
    }
    let standbys = sim.settings.standbys.min(workers.len() - 1);
    for (id, task) in view.roster.tasks.iter().enumerate() {
        let Some((owner, placement)) = view.owner(id).zip(task.placement.as_ref()) else { return false };
        let copies = view.open_logs().filter(|log| log.lags.get(&id) == Some(&0)).count();
        let wanted = if task.kind.is_side { workers.len() - 1 } else { standbys * usize::from(view.has_state(id)) };
        if owner.worker.id != placement.intended || copies != wanted {
            return false;
        }
        // The side tasks count as one.
        *loads.get_mut(&*owner.worker.id).unwrap() += usize::from(!task.kind.is_side || id == 0);
    }
    loads.values().max().unwrap() - loads.values().min().unwrap() <= 1
}

/// All that was committed is published, and each finished run has the answer of one that was never interrupted.
pub fn answers(sim: &Sim) {
    let (history, sink, store) = (sim.history.borrow(), sim.sink.borrow(), sim.store.borrow());
    let mut committed = BTreeMap::<&str, usize>::new();
    history.commits.keys().for_each(|id| *committed.entry(&id.run).or_default() += store.commits[id].output.len());
    for (run, rows) in committed {
        let published = sink.published.get(run).map_or(0, |tasks| tasks.values().map(Vec::len).sum());
        assert_eq!(published, rows, "{run} did not publish all that it committed");
    }
    for run in &history.finished {
        let (mut expected, mut found, mut read, mut relayed) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
        for (&(stage, index), values) in sink.published.get(run).into_iter().flatten() {
            for (at, &value) in values.iter().enumerate() {
                match value {
                    Value::Read { time } => {
                        assert_eq!(time, at as i64, "{run} did not read its input once, from the beginning");
                        read += 1;
                        if !is_reject(time) {
                            let counter = (Stage::Windows, counter_of(time, sim.settings.parallelism));
                            *expected.entry((counter, (time / WINDOW) as usize)).or_default() += 1;
                        }
                    }
                    Value::Relayed => relayed += 1,
                    Value::Window { number, rows } => {
                        assert_eq!(found.insert(((stage, index), number), rows), None, "a window fired twice");
                    }
                }
            }
        }
        assert!(history.may_be_drained || read == sim.settings.rows * sim.settings.readers as u32, "{run} ended early");
        assert_eq!((relayed, &found), (expected.values().sum(), &expected), "{run} has a wrong answer");
    }
}

/// After the end only rejects are kept, and the snapshot that a next run could load its side input from.
pub fn leftovers(sim: &Sim) {
    let (view, store, history) = (sim.truth(), sim.store.borrow(), sim.history.borrow());
    let (job, run) = (job_of(sim, &view), &view.run.as_ref().unwrap().id);
    let mut seed = BTreeSet::new();
    for (name, manifest) in files::kept_snapshots(&job, &view) {
        seed.extend(store.manifests[manifest][&name].files.iter().chain([manifest]));
    }
    let is_unknown = seed.iter().any(|file| store.damaged.contains(*file));
    let left = store.files.iter().find(|file| match file {
        StoredFile::Commit(_) => true,
        StoredFile::Rejects(id) => id.run != *run || !history.commits.contains_key(id),
        StoredFile::Snapshot(name) => !is_unknown && !seed.contains(name),
    });
    assert_eq!(left, None, "a file was left");
    assert_eq!(view.logs.values().find(|log| log.head.run != *run || !log.has_rejects), None, "a record was left");
}
