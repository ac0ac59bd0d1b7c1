//! Windows, which SQLite works out by arithmetic of its own.

use super::aggregate::{FEW_ROWS, Site};
use super::{Column, Generator, Rel, Role, Step, clause, exact, of_type, timed_if, untimed};
use crate::dialect::{either, interval};
use crate::table::TICK;
use crate::types::Type;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Windows {
    Tumble { size: i64, offset: i64 },
    Hop { slide: i64, size: i64, offset: i64 },
    Cumulate { step: i64, size: i64, offset: i64 },
    Session { gap: i64 },
}

/// The rows of an input, each with its windows, under the alias `a`.
struct Windowed {
    from: String,
    scope: Vec<Column>,
    bounds: Vec<Column>,
    /// The partition of sessions.
    partition: Vec<Column>,
    is_timed: bool,
}

impl Generator<'_> {
    pub(super) fn assign_windows(&self, input: &Rel, _: usize) -> Option<Step> {
        self.assign(input, self.fixed_windows())
    }

    pub(super) fn aggregate_windows(&self, input: &Rel, _: usize) -> Option<Step> {
        let session = Windows::Session { gap: TICK * self.dice.int(1..=12) };
        self.aggregate_in(input, if self.dice.percent(28) { session } else { self.fixed_windows() })
    }

    /// The input's rows or aggregates, in the given windows.
    pub(super) fn in_windows(&self, input: &Rel, windows: Windows) -> Option<Rel> {
        let aggregates = matches!(windows, Windows::Session { .. }) || self.dice.percent(50);
        self.add(if aggregates { self.aggregate_in(input, windows) } else { self.assign(input, windows) }?)
    }

    pub(super) fn fixed_windows(&self) -> Windows {
        let ticks = |most| TICK * self.dice.int(1..=most);
        let (step, offset) = (ticks(12), if self.dice.percent(25) { ticks(40) - 20 * TICK } else { 0 });
        match self.dice.int(0..=6) {
            0 | 1 => Windows::Tumble { size: ticks(30), offset },
            2 => Windows::Hop { slide: step, size: step * self.dice.int(1..=4), offset },
            3 | 4 => Windows::Hop { slide: step, size: ticks(2 * step / TICK + 2), offset },
            _ => Windows::Cumulate { step, size: step * self.dice.int(1..=5), offset },
        }
    }

    fn assign(&self, input: &Rel, windows: Windows) -> Option<Step> {
        let Windowed { from, scope, bounds, is_timed, .. } = self.windowed(input, windows)?;
        let columns = [self.subset(&scope), bounds].concat();
        let rest = format!("FROM {from} {}", self.filter(20, &columns));
        Some(Step::select("windows of rows", columns, &rest, &[input], is_timed))
    }

    fn aggregate_in(&self, input: &Rel, windows: Windows) -> Option<Step> {
        let Windowed { from, scope, bounds, partition, is_timed } = self.windowed(input, windows)?;
        let is_session = matches!(windows, Windows::Session { .. });
        // Several windows can share a bound, and leat need not know when such a group is complete.
        let by_one_bound = !is_session && self.dice.percent(15);
        let window = match by_one_bound {
            true => self.dice.some(&bounds, 1..=1),
            false => self.window_keys(&bounds).unwrap_or(bounds.clone()),
        };
        let keys = if is_session { [window, partition].concat() } else { self.keys(Some(window), &scope) };
        // An operand that reads the window rules out sharing slices.
        let scope = if !is_session && self.dice.percent(12) { [scope, bounds].concat() } else { scope };
        let is_tumbling = matches!(windows, Windows::Tumble { .. });
        let order = (input.arrives_in_order && is_tumbling).then_some("ORDER BY a.id");
        let (columns, rest) = self.group(keys, &scope, Site { order, collects: input.len <= FEW_ROWS, over: "" });
        let kind = match windows {
            _ if input.step.columns.iter().any(|column| column.role == Role::WindowTime) => "cascaded window aggregate",
            Windows::Hop { slide, size, .. } if slide > size => "window aggregate with gaps",
            _ => "window aggregate",
        };
        Some(Step::select(kind, columns, &format!("FROM {from} {rest}"), &[input], is_timed && !by_one_bound))
    }

    fn windowed(&self, input: &Rel, windows: Windows) -> Option<Windowed> {
        let own = &input.step.columns;
        let waits_for_end = self.bounded && self.dice.percent(15);
        let time = self.dice.any(of_type(own, Type::Time).filter(|column| waits_for_end || column.is_event_time()))?;
        let is_session = matches!(windows, Windows::Session { .. });
        let partition =
            self.dice.some(exact(own).filter(|column| column.ty != Type::Time), 0..=2 * usize::from(is_session));
        let (name, partition_by) = (&input.name, clause("PARTITION BY", &partition));
        let partition_list = if partition.len() > 1 {
            format!("PARTITION BY ({})", super::list(&partition))
        } else {
            partition_by.clone()
        };
        let (function, spans) = windows.call();
        let from = either(
            format!("TABLE({function}(TABLE {name} {partition_list}, DESCRIPTOR({}), {spans}))", time.sql),
            format!(
                "(SELECT *, window_end - 1 AS window_time FROM ({}))",
                windows.assigned(name, &time.sql, &partition_by)
            ),
        );
        let bounds = [("start", Role::Start(windows)), ("end", Role::End(windows)), ("time", Role::WindowTime)];
        let bounds = bounds.map(|(part, role)| Column::new(format!("a.window_{part}"), Type::Time).with(role));
        let partition = partition.iter().map(|key| Column::new(format!("a.{}", key.sql), key.ty)).collect();
        let (scope, is_timed) = (untimed(&input.scope("a")), time.is_event_time());
        Some(Windowed {
            from: format!("{from} AS a"),
            scope,
            bounds: timed_if(&bounds, |_| is_timed),
            partition,
            is_timed,
        })
    }
}

