//! Points in time.

use std::fmt::{self, Debug, Display};
use std::ops::{Add, RangeInclusive, Sub};
use std::time::Duration;

use leat_core::time::{self, whole_millis};
use serde::{Deserialize, Serialize};

/// The years 1 to 9999, within which the arithmetic of windows cannot overflow.
pub(crate) const EVENT_TIMES: RangeInclusive<i64> = -62_135_596_800_000..=253_402_300_799_999;

/// Milliseconds since 1970. In a table or in SQL it is a `TIMESTAMP(3)`, and for serde it is that number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename = "leat::Timestamp")]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// How serde knows this type.
    pub(crate) const NAME: &str = "leat::Timestamp";
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(later)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, earlier: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(earlier)))
    }
}

impl Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&time::display(self.0))
    }
}

impl Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
