//! Which split to read next, and what the splits' watermarks come to. It does no I/O.
//!
//! The reader's watermark is the least over all splits that have not ended, and no split is ever
//! left out of it. A quiet split notes its peers' watermark, has its source confirm that nothing is
//! unread, and only then adopts it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use leat_core::time::{END, START};

use crate::worker::doorbell::Woken;

/// How often a watermark that follows the clock moves.
const TICK: Duration = Duration::from_millis(100);
/// How soon quiet splits that hold the watermark back are asked again, and how much later for each.
const RECHECK: Duration = Duration::from_millis(10);
const RECHECK_PER_SPLIT: Duration = Duration::from_micros(100);
/// While catching up, that is done this often after the backlog, so that a trickle of rows cannot delay the exit.
const CATCH_UP_RECHECKS: usize = 2;
/// How often a pending split is asked again without having woken the reader.
const REMINDER: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    pub poll_interval: Option<Duration>,
    pub has_fixed_splits: bool,
    pub catches_up: bool,
    /// Whether watermarks come from the rows. The split that is furthest behind is then read first.
    pub by_watermark: bool,
    /// Whether the watermark is the clock.
    pub by_clock: bool,
    pub idle_timeout: Option<Duration>,
}

pub(super) enum Chore {
    /// Read a split, whose peers have reached a watermark.
    Read {
        split: usize,
        peers: i64,
    },
    Discover,
    Tick,
    Drain,
}

/// A reader's claim to a thread.
pub(crate) struct Wish {
    /// When; `None` is now.
    pub at: Option<Instant>,
    /// The least goes first: the source that is furthest behind in time or, without time, the smaller.
    pub urgency: (i64, u64),
}

struct SplitTime {
    /// What its own rows make it.
    own: i64,
    /// That, or what it has adopted.
    watermark: i64,
    /// Whether it has ever been pending. Rows that are fetched for it may never leave a pause to stop in.
    is_fetched: bool,
}

pub(super) struct Schedule {
    pace: Pace,
    splits: Vec<SplitTime>,
    /// These three hold splits after their watermarks: all that have not ended,
    live: BTreeSet<(i64, usize)>,
    /// those that were not quiet when last read,
    flowing: BTreeSet<(i64, usize)>,
    /// and those to read now.
    ready: BTreeSet<(i64, usize)>,
    /// The splits that could not answer yet, each with its peers' watermark when it was first asked.
    pending: BTreeMap<usize, i64>,
    pub woken: Woken,
    last_reminder: Instant,
    /// The greatest watermark that any split's own rows have made.
    highest: i64,
    /// What other workers' splits have made of that.
    heard: i64,
    /// The reader's watermark.
    watermark: i64,
    size: u64,
    last_rows: Instant,
    last_poll: Instant,
    last_recheck: Instant,
    /// `None` until the first tick, which even a source with no splits has.
    last_tick: Option<Instant>,
    rechecks: usize,
    drain: Drain,
}

#[derive(PartialEq)]
enum Drain {
    No,
    Asked,
    Claimed,
}

impl Schedule {
    pub fn new(pace: Pace, now: Instant) -> Self {
        let (splits, live, flowing, ready) = Default::default();
        let (last_rows, last_poll, last_recheck, last_tick) = (now, now, now, None);
        let (highest, watermark, drain) = (START, START, Drain::No);
        Self {
            pace,
            splits,
            live,
            flowing,
            ready,
            pending: BTreeMap::new(),
            woken: Woken::default(),
            last_reminder: now,
            highest,
            heard: START,
            watermark,
            size: 0,
            last_rows,
            last_poll,
            last_recheck,
            last_tick,
            rechecks: 0,
            drain,
        }
    }

    /// Adds a split under the next index. It starts no lower than what the reader has promised.
    pub fn add(&mut self, own: i64, unread: u64, has_ended: bool) -> usize {
        let entry = (own.max(self.watermark), self.splits.len());
        self.splits.push(SplitTime { own, watermark: entry.0, is_fetched: false });
        (self.highest, self.size) = (self.highest.max(own), self.size + unread);
        if !has_ended {
            for set in [&mut self.live, &mut self.flowing, &mut self.ready] {
                set.insert(entry);
            }
        }
        entry.1
    }

