//! Cuts one partition into chunks, and never waits for a broker while all is well.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use leat_core::{BATCH_ROWS, Error, ErrorKind, Next, Result, SplitReader, Supervisor};

use super::chunk::Gathered;
use super::group::Group;
use super::listing::Extent;
use super::monitor::Monitor;
use super::options::ON_GAP;
use super::position::{Gap, Position};
use super::shape::Shape;
use crate::kafka::client::{Client, Event, Feed, Partition};
use crate::stored::Stored;

const CHUNK_BYTES: usize = 2 << 20;
/// How often the end of a partition is asked for while records are awaited. An outage shows in that.
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// A wait for an open transaction is worth a word after this long.
const LONG_TRANSACTION: Duration = Duration::from_secs(20);

/// What the readers of one source share.
pub struct Shared {
    pub fetcher: Arc<Client>,
    pub monitor: Arc<Monitor>,
    pub group: Option<Arc<Group>>,
    pub shape: Arc<Shape>,
    pub skips_gaps: bool,
}

pub struct Reader {
    shared: Arc<Shared>,
    partition: Partition,
    /// Absent until the first read, and after a gap.
    feed: Option<Feed>,
    waker: Option<Waker>,
    position: Position,
    /// The position that the engine has, if it has one.
    reported: Option<Position>,
    /// The offset before which a bounded read ends.
    end: Option<i64>,
    /// Since when it has had nothing to give, and when it last asked whether that is all.
    dry: Option<(Instant, Instant)>,
    /// Whether the broker has said that it has no more committed records.
    is_at_stable_end: bool,
    /// When it last asked for the partition's end only to show its lag.
    sized_at: Instant,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, partition: Partition, position: Position, end: Option<i64>) -> Self {
        let (feed, waker, reported, dry) = Default::default();
        Self {
            shared,
            partition,
            feed,
            waker,
            position,
            reported,
            end,
            dry,
            is_at_stable_end: false,
            sized_at: Instant::now(),
        }
    }

    fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.position.offset >= end)
    }

    fn supervisor(&self) -> Supervisor {
        self.shared.fetcher.contact.supervisor()
    }

    /// Checks the position against the partition as it is now, and stops or skips if there is a gap.
    fn face_gap(&mut self) -> Result<()> {
        self.feed = None;
        let extent = self.shared.monitor.measure(&self.partition)?;
        let Some((Gap { cause, resumes_at }, extent)) =
            extent.and_then(|extent| Some((self.position.gap(&extent)?, extent)))
        else {
            return Ok(());
        };
        let id = self.partition.id();
        if !self.shared.skips_gaps {
            return Err(Error::io(format!(
                "{id}: {cause}; to accept that and go on from offset {resumes_at}, \
                 set '{ON_GAP}' = 'skip' and run with --upgrade"
            )));
        }
        self.supervisor().warn(format!("{id}: {cause}; going on from offset {resumes_at}"));
        if !self.position.is_in(&extent) {
            self.end = self.end.map(|end| end.min(extent.high));
        }
        self.position = Position::at(extent.topic_id, resumes_at);
        Ok(())
    }

    /// Takes what has been fetched. Returns whether the partition lacks the offset after that.
    fn gather(&mut self, records: &mut Gathered) -> Result<bool> {
        let feed = match &mut self.feed {
            Some(feed) => feed,
            none => {
                let feed = none.insert(Feed::start(&self.shared.fetcher, &self.partition, self.position.offset)?);
                self.waker.iter().for_each(|waker| feed.wake_with(waker.clone()));
                feed
            }
        };
        let (end, offset) = (self.end.unwrap_or(i64::MAX), &mut self.position.offset);
        let (mut is_out_of_range, mut failure, mut has_more) = (false, None, true);
        while has_more && *offset < end && records.len() < BATCH_ROWS && records.size() < CHUNK_BYTES {
            has_more = feed.take(Duration::ZERO, |event| match event {
                // librdkafka goes on after a batch that it cannot decode, and that must not be skipped.
                _ if failure.is_some() || is_out_of_range => {}
                Event::Record(record) => {
                    if record.offset() < end {
                        records.push(&record);
                    }
                    (*offset, self.is_at_stable_end) = (end.min(record.offset() + 1), false);
                }
                Event::End(stable) => (*offset, self.is_at_stable_end) = (end.min(stable).max(*offset), true),
                Event::OutOfRange => is_out_of_range = true,
                Event::Failure(error) if error.kind() == ErrorKind::Unavailable => {}
                Event::Failure(error) => failure = Some(error),
            });
        }
        failure.map_or(Ok(is_out_of_range), Err)
    }

    /// Whether the engine must store the position, though no record has been read.
    fn has_moved(&self, extent: Option<Extent>) -> bool {
        let Position { topic_id, offset, whole_at } = self.position;
        let life = extent.and_then(|extent| extent.tombstone_life);
        self.reported.is_none_or(|reported| {
            (reported.topic_id, reported.offset) != (topic_id, offset)
                || life.is_some_and(|life| whole_at - reported.whole_at > life / 10)
        })
    }

    /// The answer when nothing has been fetched. `confirmed` is when nothing was last known to be unread.
    fn when_dry(&mut self, is_listed: bool, confirmed: Option<Instant>) -> Next {
        let now = Instant::now();
        let (since, asked) = self.dry.map_or((now, None), |(since, asked)| (since, Some(asked)));
        if self.end.is_none() && confirmed.is_some_and(|confirmed| confirmed >= since) {
            self.dry = None;
            return Next::Quiet;
        }
        if asked.is_none_or(|asked| now - asked >= ASK_AGAIN / 2) {
            self.dry = Some((since, now));
            self.shared.monitor.ask(&self.partition, self.waker.as_ref());
        }
        if !is_listed && now - since > ASK_AGAIN {
            self.supervisor().warn(format!("{} is gone; waiting for it", self.partition.id()));
        }
        Next::Pending
    }
}

