//! Aggregation before the shuffle, a batch at a time, on the values as they are.

use std::sync::Arc;

use hashbrown::hash_map::{Entry, HashMap};
use leat_engine::graph::Grid;

use super::chain::{self, Step};
use super::{Place, Stream, TIME};
use crate::encoding::Encoded;
use crate::{Key, Record};

pub(super) type Merge<A> = Arc<dyn Fn(&mut A, A) + Send + Sync>;
type Add<T, A> = Arc<dyn Fn(&mut A, T) + Send + Sync>;

/// How values become an accumulator.
pub(super) struct Folding<T, A> {
    step: Step,
    first: Box<dyn Fn(T) -> A + Send + Sync>,
    add: Add<T, A>,
    pub merge: Merge<A>,
}

/// Which of a key's values may share an accumulator.
#[derive(Clone, Copy)]
pub(super) enum Slices {
    Whole,
    /// Those that are in the same windows.
    Of(Grid),
    /// Those of the same time.
    Instants,
}

impl<T: 'static> Folding<T, u64> {
    #[track_caller]
    pub fn count() -> Self {
        Self::aggregate(|count, _| *count += 1, |count, later| *count += later)
    }
}

impl<T: Record> Folding<T, T> {
    #[track_caller]
    pub fn reduce(merge: impl Fn(&mut T, T) + Send + Sync + 'static) -> Self {
        let merge = Arc::new(merge);
        Self { step: Step::here("reduce"), first: Box::new(|value| value), add: merge.clone(), merge }
    }
}

impl<T: 'static, A: Record> Folding<T, A> {
    #[track_caller]
    pub fn aggregate(
        add: impl Fn(&mut A, T) + Send + Sync + 'static,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Self
    where
        A: Default,
    {
        let add = Arc::new(add);
        let start = add.clone();
        let first = move |value| {
            let mut accumulator = A::default();
            start(&mut accumulator, value);
            accumulator
        };
        Self { step: Step::here("aggregate"), first: Box::new(first), add, merge: Arc::new(merge) }
    }

    /// Ends the chain in a key, an accumulator, and the time of its last value.
    pub fn combine<K: Key>(self, pairs: Stream<(K, T)>, slices: Slices) -> Place {
        pairs.flow.draft().encodes::<A>();
        pairs.fuse(chain::binary(&["key", "accumulator"]), TIME, move |chain, pass| {
            let (mut keys, mut rows, mut accumulators) = (Encoded::default(), Vec::new(), Vec::new());
            let mut open: HashMap<(K, i64), usize> = HashMap::new();
            chain(pass, &mut |(key, value)| {
                pass.step.set(Some(self.step));
                let row = pass.row.get() as u32;
                let (slice, may_be_late) = match (slices, pass.time()) {
                    (Slices::Whole, _) => (0, false),
                    (Slices::Of(windows), Some((time, is_behind))) => (windows.slice_of(time), is_behind),
                    (Slices::Instants, Some(time)) => time,
                    (_, None) => (0, true),
                };
                match open.entry((key, slice)) {
                    Entry::Occupied(group) if !may_be_late => {
                        rows[*group.get()] = row;
                        (self.add)(&mut accumulators[*group.get()], value);
                        return Ok(());
                    }
                    // A value that may be late goes alone, so that it can be rejected alone.
                    Entry::Occupied(group) => keys.push_key(&group.remove_entry().0.0)?,
                    Entry::Vacant(group) => {
                        keys.push_key(&group.key().0)?;
                        if !may_be_late {
                            group.insert(rows.len());
                        }
                    }
                }
                rows.push(row);
                accumulators.push((self.first)(value));
                Ok(())
            })?;
            let mut values = Encoded::default();
            accumulators.iter().try_for_each(|accumulator| values.push(accumulator))?;
            Ok((vec![keys.finish(), values.finish()], rows))
        })
    }
}
