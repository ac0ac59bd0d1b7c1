//! `OVER` aggregates: puts each partition's rows in order, and emits each with its frame's results.

mod running;

use arrow::datatypes::SchemaRef;
use leat_core::time::AT_END;
use leat_core::{Batch, Result};
use leat_state::codec::{Rows, time_bytes, time_of};
use leat_state::tables::{EntryTable, Expiry, Tables, TimeIndex, ValueTable};

use crate::graph::{Over, Stream};
use crate::operators::columns::Deadlines;
use crate::operators::{Columns, Keyed, Needs, Out};
use running::Running;

/// The size of the arrival number that ends a waiting row's name.
const ARRIVAL_BYTES: usize = 8;

pub(crate) struct Frames {
    keys: Columns,
    order: Columns,
    whole_row: Columns,
    input: SchemaRef,
    presorted: bool,
    /// The first order key, if it has a watermark.
    time: Option<usize>,
    /// For each key, the rows that are not yet due: named by their order, and holding their deadlines.
    waiting: EntryTable,
    /// Each key, under the deadline of its first waiting row.
    timers: TimeIndex,
    running: Running,
    expiry: Option<Expiry>,
}

pub(crate) fn needs(spec: &Over) -> Needs {
    Needs { keys: spec.keys.clone(), time: spec.time(), ..Needs::default() }
}

impl Frames {
    pub fn new(spec: &Over, input: &Stream, output: &Stream, expiry: Option<Expiry>) -> Result<Self> {
        Ok(Self {
            keys: Columns::key(input, &spec.keys),
            order: Columns::sorted(input, &spec.order),
            whole_row: Columns::whole(input),
            input: input.schema.clone(),
            presorted: spec.presorted,
            time: spec.time().filter(|&column| input.lead(column).is_some()),
            waiting: EntryTable::default(),
            timers: TimeIndex::default(),
            running: Running::new(spec, input, output)?,
            expiry,
        })
    }

    /// Moves a key's due rows to `due`, stopping between two ties once that is full.
    fn collect(&mut self, key: &[u8], watermark: i64, due: &mut Rows) -> Result<()> {
        let Some(root) = self.waiting.find(key)? else { return Ok(()) };
        let mut last_order = Vec::new();
        loop {
            let mut cursor = self.waiting.first(root)?;
            let Some(at) = self.waiting.peek(&mut cursor)? else { break };
            let (name, value) = self.waiting.entry(at);
            let (order, deadline) = (&name[..name.len() - ARRIVAL_BYTES], time_of(value));
            let splits_a_tie = self.running.joins_ties() && order == last_order;
            if deadline >= watermark || (due.is_full() && !splits_a_tie) {
                return self.timers.schedule(deadline, &[key]);
            }
            due.push(&value[8..]);
            order.clone_into(&mut last_order);
            self.waiting.delete(cursor);
        }
        self.waiting.release(root);
        Ok(())
    }

    fn emit(&mut self, batch: &Batch, out: Out<'_>) -> Result<()> {
        let keys = self.keys.encode(batch)?;
        if let Some(expiry) = &mut self.expiry {
            keys.iter().try_for_each(|key| expiry.touch(key))?;
            expiry.seal()?;
        }
        self.running.emit(batch, &keys, &self.order.encode(batch)?, out)
    }
}

impl Keyed for Frames {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], out: Out<'_>) -> Result<()> {
        if self.presorted {
            return self.emit(&batch, out);
        }
        let (keys, order, rows) =
            (self.keys.encode(&batch)?, self.order.encode(&batch)?, self.whole_row.encode(&batch)?);
        let (deadlines, first, mut name) =
            (Deadlines::of(&batch, self.time)?, self.waiting.sequence(batch.len())?, Vec::new());
        for (row, key) in keys.iter().enumerate() {
            let (root, deadline) = (self.waiting.root(key)?, deadlines.get(row));
            let mut cursor = self.waiting.first(root)?;
            let earliest = self.waiting.peek(&mut cursor)?.map_or(AT_END + 1, |at| time_of(self.waiting.entry(at).1));
            if deadline < earliest {
                self.timers.schedule(deadline, &[key])?;
            }
            order.get(row).clone_into(&mut name);
            name.extend_from_slice(&(first + row as u64).to_be_bytes());
            self.waiting.add(root, &name, &[&time_bytes(deadline), rows.get(row)])?;
        }
        self.timers.seal()
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let mut rows = Rows::default();
        while !rows.is_full()
            && let Some(due) = self.timers.pop(watermarks[0])?
        {
            for key in due.notes() {
                // A note is stale if an earlier row came, and took this one's with it.
                let Some(root) = self.waiting.find(key)? else { continue };
                let mut cursor = self.waiting.first(root)?;
                if self.waiting.peek(&mut cursor)?.is_some_and(|at| time_of(self.waiting.entry(at).1) == due.time) {
                    self.collect(key, watermarks[0], &mut rows)?;
                }
            }
        }
        self.timers.seal()?;
        if !rows.is_empty() {
            let len = rows.len();
            self.emit(&Batch::new(self.input.clone(), self.whole_row.decode(rows)?, len)?, out)?;
        }
        self.timers.is_due(watermarks[0])
    }

    fn expire(&mut self, now: i64, _: Out<'_>) -> Result<bool> {
        let Some((keys, more)) = Expiry::expired(&mut self.expiry, now)? else { return Ok(false) };
        keys.iter().try_for_each(|key| self.running.forget(key)).map(|()| more)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest()
    }
}

impl Tables for Frames {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.waiting.tables(all);
        self.timers.tables(all);
        self.running.tables(all);
        self.expiry.tables(all);
    }
}
