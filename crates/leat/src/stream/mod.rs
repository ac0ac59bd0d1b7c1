//! Streams, and their stateless steps.

mod calls;
pub(crate) mod chain;
mod event_time;
mod folding;
mod joins;
mod keyed;
mod side;
#[cfg(feature = "sql")]
pub(crate) mod sql;
mod windows;

use std::sync::Arc;

use leat_core::arrow::array::AsArray;
use leat_core::arrow::datatypes::{DataType, Field, Fields};
use leat_engine::graph::{NodeId, Operator};

pub use calls::CallLimits;
pub use keyed::KeyedStream;
pub use side::SideInput;
pub use windows::{Window, Windowed, WindowedStream};

use crate::columns::{Reader, Writer};
use crate::connect::Output;
use crate::encoding::{self, Encoded};
use crate::{Fallible, Flow, Key, Record, Result, faults};
use chain::{Chain, EventTime, Filled, Fused, Pass, Step};

/// Values that flow through a job, each with an event time if the stream has one.
///
/// Stateless steps run on all threads, and keep the order of each split. After a crash they see the
/// uncommitted values again, so their effects should be only what they return.
#[must_use = "a stream does nothing until it is written or processed"]
pub struct Stream<T> {
    pub(crate) flow: Flow,
    place: Place,
    chain: Chain<T>,
    /// The kinds of the steps in the chain.
    steps: Vec<&'static str>,
}

/// A node, and what is known about its rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub node: NodeId,
    pub time: Option<EventTime>,
    /// Whether only final results are made of them.
    pub is_batch: bool,
}

impl<T: 'static> Stream<T> {
    /// Replaces each value.
    #[track_caller]
    pub fn map<U: 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.then(Step::here("map"), move |value| Ok([map(value)]))
    }

    /// Replaces each value, or fails the job.
    #[track_caller]
    pub fn try_map<U: 'static>(self, map: impl Fn(T) -> Fallible<U> + Send + Sync + 'static) -> Stream<U> {
        self.then(Step::here("try_map"), move |value| Ok([faults::own(map(value))?]))
    }

    /// Keeps the values that pass a test.
    #[track_caller]
    pub fn filter(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.then(Step::here("filter"), move |value| Ok(test(&value).then_some(value)))
    }

    /// Replaces each value with any number of others, such as those of an `Option` or a `Vec`.
    #[track_caller]
    pub fn flat_map<I: IntoIterator<Item: 'static>>(
        self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.then(Step::here("flat_map"), move |value| Ok(map(value)))
    }

    /// Groups the values by a key, for a stateful step.
    #[track_caller]
    pub fn key_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        KeyedStream(self.then(Step::here("key_by"), move |value| Ok([(key(&value), value)])))
    }

    /// A stream of what `decode` makes of a node's batches.
    pub(crate) fn new(
        flow: &Flow,
        place: Place,
        decode: impl Fn(&Pass<'_>, &mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { flow: flow.share(), place, chain: Arc::new(decode), steps: Vec::new() }
    }

    fn then<I: IntoIterator<Item: 'static>>(
        self,
        step: Step,
        apply: impl Fn(T) -> Result<I> + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let Self { flow, place, chain, steps } = self;
        let longer = Stream::new(&flow, place, move |pass, out| {
            chain(pass, &mut |value| {
                pass.step.set(Some(step));
                apply(value)?.into_iter().try_for_each(|value| out(value).inspect(|()| pass.step.set(Some(step))))
            })
        });
        Stream { steps: [steps, vec![step.0]].concat(), ..longer }
    }

    /// Ends the chain in a node. `fill` makes the columns `fields`, and event time follows them at
    /// each of the offsets in `times`, of which the first is 0.
    fn fuse(
        self,
        mut fields: Vec<Field>,
        times: &[(&str, i64)],
        fill: impl Fn(&Chain<T>, &Pass<'_>) -> Result<Filled> + Send + Sync + 'static,
    ) -> Place {
        let Self { flow, place, chain, steps } = self;
        let input_time = place.time.filter(|_| !times.is_empty());
        let time = input_time.map(|time| EventTime { column: fields.len(), shift: 0, ..time });
        fields.extend(times.iter().filter(|_| time.is_some()).map(|(name, _)| chain::time_field(name)));
        let (output, offsets) = (chain::output(fields, time), times.iter().map(|&(_, offset)| offset).collect());
        let fill = move |pass: &Pass<'_>| fill(&chain, pass);
        let fused = Fused { fill, time: input_time, offsets, schema: output.schema.clone() };
        let detail = if steps.is_empty() { "convert".to_owned() } else { steps.join(", ") };
        let node = flow.draft().add("steps", detail, Operator::Transform(Arc::new(fused)), vec![place.node], output);
        Place { node, time, ..place }
    }

    /// Ends the chain in `N` columns of bytes, to each of which `push` adds one for a value.
    fn encode<const N: usize>(
        self,
        names: [&str; N],
        times: &[(&str, i64)],
        push: impl Fn(T, &mut [Encoded; N]) -> Result<()> + Send + Sync + 'static,
    ) -> Place {
        self.fuse(chain::binary(&names), times, move |chain, pass| {
            let (mut columns, mut rows) = (std::array::from_fn(|_| Encoded::default()), Vec::new());
            chain(pass, &mut |value| {
                rows.push(pass.row.get() as u32);
                push(value, &mut columns)
            })?;
            Ok((columns.iter_mut().map(Encoded::finish).collect(), rows))
        })
    }
}

