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
use crate::graph::{Aggregate, Grouping, Stream};

pub(super) fn needs(spec: &Aggregate, input: &Stream, output: &Stream) -> Result<Needs> {
    let (time, windows) = match spec.grouping {
        Grouping::Updating => (None, None),
        Grouping::Final { closes_with } => (closes_with, None),
        Grouping::Sliced { time, windows } => (Some(time), Some(windows)),
        Grouping::Session { time, .. } => (Some(time), None),
    };
    let combiner = Combiner::new(spec, input, output)?;
    Ok(Needs { keys: spec.keys.clone(), time, takes_late_rows: false, windows, combiner })
}

pub(super) fn build(
    spec: &Aggregate,
    input: &Stream,
    output: &Stream,
    expiry: Option<Expiry>,
) -> Result<Box<dyn Keyed>> {
    let groups = groups::Groups::new(calls::Calls::new(&spec.calls, input, output, !input.append_only)?);
    let results = results::Results::new(spec, input, output);
    let intake = intake::Intake::new(spec, input);
    Ok(match spec.grouping {
        Grouping::Updating => Box::new(grouped::Grouped::new(intake, groups, results, true, expiry)),
        Grouping::Final { .. } => Box::new(grouped::Grouped::new(intake, groups, results, false, None)),
        Grouping::Sliced { windows, .. } => Box::new(sliced::Sliced::new(intake, groups, results, windows)),
        Grouping::Session { gap, .. } => Box::new(session::Sessions::new(intake, groups, results, gap)),
    })
}
