//! Named state: a value, a map or a list for each key.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::time::Duration;

use leat_core::time::whole_millis;
use leat_engine::{KeyedStore, Pairs, StateId};

use super::context::Access;
use super::{Context, Task};
use crate::encoding::{self, key_bytes, read, read_key};
use crate::{Bytes, Flow, Key, Record, Result};

/// A [`ValueState`], a [`MapState`] or a [`ListState`].
pub trait KeyedState: Copy + Send + 'static + Stored<Self::Contents> {
    /// What it is kept for.
    type Key: Key;
    /// All that it holds for one key.
    type Contents: Send + serde::Serialize;
}

/// The part of [`KeyedState`] that users neither call nor implement.
pub trait Stored<C> {
    fn named(&self) -> Named;
    /// Tells the flow what the task stores.
    fn describe(&self, flow: &Flow, task: &str);
    /// All that a key has, for [`unpack`](Self::unpack).
    fn pack(store: &mut KeyedStore, id: StateId, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let entries = entries(store, id, key, (Bound::Unbounded, Bound::Unbounded))?;
        let entries: Vec<_> =
            entries.into_iter().map(|(name, value)| (Bytes::from(name), Bytes::from(value))).collect();
        (!entries.is_empty()).then(|| encoding::to_bytes(&entries)).transpose()
    }
    fn unpack(packed: &[u8]) -> Result<C>;
}

#[derive(Clone, Copy)]
pub struct Named {
    pub name: &'static str,
    pub id: StateId,
}

impl Named {
    /// The number is stored. It is the name's FNV-1a hash, which a constant can hold.
    const fn new(name: &'static str) -> Self {
        let (mut number, mut index) = (0x811c_9dc5_u32, 0);
        while index < name.len() {
            (number, index) = ((number ^ name.as_bytes()[index] as u32).wrapping_mul(0x0100_0193), index + 1);
        }
        Self { name, id: StateId { number, time_to_live: None } }
    }
}

/// Encoded keys between two bounds.
pub(crate) type Span = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(crate) fn span<K: Key>(range: &impl RangeBounds<K>) -> Result<Span> {
    let encode = |bound: Bound<&K>| match bound {
        Bound::Included(key) => key_bytes(key).map(Bound::Included),
        Bound::Excluded(key) => key_bytes(key).map(Bound::Excluded),
        Bound::Unbounded => Ok(Bound::Unbounded),
    };
    Ok((encode(range.start_bound())?, encode(range.end_bound())?))
}

fn entries(store: &mut KeyedStore, id: StateId, key: &[u8], mut span: Span) -> Result<Pairs> {
    let mut found = Pairs::new();
    while let Some((name, value)) = store.next_entry(id, key, span.0.as_ref().map(Vec::as_slice))? {
        let name = name.to_vec();
        if !span.contains(&name) {
            break;
        }
        span.0 = Bound::Excluded(name.clone());
        found.push((name, value.to_vec()));
    }
    Ok(found)
}

