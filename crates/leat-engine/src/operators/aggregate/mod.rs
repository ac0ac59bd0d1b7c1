//! Aggregates: over groups, sliced windows, sessions and frames.
//!
//! All four keep their running results in [`Groups`](groups::Groups), and differ in what a group
//! is and when it is emitted.

mod accumulators;
mod calls;
mod cell;
mod combine;
mod grouped;
mod groups;
mod intake;
pub(super) mod over;
mod results;
mod session;
mod set;
mod sliced;

use leat_core::Result;
use leat_state::tables::Expiry;

pub(crate) use combine::{Combiner, Partials};

use super::{Keyed, Needs};
use crate::graph::{Aggregate, Fold, Grouping, Stream};

pub(super) fn needs(spec: &Aggregate, input: &Stream, output: &Stream) -> Result<Needs> {
    Ok(Needs { keys: spec.keys.clone(), combiner: Combiner::new(spec, input, output)?, ..timing(&spec.grouping) })
}

/// Its input is already combined.
pub(super) fn needs_of_fold(spec: &Fold) -> Needs {
    Needs { keys: vec![0], ..timing(&spec.grouping) }
}

fn timing(grouping: &Grouping) -> Needs {
    let windows = if let Grouping::Sliced { windows, .. } = *grouping { Some(windows) } else { None };
    Needs { time: grouping.time(), windows, ..Needs::default() }
}

pub(super) fn build(
    spec: &Aggregate,
    input: &Stream,
    output: &Stream,
    expiry: Option<Expiry>,
) -> Result<Box<dyn Keyed>> {
    Ok(with_calls(calls::Calls::new(&spec.calls, input, output, !input.append_only)?, spec, input, output, expiry))
}

pub(super) fn build_fold(spec: &Fold, name: &str, input: &Stream, output: &Stream) -> Box<dyn Keyed> {
    let aggregate = Aggregate { keys: vec![0], calls: vec![], grouping: spec.grouping.clone() };
    with_calls(calls::Calls::merging(name, &spec.merge), &aggregate, input, output, None)
}

fn with_calls(
    calls: calls::Calls,
    spec: &Aggregate,
    input: &Stream,
    output: &Stream,
    expiry: Option<Expiry>,
) -> Box<dyn Keyed> {
    let groups = groups::Groups::new(calls);
    let results = results::Results::new(spec, input, output);
    let intake = intake::Intake::new(spec, input);
    match spec.grouping {
        Grouping::Updating => Box::new(grouped::Grouped::new(intake, groups, results, true, expiry)),
        Grouping::Final { .. } => Box::new(grouped::Grouped::new(intake, groups, results, false, None)),
        Grouping::Sliced { windows, .. } => Box::new(sliced::Sliced::new(intake, groups, results, windows)),
        Grouping::Session { gap, .. } => Box::new(session::Sessions::new(intake, groups, results, gap)),
    }
}
