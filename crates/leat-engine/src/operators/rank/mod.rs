//! Top-N, deduplication and sorting: each partition's rows, kept in order.

mod leaders;
mod partitions;

use leat_core::{Batch, Result};
use leat_state::tables::{Expiry, Slot, Tables, TimeIndex, ValueTable};

use super::columns::Deadlines;
use super::{Columns, Keyed, Needs, Out, Touched};
use crate::graph::{Emit, Rank, Stream};
use leaders::{Leaders, Output};
use partitions::{Numbering, Partitions};

pub(super) struct Ranker {
    emit: Emit,
    keys: Columns,
    order: Columns,
    /// The column whose watermark decides when rows are final.
    time: Option<usize>,
    partitions: Partitions,
    /// A key, after a count of its bytes, and then the name of the row that is awaited, if one is.
    timers: TimeIndex,
    /// How far each partly emitted partition has been numbered.
    numberings: ValueTable,
    /// The partitions whose leaders may have changed since they were last emitted.
    touched: Touched,
    /// Their leaders at that moment, and where each partition's start.
    before: Leaders,
    before_starts: Vec<usize>,
    output: Output,
    expiry: Option<Expiry>,
}

pub(super) fn needs(spec: &Rank) -> Needs {
    Needs { keys: spec.keys.clone(), time: spec.time(), ..Needs::default() }
}

impl Ranker {
    pub fn new(spec: &Rank, input: &Stream, output: &Stream, expiry: Option<Expiry>) -> Self {
        Self {
            emit: spec.emit,
            keys: Columns::key(input, &spec.keys),
            order: Columns::sorted(input, &spec.order),
            time: spec.time().filter(|&column| input.lead(column).is_some()),
            partitions: Partitions::new(spec, input.append_only || spec.newest_first),
            timers: TimeIndex::default(),
            numberings: ValueTable::default(),
            touched: Touched::default(),
            before: Leaders::default(),
            before_starts: Vec::new(),
            output: Output::new(spec, input, output),
            expiry,
        }
    }

    fn schedule(&mut self, time: i64, key: &[u8], detail: &[u8]) -> Result<()> {
        self.timers.schedule(time, &[&(key.len() as u32).to_le_bytes(), key, detail])
    }

    /// Notes a partition's leaders, before its first change since they were emitted.
    fn touch(&mut self, root: Slot) -> Result<()> {
        if self.touched.insert(root) {
            self.partitions.entries.pin(root);
            self.before_starts.push(self.before.len());
            self.partitions.leaders(root, &mut self.before)?;
        }
        Ok(())
    }

    /// Emits the rows of a complete partition, and removes them, until a batch is full.
    fn drain(&mut self, root: Slot, key: &[u8], time: i64) -> Result<()> {
        let mut numbering = Numbering::default();
        if let Some(slot) = self.numberings.find(key)? {
            numbering = Numbering::decode(self.numberings.value(slot));
            self.numberings.remove(slot);
        }
        while !self.output.is_full() {
            if !self.partitions.pop(root, &mut numbering, |row, rank| self.output.push(row, rank, 1))? {
                return self.partitions.entries.clear(root);
            }
        }
        if self.partitions.entries.count(root) == 0 {
            return self.partitions.entries.clear(root);
        }
        self.numberings.put(key, &numbering.encode());
        self.schedule(time, key, &[])
    }
}

impl Keyed for Ranker {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], out: Out<'_>) -> Result<()> {
        let (keys, order, rows) =
            (self.keys.encode(&batch)?, self.order.encode(&batch)?, self.output.columns.encode(&batch)?);
        let (deadlines, first) = (Deadlines::of(&batch, self.time)?, self.partitions.entries.sequence(batch.len())?);
        let mut name = Vec::new();
        for (index, key) in keys.iter().enumerate() {
            let (root, row) = (self.partitions.entries.root(key)?, rows.get(index));
            self.partitions.name(order.get(index), row, first + index as u64, &mut name);
            // A row that waits for the watermark must not expire, so its key's time starts when it is emitted.
            if let Some(expiry) = self.expiry.as_mut().filter(|_| self.emit != Emit::WhenPassed) {
                expiry.touch(key)?;
            }
            if !self.partitions.admits(root, &name)? {
                self.partitions.entries.release(root);
                continue;
            }
            let present = self.partitions.entries.count(root);
            // A row that is emitted at once is never needed again; only its place is.
            let kept = if self.emit == Emit::OnArrival { &[] } else { row };
            match self.emit {
                Emit::Updating => self.touch(root)?,
                Emit::OnArrival => self.output.push(row, present + 1, 1),
                Emit::WhenPassed => self.schedule(deadlines.get(index), key, &name)?,
                Emit::Final { .. } if present == 0 => self.schedule(deadlines.get(index), key, &[])?,
                Emit::Final { .. } => {}
            }
            self.partitions.add(root, &name, kept, batch.weight(index))?;
            if self.emit != Emit::Updating {
                self.partitions.entries.release(root);
            }
        }
        self.timers.seal()?;
        self.expiry.iter_mut().try_for_each(Expiry::seal)?;
        self.output.emit(out)?;
        if self.touched.is_full(self.before.size()) { self.flush(out) } else { Ok(()) }
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        while !self.output.is_full()
            && let Some(due) = self.timers.pop(watermarks[0])?
        {
            for (len, rest) in due.notes().filter_map(|note| note.split_first_chunk()) {
                let (key, detail) = rest.split_at(u32::from_le_bytes(*len) as usize);
                let Some(root) = self.partitions.entries.find(key)? else { continue };
                if self.emit != Emit::WhenPassed {
                    self.drain(root, key, due.time)?;
                } else if let Some(at) = self.partitions.entries.seek(root, detail)?.hit() {
                    self.output.push(self.partitions.entries.entry(at).1, 1, 1);
                    self.expiry.iter_mut().try_for_each(|expiry| expiry.touch(key))?;
                }
            }
        }
        self.timers.seal()?;
        self.expiry.iter_mut().try_for_each(Expiry::seal)?;
        self.output.emit(out)?;
        self.timers.is_due(watermarks[0])
    }

    fn expire(&mut self, now: i64, out: Out<'_>) -> Result<bool> {
        let Some((keys, more)) = Expiry::expired(&mut self.expiry, now)? else { return Ok(false) };
        self.flush(out)?;
        keys.iter().try_for_each(|key| self.partitions.entries.clear_key(key)).map(|()| more)
    }

    fn flush(&mut self, out: Out<'_>) -> Result<()> {
        self.before_starts.push(self.before.len());
        let mut after = Leaders::default();
        for (root, bounds) in self.touched.take().into_iter().zip(self.before_starts.windows(2)) {
            if bounds[0] == bounds[1] {
                self.partitions.walk(root, |_, row, rank| self.output.push(row, rank, 1))?;
            } else {
                after.clear();
                self.partitions.leaders(root, &mut after)?;
                self.output.push_difference(&self.before, bounds[0]..bounds[1], &after);
            }
            self.partitions.entries.release(root);
            if self.output.is_full() {
                self.output.emit(out)?;
            }
        }
        (self.before, self.before_starts) = Default::default();
        self.output.emit(out)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.timers.earliest()
    }
}

impl Tables for Ranker {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.partitions.entries.tables(all);
        self.timers.tables(all);
        self.numberings.tables(all);
        self.expiry.tables(all);
    }
}
