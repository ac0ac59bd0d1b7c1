//! What a task can do during a call.

use std::any::TypeId;
use std::fmt::Display;
use std::ops::Bound;
use std::sync::Arc;

use leat_core::arrow::array::{AsArray, TimestampMillisecondBuilder};
use leat_core::{BATCH_ROWS, Batch, Context as _, Origins, time};
use leat_engine::{Clock, KeyedStore, Scope, StateId};

use super::{KeyedState, Runner, Task, Timer};
use crate::encoding::{self, Encoded};
use crate::{Error, Fallible, Reject, RejectKind, Result, SideInput, Timestamp, faults};

/// A task's view of the job, for one key.
pub struct Context<'a, T: Task> {
    runner: &'a Runner<T>,
    pub(super) scope: Scope<'a>,
    /// The batch that is being processed, if one is.
    input: Option<&'a Batch>,
    pub(super) row: usize,
    key: Vec<u8>,
    time: Option<i64>,
    has_ended: bool,
    /// For encoding a value.
    room: Vec<u8>,
    /// What has been emitted and not yet sent, with its times and input rows.
    emitted: (Encoded, TimestampMillisecondBuilder, Vec<usize>),
}

/// A state of the present key.
pub(super) struct Access<'a> {
    pub store: &'a mut KeyedStore,
    pub id: StateId,
    pub key: &'a [u8],
    pub room: &'a mut Vec<u8>,
}

impl<'a, T: Task> Context<'a, T> {
    /// The key of the value or timer.
    pub fn key(&self) -> Result<T::Key> {
        encoding::read_key(&self.key)
    }

    /// The event time of the value or timer, which what is emitted has too. For a wall-clock timer it
    /// is the newest that the partition has seen. `None` if the stream has no event time.
    pub fn event_time(&self) -> Option<Timestamp> {
        self.time.filter(|_| self.runner.has_event_time()).map(Timestamp)
    }

    /// The time before which no more values are expected; `None` until there is one.
    pub fn watermark(&self) -> Option<Timestamp> {
        Some(self.scope.watermark()).filter(|&watermark| watermark != time::START).map(Timestamp)
    }

