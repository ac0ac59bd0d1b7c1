//! Fixed windows on the clocks of a time zone.
//!
//! A row is in the windows that hold its *local* time. Watermarks are instants, so a window is known
//! by its *closing*: the instant from which the clocks never again show a time before its end.
//! When clocks skip ahead, several overlapping windows can end in the gap. Those close a
//! millisecond apart, so that a closing still stands for one window.

use super::zone::Change;
use super::{Grid, Zone};

/// Windows of fixed lengths, and the clocks that measure them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// The windows, in local time.
    pub grid: Grid,
    /// Absent if times are local already. If present, windows that overlap end at least 2 ms apart.
    pub zone: Option<Zone>,
}

impl From<Grid> for Windows {
    fn from(grid: Grid) -> Self {
        Self { grid, zone: None }
    }
}

impl Windows {
    /// The opening and closing of each window that holds `time`, in order.
    pub fn containing(self, time: i64) -> impl Iterator<Item = (i64, i64)> {
        self.grid.containing(self.local(time)).map(move |(start, end)| (self.opening(start), self.closing(end)))
    }

    /// What the clocks show at an instant.
    #[inline]
    pub fn local(self, time: i64) -> i64 {
        time + self.zone.map_or(0, |zone| zone.offset(time))
    }

    /// The first instant at which the clocks show `start` or later.
    #[inline]
    pub fn opening(self, start: i64) -> i64 {
        match self.zone.map(|zone| zone.change_near(start)) {
            None => start,
            Some(Change { at, before, .. }) if start < at + before => start - before,
            Some(Change { at, after, .. }) => at.max(start - after),
        }
    }

    /// The closing of the window that ends at the local time `end`.
    #[inline]
    pub fn closing(self, end: i64) -> i64 {
        let Some(zone) = self.zone else { return end };
        let Change { at, before, after } = zone.change_near(end);
        if after > before && end >= at + before {
            let ends_since_gap = (end - self.grid.end_after(at + before - 1)) / self.spacing();
            (end - after).max(at + ends_since_gap)
        } else {
            end - if end > at + after { after } else { before }
        }
    }

    /// The local end of the window that has this closing.
    #[inline]
    pub fn end_of(self, closing: i64) -> i64 {
        let Some(zone) = self.zone else { return closing };
        let Change { at, before, after } = zone.change_near(closing);
        if after > before && closing >= at {
            let since_gap = (closing - at).saturating_mul(self.spacing());
            (closing + after).min(self.grid.end_after(at + before - 1).saturating_add(since_gap))
        } else {
            closing + if closing > at { after } else { before }
        }
    }

    /// The distance between ends that compete for a closing. Only one tumbling window that ends in a gap can have rows.
    fn spacing(self) -> i64 {
        if self.grid.is_tumbling() { i64::MAX } else { self.grid.step() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const MINUTE: i64 = 60_000;
    const HOUR: i64 = 60 * MINUTE;

    /// Checks each instant near a change against the definitions.
    #[test]
    fn a_window_closes_after_its_last_instant_and_is_known_by_that() {
        let changes = [
            ("Europe/Paris", "2026-03-29T01:00:00Z"),
            ("Europe/Paris", "2026-10-25T01:00:00Z"),
            ("America/Sao_Paulo", "2017-10-15T03:00:00Z"),
            ("America/Sao_Paulo", "2018-02-18T02:00:00Z"),
            ("Australia/Lord_Howe", "2026-10-03T15:30:00Z"),
            ("Pacific/Apia", "2011-12-30T10:00:00Z"),
            ("Asia/Kolkata", "2026-01-01T00:00:00Z"),
        ];
        let grids = [
            Grid::Hop { size: 10 * MINUTE, slide: 10 * MINUTE, offset: 0 },
            Grid::Hop { size: 24 * HOUR, slide: 24 * HOUR, offset: 150 * MINUTE },
            Grid::Hop { size: 70 * MINUTE, slide: 20 * MINUTE, offset: 0 },
            Grid::Hop { size: 10 * MINUTE, slide: 30 * MINUTE, offset: 0 },
            Grid::Cumulate { size: 2 * HOUR, step: 30 * MINUTE, offset: 0 },
        ];
        for ((zone, at), grid) in changes.into_iter().flat_map(|change| grids.map(|grid| (change, grid))) {
            let windows = Windows { grid, zone: Some(Zone::named(zone).unwrap()) };
            let at = chrono::DateTime::parse_from_rfc3339(at).unwrap().timestamp_millis();
            let mut spans = BTreeMap::new();
            for time in (at - 80 * HOUR..at + 80 * HOUR).step_by(10 * MINUTE as usize) {
                for window in grid.containing(windows.local(time)) {
                    spans.entry(window).or_insert((time, time)).1 = time + 10 * MINUTE;
                }
            }
            spans.retain(|_, (first, last)| *first > at - 80 * HOUR && *last < at + 80 * HOUR);
            let mut previous = i64::MIN;
            for ((start, end), (first, last)) in spans {
                let closing = windows.closing(end);
                assert_eq!((windows.opening(start), windows.end_of(closing)), (first, end), "{zone} {grid:?}");
                assert!((last..last + 100).contains(&closing) && closing > previous, "{zone} {grid:?} {end}");
                previous = closing;
            }
        }
    }
}
