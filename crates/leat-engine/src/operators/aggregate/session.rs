//! Session windows. Sessions that overlap or touch are one session.

use leat_core::{Batch, Result};
use leat_state::codec::{time_bytes, time_of, word};
use leat_state::tables::{Cursor, EntryTable, Slot, Tables, TimeIndex, ValueTable};

use super::groups::Groups;
use super::intake::Intake;
use super::results::Results;
use crate::operators::{Keyed, Out};

type Id = [u8; 8];

pub(super) struct Sessions {
    intake: Intake,
    gap: i64,
    /// A group for each key and session id.
    groups: Groups,
    /// For each key, its sessions: named by their ends, and holding their starts and ids.
    spans: EntryTable,
    /// The key of each session's group, under a time at or before the session's end.
    timers: TimeIndex,
    results: Results,
    /// Room for a group's key.
    group: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Span {
    start: i64,
    end: i64,
    id: Id,
}

impl Sessions {
    pub fn new(intake: Intake, groups: Groups, results: Results, gap: i64) -> Self {
        Self {
            intake,
            gap,
            groups,
            spans: EntryTable::default(),
            timers: TimeIndex::default(),
            results,
            group: Vec::new(),
        }
    }

    /// The first session that ends at or after `time`.
    fn span_from(&mut self, root: Slot, time: i64) -> Result<Option<(Span, Cursor)>> {
        let mut cursor = self.spans.seek(root, &time_bytes(time))?;
        let Some(at) = self.spans.peek(&mut cursor)? else { return Ok(None) };
        let (end, value) = self.spans.entry(at);
        Ok(Some((Span { start: time_of(value), end: time_of(end), id: word(value, 8) }, cursor)))
    }

    fn group(&mut self, root: Slot, id: Id) -> Result<Slot> {
        self.spans.key(root).clone_into(&mut self.group);
        self.group.extend_from_slice(&id);
        Ok(self.groups.open(&self.group)?.0)
    }

    /// Makes one session of the rows from `first` to `last` and all the sessions that they touch.
    /// The earliest of those lives on, so the groups of a batch's earlier rows stay valid.
    fn join(&mut self, root: Slot, first: i64, last: i64) -> Result<Slot> {
        let (mut start, mut end, mut survivor) = (first, last + self.gap, None);
        while let Some((span, cursor)) = self.span_from(root, first)?.filter(|(span, _)| span.start <= last + self.gap)
        {
            self.spans.delete(cursor);
            (start, end) = (start.min(span.start), end.max(span.end));
            let slot = self.group(root, span.id)?;
            match survivor {
                None => survivor = Some((span.id, slot)),
                Some((_, whole)) => self.groups.merge(whole, slot).and_then(|()| self.groups.remove(slot))?,
            }
        }
        let (id, slot) = match survivor {
            Some(survivor) => survivor,
            None => {
                let id = self.spans.sequence(1)?.to_be_bytes();
                self.timers.schedule(end, &[self.spans.key(root), &id])?;
                (id, self.group(root, id)?)
            }
        };
        self.spans.add(root, &time_bytes(end), &[&time_bytes(start), &id])?;
        Ok(slot)
    }

    /// Emits the key's sessions that have ended, and waits anew for the session `id` if it has grown.
    fn close(&mut self, key: &[u8], id: Id, watermark: i64) -> Result<()> {
        let Some(root) = self.spans.find(key)? else { return Ok(()) };
        while let Some((span, cursor)) = self.span_from(root, i64::MIN)? {
            if span.end >= watermark {
                // A session that is due has started, so only the first that is left can be `id`.
                return if span.id == id { self.timers.schedule(span.end, &[key, &id]) } else { Ok(()) };
            }
            let slot = self.group(root, span.id)?;
            self.results.push_window(key, self.groups.cells.value(slot), span.start, span.end);
            self.groups.remove(slot)?;
            self.spans.delete(cursor);
        }
        self.spans.release(root);
        Ok(())
    }
}

impl Keyed for Sessions {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], _: Out<'_>) -> Result<()> {
        let arrivals = self.intake.admit(&batch)?;
        let mut rows = Vec::with_capacity(arrivals.keys.len());
        for (row, key) in arrivals.keys.iter().enumerate() {
            rows.push((self.spans.root(key)?, arrivals.times[row], row as u32));
        }
        rows.sort_unstable_by_key(|&(root, time, _)| u128::from(root) << 64 | u128::from((time ^ i64::MIN) as u64));
        let (mut slots, gap) = (vec![0; rows.len()], self.gap);
        for run in rows.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= gap) {
            let slot = self.join(run[0].0, run[0].1, run[run.len() - 1].1)?;
            run.iter().for_each(|&(_, _, row)| slots[row as usize] = slot);
        }
        self.groups.update(&arrivals.batch, &slots)?;
        self.timers.seal()
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        while !self.results.is_full()
            && let Some(due) = self.timers.pop(watermarks[0])?
        {
            for (key, id) in due.notes().filter_map(|note| note.split_last_chunk()) {
                self.close(key, *id, watermarks[0])?;
            }
        }
        self.timers.seal()?;
        self.results.emit(&self.groups.calls, out)?;
        self.timers.is_due(watermarks[0])
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest()
    }
}

impl Tables for Sessions {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.groups.tables(all);
        self.spans.tables(all);
        self.timers.tables(all);
    }
}
