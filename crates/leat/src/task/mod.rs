//! Tasks: code with keyed state, timers and an end-of-stream hook.

mod context;
mod runner;
pub(crate) mod state;

use std::any::TypeId;
use std::marker::PhantomData;

use leat_engine::graph::NodeId;

pub use context::{Context, End};
pub(crate) use runner::Runner;
pub use state::{KeyedState, ListState, MapState, ValueState};

use crate::{Fallible, Flow, Key, Record, SideInput, Timestamp};

/// The code of a [`process`](crate::KeyedStream::process) step.
///
/// The keys are spread over partitions, which run side by side and share this one value. Whatever
/// must outlive a call belongs in state, which is committed together with input positions, timers and
/// output. An error or a panic fails the job, and the next start goes on from the last commit.
///
/// ```
/// use leat::{Context, Fallible, Task, Uses, ValueState};
///
/// const SEEN: ValueState<u64, bool> = ValueState::new("seen");
///
/// /// Passes on only the first order with each id.
/// struct Deduplicate;
///
/// impl Task for Deduplicate {
///     type Key = u64;
///     type Input = String;
///     type Output = String;
///
///     fn declare(&self, uses: &mut Uses<u64>) {
///         uses.state(SEEN);
///     }
///
///     fn process(&self, order: String, cx: &mut Context<'_, Self>) -> Fallible {
///         if SEEN.get(cx)?.is_none() {
///             SEEN.set(cx, &true)?;
///             cx.emit(order)?;
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Task: Sized + Send + Sync + 'static {
    /// What state and timers belong to.
    type Key: Key;
    /// What it takes.
    type Input: Record;
    /// What it emits. For several outputs, use an enum and [`split`](crate::Stream::split).
    type Output: Record;

    /// Names the states and side inputs that it uses, so that they can be checked before the job starts.
    fn declare(&self, _uses: &mut Uses<Self::Key>) {}

    /// Takes one value, even one that is behind the watermark.
    fn process(&self, input: Self::Input, cx: &mut Context<'_, Self>) -> Fallible;

    /// Called, with its key, when a timer is due.
    fn on_timer(&self, _timer: Timer, _cx: &mut Context<'_, Self>) -> Fallible {
        Ok(())
    }

    /// Called for each partition once its input has ended and its timers have fired. What it emits is
    /// committed exactly once; if the process dies first, it is called again with the same state.
    fn on_end_of_stream(&self, _end: &mut End<'_, Self>) -> Fallible {
        Ok(())
    }
}

/// A moment at which a key wants [`Task::on_timer`] to be called. Timers are part of the committed state.
///
/// The end of input makes all timers due. A chain of timers that each set the next then goes on until
/// it has passed the partition's newest record, or the wall clock, and has one more link after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// When the watermark passes this time.
    EventTime(Timestamp),
    /// When the wall clock reaches this time, to within about 100 ms.
    WallClock(Timestamp),
}

impl Timer {
    /// The time that it is set for.
    pub fn time(self) -> Timestamp {
        let (Self::EventTime(time) | Self::WallClock(time)) = self;
        time
    }
}

/// Takes note of what a task whose keys are `K` uses.
pub struct Uses<K> {
    flow: Flow,
    task: String,
    declared: Declared,
    key: PhantomData<fn() -> K>,
}

#[derive(Default)]
pub(crate) struct Declared {
    /// The number and the type of each state.
    states: Vec<(u32, TypeId)>,
    pub sides: Vec<NodeId>,
}

impl<K: Key> Uses<K> {
    /// Declares a state.
    pub fn state<S: KeyedState<Key = K>>(&mut self, state: S) {
        let (named, mut draft) = (state.named(), self.flow.draft());
        if self.declared.states.iter().any(|(number, _)| *number == named.id.number) {
            draft.refuse(format!(
                "{} declares two states that are called `{}`, or that hash alike",
                self.task, named.name
            ));
        }
        self.declared.states.push((named.id.number, TypeId::of::<S>()));
        draft.code.states.push(crate::reads::DeclaredState::new(&self.task, state));
        drop(draft);
        state.describe(&self.flow, &self.task);
    }

    /// Declares a side input.
    pub fn side_input<SideKey, V>(&mut self, side: &SideInput<SideKey, V>) {
        self.flow.check_own(side.flow);
        self.declared.sides.push(side.node);
    }

    pub(crate) fn of(task: &impl Task<Key = K>, flow: &Flow, name: &str) -> Declared {
        let mut uses =
            Self { flow: flow.share(), task: name.to_owned(), declared: Declared::default(), key: PhantomData };
        task.declare(&mut uses);
        uses.declared
    }
}