impl SplitReader for Reader {
    fn next(&mut self) -> Result<Next> {
        let (extent, end) = self.shared.monitor.news(&self.partition)?;
        let is_suspect = |extent: Extent| match self.feed {
            None => self.position.gap(&extent).is_some(),
            Some(_) => !self.position.is_in(&extent),
        };
        if !self.has_ended() && extent.is_some_and(is_suspect) {
            self.face_gap()?;
        }
        let mut records = Gathered::new(&self.shared.shape);
        if !self.has_ended() && self.gather(&mut records)? {
            self.face_gap()?;
            self.waker.iter().for_each(Waker::wake_by_ref);
        }
        let confirmed = end.filter(|end| end.offset <= self.position.offset);
        self.position.whole_at = self.position.whole_at.max(confirmed.map_or(i64::MIN, |end| end.time));
        if records.len() > 0 || self.has_moved(extent) {
            (self.reported, self.dry) = (Some(self.position), None);
            self.shared.group.iter().for_each(|group| group.note(&self.partition, self.position.offset));
            return Ok(Next::Chunk(Box::new(records.into_chunk(&self.partition, self.supervisor()))));
        }
        if self.has_ended() {
            return Ok(Next::Ended);
        }
        let held_up = self.dry.zip(end).filter(|_| self.is_at_stable_end && confirmed.is_none());
        if held_up.is_some_and(|((since, _), end)| end.as_of > since + LONG_TRANSACTION) {
            let (id, offset) = (self.partition.id(), self.position.offset);
            self.supervisor().warn(format!("{id} has an open transaction at offset {offset}; waiting for it"));
        }
        Ok(self.when_dry(extent.is_some(), confirmed.map(|end| end.as_of)))
    }

    fn wake_with(&mut self, waker: Waker) {
        self.waker = Some(waker);
    }

    fn position(&self) -> Vec<u8> {
        self.position.to_bytes()
    }

    fn progress(&self) -> u64 {
        self.position.offset.cast_unsigned()
    }

    fn size(&mut self) -> Option<u64> {
        if self.end.is_some() {
            return None;
        }
        if self.sized_at.elapsed() >= ASK_AGAIN {
            self.sized_at = Instant::now();
            self.shared.monitor.ask(&self.partition, self.waker.as_ref());
        }
        Some(self.shared.monitor.news(&self.partition).ok()?.1?.offset.cast_unsigned())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.has_ended() {
            self.shared.group.iter().for_each(|group| group.forget(&self.partition));
        }
    }
}
