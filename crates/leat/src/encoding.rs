//! Rust values as bytes. Both encodings are stored, and so belong to the commit format's version.
//!
//! A record is MessagePack with its fields' names, so that a later type with more fields can read it.
//! A key is encoded so that its bytes sort as a derived `Ord` does.

use std::any::type_name;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use leat_core::arrow::array::{ArrayRef, BinaryViewBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// What can be stored, or cross from one task to another: any serde type.
pub trait Record: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Record for T {}

/// What records can be grouped by: integers, strings and bytes, and tuples, structs, enums, options
/// and lists of them.
pub trait Key: Record + Eq + Hash {}

impl<T: Record + Eq + Hash> Key for T {}

#[cold]
fn fault<T>(verb: &str, cause: impl Display) -> Error {
    Error::data(format!("cannot {verb} {}: {cause}", type_name::<T>()))
}

#[inline]
pub(crate) fn write<T: Serialize>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    rmp_serde::encode::write_named(bytes, value).map_err(|cause| fault::<T>("encode", cause))
}

pub(crate) fn to_bytes<T: Serialize>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(value, &mut bytes).map(|()| bytes)
}

#[inline]
pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| fault::<T>("decode", cause))
}

#[inline]
fn write_key<K: Key>(key: &K, bytes: &mut Vec<u8>) -> Result<()> {
    key.serialize(&mut memcomparable::Serializer::new(bytes)).map_err(|cause| fault::<K>("encode the key", cause))
}

pub(crate) fn key_bytes<K: Key>(key: &K) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write_key(key, &mut bytes).map(|()| bytes)
}

#[inline]
pub(crate) fn read_key<K: Key>(bytes: &[u8]) -> Result<K> {
    memcomparable::from_slice(bytes).map_err(|cause| fault::<K>("decode the key", cause))
}

/// An encoded record as JSON, for a message.
pub(crate) fn describe<T: Record>(bytes: &[u8]) -> String {
    read::<T>(bytes).map_or_else(|error| error.to_string(), |value| as_json(&value))
}

pub(crate) fn as_json<T: Serialize>(value: &T) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| format!("of the type {}", type_name::<T>()))
}

/// A column of encoded records or keys.
#[derive(Default)]
pub(crate) struct Encoded {
    column: BinaryViewBuilder,
    room: Vec<u8>,
}

impl Encoded {
    #[inline]
    pub fn push<T: Serialize>(&mut self, value: &T) -> Result<()> {
        self.add(|room| write(value, room))
    }

    #[inline]
    pub fn push_key<K: Key>(&mut self, key: &K) -> Result<()> {
        self.add(|room| write_key(key, room))
    }

    /// Adds an empty string of bytes, which no record is.
    pub fn push_nothing(&mut self) -> Result<()> {
        self.add(|_| Ok(()))
    }

    pub fn finish(&mut self) -> ArrayRef {
        Arc::new(self.column.finish())
    }

    #[inline]
    fn add(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.room.clear();
        encode(&mut self.room)?;
        Ok(self.column.try_append_value(&self.room)?)
    }
}
