//! Slides a frame over rows that are in order: each row is added once, and retracted once.

use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use leat_core::{Batch, Result};
use leat_state::codec::{Rows, word};
use leat_state::tables::{EntryTable, Slot, Tables, ValueTable};

use super::super::calls::Calls;
use super::super::groups::Groups;
use crate::graph::{Call, Frame, Over, Stream};
use crate::operators::{Columns, Out};

/// Where a row stands, for a frame that is a range. Rows without an order value stand far apart from the rest.
type Standing = i128;

pub(super) struct Running {
    frame: Frame,
    order: Option<usize>,
    /// The input columns that the calls read. The calls are renumbered to match.
    arguments: Columns,
    argument_schema: SchemaRef,
    groups: Groups,
    /// For each key, the rows in its frame, oldest first: each a standing and then the arguments.
    history: EntryTable,
    output: SchemaRef,
}

/// The additions and retractions that a batch leads to.
#[derive(Default)]
struct Steps {
    arguments: Rows,
    slots: Vec<Slot>,
    weights: Vec<i64>,
}

impl Steps {
    fn push(&mut self, arguments: &[u8], slot: Slot, weight: i64) {
        self.arguments.push(arguments);
        self.slots.push(slot);
        self.weights.push(weight);
    }
}

impl Running {
    pub fn new(spec: &Over, input: &Stream, output: &Stream) -> Result<Self> {
        let mut read: Vec<usize> = spec.calls.iter().flat_map(|call| [call.argument, call.filter]).flatten().collect();
        read.sort_unstable();
        read.dedup();
        let renumber = |column: Option<usize>| column.and_then(|column| read.binary_search(&column).ok());
        let renumbered =
            |call: &Call| Call { argument: renumber(call.argument), filter: renumber(call.filter), ..call.clone() };
        let calls: Vec<Call> = spec.calls.iter().map(renumbered).collect();
        let narrowed = Stream { schema: input.schema.project(&read)?.into(), ..input.clone() };
        let slides = matches!(spec.frame, Frame::Rows(Some(_)) | Frame::Range(Some(_)));
        Ok(Self {
            frame: spec.frame,
            order: spec.order.first().map(|key| key.column),
            arguments: Columns::plain(input, &read),
            groups: Groups::new(Calls::new(&calls, &narrowed, output, slides)?),
            argument_schema: narrowed.schema,
            history: EntryTable::default(),
            output: output.schema.clone(),
        })
    }

    /// Whether rows that tie are in each other's frames.
    pub fn joins_ties(&self) -> bool {
        matches!(self.frame, Frame::Range(_))
    }

    /// Emits the rows with their results. Each key's rows are in order, and follow all that it had.
    pub fn emit(&mut self, batch: &Batch, keys: &Rows, order: &Rows, out: Out<'_>) -> Result<()> {
        let (steps, last_steps) = self.steps(batch, keys)?;
        let len = steps.slots.len();
        let arguments = Batch::new(self.argument_schema.clone(), self.arguments.decode(steps.arguments)?, len)?;
        let input = self.groups.input(&arguments.weighted(steps.weights))?;
        let (mut cells, mut done, mut emitted) = (Rows::default(), 0, 0);
        for (row, &step) in last_steps.iter().enumerate() {
            let next = row + 1;
            if self.joins_ties()
                && next < batch.len()
                && (keys.get(row), order.get(row)) == (keys.get(next), order.get(next))
            {
                continue;
            }
            self.groups.update_rows(&input, &steps.slots, done..step + 1)?;
            done = step + 1;
            while emitted + cells.len() < next {
                cells.push(self.groups.cells.value(steps.slots[step]));
                if cells.is_full() || emitted + cells.len() == batch.len() {
                    let mut columns = batch.rows.slice(emitted, cells.len()).columns().to_vec();
                    columns.extend(self.groups.calls.results(&cells)?);
                    out(Batch::new(self.output.clone(), columns, cells.len())?)?;
                    emitted += cells.len();
                    cells.clear();
                }
            }
        }
        Ok(())
    }

    /// Makes a key's next row start an empty frame.
    pub fn forget(&mut self, key: &[u8]) -> Result<()> {
        self.groups.remove_key(key)?;
        self.history.clear_key(key)
    }

    /// The steps, and for each row the last step that it needs.
    fn steps(&mut self, batch: &Batch, keys: &Rows) -> Result<(Steps, Vec<usize>)> {
        let (arguments, first) = (self.arguments.encode(batch)?, self.history.sequence(batch.len())?);
        let values = self.order_values(batch)?;
        let (mut steps, mut last_steps) = (Steps::default(), Vec::with_capacity(batch.len()));
        for (row, key) in keys.iter().enumerate() {
            let (slot, _) = self.groups.open(key)?;
            if let Frame::Rows(Some(_)) | Frame::Range(Some(_)) = self.frame {
                let value = values.as_ref().filter(|values| values.is_valid(row)).map(|values| values.value(row));
                let (root, standing) = (self.history.root(key)?, value.map_or(Standing::MAX / 2, Standing::from));
                self.retract_outside(root, standing, slot, &mut steps)?;
                self.history.add(
                    root,
                    &(first + row as u64).to_be_bytes(),
                    &[&standing.to_le_bytes(), arguments.get(row)],
                )?;
            }
            last_steps.push(steps.slots.len());
            steps.push(arguments.get(row), slot, 1);
        }
        Ok((steps, last_steps))
    }

    fn order_values(&self, batch: &Batch) -> Result<Option<Int64Array>> {
        let (Frame::Range(Some(_)), Some(column)) = (self.frame, self.order) else { return Ok(None) };
        Ok(Some(cast(batch.rows.column(column), &DataType::Int64)?.as_primitive::<Int64Type>().clone()))
    }

    /// Retracts the rows that are outside the frame of a new row at `standing`.
    fn retract_outside(&mut self, root: Slot, standing: Standing, slot: Slot, steps: &mut Steps) -> Result<()> {
        loop {
            let mut cursor = self.history.first(root)?;
            let Some(at) = self.history.peek(&mut cursor)? else { return Ok(()) };
            let oldest = self.history.entry(at).1;
            let is_outside = match self.frame {
                Frame::Rows(preceding) => Some(self.history.count(root)) > preceding,
                Frame::Range(reach) => {
                    Some((standing - Standing::from_le_bytes(word(oldest, 0))).abs()) > reach.map(Standing::from)
                }
            };
            if !is_outside {
                return Ok(());
            }
            steps.push(&oldest[size_of::<Standing>()..], slot, -1);
            self.history.delete(cursor);
        }
    }
}

impl Tables for Running {
    fn tables<'a>(&'a mut self, all: &mut Vec<&'a mut ValueTable>) {
        self.groups.tables(all);
        self.history.tables(all);
    }
}
