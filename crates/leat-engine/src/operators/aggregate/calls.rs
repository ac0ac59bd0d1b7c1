//! An operator's calls, laid out in one cell.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use leat_core::{Batch, Context, Result};
use leat_state::codec::{Codec, Order, Rows};

use super::accumulators::{Accumulator, Argument, LeastBytes, Opaque, accumulator};
use super::cell::Layout;
use super::set::{MAX_MEMBERS, Set};
use crate::graph::{Call, Function, Merge, Stream};

pub(super) struct Calls {
    /// In the order of the output.
    pub members: Vec<Member>,
    /// The members that take rows as they come.
    pub direct: Vec<usize>,
    /// The sets that the other members take their rows through.
    pub sets: Vec<Set>,
    /// The cell of no rows.
    pub blank: Vec<u8>,
}

pub(super) struct Member {
    pub call: Call,
    pub accumulator: Box<dyn Accumulator>,
    /// The name of its output column.
    name: String,
}

/// What one member takes from a batch.
pub(super) struct Feed {
    pub argument: Argument,
    /// The rows that count; all of them if absent.
    pub live: Option<BooleanBuffer>,
}

impl Calls {
    /// The calls' results are the last columns of `output`. If `retracts`, weights can be negative.
    pub fn new(calls: &[Call], input: &Stream, output: &Stream, retracts: bool) -> Result<Self> {
        let (calls, blank) = Layout::settle(|layout| Self::allocate(calls, input, output, retracts, layout));
        Ok(Self { blank, ..calls? })
    }

    /// One call, which merges the accumulators in the second column.
    pub fn merging(name: &str, merge: &Merge) -> Self {
        let (value, blank) = Layout::settle(Layout::blob);
        let call = Call { function: Function::Last, argument: Some(1), filter: None, distinct: false };
        let member =
            Member { call, accumulator: Box::new(Opaque { merge: merge.clone(), value }), name: name.to_owned() };
        Self { members: vec![member], direct: vec![0], sets: Vec::new(), blank }
    }

    fn allocate(calls: &[Call], input: &Stream, output: &Stream, retracts: bool, layout: &mut Layout) -> Result<Self> {
        let mut all = Self { members: Vec::new(), direct: Vec::new(), sets: Vec::new(), blank: Vec::new() };
        let fields = &output.schema.fields()[output.schema.fields().len() - calls.len()..];
        for (index, (call, field)) in calls.iter().zip(fields).enumerate() {
            let data_type = call.argument.map_or(&DataType::Null, |column| input.schema.field(column).data_type());
            let is_extreme = matches!(call.function, Function::Min | Function::Max);
            let accumulator = match call.argument {
                Some(argument) if is_extreme && retracts => {
                    let least = LeastBytes::new(data_type, call.function == Function::Max, layout)?;
                    let codec = least.codec().clone();
                    all.sets.push(Set { argument, codec, members: vec![index], retracts, least: Some(least.least) });
                    Box::new(least)
                }
                argument => {
                    match argument.filter(|_| call.distinct && !is_extreme) {
                        Some(argument) => all.distinct_set(argument, data_type, retracts).members.push(index),
                        None => all.direct.push(index),
                    }
                    accumulator(call.function, data_type, field.data_type(), retracts, layout)?
                }
            };
            all.members.push(Member { call: call.clone(), accumulator, name: field.name().clone() });
        }
        Ok(all)
    }

    /// Distinct calls on one column share a set, whatever their filters.
    fn distinct_set(&mut self, argument: usize, data_type: &DataType, retracts: bool) -> &mut Set {
        let fits = |set: &Set| set.argument == argument && set.least.is_none() && set.members.len() < MAX_MEMBERS;
        let place = self.sets.iter().position(fits).unwrap_or_else(|| {
            let codec = Codec::uniform([data_type.clone()], Order::ASCENDING);
            self.sets.push(Set { argument, codec, members: Vec::new(), retracts, least: None });
            self.sets.len() - 1
        });
        &mut self.sets[place]
    }

    /// One column for each call, with a row for each cell.
    pub fn results(&self, cells: &Rows) -> Result<Vec<ArrayRef>> {
        let results =
            |member: &Member| member.accumulator.results(cells).context(|| format!("cannot compute {}", member.name));
        self.members.iter().map(results).collect()
    }
}

impl Member {
    pub fn feed(&self, batch: &Batch) -> Result<Feed> {
        let column = self.call.argument.map(|column| batch.rows.column(column));
        let skips_nulls = !matches!(self.call.function, Function::Collect | Function::Lag(_));
        let mut live = column.filter(|_| skips_nulls).and_then(|column| column.logical_nulls());
        if let Some(filter) = self.call.filter.map(|column| batch.rows.column(column).as_boolean()) {
            let passes = NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls());
            live = NullBuffer::union(live.as_ref(), passes.as_ref());
        }
        let argument = column.map(|column| self.accumulator.argument(column)).transpose()?.unwrap_or_default();
        Ok(Feed { argument, live: live.filter(|live| live.null_count() > 0).map(NullBuffer::into_inner) })
    }
}