/// Event time, as it is.
const TIME: &[(&str, i64)] = &[("time", 0)];

impl<T: Record> Stream<T> {
    /// The values of both streams, in no fixed order. It has event time if both have.
    pub fn merge(self, other: Self) -> Self {
        let flow = self.flow.share();
        flow.check_own(other.flow.id());
        let keeps_time = self.place.time.is_some() && other.place.time.is_some();
        let places = [self, other].map(|stream| stream.into_records(keeps_time));
        let lead = places.iter().filter_map(|place| place.time?.lead).min();
        let (output, time) = chain::timed(&["value"], keeps_time.then_some(lead));
        let inputs = places.iter().map(|place| place.node).collect();
        let node = flow.draft().add("merge", "merge".to_owned(), Operator::Union, inputs, output);
        Self::of_records(&flow, Place { node, time, is_batch: places.iter().all(|place| place.is_batch) })
    }

    /// The values that pass a test, and those that do not.
    #[track_caller]
    pub fn split(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Self, Self) {
        let step = Step::here("split");
        let (passed, failed) = self.then(step, move |value| Ok([(test(&value), value)])).fork();
        let side = |stream: Stream<(bool, T)>, wanted| {
            stream.then(step, move |(verdict, value)| Ok((verdict == wanted).then_some(value)))
        };
        (side(passed, true), side(failed, false))
    }

    /// Two streams of the same values. The steps so far run once.
    pub fn fork(self) -> (Self, Self) {
        let flow = self.flow.share();
        let shared = if self.steps.is_empty() { self } else { Self::of_records(&flow, self.into_records(true)) };
        (Self { flow, place: shared.place, chain: shared.chain.clone(), steps: Vec::new() }, shared)
    }

    /// Writes the values to a [`Table`](crate::Table) or a [`Sink`](crate::connect::Sink). They become
    /// visible once they are committed.
    pub fn write(self, name: &str, output: impl Output<T>) {
        output.open(self, name);
    }

    /// The stream of a node whose first column holds encoded records.
    pub(crate) fn of_records(flow: &Flow, place: Place) -> Self {
        flow.draft().encodes::<T>();
        Self::new(flow, place, |pass, out| {
            let records = pass.batch.rows.column(0).as_binary_view();
            pass.each_row(|row| encoding::read(records.value(row)), out)
        })
    }

    /// The stream of a node that has a column for each field.
    pub(crate) fn of_rows(flow: &Flow, place: Place) -> Self {
        Self::new(flow, place, |pass, out| {
            // Event time that was computed follows the fields.
            let schema = pass.batch.rows.schema_ref();
            let own = (0..schema.fields().len()).filter(|&index| schema.field(index).name() != event_time::COLUMN);
            let reader = Reader::of_rows(&pass.batch.rows.project(&own.collect::<Vec<_>>())?)?;
            pass.each_row(|row| reader.get(row), out)
        })
    }

    pub(crate) fn into_records(self, keeps_time: bool) -> Place {
        self.flow.draft().encodes::<T>();
        self.encode(["value"], if keeps_time { TIME } else { &[] }, |value, [values]| values.push(&value))
    }

    /// Ends the chain in a column for each field.
    pub(crate) fn into_rows(self, fields: Fields, times: &[(&str, i64)]) -> Place {
        let row = DataType::Struct(fields.clone());
        self.fuse(fields.iter().map(|field| Field::clone(field)).collect(), times, move |chain, pass| {
            let (mut writer, mut rows) = (Writer::new(&row), Vec::new());
            chain(pass, &mut |value| {
                rows.push(pass.row.get() as u32);
                writer.push(&value)
            })?;
            Ok((writer.finish()?.as_struct().columns().to_vec(), rows))
        })
    }
}