impl Windows {
    /// The function's name, and its arguments after the descriptor.
    fn call(self) -> (&'static str, String) {
        let (function, spans) = match self {
            Self::Tumble { size, offset } => ("TUMBLE", vec![size, offset]),
            Self::Hop { slide, size, offset } => ("HOP", vec![slide, size, offset]),
            Self::Cumulate { step, size, offset } => ("CUMULATE", vec![step, size, offset]),
            Self::Session { gap } => ("SESSION", vec![gap]),
        };
        (function, spans.into_iter().filter(|&span| span != 0).map(interval).collect::<Vec<_>>().join(", "))
    }

    /// SQLite's query for the rows of `table` with `window_start` and `window_end`.
    fn assigned(self, table: &str, time: &str, partition_by: &str) -> String {
        let floor = |step: i64, offset: i64| format!("{time} - (({time} - ({offset})) % {step} + {step}) % {step}");
        let (start, length, most) = match self {
            Self::Tumble { size, offset } => (floor(size, offset), size.to_string(), 1),
            Self::Hop { slide, size, offset } => {
                (format!("{} - n * {slide}", floor(slide, offset)), size.to_string(), size / slide + 1)
            }
            Self::Cumulate { step, size, offset } => (floor(size, offset), format!("(n + 1) * {step}"), size / step),
            Self::Session { gap } => {
                let ordered = format!("OVER ({partition_by} ORDER BY {time})");
                let session = format!("OVER (PARTITION BY nth {})", partition_by.replace("PARTITION BY", ","));
                return format!(
                    "SELECT *, MIN({time}) {session} AS window_start, MAX({time}) {session} + {gap} AS window_end
                     FROM (SELECT *, TOTAL(opens) {ordered} AS nth
                     FROM (SELECT *, {time} - LAG({time}) {ordered} > {gap} AS opens FROM {table} WHERE {time} IS NOT NULL))"
                );
            }
        };
        format!(
            "SELECT {table}.*, {start} AS window_start, {start} + {length} AS window_end FROM {table} CROSS JOIN numbers
             WHERE n < {most} AND {time} < {start} + {length}"
        )
    }
}
