//! Counts of rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What has become of a run's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The records read from each table, bad ones included.
    pub read: BTreeMap<String, u64>,
    /// The rows added to each table.
    pub written: BTreeMap<String, u64>,
    /// The rows retracted from each table.
    pub retracted: BTreeMap<String, u64>,
    /// The rejects that could not be decoded.
    pub undecodable: u64,
    /// The rejects that could not be computed.
    pub uncomputable: u64,
    /// The rejects that came too late.
    pub late: u64,
    /// The rows that were processed, but were too far ahead of the clock to move a watermark.
    pub ahead_of_clock: u64,
    /// The place and time of the first of those.
    pub first_ahead_of_clock: Option<String>,
}

impl Totals {
    /// The number of rejects.
    pub fn rejected(&self) -> u64 {
        self.undecodable.saturating_add(self.uncomputable).saturating_add(self.late)
    }

    /// Counts another worker's rows too.
    pub fn add(&mut self, other: &Self) {
        let add = |own: &mut u64, others: u64| *own = own.saturating_add(others);
        let tables = [
            (&mut self.read, &other.read),
            (&mut self.written, &other.written),
            (&mut self.retracted, &other.retracted),
        ];
        for (own, others) in tables {
            others.iter().for_each(|(table, &rows)| add(own.entry(table.clone()).or_default(), rows));
        }
        add(&mut self.undecodable, other.undecodable);
        add(&mut self.uncomputable, other.uncomputable);
        add(&mut self.late, other.late);
        add(&mut self.ahead_of_clock, other.ahead_of_clock);
        self.first_ahead_of_clock = self.first_ahead_of_clock.take().or_else(|| other.first_ahead_of_clock.clone());
    }
}