macro_rules! state {
    ($(#[$doc:meta])* $name:ident<K $(, $parameter:ident: $bound:ident)*> holds $contents:ty) => {
        $(#[$doc])*
        pub struct $name<K $(, $parameter)*>(Named, PhantomData<fn() -> (K $(, $parameter)*)>);

        impl<K $(, $parameter)*> Clone for $name<K $(, $parameter)*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<K $(, $parameter)*> Copy for $name<K $(, $parameter)*> {}

        impl<K: Key $(, $parameter: $bound)*> KeyedState for $name<K $(, $parameter)*> {
            type Key = K;
            type Contents = $contents;
        }

        impl<K: Key $(, $parameter: $bound)*> $name<K $(, $parameter)*> {
            /// The state of this name in whichever task declares it.
            pub const fn new(name: &'static str) -> Self {
                Self(Named::new(name), PhantomData)
            }

            /// Drops all that a key has once it has not been written for this long by the wall clock,
            /// or up to a sixteenth longer.
            #[must_use]
            pub const fn ttl(mut self, time_to_live: Duration) -> Self {
                self.0.id.time_to_live = Some(whole_millis(time_to_live));
                self
            }

            /// Drops all that the key has.
            pub fn clear(self, cx: &mut Context<'_, impl Task<Key = K>>) -> Result<()> {
                let Access { store, id, key, .. } = cx.access(self)?;
                store.clear(id, key)
            }
        }
    };
}

state! {
    /// A `V` for each key `K`.
    ValueState<K, V: Record> holds V
}

state! {
    /// For each key `K`, a map from `N` to `V` in the order of `N`. Its entries are read and written
    /// one by one, so it can be larger than memory.
    MapState<K, N: Key, V: Record> holds Vec<(N, V)>
}

state! {
    /// A list of `V` for each key `K`. Adding to it does not read it.
    ListState<K, V: Record> holds Vec<V>
}

impl<K: Key, V: Record> ValueState<K, V> {
    /// Where [`count`](crate::KeyedStream::count), [`reduce`](crate::KeyedStream::reduce) and
    /// [`aggregate`](crate::KeyedStream::aggregate) keep their accumulators.
    pub const AGGREGATE: Self = Self::new("aggregate");

    /// The key's value.
    pub fn get(self, cx: &mut Context<'_, impl Task<Key = K>>) -> Result<Option<V>> {
        let Access { store, id, key, .. } = cx.access(self)?;
        store.value(id, key)?.map(read).transpose()
    }

    /// Sets the key's value.
    pub fn set(self, cx: &mut Context<'_, impl Task<Key = K>>, value: &V) -> Result<()> {
        let Access { store, id, key, room } = cx.access(self)?;
        store.update(id, key, room, |_, room| encoding::write(value, room))
    }

    /// Changes the key's value, which starts as the default, and returns the result.
    pub fn update(self, cx: &mut Context<'_, impl Task<Key = K>>, change: impl FnOnce(&mut V)) -> Result<V>
    where
        V: Default,
    {
        let Access { store, id, key, room } = cx.access(self)?;
        store.update(id, key, room, |stored, room| {
            let mut value = stored.map(read).transpose()?.unwrap_or_default();
            change(&mut value);
            encoding::write(&value, room).map(|()| value)
        })
    }
}

impl<K: Key, N: Key, V: Record> MapState<K, N, V> {
    /// The value of one entry.
    pub fn get(self, cx: &mut Context<'_, impl Task<Key = K>>, name: &N) -> Result<Option<V>> {
        let Access { store, id, key, .. } = cx.access(self)?;
        store.entry(id, key, &key_bytes(name)?)?.map(read).transpose()
    }

    /// Adds or replaces an entry.
    pub fn insert(self, cx: &mut Context<'_, impl Task<Key = K>>, name: &N, value: &V) -> Result<()> {
        let Access { store, id, key, .. } = cx.access(self)?;
        store.put_entry(id, key, &key_bytes(name)?, &encoding::to_bytes(value)?)
    }

    /// Removes an entry, if it is there.
    pub fn remove(self, cx: &mut Context<'_, impl Task<Key = K>>, name: &N) -> Result<()> {
        let Access { store, id, key, .. } = cx.access(self)?;
        store.remove_entry(id, key, &key_bytes(name)?)
    }

    /// The entries in a range, in order; `..` gives all.
    pub fn range(self, cx: &mut Context<'_, impl Task<Key = K>>, range: impl RangeBounds<N>) -> Result<Vec<(N, V)>> {
        let Access { store, id, key, .. } = cx.access(self)?;
        entries(store, id, key, span(&range)?)?
            .iter()
            .map(|(name, value)| Ok((read_key(name)?, read(value)?)))
            .collect()
    }

    /// The number of entries.
    pub fn count(self, cx: &mut Context<'_, impl Task<Key = K>>) -> Result<u64> {
        cx.access(self).and_then(|state| state.store.count(state.id, state.key))
    }
}

impl<K: Key, V: Record> ListState<K, V> {
    /// Adds a value at the end.
    pub fn push(self, cx: &mut Context<'_, impl Task<Key = K>>, value: &V) -> Result<()> {
        let Access { store, id, key, .. } = cx.access(self)?;
        store.push_entry(id, key, &encoding::to_bytes(value)?)
    }

    /// All values, in order.
    pub fn get(self, cx: &mut Context<'_, impl Task<Key = K>>) -> Result<Vec<V>> {
        let Access { store, id, key, .. } = cx.access(self)?;
        entries(store, id, key, (Bound::Unbounded, Bound::Unbounded))?.iter().map(|(_, value)| read(value)).collect()
    }

    /// The number of values.
    pub fn count(self, cx: &mut Context<'_, impl Task<Key = K>>) -> Result<u64> {
        cx.access(self).and_then(|state| state.store.count(state.id, state.key))
    }
}

impl<K: Key, V: Record> Stored<V> for ValueState<K, V> {
    fn named(&self) -> Named {
        self.0
    }

    fn describe(&self, flow: &Flow, task: &str) {
        flow.draft().stores_records::<V>(task, &format!("the value state `{}`", self.0.name));
    }

    fn pack(store: &mut KeyedStore, id: StateId, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(store.value(id, key)?.map(<[u8]>::to_vec))
    }

    fn unpack(packed: &[u8]) -> Result<V> {
        read(packed)
    }
}

impl<K: Key, N: Key, V: Record> Stored<Vec<(N, V)>> for MapState<K, N, V> {
    fn named(&self) -> Named {
        self.0
    }

    fn describe(&self, flow: &Flow, task: &str) {
        flow.draft().stores_keys::<N>(task, &format!("the key of the map state `{}`", self.0.name));
        flow.draft().stores_records::<V>(task, &format!("the map state `{}`", self.0.name));
    }

    fn unpack(packed: &[u8]) -> Result<Vec<(N, V)>> {
        read::<Vec<(Bytes, Bytes)>>(packed)?.iter().map(|(name, value)| Ok((read_key(name)?, read(value)?))).collect()
    }
}

impl<K: Key, V: Record> Stored<Vec<V>> for ListState<K, V> {
    fn named(&self) -> Named {
        self.0
    }

    fn describe(&self, flow: &Flow, task: &str) {
        flow.draft().stores_records::<V>(task, &format!("the list state `{}`", self.0.name));
    }

    fn unpack(packed: &[u8]) -> Result<Vec<V>> {
        read::<Vec<(Bytes, Bytes)>>(packed)?.iter().map(|(_, value)| read(value)).collect()
    }
}
