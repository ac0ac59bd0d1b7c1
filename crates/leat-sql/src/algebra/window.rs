//! Assigning rows to windows.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Expr;
use leat_engine::graph::{Grid, Windows, Zone};

use super::builtin::Builtin;
use super::expr::{column, columns};
use super::{Algebra, At, Column, Op, Rel, Relation, Role, Time};
use crate::error::invalid;
use crate::scalar::type_name;

pub(super) const DAY: i64 = 86_400_000;

/// The longest span of time, ten thousand years, which keeps sums of spans far from overflow.
const MAX_SPAN: i64 = 3_652_500 * DAY;

/// The type of `window_start` and `window_end`.
pub(super) const BOUNDARY: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

#[derive(Clone, PartialEq)]
pub(crate) struct Window {
    pub time: usize,
    pub kind: WindowKind,
    pub at: At,
}

#[derive(Clone, PartialEq)]
pub(crate) enum WindowKind {
    Fixed(Windows),
    Session { keys: Vec<usize>, gap: i64 },
}

impl WindowKind {
    /// The windows that the function `name` makes of its spans of time, in the order of its arguments.
    pub fn new(name: &str, spans: &[ScalarValue], keys: Vec<usize>) -> Result<Self> {
        let spans = spans.iter().map(|span| millis(span).ok_or_else(|| invalid(FIXED_SPAN)));
        let spans = spans.collect::<Result<Vec<_>>>()?;
        let lengths = if matches!(name, "HOP" | "CUMULATE") { 2 } else { 1 };
        if spans.iter().take(lengths).any(|&length| length <= 0) {
            return Err(invalid(format!("the intervals of {name} must be greater than zero")));
        }
        let offset = spans.get(lengths).copied().unwrap_or(0);
        Ok(match (name, spans.as_slice()) {
            ("TUMBLE", &[size] | &[size, _]) => Self::Fixed(Grid::Hop { size, slide: size, offset }.into()),
            ("HOP", &[slide, size] | &[slide, size, _]) => Self::Fixed(Grid::Hop { size, slide, offset }.into()),
            ("CUMULATE", &[step, size] | &[step, size, _]) => match size % step {
                0 => Self::Fixed(Grid::Cumulate { size, step, offset }.into()),
                _ => return Err(invalid("the size of CUMULATE must be a multiple of its step")),
            },
            ("SESSION", &[gap]) => Self::Session { keys, gap },
            _ => return Err(invalid(format!("{name} has the wrong number of intervals"))),
        })
    }

    /// Whether each row is in exactly one window that is known at once.
    pub fn is_tumbling(&self) -> bool {
        matches!(self, Self::Fixed(windows) if windows.grid.is_tumbling())
    }
}

const FIXED_SPAN: &str = "expected a constant INTERVAL of days, hours, minutes, seconds or whole milliseconds";

impl Algebra<'_> {
    /// Appends `window_start`, `window_end` and `window_time`.
    pub fn window(&self, input: &Rel, time: Expr, mut kind: WindowKind, at: At) -> Result<Rel> {
        let width = input.width();
        let (input, time) = self.operands(&self.settled(input, "a window")?, &[time])?;
        let (time_type, label) = (input.columns[time[0]].data_type(), input.columns[time[0]].label());
        let DataType::Timestamp(_, zone_name) = time_type else {
            return Err(invalid(format!("a window needs a timestamp, but {label} is {}", type_name(time_type))));
        };
        if !input.bounded && !self.batch && input.clock(time[0]).is_none() {
            return Err(invalid(format!(
                "{label} has no watermark here, so its windows would never close; declare WATERMARK FOR the column, \
                 and pass it on unchanged"
            )));
        }
        let (zone, closing) = (zone_of(time_type)?, column(input.width()));
        let call = |function: Builtin, time: &Expr| function.call(vec![time.clone()], BOUNDARY);
        let [start, end] = match &mut kind {
            WindowKind::Fixed(Windows { grid, .. }) if zone.is_some() && grid.step() == 1 && !grid.is_tumbling() => {
                return Err(invalid("in a time zone, windows that overlap must end at least 2 ms apart"));
            }
            WindowKind::Fixed(windows) => {
                windows.zone = zone;
                let end = zone.map_or(closing.clone(), |_| call(Builtin::LocalEnd(*windows), &closing));
                [call(Builtin::WindowStart(windows.grid), &end), end]
            }
            WindowKind::Session { .. } => [column(input.width() + 1), closing.clone()]
                .map(|instant| zone.map_or(instant.clone(), |zone| call(Builtin::Local(zone), &instant))),
        };
        let last =
            Builtin::Shift(-1).call(vec![closing], DataType::Timestamp(TimeUnit::Millisecond, zone_name.clone()));
        let assigned = self.assign_windows(&input, Window { time: time[0], kind, at })?;
        self.project(&assigned, [columns(0..width), vec![start, end, last]].concat())
    }

    pub(super) fn assign_windows(&self, input: &Rel, window: Window) -> Result<Rel> {
        let mut columns = input.columns.clone();
        for earlier in columns.iter_mut().filter(|column| matches!(column.role, Role::Window(_))) {
            earlier.role = Role::Plain;
        }
        let [start, end] = window.boundaries(input);
        columns.push(end);
        columns.extend(matches!(window.kind, WindowKind::Session { .. }).then_some(start));
        self.add(Relation::new(Op::Window(window), vec![input.clone()], columns, true))
    }
}

