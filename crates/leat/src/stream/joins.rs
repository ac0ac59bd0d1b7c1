//! Joins of a stream with another, with a table's versions, and with a side input.

use std::time::Duration;

use leat_engine::graph::{Join, JoinKind, JoinSide, LookUp, Operator};

use super::chain::{self, Step};
use super::windows::span;
use super::{KeyedStream, Place, SideInput, Stream, TIME};
use crate::shape::Stored;
use crate::{Flow, Key, Record, encoding};

impl<K: Key, T: Record> KeyedStream<K, T> {
    /// Pairs each value with each of the other stream that has its key, and an event time at most
    /// `within` from its own. A pair has the time of this stream's value.
    #[track_caller]
    pub fn join<U: Record>(self, name: &str, other: KeyedStream<K, U>, within: Duration) -> Stream<(T, U)> {
        let pairs = self.join_stream(name, other, within, JoinKind::Inner);
        pairs.then(Step::here("join"), |(left, right)| Ok(right.map(|right| (left, right))))
    }

    /// Like [`join`](Self::join), and also emits a value that has no partner, once it can get none.
    pub fn left_join<U: Record>(
        self,
        name: &str,
        other: KeyedStream<K, U>,
        within: Duration,
    ) -> Stream<(T, Option<U>)> {
        self.join_stream(name, other, within, JoinKind::Left)
    }

    /// Pairs each value with the one that `table` had for its key at its event time. Each value of
    /// `table` replaces the last, and a value waits until the table's watermark has passed it.
    pub fn join_table<U: Record>(self, name: &str, table: KeyedStream<K, U>) -> Stream<(T, Option<U>)> {
        let flow = self.0.flow.share();
        let inputs = self.with_partner(name, table, TIME);
        let side = JoinSide { keys: vec![0], time: Some(2), ..JoinSide::default() };
        let operator = Operator::LookUp(LookUp::AsOf(join(JoinKind::Left, [side.clone(), side], vec![1, 4, 2])));
        joined(&flow, name, format!("look up {name}, as of event time"), operator, inputs, Some(lead(inputs, 0)))
    }

    /// Pairs each value with the one that a side input has for its key at that moment. It needs no shuffle.
    pub fn join_side_input<U: Record>(self, side: &SideInput<K, U>) -> Stream<(T, Option<U>)> {
        let flow = self.0.flow.share();
        flow.check_own(side.flow);
        let input = self.into_pairs(TIME);
        let keys = JoinSide { keys: vec![0], ..JoinSide::default() };
        let columns = if input.time.is_some() { vec![1, 4, 2] } else { vec![1, 3] };
        let operator = Operator::LookUp(LookUp::Latest(join(JoinKind::Left, [keys.clone(), keys], columns)));
        let (name, inputs) = (format!("look up {}", input.node), [input, Place { node: side.node, ..input }]);
        joined(&flow, &name, format!("look up in {}", side.name), operator, inputs, input.time.map(|time| time.lead))
    }

    fn join_stream<U: Record>(
        self,
        name: &str,
        other: KeyedStream<K, U>,
        within: Duration,
        kind: JoinKind,
    ) -> Stream<(T, Option<U>)> {
        let flow = self.0.flow.share();
        let within = span(&mut flow.draft(), name, within, 0);
        let setting = format!("{kind:?} within {within} ms");
        let inputs = self.with_partner(name, other, &[("time", 0), ("earliest", -within), ("latest", within)]);
        flow.draft().stores(name, "the join", &Stored::Setting(setting.clone()));
        let side = JoinSide { keys: vec![0], time: Some(2), earliest: Some(3), latest: Some(4) };
        let operator = Operator::Join(join(kind, [side.clone(), side], vec![1, 6, 2]));
        joined(&flow, name, format!("join {name}: {setting}"), operator, inputs, Some(lead(inputs, -within)))
    }

    /// Both inputs of a step that stores them, and needs their event times.
    fn with_partner<U: Record>(self, name: &str, other: KeyedStream<K, U>, times: &[(&str, i64)]) -> [Place; 2] {
        let flow = self.0.flow.share();
        flow.check_own(other.0.flow.id());
        let (inputs, mut draft) = ([self.into_pairs(times), other.into_pairs(times)], flow.draft());
        if inputs.iter().any(|input| input.time.is_none()) {
            draft.refuse(format!("both inputs of {name} need event time; call event_time after read"));
        }
        draft.stores_keys::<K>(name, "the key");
        draft.stores_records::<T>(name, "the first input");
        draft.stores_records::<U>(name, "the second input");
        inputs
    }
}

fn join(kind: JoinKind, sides: [JoinSide; 2], output: Vec<usize>) -> Join {
    Join { kind, sides, nulls_match: vec![false], condition: None, output }
}

/// This lead, if the output has a watermark.
fn lead(inputs: [Place; 2], lead: i64) -> Option<i64> {
    inputs.iter().find_map(|input| input.time?.lead).map(|_| lead)
}

/// Adds a node that emits two records, and event time if `lead` is given.
fn joined<T: Record, U: Record>(
    flow: &Flow,
    name: &str,
    detail: String,
    operator: Operator,
    inputs: [Place; 2],
    lead: Option<Option<i64>>,
) -> Stream<(T, Option<U>)> {
    // A side input never keeps a job running.
    let is_batch = inputs[0].is_batch && (inputs[1].is_batch || matches!(operator, Operator::LookUp(_)));
    let (output, time) = chain::timed(&["left", "right"], lead);
    let node = flow.draft().add(name, detail, operator, inputs.map(|input| input.node).into(), output);
    Stream::new(flow, Place { node, time, is_batch }, |pass, out| {
        pass.each_row(|row| Ok((encoding::read(pass.bytes(0, row))?, pass.optional(1, row)?)), out)
    })
}
