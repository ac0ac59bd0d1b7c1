//! Which runs to merge, and the merge.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use leat_core::Result;

use super::file::{Item, Run};

/// Each run costs a look-up a probe of its filter, and each merge costs a rewrite and an upload. So
/// runs are merged this many at a time, and only with runs of a like size.
const FAN_IN: usize = 12;
const LIKE_SIZE: u64 = 8;
/// Beyond this many, runs of unlike sizes are merged too.
const MAX_RUNS: usize = 2 * FAN_IN;

/// Which neighbouring runs to merge into one; `None` if the tree is in good shape.
pub(super) fn runs_to_merge(runs: &[Run], garbage: u64) -> Option<Range<usize>> {
    let (records, removals) =
        runs.iter().map(Run::counts).fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
    if 2 * (garbage + removals) > records {
        return Some(0..runs.len());
    }
    by_size(&runs.iter().map(Run::size).collect::<Vec<_>>())
}

fn by_size(sizes: &[u64]) -> Option<Range<usize>> {
    let are_alike = |sizes: &[u64]| sizes.iter().max().copied() <= sizes.iter().min().map(|least| least * LIKE_SIZE);
    if let Some(first) = sizes.windows(FAN_IN).position(are_alike) {
        return Some(first..first + FAN_IN);
    }
    let ranges = (0..sizes.len()).flat_map(|first| (first + 2..=sizes.len()).map(move |end| first..end));
    let cost_for_each_run_less =
        |range: &Range<usize>| sizes[range.clone()].iter().sum::<u64>() / (range.len() as u64 - 1);
    ranges.filter(|_| sizes.len() > MAX_RUNS).min_by_key(cost_for_each_run_less)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_runs_do_not_bring_on_a_merge_of_large_ones() {
        let with_small = |count: usize| by_size(&[vec![1; count], vec![1000; 11]].concat());
        assert_eq!((with_small(11), with_small(12)), (None, Some(0..12)));
    }

    #[test]
    fn runs_stay_few_and_are_rewritten_seldom_whatever_their_sizes() {
        for spread in [1, 1000] {
            let (mut sizes, mut rewritten) = (Vec::new(), 0);
            for flush in 0..5000_u64 {
                sizes.insert(0, 1 + flush * 7919 % spread);
                if let Some(range) = by_size(&sizes) {
                    let merged = sizes.drain(range.clone()).sum();
                    sizes.insert(range.start, merged);
                    rewritten += merged;
                }
                assert!(sizes.len() <= MAX_RUNS);
            }
            assert!(rewritten < 12 * sizes.iter().sum::<u64>(), "{rewritten} for {sizes:?}");
        }
    }
}
