//! Streams that are grouped by a key: tasks and running aggregates.

use std::marker::PhantomData;
use std::sync::Arc;

use leat_engine::graph::{Operator, Process, Processor};

use super::chain::{self, Step};
use super::folding::{Folding, Merge, Slices};
use super::{Place, Stream, TIME};
use crate::task::Runner;
use crate::{Context, End, Fallible, Flow, Key, Record, Task, Uses, ValueState};

/// A stream whose values have keys. All values of a key meet in one task, in the order of their split.
#[must_use = "a stream does nothing until it is written or processed"]
pub struct KeyedStream<K, T>(pub(super) Stream<(K, T)>);

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Replaces each value, and keeps its key. Only what is left of a value has to reach its task.
    #[track_caller]
    pub fn map_values<U: 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> KeyedStream<K, U> {
        KeyedStream(self.0.then(Step::here("map_values"), move |(key, value)| Ok([(key, map(value))])))
    }

    /// Counts each key's values, as [`aggregate`](Self::aggregate) would.
    #[track_caller]
    pub fn count(self, name: &str) -> Stream<(K, u64)> {
        self.fold(name, Folding::count())
    }

    /// Adds each key's values to an accumulator, and emits the key with it.
    ///
    /// Values are added to fresh accumulators before the shuffle, which `merge` then joins, the later
    /// into the earlier. So several values may cause one update; a bounded stream causes only the last.
    /// The accumulators can be read as [`ValueState::AGGREGATE`].
    #[track_caller]
    pub fn aggregate<A: Record + Default>(
        self,
        name: &str,
        add: impl Fn(&mut A, T) + Send + Sync + 'static,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Stream<(K, A)> {
        self.fold(name, Folding::aggregate(add, merge))
    }

    fn fold<A: Record>(self, name: &str, folding: Folding<T, A>) -> Stream<(K, A)> {
        let flow = self.0.flow.share();
        let task = Running { merge: folding.merge.clone(), is_batch: self.0.place.is_batch, key: PhantomData };
        run_task(&flow, name, "aggregate", folding.combine(self.0, Slices::Whole), task)
    }
}

impl<K: Key, T: Record> KeyedStream<K, T> {
    /// An [`aggregate`](Self::aggregate) whose accumulator starts as the first value. `merge` must be associative.
    #[track_caller]
    pub fn reduce(self, name: &str, merge: impl Fn(&mut T, T) + Send + Sync + 'static) -> Stream<(K, T)> {
        self.fold(name, Folding::reduce(merge))
    }

    /// Hands each value to a [`Task`], and gives what that emits.
    pub fn process<P: Task<Key = K, Input = T>>(self, name: &str, task: P) -> Stream<P::Output> {
        let flow = self.0.flow.share();
        run_task(&flow, name, "process", self.into_pairs(TIME), task)
    }

    /// Ends the chain in a key, a value, and these times.
    pub(super) fn into_pairs(self, times: &[(&str, i64)]) -> Place {
        self.0.flow.draft().encodes::<T>();
        self.0.encode(["key", "value"], times, |(key, value), [keys, values]| {
            keys.push_key(&key)?;
            values.push(&value)
        })
    }
}

fn run_task<P: Task>(flow: &Flow, name: &str, kind: &str, input: Place, task: P) -> Stream<P::Output> {
    let uses = Uses::of(&task, flow, name);
    flow.draft().stores_keys::<P::Key>(name, "the key");
    let sides = uses.sides.clone();
    add_process(flow, name, format!("{kind} {name}"), input, &sides, false, |output| {
        Runner::new(name, task, uses, output)
    })
}

/// Adds a node whose code reads the pairs of `input`, and emits records.
pub(super) fn add_process<U: Record, P: Processor + 'static>(
    flow: &Flow,
    name: &str,
    detail: String,
    input: Place,
    sides: &[usize],
    waits: bool,
    processor: impl FnOnce(leat_core::arrow::datatypes::SchemaRef) -> P,
) -> Stream<U> {
    let (output, time) = chain::timed(&["value"], input.time.map(|time| time.lead.map(|_| 0)));
    let processor = Arc::new(processor(output.schema.clone()));
    let operator = Operator::Process(Process { processor, time: input.time.map(|time| time.column), waits });
    let node = flow.draft().add(name, detail, operator, [&[input.node], sides].concat(), output);
    Stream::of_records(flow, Place { node, time, ..input })
}

/// Merges the accumulators that were made before the shuffle.
struct Running<K, A> {
    merge: Merge<A>,
    is_batch: bool,
    key: PhantomData<fn() -> K>,
}

impl<K: Key, A: Record> Task for Running<K, A> {
    type Key = K;
    type Input = A;
    type Output = (K, A);

    fn declare(&self, uses: &mut Uses<K>) {
        uses.state(ValueState::<K, A>::AGGREGATE);
    }

    fn process(&self, later: A, cx: &mut Context<'_, Self>) -> Fallible {
        let total = match ValueState::AGGREGATE.get(cx)? {
            Some(mut total) => {
                (self.merge)(&mut total, later);
                total
            }
            None => later,
        };
        ValueState::AGGREGATE.set(cx, &total)?;
        if !self.is_batch {
            cx.emit((cx.key()?, total))?;
        }
        Ok(())
    }

    fn on_end_of_stream(&self, end: &mut End<'_, Self>) -> Fallible {
        if !self.is_batch {
            return Ok(());
        }
        end.for_each_key(ValueState::<K, A>::AGGREGATE, |cx| match ValueState::AGGREGATE.get(cx)? {
            Some(total) => Ok(cx.emit((cx.key()?, total))?),
            None => Ok(()),
        })
    }
}
