//! Which of a source's reader tasks has which split.

use leat_core::{Source, Split};
use leat_protocol::SourcePlan;
use xxhash_rust::xxh3::xxh3_64;

/// Of more splits than this, the smaller go by their hash, which spreads so many well enough.
const MAX_DEALT: usize = 256;

pub(super) fn reader_of(plan: &SourcePlan, split: &Split) -> usize {
    plan.reader_of(xxh3_64(split.id.as_bytes()))
}

/// Gives a source up to `tasks` readers, and evens out between them the splits that it has when its run begins.
pub(crate) fn deal(source: &dyn Source, splits: &[Split], tasks: usize) -> SourcePlan {
    let readers = match (source.is_changelog() || source.is_local(), source.has_fixed_splits()) {
        (true, _) => 1,
        (_, true) => splits.len().clamp(1, tasks),
        (_, false) => tasks,
    };
    let mut largest: Vec<_> = splits.iter().filter(|_| readers > 1).collect();
    largest.sort_by_key(|split| std::cmp::Reverse(split.size));
    let (mut plan, mut loads) = (SourcePlan { more_readers: readers - 1, ..SourcePlan::default() }, vec![0; readers]);
    for split in largest.into_iter().take(MAX_DEALT) {
        // The size of a split that grows says little about its rate.
        let weight = if source.poll_interval().is_some() { 1 } else { split.size.max(1) };
        let reader = (0..readers).min_by_key(|&reader| loads[reader]).unwrap_or(0);
        loads[reader] += weight;
        plan.dealt.insert(xxh3_64(split.id.as_bytes()), reader);
    }
    plan
}
