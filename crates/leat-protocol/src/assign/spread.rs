//! Measures how well the copies of a task are spread over racks and other tags.

use std::collections::BTreeMap;

use super::Worker;

pub(super) struct Spread {
    tags: Vec<Tag>,
}

struct Tag {
    /// Each worker's value, as a number. Workers without the tag share one.
    values: Vec<usize>,
    distinct: usize,
}

impl Spread {
    pub fn new(workers: &[Worker], spread_by: &[String]) -> Self {
        let tag = |name: &String| {
            let mut numbers = BTreeMap::new();
            let number =
                |(index, worker): (usize, &Worker)| *numbers.entry(worker.tags.get(name).cloned()).or_insert(index);
            Tag { values: workers.iter().enumerate().map(number).collect(), distinct: numbers.len() }
        };
        Self { tags: spread_by.iter().map(tag).collect() }
    }

    /// In how many tags `worker` differs from all of `others`.
    pub fn gain(&self, worker: usize, others: &[usize]) -> usize {
        self.tags.iter().filter(|tag| tag.is_new(worker, others)).count()
    }

    /// A gain that no worker exceeds: the number of tags with a value that `others` lack.
    pub fn gain_limit(&self, others: &[usize]) -> usize {
        let covered = |tag: &Tag| (0..others.len()).filter(|&at| tag.is_new(others[at], &others[..at])).count();
        self.tags.iter().filter(|tag| covered(tag) < tag.distinct).count()
    }
}

impl Tag {
    fn is_new(&self, worker: usize, others: &[usize]) -> bool {
        others.iter().all(|&other| self.values[other] != self.values[worker])
    }
}
