//! Where things are under a job's node, and what the nodes hold.
//!
//! ZooKeeper's own versions start again when a node is made again, and it cannot list them. So a record is two nodes:
//! `records/k-KEY` holds its value, and the empty `index/N/KEY@VERSION` names its version. A swap tests a version by
//! that node's existence, and one listing gives the versions of all records at one moment.

use leat_core::{Error, Result};

use crate::names::{escape, unescape};
use crate::{Record, Version};

pub(super) const FORMAT_NODE: &str = "/format";
pub(super) const FORMAT: &str = "1";
pub(super) const RECORDS: &str = "/records";
pub(super) const MEMBERS: &str = "/members";
const INDEX: &str = "/index";
const INDEX_PARTS: usize = 8;
/// The first byte of a value. The version follows, and then the text in a Zstandard frame with a checksum.
const VALUE_FORMAT: u8 = 1;

/// All but the format's node, parents first.
pub(super) fn folders() -> impl Iterator<Item = String> {
    [RECORDS, MEMBERS, INDEX].map(String::from).into_iter().chain(index_parts(""))
}

/// Keys that agree up to their first slash share a part, so that reading one family seldom lists another.
fn index_part(key: &str) -> String {
    format!("{INDEX}/{}", key.find('/').unwrap_or(key.len()) % INDEX_PARTS)
}

/// The parts of the index that may hold keys with this prefix.
pub(super) fn index_parts(prefix: &str) -> Vec<String> {
    if prefix.contains('/') {
        vec![index_part(prefix)]
    } else {
        (0..INDEX_PARTS).map(|n| format!("{INDEX}/{n}")).collect()
    }
}

pub(super) fn index_node(key: &str, version: Version) -> String {
    format!("{}/{}@{version}", index_part(key), escape(key))
}

pub(super) fn index_entry(name: &str) -> Result<(String, Version)> {
    let entry = name.split_once('@').and_then(|(key, version)| Some((unescape(key), version.parse().ok()?)));
    entry.ok_or_else(|| Error::corrupt(format!("the index holds a stray node, {name}")))
}

pub(super) fn value_node(key: &str) -> String {
    format!("{RECORDS}/k-{}", escape(key))
}

pub(super) fn encode(value: &str, version: Version) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    Ok([&[VALUE_FORMAT][..], &version.to_be_bytes(), &compressor.compress(value.as_bytes())?].concat())
}

pub(super) fn decode(key: &str, data: &[u8]) -> Result<Record> {
    let damaged = |cause: &dyn std::fmt::Display| Error::corrupt(format!("cannot read the record {key}: {cause}"));
    let Some(([VALUE_FORMAT, version @ ..], frame)) = data.split_first_chunk::<9>() else {
        return Err(damaged(&"its format is unknown"));
    };
    let value = zstd::Decoder::with_buffer(frame).and_then(std::io::read_to_string).map_err(|error| damaged(&error))?;
    Ok(Record { key: key.to_owned(), value, version: Version::from_be_bytes(*version) })
}
