//! Any text as the name of a file or a ZooKeeper node.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use uuid::Uuid;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) fn unescape(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// Names one membership, so that the end of a worker's old one leaves its new one alone.
pub(crate) fn membership(worker: &str) -> String {
    format!("{}@{}", escape(worker), Uuid::new_v4().simple())
}

/// The workers that hold these memberships, in order.
pub(crate) fn workers<'a>(memberships: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let worker = |name: &String| unescape(name.split_once('@').map_or(name, |(worker, _)| worker));
    let mut workers: Vec<_> = memberships.into_iter().map(worker).collect();
    workers.sort();
    workers.dedup();
    workers
}
