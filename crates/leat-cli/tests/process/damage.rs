//! Flipped, cut and missing files: the answer is exact, or the job stops and names the file.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::sql::*;
use crate::harness::*;
use crate::spilling::{TIGHT, keyed_lines, keyed_sums};

const STATE: &str = ".leat/job";
pub const DAMAGES: [fn(&Path); 3] = [flip, truncate, |file| fs::remove_file(file).unwrap()];

fn flip(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    bytes.iter_mut().skip(30).step_by(1000).for_each(|byte| *byte ^= 4);
    fs::write(file, bytes).unwrap();
}

fn truncate(file: &Path) {
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
}

fn catch_up() -> String {
    format!("{CATCH_UP} --local-dir local")
}

/// A run that has read `rounds` slices of 300 new keys, with a snapshot after each.
struct History {
    sandbox: Sandbox,
    /// The files that each round added to the state location, with its manifest last.
    added: Vec<Vec<PathBuf>>,
}

impl History {
    fn new(rounds: u64) -> Self {
        let (sandbox, mut added) = (Sandbox::new(&updating_job(&format!("{FOLLOW}{KEEP_BAD_ROWS}"), SUMS)), Vec::new());
        sandbox.append("in/a.json", "not JSON\n");
        for round in 0..rounds {
            let before = paths(&sandbox, &format!("{STATE}/snapshots"));
            sandbox.append("in/a.json", keyed_lines(round * 300..(round + 1) * 300));
            sandbox.ok(&catch_up());
            let mut new: Vec<_> = paths(&sandbox, &format!("{STATE}/snapshots"))
                .into_iter()
                .filter(|file| !before.contains(file))
                .collect();
            new.sort_by_key(|file| (is_manifest(file), fs::metadata(file).unwrap().len()));
            added.push(new);
        }
        Self { sandbox, added }
    }

    /// The largest sorted file of a round, and its manifest.
    fn kinds(&self, round: usize) -> &[PathBuf] {
        &self.added[round][self.added[round].len() - 2..]
    }

    fn wipe_local(&self) {
        fs::remove_dir_all(self.sandbox.path("local")).unwrap();
    }

    /// Touches every key again, and checks the answer.
    #[track_caller]
    fn goes_on_exactly(&self) -> Exit {
        self.sandbox.append("in/a.json", keyed_lines(self.added.len() as u64 * 300..6500));
        let exit = self.sandbox.ok(&catch_up());
        assert_eq!(self.sandbox.folded("out"), keyed_sums(0..6500));
        exit
    }

    /// Checks that a damaged file stops the job, and that nothing is lost once it is put back.
    #[track_caller]
    fn stops_at(&self, file: &Path, arguments: &str) {
        let (contents, rows) = (fs::read(file).unwrap(), self.sandbox.rows("out"));
        for damage in DAMAGES {
            damage(file);
            self.sandbox.leat(arguments).code(1).says(&[file.file_name().unwrap().to_str().unwrap()]);
            assert_eq!(self.sandbox.rows("out"), rows);
            fs::write(file, &contents).unwrap();
        }
    }
}

pub fn paths(sandbox: &Sandbox, folder: &str) -> Vec<PathBuf> {
    sandbox.files(folder).iter().map(|file| sandbox.path(folder).join(file)).collect()
}

fn is_manifest(file: &Path) -> bool {
    fs::read(file).unwrap().starts_with(b"leatsnap")
}

#[test]
fn damaged_local_files_are_fetched_again() {
    for damage in DAMAGES {
        let history = History::new(2);
        paths(&history.sandbox, "local").iter().for_each(|file| damage(file));
        history.goes_on_exactly().says(&["reused 0 B "]);
    }
}

#[test]
fn a_local_file_that_is_damaged_under_a_running_worker_is_fetched_again() {
    for damage in DAMAGES {
        let sandbox = Sandbox::new(&updating_job(FOLLOW, SUMS));
        sandbox.append("in/a.json", keyed_lines(0..5000));
        sandbox.ok(&format!("{CATCH_UP} {TIGHT}"));
        let mut worker = sandbox.start(&format!("{RUN} {TIGHT}"));
        worker.until_it_says("Restored");
        paths(&sandbox, "local").iter().for_each(|file| damage(file));
        sandbox.append("in/a.json", keyed_lines(5000..10_000));
        sandbox.await_read(&mut worker, 10_000);
        worker.end_with(libc::SIGTERM).code(0).says(&["restoring again"]);
        assert_eq!(sandbox.folded("out"), keyed_sums(0..10_000));
    }
}

#[test]
fn a_damaged_snapshot_falls_back_to_an_older_point() {
    // After one round the older point is the start of the run, and after four it is a snapshot.
    for (rounds, kind, damage) in [(1, 0, 0), (4, 0, 1), (4, 0, 2), (4, 1, 0), (4, 1, 1), (1, 1, 2)] {
        let history = History::new(rounds);
        let file = &history.kinds(rounds as usize - 1)[kind];
        DAMAGES[damage](file);
        history.wipe_local();
        history.goes_on_exactly().says(&["skipping a snapshot", file.file_name().unwrap().to_str().unwrap()]);
    }
}

#[test]
fn with_nothing_usable_the_job_stops_and_names_the_file() {
    let history = History::new(4);
    history.wipe_local();
    history.stops_at(&history.kinds(0)[0], &catch_up());
    history.stops_at(&history.sandbox.path(STATE).join("binding"), &catch_up());
    history.goes_on_exactly();
}

#[test]
fn a_damaged_commit_stops_the_job_only_if_it_is_needed() {
    let history = History::new(2);
    paths(&history.sandbox, &format!("{STATE}/commits")).iter().for_each(|file| flip(file));
    history.sandbox.append("in/a.json", keyed_lines(600..900));
    history.sandbox.kill_at("published", &catch_up()).killed();
    history.stops_at(paths(&history.sandbox, &format!("{STATE}/commits")).last().unwrap(), &catch_up());
    history.sandbox.ok(&catch_up());
    assert_eq!(history.sandbox.folded("out"), keyed_sums(0..900));
}

#[test]
fn damaged_rejects_are_never_taken_for_none() {
    for (damage, words) in DAMAGES.into_iter().zip(["damaged", "damaged", "0 of the run's 1 rejects"]) {
        let history = History::new(1);
        damage(&paths(&history.sandbox, &format!("{STATE}/rejects"))[0]);
        history.sandbox.leat("rejects job.sql").code(1).says(&[words]);
    }
}

#[test]
fn a_damaged_coordinator_is_never_taken_for_a_new_job() {
    let history = History::new(1);
    history.stops_at(&history.sandbox.path(STATE).join("coordinator.db"), &catch_up());
    history.goes_on_exactly();
}

#[test]
fn a_file_that_a_kill_left_half_written_is_removed() {
    let history = History::new(1);
    let commit = paths(&history.sandbox, &format!("{STATE}/commits")).pop().unwrap();
    let unfinished = commit.with_file_name("000000000099#1");
    fs::write(&unfinished, "half").unwrap();
    history.goes_on_exactly();
    assert!(!unfinished.exists());
}
