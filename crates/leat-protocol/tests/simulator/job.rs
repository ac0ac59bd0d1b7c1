//! A toy job whose state shows any row that is lost, repeated, reordered or overtaken by a watermark.
//!
//! ```text
//! side reader → side table ┄┄ looked up by all below
//! readers → relays → windows
//!         ↘ a tap, in the job's odd versions
//! ```

use leat_core::time::END;
use leat_protocol::{JobShape, TaskId, TaskKind};

use crate::sim::Settings;

/// The side input has this many rows from the start. Two more come later.
pub const SIDE_ROWS: u32 = 3;
pub const WINDOW: i64 = 4;
const MAX_WINDOWS: usize = 10;
const MAX_TASKS_PER_STAGE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    SideReader,
    SideTable,
    Reader,
    Tap(u32),
    Relay,
    Windows,
}

/// Identifies a task across upgrades.
pub type Name = (Stage, usize);

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The sender's place in its stage, and how many rows it had sent to this receiver.
    pub from: usize,
    pub number: u32,
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Read { time: i64 },
    Relayed,
    Window { number: usize, rows: u32 },
}

/// A row for the sink, with how many its task had emitted.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub task: Name,
    pub number: u32,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Counts the commits that have changed it.
    pub revision: u32,
    pub position: u32,
    pub taken: [u32; MAX_TASKS_PER_STAGE],
    sent: [u32; MAX_TASKS_PER_STAGE],
    windows: [u32; MAX_WINDOWS],
    emitted: u32,
}

/// What a task's step sends.
#[derive(Default)]
pub struct Sent {
    pub rows: Vec<(Name, Row)>,
    pub output: Vec<Output>,
    pub read: u64,
    pub rejects: u64,
}

pub struct Job {
    pub version: u32,
    pub tasks: Vec<Name>,
    parallelism: usize,
}

/// The task of the last stage that counts the rows with this time.
pub fn counter_of(time: i64, parallelism: usize) -> usize {
    time as usize % parallelism
}

pub fn is_reject(time: i64) -> bool {
    time % 11 == 7
}

impl Stage {
    pub fn sender(self) -> Option<Self> {
        match self {
            Self::SideReader | Self::Reader => None,
            Self::SideTable => Some(Self::SideReader),
            Self::Tap(_) | Self::Relay => Some(Self::Reader),
            Self::Windows => Some(Self::Relay),
        }
    }

    pub fn is_side(self) -> bool {
        self <= Self::SideTable
    }
}

impl Job {
    pub fn new(settings: &Settings, version: u32) -> Self {
        let (sides, parallelism) = (usize::from(version >= settings.side_from), settings.parallelism);
        let stages = [
            (Stage::SideReader, sides),
            (Stage::SideTable, sides),
            (Stage::Reader, settings.readers),
            (Stage::Tap(version), version as usize % 2),
            (Stage::Relay, parallelism),
            (Stage::Windows, parallelism),
        ];
        let tasks = stages.into_iter().flat_map(|(stage, count)| (0..count).map(move |index| (stage, index)));
        Self { version, tasks: tasks.collect(), parallelism }
    }

    pub fn find(&self, name: Name) -> Option<TaskId> {
        self.tasks.iter().position(|&task| task == name)
    }

    pub fn has_side(&self) -> bool {
        self.tasks[0].0.is_side()
    }

    pub fn shape(&self) -> JobShape {
        let (fingerprint, has_side_tables) = (self.version.to_string(), self.has_side());
        let states = self.tasks.iter().map(|(stage, _)| format!("{stage:?}")).collect();
        JobShape { fingerprint, states, has_side_tables, ..JobShape::default() }
    }

    /// Every second upgrade changes the columns of all shuffles.
    pub fn kinds(&self) -> Vec<TaskKind> {
        let kind = |&(stage, index): &Name| TaskKind {
            state: format!("{stage:?}"),
            index,
            group: self.find((stage, 0)).unwrap(),
            intake: stage.sender().map(|_| (self.version / 2).to_string()),
            is_side: stage.is_side(),
        };
        self.tasks.iter().map(kind).collect()
    }

    /// Reads a row, whose time is its position.
    pub fn read(&self, task: Name, state: &mut State, sent: &mut Sent) {
        let (from, number, time) = (task.1, state.position, i64::from(state.position));
        state.position += 1;
        if task.0.is_side() {
            return state.send(task, (Stage::SideTable, 0), time, sent);
        }
        sent.read += 1;
        state.emit(task, Value::Read { time }, sent);
        sent.rows
            .extend((self.version % 2 == 1).then_some(((Stage::Tap(self.version), 0), Row { from, number, time })));
        if is_reject(time) {
            sent.rejects += 1;
        } else {
            state.send(task, (Stage::Relay, (from + number as usize / 2) % self.parallelism), time, sent);
        }
    }

    pub fn take(&self, task: Name, state: &mut State, watermark: i64, row: Row, sent: &mut Sent) {
        // A tap sees only what was read after the upgrade that added it.
        let may_skip = matches!(task.0, Stage::Tap(_)) && state.taken[row.from] == 0;
        let expected = state.taken[row.from];
        assert!(row.number == expected || may_skip, "{task:?} was given {row:?} in place of row {expected}");
        assert!(row.time >= watermark, "the watermark {watermark} overtook {row:?} on its way to {task:?}");
        state.taken[row.from] = row.number + 1;
        match task.0 {
            Stage::Relay => {
                state.emit(task, Value::Relayed, sent);
                state.send(task, (Stage::Windows, counter_of(row.time, self.parallelism)), row.time, sent);
            }
            Stage::Windows => state.windows[(row.time / WINDOW) as usize] += 1,
            _ => {}
        }
    }
}

impl State {
    /// Emits the windows that a watermark has passed.
    pub fn fire(&mut self, task: Name, watermark: i64, sent: &mut Sent) {
        for number in (0..MAX_WINDOWS).filter(|&number| watermark == END || (number as i64 + 1) * WINDOW <= watermark) {
            match std::mem::take(&mut self.windows[number]) {
                0 => {}
                rows => self.emit(task, Value::Window { number, rows }, sent),
            }
        }
    }

    /// Takes a commit's change, which must be the next.
    pub fn apply(&mut self, task: Name, next: &Self) {
        assert_eq!(self.revision + 1, next.revision, "a copy of {task:?} was given its changes out of order");
        *self = *next;
    }

    fn send(&mut self, task: Name, to: Name, time: i64, sent: &mut Sent) {
        sent.rows.push((to, Row { from: task.1, number: self.sent[to.1], time }));
        self.sent[to.1] += 1;
    }

    fn emit(&mut self, task: Name, value: Value, sent: &mut Sent) {
        sent.output.push(Output { task, number: self.emitted, value });
        self.emitted += 1;
    }
}
