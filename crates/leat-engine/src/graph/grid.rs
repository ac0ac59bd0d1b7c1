//! The arithmetic of fixed windows, on a clock that is never set.

/// Windows of fixed lengths, in milliseconds. A tumbling window is a hop whose slide is its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grid {
    /// A window of `size` starts at `offset` and at every multiple of `slide` from there.
    Hop {
        /// The length of a window.
        size: i64,
        /// The distance between starts. Above `size`, it leaves times that are in no window.
        slide: i64,
        /// Where a window starts.
        offset: i64,
    },
    /// Windows share a start and grow by `step` until they reach `size`, a multiple of it.
    Cumulate {
        /// The length of the longest window.
        size: i64,
        /// The distance between ends.
        step: i64,
        /// Where a window starts.
        offset: i64,
    },
}

impl Grid {
    /// The length of the longest window.
    pub fn size(self) -> i64 {
        let (Self::Hop { size, .. } | Self::Cumulate { size, .. }) = self;
        size
    }

    /// The distance between ends.
    pub fn step(self) -> i64 {
        let (Self::Hop { slide: step, .. } | Self::Cumulate { step, .. }) = self;
        step
    }

    /// Whether each time is in exactly one window.
    pub fn is_tumbling(self) -> bool {
        matches!(self, Self::Hop { size, slide, .. } if size == slide)
    }

    /// The start and end of each window that holds `time`, in order.
    pub fn containing(self, time: i64) -> impl Iterator<Item = (i64, i64)> {
        std::iter::successors(Some(self.end_after(time)), move |&end| Some(self.end_after(end)))
            .map(move |end| (self.start_of(end), end))
            .take_while(move |&(start, _)| start <= time)
    }

    /// The first end of a window after `time`. That window need not hold `time`.
    pub fn end_after(self, time: i64) -> i64 {
        match self {
            Self::Hop { size, slide, offset } => floor(time, slide, offset + size) + slide,
            Self::Cumulate { step, offset, .. } => floor(time, step, offset) + step,
        }
    }

    /// The start of the window that ends at `end`.
    pub fn start_of(self, end: i64) -> i64 {
        match self {
            Self::Hop { size, .. } => end - size,
            Self::Cumulate { size, offset, .. } => floor(end - 1, size, offset),
        }
    }

    /// The last start or end of a window at or before `time`. Times that agree in it are in the same windows.
    pub fn slice_of(self, time: i64) -> i64 {
        match self {
            Self::Hop { size, slide, offset } => floor(time, slide, offset).max(floor(time, slide, offset + size)),
            Self::Cumulate { step, offset, .. } => floor(time, step, offset),
        }
    }

    /// The first start or end of a window after `time`.
    pub fn slice_after(self, time: i64) -> i64 {
        match self {
            Self::Hop { slide, offset, .. } => self.end_after(time).min(floor(time, slide, offset) + slide),
            Self::Cumulate { .. } => self.end_after(time),
        }
    }
}

/// The greatest `offset + n * step` that is at most `time`.
#[inline]
fn floor(time: i64, step: i64, offset: i64) -> i64 {
    time - (time - offset).rem_euclid(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_in_exactly_the_windows_that_span_it() {
        for (size, slide, offset) in [(10, 2, 0), (7, 3, 1), (2, 5, -3), (4, 4, 9)] {
            let windows = Grid::Hop { size, slide, offset };
            for time in -30..30 {
                let starts =
                    (-60..60).filter(|start| (start - offset) % slide == 0 && (*start..start + size).contains(&time));
                let expected: Vec<_> = starts.map(|start| (start, start + size)).collect();
                assert_eq!(windows.containing(time).collect::<Vec<_>>(), expected);
                assert_eq!(windows.containing(windows.slice_of(time)).collect::<Vec<_>>(), expected);
            }
        }
    }

    #[test]
    fn cumulating_windows_share_their_start() {
        let windows = Grid::Cumulate { size: 6, step: 2, offset: 0 };
        assert_eq!(windows.containing(8).collect::<Vec<_>>(), [(6, 10), (6, 12)]);
        assert_eq!(windows.containing(-1).collect::<Vec<_>>(), [(-6, 0)]);
    }
}
