//! A commit file: a framed table of contents, and then its parts, so that each reader can fetch only its own.

use std::ops::Range;

use bytes::Bytes;
use leat_core::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::TaskCut;
use super::frame::{Format, cut_short, verify};

/// The version also covers the row codec, the key hash, and the layout of every operator's records and mail.
const FORMAT: Format = Format { kind: *b"cmit", version: 2 };
/// Its parts are the changes of every task, and its receipts stand in the table of contents.
const FORMAT_1: Format = Format { kind: *b"cmit", version: 1 };
/// Wanted parts with less than this between them are fetched by one request.
const MAX_GAP_BYTES: u64 = 1 << 20;

/// All that one epoch of one worker changed, or the parts of that which were asked for.
#[derive(Debug, Default, PartialEq)]
pub struct Commit {
    /// Its parts, with their contents.
    pub parts: Vec<(Part, Bytes)>,
}

/// Says what some bytes of a commit are. A task is given by the name of its stage's state and its place in the stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// Rows for a task that another worker runs.
    Mail(String, usize),
    /// The records of a task that changed.
    Changes(String, usize),
    /// Staged output, in the words of its sink.
    Receipt {
        /// The sink's name in the job.
        sink: String,
        /// The sink's connector.
        kind: String,
    },
}

/// The length and checksum of a part.
type Section = (u64, u64);
type Contents1 = (Vec<TaskCut>, Vec<(String, String, Vec<u8>)>, Vec<Section>);

impl Commit {
    /// The file, in pieces, so that the parts are not copied.
    pub(super) fn encode(&self) -> Result<Vec<Bytes>> {
        let contents: Vec<(&Part, Section)> =
            self.parts.iter().map(|(part, bytes)| (part, (bytes.len() as u64, xxh3_64(bytes)))).collect();
        Ok(std::iter::once(FORMAT.encode(&contents)?.into())
            .chain(self.parts.iter().map(|(_, bytes)| bytes.clone()))
            .collect())
    }

    /// `start` is what the file has of its first `asked` bytes, and `read` fetches what it has of any others.
    pub(super) fn decode(
        start: Bytes,
        asked: u64,
        mut read: impl FnMut(Range<u64>) -> Result<Bytes>,
        wanted: impl Fn(&Part) -> bool,
    ) -> Result<Self> {
        let mut fetch = |range: Range<u64>| match range.end {
            end if end <= start.len() as u64 => Ok(start.slice(range.start as usize..end as usize)),
            _ if (start.len() as u64) < asked => Err(cut_short()),
            end => {
                Some(read(range.clone())?).filter(|bytes| bytes.len() as u64 == end - range.start).ok_or_else(cut_short)
            }
        };
        let (version, mut offset) = Format::peek(&start)?;
        let (frame, mut parts) = (fetch(0..offset)?, Vec::new());
        let contents: Vec<(Part, Section)> = if version == FORMAT_1.version {
            let (tasks, receipts, sections): Contents1 = FORMAT_1.decode(&frame)?;
            parts.extend(receipts.into_iter().map(|(sink, kind, bytes)| (Part::Receipt { sink, kind }, bytes.into())));
            parts.retain(|(part, _)| wanted(part));
            tasks.into_iter().map(|task| Part::Changes(task.state, task.index)).zip(sections).collect()
        } else {
            FORMAT.decode(&frame)?
        };
        let mut places = Vec::new();
        for (part, (len, checksum)) in contents {
            let range = offset..offset.checked_add(len).ok_or_else(cut_short)?;
            offset = range.end;
            places.extend(wanted(&part).then_some((part, range, checksum)));
        }
        for close in places.chunk_by(|(_, before, _), (_, after, _)| after.start - before.end < MAX_GAP_BYTES) {
            let first = close[0].1.start;
            let bytes = fetch(first..close[close.len() - 1].1.end)?;
            for (part, range, checksum) in close {
                let own = bytes.slice((range.start - first) as usize..(range.end - first) as usize);
                verify(&own, *checksum)?;
                parts.push((part.clone(), own));
            }
        }
        Ok(Self { parts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(file: &[u8], first_read: usize, wanted: impl Fn(&Part) -> bool, fetched: &mut u64) -> Result<Commit> {
        let piece = |from: u64, to: u64| {
            Bytes::copy_from_slice(&file[file.len().min(from as usize)..file.len().min(to as usize)])
        };
        let read = |range: Range<u64>| {
            *fetched += piece(range.start, range.end).len() as u64;
            Ok(piece(range.start, range.end))
        };
        Commit::decode(piece(0, first_read as u64), first_read as u64, read, wanted)
    }

    fn commit(mail: usize) -> Commit {
        let receipt = Part::Receipt { sink: "out".into(), kind: "filesystem".into() };
        let parts = [
            (Part::Mail("sum".into(), 0), vec![7; mail]),
            (Part::Changes("count".into(), 1), b"changes".into()),
            (receipt, vec![1, 2]),
        ];
        Commit { parts: parts.map(|(part, bytes)| (part, bytes.into())).into() }
    }

    #[test]
    fn every_flipped_or_missing_byte_is_noticed() {
        let file = commit(5).encode().unwrap().concat();
        for first_read in [30, 1000] {
            assert_eq!(decode(&file, first_read, |_| true, &mut 0).unwrap(), commit(5));
            for at in 0..file.len() {
                let mut flipped = file.clone();
                flipped[at] ^= 0x10;
                assert!(decode(&flipped, first_read, |_| true, &mut 0).is_err(), "byte {at} flipped");
                assert!(decode(&file[..at], first_read, |_| true, &mut 0).is_err(), "cut at {at}");
            }
        }
    }

    #[test]
    fn a_reader_fetches_only_its_own_part() {
        let (file, mut fetched) = (commit(2 << 20).encode().unwrap().concat(), 0);
        let found = decode(&file, 1000, |part| matches!(part, Part::Changes(..)), &mut fetched).unwrap();
        assert_eq!((&found.parts[..], fetched), (&commit(0).parts[1..2], 7));
    }
}
