//! Lists of leading rows, and the output that turns one list into another.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::SchemaRef;
use leat_core::{Batch, Result};
use leat_state::codec::Rows;

use crate::graph::{Rank, Stream};
use crate::operators::{Columns, Out};

/// Copies of leading rows, each partition's in order.
#[derive(Default)]
pub(super) struct Leaders {
    names: Rows,
    rows: Rows,
    ranks: Vec<u64>,
}

impl Leaders {
    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    pub fn size(&self) -> usize {
        self.names.size() + self.rows.size()
    }

    pub fn push(&mut self, name: &[u8], row: &[u8], rank: u64) {
        self.names.push(name);
        self.rows.push(row);
        self.ranks.push(rank);
    }

    pub fn clear(&mut self) {
        self.names.clear();
        self.rows.clear();
        self.ranks.clear();
    }
}

/// Gathers rows, and emits them as batches.
pub(super) struct Output {
    pub columns: Columns,
    schema: SchemaRef,
    numbered: bool,
    offset: u64,
    rows: Rows,
    ranks: Vec<i64>,
    weights: Vec<i64>,
}

impl Output {
    pub fn new(spec: &Rank, input: &Stream, output: &Stream) -> Self {
        let (columns, schema) = (Columns::plain(input, &spec.output), output.schema.clone());
        let (rows, ranks, weights) = Default::default();
        Self { columns, schema, numbered: spec.numbered, offset: spec.offset, rows, ranks, weights }
    }

    pub fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], rank: u64, weight: i64) {
        if rank > self.offset {
            self.rows.push(row);
            self.ranks.push(rank as i64);
            self.weights.push(weight);
        }
    }

    /// Retracts the rows in `former` of `before` that are not in `after`, and then adds the new ones.
    pub fn push_difference(&mut self, before: &Leaders, former: Range<usize>, after: &Leaders) {
        let shown = |leaders: &Leaders, index: &usize| leaders.ranks[*index] > self.offset;
        let old: Vec<usize> = former.filter(|index| shown(before, index)).collect();
        let new: Vec<usize> = (0..after.len()).filter(|index| shown(after, index)).collect();
        let (mut old, mut new, mut added) = (old.into_iter().peekable(), new.into_iter().peekable(), Vec::new());
        while let Some(&was) = old.peek() {
            let ranks =
                |is: usize| if self.numbered { before.ranks[was].cmp(&after.ranks[is]) } else { Ordering::Equal };
            match new
                .peek()
                .map_or(Ordering::Less, |&is| before.names.get(was).cmp(after.names.get(is)).then(ranks(is)))
            {
                Ordering::Greater => added.extend(new.next()),
                Ordering::Equal => drop((old.next(), new.next())),
                Ordering::Less => {
                    self.push(before.rows.get(was), before.ranks[was], -1);
                    old.next();
                }
            }
        }
        added.into_iter().chain(new).for_each(|is| self.push(after.rows.get(is), after.ranks[is], 1));
    }

    pub fn emit(&mut self, out: Out<'_>) -> Result<()> {
        let len = self.rows.len();
        if len == 0 {
            return Ok(());
        }
        let mut columns = self.columns.decode(self.rows.take())?;
        let ranks = std::mem::take(&mut self.ranks);
        if self.numbered {
            columns.push(Arc::new(Int64Array::from(ranks)));
        }
        out(Batch::new(self.schema.clone(), columns, len)?.weighted(std::mem::take(&mut self.weights)))
    }
}
