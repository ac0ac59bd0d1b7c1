//! Aggregates over windows of event time.

use std::sync::Arc;
use std::time::Duration;

use leat_core::time::whole_millis;
use leat_core::{Context, time};
use leat_engine::graph::{Fold, Grid, Grouping, Operator};
use serde::{Deserialize, Serialize};

use super::chain::{self, EventTime};
use super::folding::{Folding, Slices};
use super::{KeyedStream, Place, Stream};
use crate::flow::Draft;
use crate::shape::Stored;
use crate::{Key, Record, Timestamp, encoding, faults};

/// A thousand years.
const MAX_SPAN: i64 = 1000 * 366 * 86_400_000;

/// How a key's values are cut into windows. Lengths are whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// Windows of this length, one after another from 1970 on.
    Tumbling(Duration),
    /// Windows that overlap.
    Hopping {
        /// The length of each.
        size: Duration,
        /// The distance between their starts.
        slide: Duration,
    },
    /// Runs of values that are at most this far apart. A session ends this long after its last value.
    Session(Duration),
}

/// A key's result for one window. Its event time is the window's last millisecond, or a session's end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Windowed<K, A> {
    /// The key.
    pub key: K,
    /// The window's first millisecond.
    pub start: Timestamp,
    /// The millisecond after its last.
    pub end: Timestamp,
    /// The aggregate of its values.
    pub value: A,
}

/// A keyed stream that is cut into windows. Each is emitted once, when the watermark passes it.
#[must_use = "windows do nothing until they are aggregated"]
pub struct WindowedStream<K, T> {
    pairs: Stream<(K, T)>,
    window: Window,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Cuts each key's values into windows of event time.
    pub fn window(self, window: Window) -> WindowedStream<K, T> {
        WindowedStream { pairs: self.0, window }
    }
}

/// A length of time in milliseconds, which must be at least `least`.
pub(super) fn span(draft: &mut Draft, step: &str, length: Duration, least: i64) -> i64 {
    let span = whole_millis(length).clamp(least, MAX_SPAN);
    if length != Duration::from_millis(span.unsigned_abs()) {
        draft.refuse(format!("{step} needs whole milliseconds, from {least} ms to a thousand years, not {length:?}"));
    }
    span
}

impl<K: Key, T: 'static> WindowedStream<K, T> {
    /// Counts each window's values.
    #[track_caller]
    pub fn count(self, name: &str) -> Stream<Windowed<K, u64>> {
        self.fold(name, Folding::count())
    }

    /// Adds each window's values to an accumulator. `merge` joins a later accumulator into an earlier
    /// one, since windows are made of slices, and sessions grow together.
    #[track_caller]
    pub fn aggregate<A: Record + Default>(
        self,
        name: &str,
        add: impl Fn(&mut A, T) + Send + Sync + 'static,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Stream<Windowed<K, A>> {
        self.fold(name, Folding::aggregate(add, merge))
    }

    /// An [`aggregate`](Self::aggregate) whose accumulator starts as the first value. `merge` must be associative.
    #[track_caller]
    pub fn reduce(self, name: &str, merge: impl Fn(&mut T, T) + Send + Sync + 'static) -> Stream<Windowed<K, T>>
    where
        T: Record,
    {
        self.fold(name, Folding::reduce(merge))
    }

    fn fold<A: Record>(self, name: &str, folding: Folding<T, A>) -> Stream<Windowed<K, A>> {
        let flow = self.pairs.flow.share();
        let (grouping, slices) = self.grouping(&mut flow.draft(), name);
        let (typed, step) = (folding.merge.clone(), name.to_owned());
        let merge = move |earlier: &[u8], later: &[u8], merged: &mut Vec<u8>| {
            let merge = || {
                let mut accumulator = encoding::read(earlier)?;
                typed(&mut accumulator, encoding::read(later)?);
                encoding::write(&accumulator, merged)
            };
            faults::guarded(merge).context(|| format!("{step}, merging two accumulators"))
        };
        let input = folding.combine(self.pairs, slices);
        let shift = if matches!(self.window, Window::Session(_)) { 0 } else { -1 };
        let time = input.time.map(|time| EventTime { column: 2, shift, lead: time.lead.map(|_| 0) });
        let mut fields = chain::binary(&["key", "accumulator"]);
        fields.splice(1..1, ["start", "end"].map(chain::time_field));

        let (mut draft, windows) = (flow.draft(), format!("{:?}", self.window));
        draft.stores_keys::<K>(name, "the key");
        draft.stores_records::<A>(name, "the accumulator");
        draft.stores(name, "the window", &Stored::Setting(windows.clone()));
        let (detail, operator) =
            (format!("aggregate {name}: {windows}"), Operator::Fold(Fold { grouping, merge: Arc::new(merge) }));
        let node = draft.add(name, detail, operator, vec![input.node], chain::output(fields, time));
        Stream::new(&flow, Place { node, time, ..input }, |pass, out| {
            let (starts, ends) = (time::millis(pass.batch.rows.column(1))?, time::millis(pass.batch.rows.column(2))?);
            let result = |row| {
                let (key, value) = (encoding::read_key(pass.bytes(0, row))?, encoding::read(pass.bytes(3, row))?);
                Ok(Windowed { key, start: Timestamp(starts.value(row)), end: Timestamp(ends.value(row)), value })
            };
            pass.each_row(result, out)
        })
    }

    fn grouping(&self, draft: &mut Draft, name: &str) -> (Grouping, Slices) {
        if self.pairs.place.time.is_none() {
            draft.refuse(format!("the windows of {name} need event time; call event_time after read"));
        }
        let (size, slide) = match self.window {
            Window::Tumbling(size) => (size, size),
            Window::Hopping { size, slide } => (size, slide),
            Window::Session(gap) => {
                return (Grouping::Session { time: 2, gap: span(draft, name, gap, 1) }, Slices::Instants);
            }
        };
        let grid = Grid::Hop { size: span(draft, name, size, 1), slide: span(draft, name, slide, 1), offset: 0 };
        (Grouping::Sliced { time: 2, windows: grid.into() }, Slices::Of(grid))
    }
}