    /// The wall clock, or the test driver's.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.scope.now())
    }

    /// The id of the run, which is the same on all its workers and after every restart.
    pub fn run_id(&self) -> String {
        self.scope.run_id()
    }

    /// Sends a value on.
    pub fn emit(&mut self, output: T::Output) -> Result<()> {
        let (values, times, rows) = &mut self.emitted;
        values.push(&output)?;
        times.append_option(self.time);
        rows.push(self.row);
        if rows.len() >= BATCH_ROWS { self.flush() } else { Ok(()) }
    }

    /// Keeps the value, with its position and this reason, among the job's rejects.
    pub fn reject(&mut self, reason: impl Display) -> Result<()> {
        let reason = format!("{}: {reason}", self.runner.name);
        let reject = match self.input {
            Some(batch) => faults::reject(batch, self.row, reason, || {
                encoding::describe::<T::Input>(batch.rows.column(1).as_binary_view().value(self.row))
            })?,
            None => Reject { kind: RejectKind::Uncomputable, place: None, reason, record: self.key_text() },
        };
        self.scope.reject(reject);
        Ok(())
    }

    /// Sets a timer for the key. Setting the same one again changes nothing.
    pub fn set_timer(&mut self, timer: Timer) -> Result<()> {
        let (clock, time) = self.parts_of(timer)?;
        self.scope.set_timer(clock, time, &self.key)
    }

    /// Withdraws one of the key's timers, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) -> Result<()> {
        let (clock, time) = self.parts_of(timer)?;
        self.scope.cancel_timer(clock, time, &self.key)
    }

    /// Asks for a commit of the whole job soon. It holds this call's effects, and may hold those of later ones.
    pub fn request_commit(&self) {
        self.scope.request_commit();
    }

    pub(super) fn new(runner: &'a Runner<T>, scope: Scope<'a>, input: Option<&'a Batch>) -> Self {
        let (key, room, emitted) = Default::default();
        Self { runner, scope, input, row: 0, key, time: None, has_ended: false, room, emitted }
    }

    #[inline]
    pub(super) fn enter(&mut self, key: &[u8], time: Option<i64>, row: usize) {
        key.clone_into(&mut self.key);
        (self.time, self.row) = (time, row);
    }

    #[inline]
    pub(super) fn access<S: KeyedState<Key = T::Key>>(&mut self, state: S) -> Result<Access<'_>> {
        let named = state.named();
        if !self.runner.declared.states.contains(&(named.id.number, TypeId::of::<S>())) {
            return Err(Error::invalid(format!("the state `{}` is not declared, or has another type", named.name)));
        }
        Ok(Access { store: self.scope.store, id: named.id, key: &self.key, room: &mut self.room })
    }

    pub(crate) fn look_up<K, V>(&self, side: &SideInput<K, V>, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let place = self.runner.declared.sides.iter().position(|&node| node == side.node);
        let undeclared = || Error::invalid(format!("the side input {} is not declared", side.name));
        self.scope.look_up(place.ok_or_else(undeclared)?, key)
    }

    pub(super) fn key_text(&self) -> String {
        self.key().map_or_else(|error| error.to_string(), |key| encoding::as_json(&key))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let (values, times, rows) = &mut self.emitted;
        if rows.is_empty() {
            return Ok(());
        }
        let mut columns = vec![values.finish(), Arc::new(times.finish())];
        columns.truncate(self.runner.output.fields().len());
        let mut batch = Batch::new(self.runner.output.clone(), columns, rows.len())?;
        batch.origins = self.input.and_then(|input| input.origins.as_ref()).map(|Origins { records, offsets }| {
            Origins { records: records.clone(), offsets: rows.iter().map(|&row| offsets[row]).collect() }
        });
        rows.clear();
        self.scope.emit(batch)
    }

    fn parts_of(&self, timer: Timer) -> Result<(Clock, i64)> {
        match timer {
            _ if self.has_ended => Err(Error::invalid("no timer can be used after the end of input")),
            Timer::EventTime(_) if !self.runner.has_event_time() => {
                Err(Error::invalid("an event-time timer needs event time; call event_time after read"))
            }
            Timer::EventTime(Timestamp(time)) => Ok((Clock::Event, time)),
            Timer::WallClock(Timestamp(time)) => Ok((Clock::Wall, time)),
        }
    }
}

/// One partition of a task, after the end of its input.
pub struct End<'a, T: Task>(pub(super) Context<'a, T>);

impl<'a, T: Task> End<'a, T> {
    /// Calls `visit` for each of the partition's keys that has this state, in order.
    pub fn for_each_key<S: KeyedState<Key = T::Key>>(
        &mut self,
        state: S,
        mut visit: impl FnMut(&mut Context<'_, T>) -> Fallible,
    ) -> Fallible {
        let (cx, mut is_first) = (&mut self.0, true);
        loop {
            let Access { store, id, key, room } = cx.access(state)?;
            let from = if std::mem::take(&mut is_first) { Bound::Unbounded } else { Bound::Excluded(key) };
            let Some(next) = store.next_key(id, from)? else { return Ok(()) };
            next.clone_into(room);
            std::mem::swap(&mut cx.key, &mut cx.room);
            faults::guarded(|| faults::own(visit(cx))).context(|| format!("for the key {}", cx.key_text()))?;
        }
    }

    /// Sends a value on.
    pub fn emit(&mut self, output: T::Output) -> Result<()> {
        self.0.emit(output)
    }

    /// This partition's number, from 0, and how many there are.
    pub fn partition(&self) -> (usize, usize) {
        self.0.scope.partition()
    }

    /// With [manual commits](crate::Flow::manual_commits): commits all that has happened since the last
    /// commit, and finishes the run, unless another hook discards it. Otherwise that is automatic.
    pub fn commit(&self) -> Result<()> {
        self.0.scope.decide_tail(true)
    }

    /// With manual commits: discards all that has happened since the last commit, whatever other hooks
    /// say. That is also what happens if none says anything. Otherwise it is an error.
    pub fn discard(&self) -> Result<()> {
        self.0.scope.decide_tail(false)
    }

    pub(super) fn new(mut cx: Context<'a, T>) -> Result<Self> {
        (cx.time, cx.has_ended) = (Some(cx.scope.latest_time()?), true);
        Ok(Self(cx))
    }
}
