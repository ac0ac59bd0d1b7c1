//! The clocks of a time zone, in milliseconds.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};

use arrow::array::timezone::Tz;
use leat_core::Result;
use leat_core::time::zone_offset;

/// A zone's clocks are set at most once within this distance of any time.
const NEAR: i64 = 2 * 86_400_000;

/// A time zone.
#[derive(Clone, Copy, Debug)]
pub struct Zone(Tz);

/// The clocks around some time: their offset is `before` until the instant `at`, and `after` from then on.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub at: i64,
    pub before: i64,
    pub after: i64,
}

impl Zone {
    /// The zone with a name such as `Europe/Paris` or `+05:30`.
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self(name.parse()?))
    }

    /// How far its clocks are ahead of UTC at an instant.
    pub fn offset(self, instant: i64) -> i64 {
        zone_offset(self.0, instant.div_euclid(1000)) * 1000
    }

    /// `time` may be an instant, or what the clocks show at one.
    pub(super) fn change_near(self, time: i64) -> Change {
        let (mut earlier, mut at) = (time - NEAR, time + NEAR);
        let (before, after) = (self.offset(earlier), self.offset(at));
        while before != after && at - earlier > 1 {
            let middle = earlier.midpoint(at);
            *(if self.offset(middle) == before { &mut earlier } else { &mut at }) = middle;
        }
        Change { at, before, after }
    }
}

impl Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for Zone {}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.to_string().hash(hasher);
    }
}
