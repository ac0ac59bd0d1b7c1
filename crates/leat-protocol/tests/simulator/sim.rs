//! One simulation: its settings, its services, and its processes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::checks::History;
use crate::executor::{Bell, Dice, Executor, Life, Ticks};
use crate::services::{Coordinator, Sink, Store};

pub const SESSION_TIMEOUT: Ticks = 60;

/// How often each interesting path was taken.
pub type Reached = BTreeMap<&'static str, u64>;

/// What a seed decides once.
#[derive(Debug)]
pub struct Settings {
    pub workers: usize,
    pub standbys: usize,
    pub readers: usize,
    pub parallelism: usize,
    /// The first version of the job that has a side input.
    pub side_from: u32,
    pub has_keys: bool,
    /// The rows of each reader.
    pub rows: u32,
    pub commit_interval: Ticks,
    pub commits_per_snapshot: u64,
    pub snapshots_kept: usize,
    /// In percent of calls, until the faults stop.
    pub losses: u64,
    pub stalls: u64,
    pub stale_reads: u64,
}

pub struct Sim {
    pub settings: Settings,
    pub executor: Executor,
    pub dice: Dice,
    pub coordinator: RefCell<Coordinator>,
    pub store: RefCell<Store>,
    pub sink: RefCell<Sink>,
    pub history: RefCell<History>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    /// How many rows each reader can read so far. It ends once it has read all.
    pub input: Cell<u32>,
    pub is_calm: Cell<bool>,
    pub reached: RefCell<Reached>,
    pub is_traced: bool,
    names: Cell<u32>,
}

/// A worker or a command, and all that can befall it.
#[derive(Default)]
pub struct Process {
    pub name: String,
    pub life: Rc<Life>,
    /// The log under which it is enrolled.
    pub membership: RefCell<Option<String>>,
    /// The log in which it last worked, while it is joining again.
    pub last_membership: RefCell<Option<String>>,
    /// When the coordinator takes it for dead.
    pub absence: RefCell<Range<Ticks>>,
    pub cut_from_coordinator_until: Cell<Ticks>,
    pub cut_from_store_until: Cell<Ticks>,
    pub is_asked_to_stop: Cell<bool>,
    pub is_asked_to_drain: Cell<bool>,
    /// A fault that it is about to find.
    pub mishap: Cell<Option<Mishap>>,
    pub has_news: Cell<bool>,
    pub bell: Bell,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    DamagedState,
    DamagedStandby,
    OutdatedSideInput,
    FullDisk,
    BadRow,
}

/// Prints a line, if a single seed was asked for.
macro_rules! trace {
    ($sim:expr, $($words:tt)*) => {
        if $sim.is_traced {
            println!("{:5} {}", $sim.now(), format!($($words)*));
        }
    };
}
pub(crate) use trace;

impl Sim {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let dice = Dice::new(seed);
        let settings = Settings {
            workers: dice.pick(&[1, 2, 2, 2, 3, 3, 4]),
            standbys: dice.pick(&[0, 1, 1, 2]),
            readers: dice.pick(&[1, 2]),
            parallelism: dice.pick(&[1, 2, 2, 3]),
            side_from: dice.pick(&[0, 0, 1, u32::MAX]),
            has_keys: dice.percent(70),
            rows: dice.within(8..=40) as u32,
            commit_interval: dice.pick(&[8, 20, 30]),
            commits_per_snapshot: dice.pick(&[1, 2, 5, 50]),
            snapshots_kept: dice.pick(&[1, 2, 3, 3]),
            losses: dice.pick(&[0, 1, 4, 10]),
            stalls: dice.pick(&[0, 2, 8]),
            stale_reads: dice.pick(&[0, 20, 70]),
        };
        Self {
            settings,
            executor: Executor::default(),
            dice,
            coordinator: RefCell::default(),
            store: RefCell::default(),
            sink: RefCell::default(),
            history: RefCell::default(),
            processes: RefCell::default(),
            input: Cell::new(0),
            is_calm: Cell::new(false),
            reached: RefCell::default(),
            is_traced,
            names: Cell::new(0),
        }
    }

    pub fn now(&self) -> Ticks {
        self.executor.now()
    }

    /// Whether a fault with this chance, in percent, happens now.
    pub fn strikes(&self, chance: u64) -> bool {
        !self.is_calm.get() && self.dice.percent(chance)
    }

    pub fn reach(&self, path: &'static str) {
        trace!(self, "({path})");
        *self.reached.borrow_mut().entry(path).or_default() += 1;
    }

    /// A name that nobody has had.
    pub fn name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.names.replace(self.names.get() + 1))
    }

    pub fn start<F: Future<Output = ()> + 'static>(
        &self,
        name: &str,
        main: impl FnOnce(Rc<Process>) -> F,
    ) -> Rc<Process> {
        let process = Rc::new(Process { name: name.to_owned(), ..Process::default() });
        let (own, main) = (process.clone(), main(process.clone()));
        self.executor.spawn(process.life.clone(), async move {
            main.await;
            own.membership.take();
            own.last_membership.take();
            own.life.is_over.set(true);
        });
        self.processes.borrow_mut().push(process.clone());
        process
    }
}

impl Process {
    pub fn is_running(&self) -> bool {
        !self.life.is_over.get()
    }

    /// Notes that the coordinator hears nothing from it for a while.
    pub fn fall_silent(&self, time: Range<Ticks>) {
        self.absence.replace(time.start + SESSION_TIMEOUT..time.end);
    }
}
