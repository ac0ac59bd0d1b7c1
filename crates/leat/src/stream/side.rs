//! Side inputs: tables that a stream fills, and that steps look keys up in.

use std::marker::PhantomData;
use std::sync::Arc;

use leat_core::Batch;
use leat_core::arrow::array::AsArray;
use leat_engine::graph::{self, NodeId, Operator, SideTable, Transform};

use super::Stream;
use super::chain::{self, Step};
use crate::{Context, Key, Record, Reject, Result, Task, encoding};

/// A table of a value for each key, which all of a job's threads read.
///
/// No record of the main stream is processed before the side input has caught up with its source,
/// and a side input never keeps a job running. It is committed and restored with the job's other state.
pub struct SideInput<K, V> {
    pub(crate) name: String,
    pub(crate) flow: usize,
    pub(crate) node: NodeId,
    entry: PhantomData<fn() -> (K, V)>,
}

impl<T: 'static> Stream<T> {
    /// Fills a side input. `changes` turns each value into any number of keys, each with its new
    /// value, or with `None` to delete it.
    #[track_caller]
    pub fn side_input<K: Key, V: Record, I: IntoIterator<Item = (K, Option<V>)>>(
        self,
        name: &str,
        changes: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> SideInput<K, V> {
        let flow = self.flow.share();
        let changes = self.then(Step::here("side_input"), move |value| Ok(changes(value)));
        let input = changes.encode(["key", "value"], &[], |(key, value), [keys, values]| {
            keys.push_key(&key)?;
            match value {
                Some(value) => values.push(&value),
                None => values.push_nothing(),
            }
        });
        let (mut draft, rows) =
            (flow.draft(), graph::Stream { append_only: false, ..chain::timed(&["key", "value"], None).0 });
        draft.stores_keys::<K>(name, "the key");
        draft.stores_records::<V>(name, "the value");
        let deletions = Operator::Transform(Arc::new(Deletions));
        let changes = draft.add("steps", "find deletions".to_owned(), deletions, vec![input.node], rows.clone());
        let table = Operator::SideTable(SideTable { keys: vec![0], replaces_by: Some(vec![]) });
        let node = draft.add(name, format!("side input {name}"), table, vec![changes], rows);
        SideInput { name: name.to_owned(), flow: flow.id(), node, entry: PhantomData }
    }
}

/// Makes a retraction of each row whose value is empty, which no encoded record is.
struct Deletions;

impl Transform for Deletions {
    fn apply(&self, batch: &Batch, _: i64, _: Option<&mut Vec<Reject>>) -> Result<Batch> {
        let lengths = batch.rows.column(1).as_binary_view().lengths();
        Ok(batch.clone().weighted(lengths.map(|length| if length == 0 { -1 } else { 1 }).collect()))
    }
}

impl<K: Key, V: Record> SideInput<K, V> {
    /// A key's present value. The task must have [declared](crate::Uses::side_input) this side input.
    pub fn get<T: Task>(&self, cx: &Context<'_, T>, key: &K) -> Result<Option<V>> {
        cx.look_up(self, &encoding::key_bytes(key)?)?.map(|value| encoding::read(&value)).transpose()
    }
}

impl<K, V> Clone for SideInput<K, V> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), ..*self }
    }
}
