//! Runs a job in several legs, each of which restores the state of the one before, while its files grow.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use leat::{Control, Ending, Job, Outcome, Request, RunOptions};

use crate::case::{Case, Mode};
use crate::dice::Dice;
use crate::table::Table;

/// A leg that takes longer than this is taken to hang.
const PATIENCE: Duration = Duration::from_secs(300);
/// Memory budgets for few rows and for many. The least make state spill all the time.
const SMALL_BUDGETS: [Option<usize>; 4] = [None, None, Some(1 << 10), Some(32 << 10)];
const LARGE_BUDGETS: [Option<usize>; 4] = [None, Some(256 << 10), Some(1 << 20), Some(4 << 20)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leg {
    /// Some more lines are there at the start, and the job catches up.
    CatchUp,
    /// Some more lines come while the job runs, and then it is suspended.
    Live,
    /// All lines are there, and the job is suspended at some moment.
    Interrupted,
    /// All lines are there, and the job catches up.
    CatchUpAll,
    /// The job runs to the end of all lines, or is drained.
    Last,
}

pub struct Driver<'a> {
    case: &'a Case,
    dice: Dice,
    job: Arc<Job>,
    feeds: Vec<Feed<'a>>,
    state: PathBuf,
    /// The legs so far, for the report.
    pub log: Vec<String>,
}

/// The files of a table, and how many of its lines they have.
struct Feed<'a> {
    table: &'a Table,
    folder: PathBuf,
    written: usize,
}

impl<'a> Driver<'a> {
    pub fn new(case: &'a Case, job: Job, tables: &[&'a Table], folder: &Path) -> Self {
        let feeds = tables.iter().map(|table| Feed::new(table, folder)).collect();
        Self { case, dice: Dice::new(!case.seed), job: Arc::new(job), feeds, state: folder.join("state"), log: vec![] }
    }

    pub fn legs(&self) -> Vec<Leg> {
        let (dice, follows) = (&self.dice, self.case.mode == Mode::Following);
        let slice = |_| if follows && dice.percent(60) { Leg::Live } else { Leg::CatchUp };
        let mut legs: Vec<_> = (0..usize::from(follows) + dice.pick(&[0, 1, 2, 3, 5])).map(slice).collect();
        legs.extend(vec![Leg::Interrupted; if self.case.is_large { 3 } else { dice.pick(&[0, 0, 1]) }]);
        legs.extend((follows || dice.percent(20)).then_some(Leg::CatchUpAll));
        legs.push(Leg::Last);
        legs
    }

    /// Every option of a leg is chosen here.
    fn options(&self, leg: Leg) -> RunOptions {
        let is_only_leg = leg == Leg::Last && self.log.is_empty();
        RunOptions {
            state: (!is_only_leg || self.dice.percent(50)).then(|| self.state.clone().into()),
            catch_up: matches!(leg, Leg::CatchUp | Leg::CatchUpAll),
            threads: self.dice.count(1..=4),
            commit_interval: Duration::from_millis(self.dice.pick(&[1, 1, 5, 1000])),
            snapshot_interval: Duration::from_millis(self.dice.pick(&[0, 10, 60_000])),
            // With a new folder, a restore finds nothing of the legs before.
            local_dir: self.dice.percent(30).then(|| self.state.with_file_name(format!("local-{}", self.log.len()))),
            memory: self.dice.pick(if self.case.is_large { &LARGE_BUDGETS } else { &SMALL_BUDGETS }),
            ..self.job.options("differential")
        }
    }

    pub fn run(&mut self, leg: Leg) -> Result<Outcome, String> {
        let (options, control) = (self.options(leg), Arc::new(Control::default()));
        match leg {
            Leg::CatchUp => self.feed(|dice, left| dice.count(0..=left * 2 / 3)),
            // No watermark waits for a file that does not exist yet.
            Leg::Live => self.feeds.iter().for_each(Feed::create_files),
            _ => self.feed(|_, left| left),
        }
        if leg == Leg::Last && self.case.mode == Mode::Following {
            control.request(Request::Drain);
        }
        let lines: Vec<_> = self.feeds.iter().map(|feed| feed.written).collect();
        let RunOptions { threads, commit_interval, snapshot_interval, memory, .. } = options;
        self.log.push(format!(
            "{leg:?} from {lines:?} lines: {threads} threads, commits every {commit_interval:?}, \
             snapshots every {snapshot_interval:?}, memory {memory:?}"
        ));

        let (job, handle, started) = (self.job.clone(), control.clone(), Instant::now());
        let worker = thread::spawn(move || job.run(&options, &handle));
        if leg == Leg::Live {
            self.trickle(&control);
        } else if leg == Leg::Interrupted {
            thread::sleep(Duration::from_millis(self.dice.int(0..=if self.case.is_large { 800 } else { 30 }) as u64));
        }
        if matches!(leg, Leg::Live | Leg::Interrupted) {
            control.request(Request::Suspend);
        }
        while !worker.is_finished() {
            if started.elapsed() > PATIENCE {
                return Err("the job hangs".to_owned());
            }
            thread::sleep(Duration::from_millis(1));
        }
        let outcome =
            worker.join().map_err(|_| "the job panics")?.map_err(|error| format!("the job fails: {error}"))?;
        match (outcome.first_rejects.first(), outcome.ending) {
            (Some(reject), _) => Err(format!("a row is rejected: {reject}")),
            (_, Ending::CaughtUp | Ending::Suspended) if leg == Leg::Last => Err("the job does not finish".to_owned()),
            _ => Ok(outcome),
        }
    }

    /// Feeds a few lines at a time. The job mostly reads them before more come, so its watermark takes small steps.
    fn trickle(&mut self, control: &Control) {
        for _ in 0..self.dice.count(10..=50) {
            let before = control.activity().rows;
            self.feed(|dice, left| dice.count(1..=1 + left / 50).min(left));
            for _ in (0..20).take_while(|_| control.activity().rows == before) {
                thread::sleep(Duration::from_millis(1));
            }
            if self.feeds.iter().all(|feed| feed.written == feed.table.lines.len()) {
                return;
            }
        }
    }

    /// Gives each table as many lines as `count` makes of the number that it still lacks.
    fn feed(&mut self, count: impl Fn(&Dice, usize) -> usize) {
        for feed in &mut self.feeds {
            feed.append(count(&self.dice, feed.table.lines.len() - feed.written));
        }
    }
}

impl<'a> Feed<'a> {
    fn new(table: &'a Table, folder: &Path) -> Self {
        let folder = folder.join(&table.name);
        fs::create_dir(&folder).unwrap();
        Self { table, folder, written: 0 }
    }

    fn open(&self, file: usize) -> File {
        File::options().create(true).append(true).open(self.folder.join(format!("part-{file}"))).unwrap()
    }

    fn create_files(&self) {
        (0..self.table.files).for_each(|file| drop(self.open(file)));
    }

    /// Writes in the table's order, so that a file which is found quiet gets no row that is behind its peers.
    fn append(&mut self, count: usize) {
        let mut files: Vec<_> = (0..self.table.files).map(|_| None).collect();
        for (file, line) in &self.table.lines[self.written..][..count] {
            files[*file].get_or_insert_with(|| self.open(*file)).write_all(format!("{line}\n").as_bytes()).unwrap();
        }
        self.written += count;
    }
}
