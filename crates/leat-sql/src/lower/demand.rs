//! Which columns and clocks of each relation are used.

use std::collections::{BTreeMap, BTreeSet};

use leat_engine::graph::{Call, Emit};

use crate::algebra::{Clock, LookUp, Op, Rel, expr};

#[derive(Default)]
pub(super) struct Demand {
    pub columns: BTreeSet<usize>,
    pub readers: usize,
}

type ByClock = BTreeMap<Option<Clock>, Demand>;

/// By the id of the relation. Readers that need no clock share the rows of those that need one.
pub(super) struct Demands(BTreeMap<usize, ByClock>);

impl Demands {
    pub fn of<'a>(outputs: impl Iterator<Item = (&'a Rel, Option<Clock>)>) -> Self {
        let mut waiting = BTreeMap::<usize, (&Rel, ByClock)>::new();
        let ask = |waiting: &mut BTreeMap<_, (_, ByClock)>, rel: &'a Rel, clock, columns: BTreeSet<usize>| {
            let demand = waiting.entry(rel.id).or_insert((rel, ByClock::new())).1.entry(clock).or_default();
            demand.columns.extend(columns);
            demand.readers += 1;
        };
        outputs.for_each(|(rel, clock)| ask(&mut waiting, rel, clock, (0..rel.width()).collect()));
        let mut settled = BTreeMap::new();
        // All readers of a relation have greater ids.
        while let Some((id, (rel, mut by_clock))) = waiting.pop_last() {
            if by_clock.len() > 1
                && let Some(clockless) = by_clock.remove(&None)
                && let Some(shared) = by_clock.values_mut().next()
            {
                shared.columns.extend(clockless.columns);
                shared.readers += clockless.readers;
            }
            for (&clock, demand) in &by_clock {
                for (port, input) in rel.inputs.iter().enumerate() {
                    ask(&mut waiting, input, input_clock(rel, port, clock), read_by(rel, port, &demand.columns));
                }
            }
            settled.insert(id, by_clock);
        }
        Self(settled)
    }

    /// The clock with which a reader gets a relation, and all that is asked of it with that clock.
    pub fn get(&self, rel: &Rel, clock: Option<Clock>) -> (Option<Clock>, &Demand) {
        let (clock, demand) = self.0[&rel.id].range(clock..).next().expect("every reader has made its demand");
        (*clock, demand)
    }
}

/// The clock that `rel` needs of an input, when its own readers need `clock`.
pub(super) fn input_clock(rel: &Rel, port: usize, clock: Option<Clock>) -> Option<Clock> {
    let judged = match &rel.op {
        Op::Join(join) if port == 0 && matches!(join.look_up, Some(LookUp::Latest { .. })) => return clock,
        Op::Join(join) => return join.bounds[port].clock,
        Op::Aggregate(aggregate) => aggregate.grouping.time(),
        Op::Over(over) if !over.presorted => over.time(),
        Op::Rank(rank, _) if matches!(rank.emit, Emit::Final { .. } | Emit::WhenPassed) => rank.time(),
        _ => return clock,
    };
    judged.and_then(|column| rel.inputs[0].clock(column))
}

/// The calls whose results, which are the last columns of `rel`, are among `columns`, each with its column.
pub(super) fn used_calls<'a>(rel: &Rel, calls: &'a [Call], columns: &BTreeSet<usize>) -> Vec<(usize, &'a Call)> {
    let all = (rel.width() - calls.len()..).zip(calls);
    let used: Vec<_> = all.clone().filter(|(column, _)| columns.contains(column)).collect();
    // An operator with neither keys nor calls would have nothing to keep.
    let needs_one = used.is_empty() && !matches!(&rel.op, Op::Aggregate(aggregate) if !aggregate.keys.is_empty());
    if needs_one { all.take(1).collect() } else { used }
}

/// The columns of an input that `rel` reads to give `columns`.
pub(super) fn read_by(rel: &Rel, port: usize, columns: &BTreeSet<usize>) -> BTreeSet<usize> {
    let width = rel.inputs[0].width();
    let passed = columns.range(..width).copied();
    let operands = |calls| {
        used_calls(rel, calls, columns).into_iter().flat_map(|(_, call)| [call.argument, call.filter]).flatten()
    };
    match &rel.op {
        Op::Scan(_) | Op::Side(..) | Op::Stream(_) | Op::Values(_) | Op::Union | Op::Consolidate => columns.clone(),
        Op::Filter(conditions) => passed.chain(expr::used(conditions)).collect(),
        Op::Project(values) => expr::used(columns.iter().map(|&index| &values[index])),
        Op::Window(window) => passed.chain([window.time]).collect(),
        Op::Unnest(unnest) => passed.chain([unnest.column]).collect(),
        Op::Aggregate(aggregate) => {
            aggregate.keys.iter().copied().chain(aggregate.grouping.time()).chain(operands(&aggregate.calls)).collect()
        }
        Op::Over(over) => passed
            .chain(over.keys.clone())
            .chain(over.order.iter().map(|key| key.column))
            .chain(operands(&over.calls))
            .collect(),
        Op::Rank(rank, _) => passed.chain(rank.keys.clone()).chain(rank.order.iter().map(|key| key.column)).collect(),
        Op::Join(join) => {
            let emitted = columns.iter().copied().filter(|&index| index < width || join.kind.emits_pairs());
            let all = emitted.chain(expr::used(&join.on));
            all.filter_map(|index| if port == 0 { (index < width).then_some(index) } else { index.checked_sub(width) })
                .chain(join.kept_unasked(port))
                .collect()
        }
    }
}