    /// Forgets a split that another worker is to read.
    pub fn remove(&mut self, split: usize) {
        self.end(split);
        self.flowing.remove(&(self.splits[split].watermark, split));
        self.pending.remove(&split);
    }

    /// Works out anew from a watermark, which may be lower, where it stands, because the reader has other tasks now.
    pub fn restart(&mut self, watermark: i64) {
        (self.watermark, self.last_tick) = (watermark, None);
        if self.drain == Drain::Claimed {
            self.drain = Drain::Asked;
        }
    }

    /// Notes how far the rows of other workers' splits have got. While that moves, the source is not idle.
    pub fn hear(&mut self, reached: i64, now: Instant) {
        if reached > self.heard.max(self.highest) {
            (self.heard, self.last_rows) = (reached, now);
        }
    }

    pub fn heard(&self) -> i64 {
        self.heard
    }

    /// Lets quiet splits adopt a watermark that was heard.
    pub fn reach(&mut self, heard: i64) {
        self.highest = self.highest.max(heard);
    }

    pub fn highest(&self) -> i64 {
        self.highest
    }

    pub fn drain(&mut self) {
        if self.drain == Drain::No {
            self.drain = Drain::Asked;
        }
    }

    pub fn rouse(&mut self) {
        self.ready.clone_from(&self.live);
    }

    pub fn wish(&self) -> Option<Wish> {
        let urgency = (if self.pace.by_watermark { self.watermark } else { START }, self.size);
        if self.watermark == END || self.drain == Drain::Claimed {
            return None;
        }
        if self.drain == Drain::Asked || self.last_tick.is_none() || !self.ready.is_empty() || !self.woken.is_empty() {
            return Some(Wish { at: None, urgency });
        }
        let at = [self.next_poll(), self.next_recheck(), self.next_tick(), self.next_reminder()]
            .into_iter()
            .flatten()
            .min()?;
        Some(Wish { at: Some(at), urgency })
    }

