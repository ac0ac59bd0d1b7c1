//! Timers by key, which can be set twice to no effect, and withdrawn.

use leat_core::Result;
use leat_core::time::{AT_END, END, START};
use leat_state::codec::{time_bytes, time_of};
use leat_state::tables::{EntryTable, Tables, ValueTable};
use smallvec::SmallVec;

/// What makes a timer due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The watermark passes its time.
    Event = 0,
    /// The wall clock reaches its time, or the input ends.
    Wall = 1,
}

/// A timer that is due.
pub struct Timer {
    /// What made it due.
    pub clock: Clock,
    /// The time that it was set for.
    pub time: i64,
    /// The key that set it.
    pub key: Vec<u8>,
}

/// The end of input makes every timer due, so a timer that sets its successor would fire for ever.
/// Such a chain goes on until it has passed the horizon, and then has one more link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequel {
    Free,
    Last,
    Dropped,
}

#[derive(Default)]
pub(super) struct Timers {
    /// For each clock, entries named by a time and a key, which hold whether the timer is a last link.
    entries: EntryTable,
    /// The greatest time of a row or a watermark, under the empty key.
    horizon: ValueTable,
}

fn name(time: i64, key: &[u8]) -> SmallVec<[u8; 48]> {
    let mut name = SmallVec::from_slice(&time_bytes(time.min(AT_END)));
    name.extend_from_slice(key);
    name
}

impl Timers {
    pub fn set(&mut self, clock: Clock, time: i64, key: &[u8], sequel: Sequel) -> Result<()> {
        if sequel == Sequel::Dropped {
            return Ok(());
        }
        let (root, name) = (self.entries.root(&[clock as u8])?, name(time, key));
        let cursor = self.entries.seek(root, &name)?;
        match cursor.hit() {
            Some(_) => Ok(()),
            None => self.entries.insert(cursor, &name, &[&[u8::from(sequel == Sequel::Last)]]),
        }
    }

    pub fn cancel(&mut self, clock: Clock, time: i64, key: &[u8]) -> Result<()> {
        super::store::remove_entry(&mut self.entries, &[clock as u8], &name(time, key)).map(drop)
    }

    pub fn earliest(&mut self, clock: Clock) -> Result<Option<i64>> {
        self.first(clock, |name, _| time_of(name))
    }

    /// A clock whose earliest timer is due.
    pub fn due(&mut self, watermark: i64, now: i64) -> Result<Option<Clock>> {
        if self.earliest(Clock::Event)?.is_some_and(|time| time < watermark) {
            return Ok(Some(Clock::Event));
        }
        Ok(self.earliest(Clock::Wall)?.filter(|&time| time <= now || watermark == END).map(|_| Clock::Wall))
    }

    /// Removes a clock's earliest timer, and returns it and whether it is a last link.
    pub fn pop(&mut self, clock: Clock) -> Result<Option<(Timer, bool)>> {
        let read =
            |name: &[u8], value: &[u8]| (Timer { clock, time: time_of(name), key: name[8..].to_vec() }, value == [1]);
        let first = self.first(clock, read)?;
        first.iter().try_for_each(|(timer, _)| self.cancel(clock, timer.time, &timer.key))?;
        Ok(first)
    }

    pub fn horizon(&mut self) -> Result<i64> {
        Ok(self.horizon.find(&[])?.map_or(START, |slot| time_of(self.horizon.value(slot))))
    }

    /// Moves the horizon up to `time`.
    pub fn reach(&mut self, time: i64) -> Result<()> {
        if time > self.horizon()? {
            self.horizon.put(&[], &time_bytes(time));
        }
        Ok(())
    }

    fn first<T>(&mut self, clock: Clock, read: impl FnOnce(&[u8], &[u8]) -> T) -> Result<Option<T>> {
        let Some(root) = self.entries.find(&[clock as u8])? else { return Ok(None) };
        let mut cursor = self.entries.first(root)?;
        Ok(self.entries.peek(&mut cursor)?.map(|at| self.entries.entry(at)).map(|(name, value)| read(name, value)))
    }
}

impl Tables for Timers {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.entries.tables(all);
        all.push(&mut self.horizon);
    }
}
