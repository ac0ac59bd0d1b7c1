//! Reads and swaps.

use std::collections::BTreeSet;

use leat_core::{Error, Result};
use uuid::Uuid;
use zookeeper_client::{self as zk, Acls, Client, CreateMode, MultiReadResult, MultiWriteError};

use super::fault;
use super::layout::{self, index_node, value_node};
use crate::remote::{Step, find};
use crate::{Record, Version, Write};

/// A server drops the connection on a request of a mebibyte, without a word.
const MAX_REQUEST_BYTES: usize = 1_000_000;
/// More than the headers and access lists of one step's operations.
const STEP_OVERHEAD_BYTES: usize = 256;

/// Lists the index, with the values that earlier listings showed to be new, until it has all that are listed. The
/// set of those only grows, so writers cannot keep this going.
///
/// After a change of leader, a server may be left with an entry that the others lack. A key with two entries is
/// always fetched, and what is fetched counts, whatever the index says.
pub(super) async fn read(client: &Client, prefix: &str, known: &[Record]) -> Result<Vec<Record>> {
    let mut wanted = BTreeSet::new();
    loop {
        let (listed, mut records) = snapshot(client, prefix, &wanted).await?;
        let (mut unchanged, mut new) = (Vec::new(), Vec::new());
        for (key, version) in listed.into_iter().filter(|(key, _)| !wanted.contains(key)) {
            match find(known, &key, version) {
                Some(record) => unchanged.push(record),
                None => new.push(key),
            }
        }
        if new.is_empty() {
            records.extend(unchanged.into_iter().cloned());
            records.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            return Ok(records);
        }
        wanted.extend(new);
    }
}

/// The versions of the keys with this prefix, and the wanted records, as of one moment.
async fn snapshot(
    client: &Client,
    prefix: &str,
    wanted: &BTreeSet<String>,
) -> Result<(Vec<(String, Version)>, Vec<Record>)> {
    let mut request = client.new_multi_reader();
    wanted.iter().try_for_each(|key| request.add_get_data(&value_node(key))).map_err(fault)?;
    layout::index_parts(prefix).iter().try_for_each(|part| request.add_get_children(part)).map_err(fault)?;
    let (mut listed, mut fetched, mut keys) = (Vec::new(), Vec::new(), wanted.iter());
    for reply in request.commit().await.map_err(fault)? {
        match (reply, keys.next()) {
            (MultiReadResult::Data { data, .. }, Some(key)) => fetched.push(layout::decode(key, &data)?),
            (MultiReadResult::Error { err: zk::Error::NoNode }, Some(_)) => {}
            (MultiReadResult::Error { err }, _) => return Err(fault(err)),
            (MultiReadResult::Children { children }, None) => {
                listed.extend(children.iter().map(|name| layout::index_entry(name)).collect::<Result<Vec<_>>>()?);
            }
            _ => return Err(Error::io("the server's reply does not fit the request")),
        }
    }
    listed.retain(|(key, _)| key.starts_with(prefix));
    Ok((listed, fetched))
}

/// One transaction, which passes through the leader and a quorum even if it only checks.
pub(super) async fn swap(client: &Client, steps: &[Step<'_>], acls: Acls<'_>) -> Result<Option<Version>> {
    // The version is in a node's name, so it is chosen beforehand: 62 random bits, which need no counter.
    let version = (Uuid::new_v4().as_u64_pair().1 & (u64::MAX >> 2)).cast_signed();
    let options = CreateMode::Persistent.with_acls(acls);
    let (mut request, mut bytes) = (client.new_multi_writer(), 0);
    for Step { key, expected, write } in steps {
        let (node, new) = (value_node(key), index_node(key, version));
        let data = if let Write::Put(value) = write { layout::encode(value, version)? } else { Vec::new() };
        bytes += data.len() + 3 * (client.path().len() + new.len()) + STEP_OVERHEAD_BYTES;
        if bytes > MAX_REQUEST_BYTES {
            return Err(Error::invalid(format!(
                "the record {key} takes {} bytes compressed, and one change in ZooKeeper holds {MAX_REQUEST_BYTES} \
                 in all; use fewer tasks, or PostgreSQL",
                data.len()
            )));
        }
        let added = match (expected.map(|expected| index_node(key, expected)), write) {
            (Some(old), Write::Keep) => request.add_check_version(&old, -1),
            (Some(old), Write::Delete) => request.add_delete(&old, None).and_then(|()| request.add_delete(&node, None)),
            (Some(old), Write::Put(_)) => {
                request.add_delete(&old, None).and_then(|()| request.add_set_data(&node, &data, None))
            }
            (None, Write::Put(_)) => request.add_create(&node, &data, &options),
            // Only making a node proves that there was none.
            (None, _) => request.add_create(&node, &[], &options).and_then(|()| request.add_delete(&node, None)),
        };
        added.map_err(fault)?;
        if let Write::Put(_) = write {
            request.add_create(&new, &[], &options).map_err(fault)?;
        }
    }
    match request.commit().await {
        Ok(_) => Ok(Some(version)),
        Err(MultiWriteError::OperationFailed { source: zk::Error::NoNode | zk::Error::NodeExists, .. }) => Ok(None),
        Err(error) => Err(fault(error)),
    }
}
