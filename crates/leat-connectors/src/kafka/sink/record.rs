//! Records that are ready to be sent, as they wait in memory and in a receipt.

use hashbrown::HashMap;
use leat_core::{Error, Result};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

/// What a batch of one record takes beside its key, value and headers, at the most.
const OVERHEAD_BYTES: usize = 61 + 36;
const HEADER_OVERHEAD_BYTES: usize = 10;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record<'a> {
    #[serde(borrow)]
    pub key: Option<&'a Bytes>,
    pub value: Option<&'a Bytes>,
    pub timestamp: Option<i64>,
    pub headers: Vec<(&'a str, Option<&'a Bytes>)>,
    /// If given, its partition is this modulo their number. If not, its key decides.
    pub route: Option<u32>,
}

impl<'a> Record<'a> {
    pub fn size(&self) -> usize {
        let len = |bytes: Option<&Bytes>| bytes.map_or(0, |bytes| bytes.len());
        let headers = self.headers.iter().map(|(name, value)| name.len() + len(*value) + HEADER_OVERHEAD_BYTES);
        OVERHEAD_BYTES + len(self.key) + len(self.value) + headers.sum::<usize>()
    }

    pub fn append_to(&self, out: &mut Vec<u8>) {
        postcard::to_io(self, out).expect("plain data can be written to a vector");
    }

    /// The records that were appended to `bytes`.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        std::iter::from_fn(move || {
            let taken = (!bytes.is_empty()).then(|| postcard::take_from_bytes(std::mem::take(&mut bytes)))?;
            let taken = taken.map_err(|_| Error::corrupt("a stored Kafka record is damaged"));
            Some(taken.map(|(record, rest)| (record, bytes = rest).0))
        })
    }

    pub fn addressed(&self, topic: &'a str, partitions: i32) -> BaseRecord<'a, [u8], [u8]> {
        let headers = self.headers.iter().map(|&(key, value)| Header { key, value: value.map(|value| &**value) });
        BaseRecord {
            topic,
            partition: self.route.map(|route| (route % partitions.cast_unsigned()).cast_signed()),
            payload: self.value.map(|value| &**value),
            key: self.key.map(|key| &**key),
            timestamp: self.timestamp,
            headers: (!self.headers.is_empty()).then(|| headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)),
            delivery_opaque: (),
        }
    }
}

/// Turns an epoch's changes into one record for each key that they leave changed: its new row, or a tombstone.
///
/// A row's replacement may come before its retraction, so rows are matched by their contents.
pub fn as_upserts(records: &[u8], retracts: &[bool]) -> Result<Vec<u8>> {
    let records = Record::all(records).collect::<Result<Vec<_>>>()?;
    let mut weights = HashMap::<&Record<'_>, i64>::with_capacity(records.len());
    for (record, &retracts) in records.iter().zip(retracts) {
        *weights.entry(record).or_default() += if retracts { -1 } else { 1 };
    }
    // For each key, the last of its added rows or, if it has none, of its removed ones.
    let mut outcomes = HashMap::new();
    for (index, record) in records.iter().enumerate().filter(|(_, record)| weights[record] != 0) {
        let outcome = outcomes.entry(record.key).or_default();
        *outcome = (weights[record] > 0, index).max(*outcome);
    }
    let mut outcomes: Vec<(bool, usize)> = outcomes.into_values().collect();
    outcomes.sort_unstable_by_key(|&(_, index)| index);
    let mut upserts = Vec::new();
    for (is_added, index) in outcomes {
        let record = &records[index];
        Record { value: record.value.filter(|_| is_added), ..record.clone() }.append_to(&mut upserts);
    }
    Ok(upserts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Changes such as `+a1` become records such as `a1`, or `a` for a tombstone.
    fn upserts(changes: &str) -> String {
        let (mut records, mut retracts) = (Vec::new(), Vec::new());
        for change in changes.split(' ').map(str::as_bytes) {
            let [key, value] = [&change[1..2], &change[2..]].map(|bytes| Some(Bytes::new(bytes)));
            Record { key, value, timestamp: None, headers: vec![], route: None }.append_to(&mut records);
            retracts.push(change[0] == b'-');
        }
        let upserts = as_upserts(&records, &retracts).unwrap();
        let text =
            |record: Record<'_>| [record.key, record.value].iter().flatten().flat_map(|part| part.to_vec()).collect();
        let texts = Record::all(&upserts).map(|record| String::from_utf8(text(record.unwrap())).unwrap());
        texts.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_key_gets_its_net_change() {
        assert_eq!(upserts("-a1 +a2 -b1"), "a2 b");
        assert_eq!(upserts("+a2 -a1"), "a2");
        assert_eq!(upserts("-a1 +a2 -a2"), "a");
        assert_eq!(upserts("+a1 -a1 -b1 +b1 +c1"), "c1");
    }
}
