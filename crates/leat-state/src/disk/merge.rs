//! Which runs to merge, and the merge.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use leat_core::Result;

use super::file::{Item, Run};

/// Each run costs a look-up a probe of its filter, and each merge costs a rewrite.
const MAX_RUNS: usize = 16;

/// How many of the newest runs to merge into one; `None` if the tree is in good shape.
pub(super) fn runs_to_merge(runs: &[Run], garbage: u64) -> Option<usize> {
    let (records, removals) =
        runs.iter().map(Run::counts).fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
    if 2 * (garbage + removals) > records {
        return Some(runs.len());
    }
    // A run joins the newer ones unless it is far larger than they are together, so a record is rewritten seldom.
    let mut size = 0;
    let mut count = 0;
    for (place, run) in runs.iter().enumerate().filter(|_| runs.len() > MAX_RUNS) {
        if place >= MAX_RUNS / 4 && run.size() > size {
            break;
        }
        (size, count) = (size + run.size(), count + 1);
    }
    (count > 0).then_some(count)
}

/// The newest item for each key, in order. `runs` are newest first.
pub(super) fn merged(runs: &[Run]) -> impl Iterator<Item = Result<Item>> {
    let mut sources: Vec<_> = runs.iter().map(Run::items).collect();
    let (mut heads, mut to_read) = (BinaryHeap::new(), (0..runs.len()).collect::<Vec<_>>());
    let mut last = None;
    let mut next = move || loop {
        while let Some(source) = to_read.pop() {
            heads.extend(sources[source].next().transpose()?.map(|(key, value)| Reverse((key, source, value))));
        }
        let Some(Reverse((key, source, value))) = heads.pop() else { return Ok(None) };
        to_read.push(source);
        if last.replace(key.clone()).as_ref() != Some(&key) {
            return Ok(Some((key, value)));
        }
    };
    std::iter::from_fn(move || next().transpose())
}
