//! The samples that the console plots.

use std::collections::VecDeque;
use std::time::Instant;

use serde::Serialize;

use super::Report;
use crate::Totals;

/// Three minutes' worth.
const MAX_SAMPLES: usize = 180;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    /// In milliseconds since 1970, as is the watermark.
    time: i64,
    /// The rows a second of this worker, since the sample before.
    read: Option<f64>,
    written: Option<f64>,
    unread: Option<u64>,
    watermark: Option<i64>,
    state_bytes: Option<u64>,
}

#[derive(Default)]
pub struct History {
    samples: VecDeque<Sample>,
    /// When the last sample was taken, with the rows read and written by then.
    last: Option<(Instant, [u64; 2])>,
}

impl Sample {
    /// All but the rates, which take two reports.
    pub fn of(report: &Report) -> Self {
        let tasks = report.status.as_ref().map(|status| &status.tasks);
        Self {
            time: leat_core::time::now(),
            read: None,
            written: None,
            unread: report.unread,
            watermark: tasks.and_then(super::report::watermark),
            state_bytes: tasks.map(|tasks| tasks.iter().map(|task| task.state_bytes).sum()),
        }
    }
}

impl History {
    pub fn add(&mut self, report: &Report, own: &Totals) {
        let (now, rows) = (Instant::now(), [&own.read, &own.written].map(|rows| rows.values().sum()));
        let rate = |index: usize| {
            let (then, before) = self.last?;
            let rate = u64::saturating_sub(rows[index], before[index]) as f64 / (now - then).as_secs_f64();
            Some((rate * 10.0).round() / 10.0)
        };
        let sample = Sample { read: rate(0), written: rate(1), ..Sample::of(report) };
        if self.samples.len() == MAX_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
        self.last = Some((now, rows));
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.iter().copied().collect()
    }
}
