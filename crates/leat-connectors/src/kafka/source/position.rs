//! A point in a partition, and whether all that follows it is still there.

use leat_core::time;
use serde::{Deserialize, Serialize};

use super::listing::Extent;
use crate::stored::Stored;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub topic_id: u128,
    /// The offset to read next.
    pub offset: i64,
    /// A time at which reading began, or at which nothing was unread. Compaction cannot have begun
    /// earlier to count the life of a tombstone that deletes a row that has been read.
    pub whole_at: i64,
}

impl Stored for Position {
    const NAME: &str = "position in a partition";
    const VERSION: u8 = 1;
}

/// What is lost, and where reading could go on.
pub struct Gap {
    pub cause: String,
    pub resumes_at: i64,
}

impl Position {
    pub fn at(topic_id: u128, offset: i64) -> Self {
        Self { topic_id, offset, whole_at: time::now() }
    }

    pub fn is_in(&self, extent: &Extent) -> bool {
        self.topic_id == extent.topic_id || self.topic_id == 0 || extent.topic_id == 0
    }

    /// `extent` must have been measured after this position was reached.
    pub fn gap(&self, extent: &Extent) -> Option<Gap> {
        let (offset, Extent { low, high, .. }) = (self.offset, *extent);
        let has_lapsed = |life: &i64| offset < high && time::now() - self.whole_at > *life;
        let (cause, resumes_at) = if !self.is_in(extent) {
            (format!("the topic was deleted and created again, after it was read up to offset {offset}"), low)
        } else if offset < low {
            (format!("offsets {offset} to {} were deleted before they were read", low - 1), low)
        } else if offset > high {
            let cause = format!("offset {offset} is next, but it ends at {high}; it was truncated or created again");
            (cause, if extent.topic_id == 0 { low } else { high })
        } else {
            let life = extent.tombstone_life.filter(has_lapsed)?;
            let since = time::display(self.whole_at);
            let cause = format!(
                "it was last read to its end at {since}, and 'delete.retention.ms' is {life}, \
                 so tombstones after offset {offset} may have been removed"
            );
            (cause, offset)
        };
        Some(Gap { cause, resumes_at })
    }
}
