//! Looks each row up in the version of a table that was valid at the row's time.

use arrow::datatypes::SchemaRef;
use leat_core::{BATCH_ROWS, Batch, Result};
use leat_state::codec::{Rows, time_bytes, time_of};
use leat_state::tables::{EntryTable, Slot, Tables, TimeIndex, ValueTable};

use super::{Found, Matcher};
use crate::graph::{Join, Stream};
use crate::operators::columns::Deadlines;
use crate::operators::{Columns, Keyed, Out};

pub(crate) struct AsOf {
    matcher: Matcher,
    times: [Option<usize>; 2],
    stream: SchemaRef,
    stream_row: Columns,
    table_keys: Columns,
    /// For each key, its versions, newest first: named by the inverse of their time, and holding 1
    /// and the row, or 0 where it was deleted.
    versions: EntryTable,
    /// Stream rows, under their times.
    waiting: TimeIndex,
    /// Keys, under the time from which a version hides those before it.
    prunings: TimeIndex,
}

fn version_name(time: i64) -> [u8; 8] {
    time_bytes(!time)
}

impl AsOf {
    pub fn new(spec: &Join, inputs: [&Stream; 2], output: &Stream) -> Self {
        let (versions, waiting, prunings) = Default::default();
        Self {
            matcher: Matcher::new(spec, inputs, output),
            times: [spec.sides[0].time, spec.sides[1].time],
            stream: inputs[0].schema.clone(),
            stream_row: Columns::whole(inputs[0]),
            table_keys: Columns::key(inputs[1], &spec.sides[1].keys),
            versions,
            waiting,
            prunings,
        }
    }

    fn add_versions(&mut self, batch: &Batch) -> Result<()> {
        let (keys, rows, times) = (
            self.table_keys.encode(batch)?,
            self.matcher.side_row.encode(batch)?,
            Deadlines::of(batch, self.times[1])?,
        );
        for (row, key) in keys.iter().enumerate() {
            let is_row = batch.weight(row) > 0;
            let (root, name) = (self.versions.root(key)?, version_name(times.get(row)));
            let cursor = self.versions.seek(root, &name)?;
            // The first half of an update repeats the version that it replaces, which stays valid until the second.
            let is_replaced = !is_row && row + 1 < batch.len() && batch.weight(row + 1) > 0 && keys.get(row + 1) == key;
            if is_replaced && cursor.hit().is_some() {
                continue;
            }
            if cursor.hit().is_some() {
                self.versions.delete(cursor);
            }
            self.versions.add(root, &name, &[&[u8::from(is_row)], if is_row { rows.get(row) } else { &[] }])?;
            if !is_row || self.versions.count(root) > 1 {
                self.prunings.schedule(times.get(row), &[key])?;
            }
        }
        self.prunings.seal()
    }

    fn emit(&mut self, batch: &Batch, out: Out<'_>) -> Result<()> {
        let ((keys, rows), times, mut found) =
            (self.matcher.keys(batch)?, Deadlines::of(batch, self.times[0])?, Found::default());
        for row in rows.into_iter().filter(|&row| times.is_known(row)) {
            let Some(root) = self.versions.find(keys.get(row))? else { continue };
            let mut cursor = self.versions.seek(root, &version_name(times.get(row)))?;
            if let Some([1, value @ ..]) = self.versions.peek(&mut cursor)?.map(|at| self.versions.entry(at).1) {
                found.push(row, value);
            }
        }
        out(self.matcher.finish(batch, found)?)
    }

    /// Drops the versions that no row from `time` on can see.
    fn prune(&mut self, root: Slot, time: i64) -> Result<()> {
        let mut cursor = self.versions.seek(root, &version_name(time))?;
        let Some(valid) = self.versions.peek(&mut cursor)?.map(|at| time_of(self.versions.entry(at).0)) else {
            return Ok(());
        };
        loop {
            let mut cursor = self.versions.last(root)?;
            // A deletion stays, since a late version may yet arrive from before it.
            match self.versions.peek(&mut cursor)?.map(|at| time_of(self.versions.entry(at).0)) {
                Some(oldest) if oldest > valid => self.versions.delete(cursor),
                _ => return Ok(()),
            }
        }
    }
}

impl Keyed for AsOf {
    fn process(&mut self, port: usize, batch: Batch, watermarks: &[i64], out: Out<'_>) -> Result<()> {
        if port == 1 {
            return self.add_versions(&batch);
        }
        let times = Deadlines::of(&batch, self.times[0])?;
        let is_due: Vec<bool> = (0..batch.len()).map(|row| times.get(row) < watermarks[1]).collect();
        if is_due.contains(&false) {
            for (row, value) in self.stream_row.encode(&batch)?.iter().enumerate().filter(|(row, _)| !is_due[*row]) {
                self.waiting.schedule(times.get(row), &[value])?;
            }
            self.waiting.seal()?;
        }
        self.emit(&batch.filter(&is_due.into())?, out)
    }

    fn fire(&mut self, watermarks: &[i64], out: Out<'_>) -> Result<bool> {
        let mut rows = Rows::default();
        while !rows.is_full()
            && let Some(due) = self.waiting.pop(watermarks[1])?
        {
            due.notes().for_each(|row| rows.push(row));
        }
        if !rows.is_empty() {
            let len = rows.len();
            self.emit(&Batch::new(self.stream.clone(), self.stream_row.decode(rows)?, len)?, out)?;
        }
        if self.waiting.is_due(watermarks[1])? {
            return Ok(true);
        }
        let (passed, mut pruned) = (watermarks[0].min(watermarks[1]), 0);
        while pruned < BATCH_ROWS
            && let Some(due) = self.prunings.pop(passed)?
        {
            for key in due.notes().inspect(|_| pruned += 1) {
                if let Some(root) = self.versions.find(key)? {
                    self.prune(root, due.time)?;
                }
            }
        }
        self.prunings.is_due(passed)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        self.waiting.earliest()
    }
}

impl Tables for AsOf {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.versions.tables(all);
        self.waiting.tables(all);
        self.prunings.tables(all);
    }
}