    pub fn next_chore(&mut self, now: Instant) -> Option<Chore> {
        self.wish()?;
        let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= now);
        if self.drain == Drain::Asked {
            self.drain = Drain::Claimed;
            return Some(Chore::Drain);
        }
        if is_due(self.next_poll()) {
            (self.last_poll, self.ready) = (now, self.live.clone());
            return Some(Chore::Discover);
        }
        if self.last_tick.is_none() || is_due(self.next_tick()) {
            self.last_tick = Some(now);
            return Some(Chore::Tick);
        }
        let mut woken = self.woken.take();
        if is_due(self.next_reminder()) {
            self.last_reminder = now;
            woken.extend(self.pending.keys());
        }
        let wanted = woken.into_iter().filter(|split| !self.pace.catches_up || self.pending.contains_key(split));
        let entries = wanted.map(|split| (self.splits[split].watermark, split));
        self.ready.extend(entries.filter(|entry| self.live.contains(entry)));
        if is_due(self.next_recheck()) {
            self.rechecks += usize::from(self.flowing.is_empty() && self.pending.is_empty());
            self.last_recheck = now;
            self.ready.extend(self.live.range(..(self.peers(None), 0)));
        }
        let &(_, split) = self.ready.first()?;
        let noted = self.pending.get(&split).copied();
        Some(Chore::Read {
            split,
            peers: noted.unwrap_or_else(|| self.peers(Some(split)).max(self.idle_watermark(now))),
        })
    }

    /// Records that a split cannot answer yet. It holds the watermark meanwhile.
    pub fn wait_for(&mut self, split: usize, peers: i64) {
        self.pending.insert(split, peers);
        self.splits[split].is_fetched = true;
        self.ready.remove(&(self.splits[split].watermark, split));
    }

    /// Records that a split has given all that it had at the start.
    pub fn is_past_backlog(&mut self, split: usize) {
        if self.pace.catches_up && self.splits[split].is_fetched {
            self.claimed(split, false, self.last_rows);
        }
    }

    /// Records whether a split had rows when it was read.
    pub fn claimed(&mut self, split: usize, had_rows: bool, now: Instant) {
        let entry = (self.splits[split].watermark, split);
        self.pending.remove(&split);
        if had_rows {
            self.flowing.insert(entry);
            self.last_rows = now;
        } else {
            self.ready.remove(&entry);
            self.flowing.remove(&entry);
        }
    }

    /// Moves a split's watermark by its own rows.
    pub fn advance(&mut self, split: usize, own: i64) {
        self.splits[split].own = self.splits[split].own.max(own);
        self.highest = self.highest.max(own);
        self.adopt(split, own);
    }

    pub fn adopt(&mut self, split: usize, watermark: i64) {
        let before = self.splits[split].watermark;
        if watermark > before {
            self.splits[split].watermark = watermark;
            for set in [&mut self.live, &mut self.flowing, &mut self.ready] {
                if set.remove(&(before, split)) {
                    set.insert((watermark, split));
                }
            }
        }
    }

    pub fn end(&mut self, split: usize) {
        let entry = (self.splits[split].watermark, split);
        self.live.remove(&entry);
        self.ready.remove(&entry);
    }

    /// Works out the reader's watermark anew, given the time at which the latest rows were read.
    pub fn settle(&mut self, stamp: i64) -> i64 {
        let can_end = self.pace.has_fixed_splits && !self.pace.catches_up;
        self.raise(match self.live.first() {
            None if can_end => END,
            _ if self.pace.by_clock => stamp,
            None => self.highest.max(self.idle_watermark(self.last_poll)),
            Some(&(least, _)) => least,
        });
        self.watermark
    }

    pub fn raise(&mut self, watermark: i64) {
        self.watermark = self.watermark.max(watermark);
    }

    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// The least that rows may be stamped with.
    pub fn clock_floor(&self) -> i64 {
        if self.pace.by_clock { self.watermark } else { START }
    }

    pub fn split_watermark(&self, split: usize) -> i64 {
        self.splits[split].watermark
    }

    pub fn own_watermark(&self, split: usize) -> i64 {
        self.splits[split].own
    }

    /// The split that holds the watermark where it is. Of several, the one with the newest rows.
    pub fn laggard(&self) -> Option<usize> {
        let &(least, _) = self.live.first().filter(|_| self.pace.by_watermark && self.watermark != END)?;
        self.live.range(..=(least, usize::MAX)).map(|&(_, split)| split).max_by_key(|&split| self.splits[split].own)
    }

    /// The watermark of the slowest split that has rows or, if none has, of the fastest.
    fn peers(&self, except: Option<usize>) -> i64 {
        self.flowing.iter().find(|(_, split)| Some(*split) != except).map_or(self.highest, |&(watermark, _)| watermark)
    }

    /// Where a table that opts in has got to by standing idle.
    fn idle_watermark(&self, now: Instant) -> i64 {
        let idle = now - self.last_rows;
        let applies = self.highest != START
            && self.flowing.is_empty()
            && self.pace.idle_timeout.is_some_and(|timeout| idle >= timeout);
        if applies { self.highest.saturating_add(idle.as_millis() as i64) } else { START }
    }

    fn next_poll(&self) -> Option<Instant> {
        // A round of quiet splits is finished before the next begins, however long it takes.
        let is_mid_round = self.ready.len() > self.flowing.len();
        self.pace
            .poll_interval
            .filter(|_| !self.pace.catches_up && !is_mid_round)
            .and_then(|interval| self.last_poll.checked_add(interval))
    }

    fn next_recheck(&self) -> Option<Instant> {
        let is_held_back = self.live.first().is_some_and(|&(least, _)| least < self.peers(None));
        let may =
            self.ready.len() <= self.flowing.len() && !(self.pace.catches_up && self.rechecks >= CATCH_UP_RECHECKS);
        (is_held_back && may).then(|| self.last_recheck + RECHECK + RECHECK_PER_SPLIT * self.live.len() as u32)
    }

    fn next_reminder(&self) -> Option<Instant> {
        (!self.pending.is_empty()).then(|| self.last_reminder + REMINDER)
    }

    fn next_tick(&self) -> Option<Instant> {
        self.last_tick
            .filter(|_| self.pace.by_clock && self.pace.poll_interval.is_some() && !self.pace.catches_up)
            .map(|last| last + TICK)
    }
}
