//! One shard of a side input's present rows.
//!
//! An entry's name is the columns that rows replace each other by, or else the row's fingerprint.
//! Its value is the row, after its number of copies in the second case.

use leat_core::{Batch, Result};
use leat_state::codec::{Rows, fingerprint};
use leat_state::tables::{EntryTable, Tables, ValueTable};

use super::Found;
use crate::graph::{SideTable, Stream};
use crate::operators::{Columns, Keyed, Out, counted};

pub(crate) struct Table {
    keys: Columns,
    replaces_by: Option<Columns>,
    whole_row: Columns,
    rows: EntryTable,
}

impl Table {
    pub fn new(spec: &SideTable, input: &Stream) -> Self {
        let replaces_by = spec.replaces_by.as_ref().map(|columns| Columns::key(input, columns));
        Self {
            keys: Columns::key(input, &spec.keys),
            replaces_by,
            whole_row: Columns::whole(input),
            rows: EntryTable::default(),
        }
    }
}

impl Keyed for Table {
    fn process(&mut self, _: usize, batch: Batch, _: &[i64], _: Out<'_>) -> Result<()> {
        let (keys, values) = (self.keys.encode(&batch)?, self.whole_row.encode(&batch)?);
        let names = self.replaces_by.as_ref().map(|columns| columns.encode(&batch)).transpose()?;
        let is_unique = self.replaces_by.as_ref().is_some_and(|columns| columns.indices.is_empty());
        for (row, (key, value)) in keys.iter().zip(values.iter()).enumerate() {
            let root = if is_unique { self.rows.vacated_root(key) } else { self.rows.root(key)? };
            if let Some(name) = names.as_ref().map(|names| names.get(row)) {
                self.rows.remove(root, name)?;
                if batch.weight(row) > 0 {
                    self.rows.add(root, name, &[value])?;
                }
            } else {
                counted::add(&mut self.rows, root, &fingerprint(value), &[value], batch.weight(row))?;
            }
            self.rows.release(root);
        }
        Ok(())
    }

    fn look_up(&mut self, keys: &Rows, rows: &[usize], found: &mut Found) -> Result<()> {
        for &row in rows {
            let Some(root) = self.rows.find(keys.get(row))? else { continue };
            let mut cursor = self.rows.first(root)?;
            while let Some(at) = self.rows.next(&mut cursor)? {
                let value = self.rows.entry(at).1;
                match self.replaces_by {
                    Some(_) => found.push(row, value),
                    None => (0..counted::copies(value)).for_each(|_| found.push(row, &value[8..])),
                }
            }
        }
        Ok(())
    }

    fn fire(&mut self, _: &[i64], _: Out<'_>) -> Result<bool> {
        Ok(false)
    }

    fn next_deadline(&mut self) -> Result<Option<i64>> {
        Ok(None)
    }
}

impl Tables for Table {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.rows.tables(all);
    }
}