impl Window {
    /// The start and end of the windows of `input`, with the watermarks that they have before any aggregate.
    pub(super) fn boundaries(&self, input: &Rel) -> [Column; 2] {
        let time = &input.columns[self.time];
        let name = format!("{}({}, {})", self.kind.name(), time.label(), self.kind.spans());
        let [mut start, mut end] = ["start", "end"].map(|part| Column::named(format!("{name}.{part}"), BOUNDARY));
        end.role = Role::Window(0);
        end.time = time.time.map(|time| Time { lead: time.lead + 1, ..time });
        if let WindowKind::Fixed(Windows { grid, zone: None }) = self.kind {
            start.role = Role::Window(grid.size());
            start.time = end.time.map(|time| Time { lead: time.lead - grid.size(), ..time });
        }
        [start, end]
    }
}

impl WindowKind {
    pub fn name(&self) -> &'static str {
        match self {
            _ if self.is_tumbling() => "TUMBLE",
            Self::Fixed(Windows { grid: Grid::Hop { .. }, .. }) => "HOP",
            Self::Fixed(_) => "CUMULATE",
            Self::Session { .. } => "SESSION",
        }
    }

    /// Its spans of time, as a script would list them.
    pub fn spans(&self) -> String {
        let windows = match *self {
            Self::Fixed(windows) => windows,
            Self::Session { gap, .. } => return span_text(gap),
        };
        let (Grid::Hop { size, slide: step, offset } | Grid::Cumulate { size, step, offset }) = windows.grid;
        let spans = [if self.is_tumbling() { 0 } else { step }, size, offset].into_iter().filter(|&span| span != 0);
        let zone = moving_zone(windows).map(|zone| zone.to_string());
        spans.map(span_text).chain(zone).collect::<Vec<_>>().join(", ")
    }
}

/// Milliseconds in the largest unit that is exact, such as `90 s`.
pub(crate) fn span_text(millis: i64) -> String {
    let units = [(DAY, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let (length, unit) = units.into_iter().find(|(length, _)| millis != 0 && millis % length == 0).unwrap_or((1, "ms"));
    format!("{} {unit}", millis / length)
}

/// An interval's length, if it is fixed and a whole number of milliseconds.
pub(crate) fn millis(interval: &ScalarValue) -> Option<i64> {
    let millis = match interval {
        ScalarValue::IntervalMonthDayNano(Some(span)) if span.months == 0 && span.nanoseconds % 1_000_000 == 0 => {
            i64::from(span.days) * DAY + span.nanoseconds / 1_000_000
        }
        ScalarValue::IntervalDayTime(Some(span)) => i64::from(span.days) * DAY + i64::from(span.milliseconds),
        ScalarValue::DurationMillisecond(Some(millis)) => *millis,
        _ => return None,
    };
    (-MAX_SPAN..=MAX_SPAN).contains(&millis).then_some(millis)
}

/// The zone in which a type's values are shown, unless that is UTC.
pub(super) fn zone_of(time_type: &DataType) -> Result<Option<Zone>> {
    let DataType::Timestamp(_, Some(name)) = time_type else { return Ok(None) };
    let zone = Zone::named(name).map_err(invalid)?;
    Ok(offsets(zone).any(|offset| offset != 0).then_some(zone))
}

/// The zone's offsets from UTC, a month apart from 1980 to 2040.
fn offsets(zone: Zone) -> impl Iterator<Item = i64> {
    (120..852).map(move |month| zone.offset(month * 30 * DAY))
}

/// The zone, if it moves the boundaries from where they are in UTC. Only then is it a part of the name of their state.
fn moving_zone(windows: Windows) -> Option<Zone> {
    let (Grid::Hop { slide: period, .. } | Grid::Cumulate { size: period, .. }) = windows.grid;
    windows.zone.filter(|&zone| offsets(zone).any(|offset| offset % period != 0))
}
