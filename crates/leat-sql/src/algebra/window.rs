//! Assigning rows to windows.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Expr;
use leat_engine::graph::Windows;

use super::builtin::{Builtin, utc_offset};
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
            ("TUMBLE", &[size] | &[size, _]) => Self::Fixed(Windows::Hop { size, slide: size, offset }),
            ("HOP", &[slide, size] | &[slide, size, _]) => Self::Fixed(Windows::Hop { size, slide, offset }),
            ("CUMULATE", &[step, size] | &[step, size, _]) => match size % step {
                0 => Self::Fixed(Windows::Cumulate { size, step, offset }),
                _ => return Err(invalid("the size of CUMULATE must be a multiple of its step")),
            },
            ("SESSION", &[gap]) => Self::Session { keys, gap },
            _ => return Err(invalid(format!("{name} has the wrong number of intervals"))),
        })
    }

    /// Whether each row is in exactly one window that is known at once.
    pub fn is_tumbling(&self) -> bool {
        matches!(self, Self::Fixed(Windows::Hop { size, slide, .. }) if size == slide)
    }
}

const FIXED_SPAN: &str = "expected a constant INTERVAL of days, hours, minutes, seconds or whole milliseconds";

impl Algebra<'_> {
    /// Appends `window_start`, `window_end` and `window_time`.
    pub fn window(&self, input: &Rel, time: Expr, kind: WindowKind, at: At) -> Result<Rel> {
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
        let zone = zone_of(time_type)?;
        let end = column(input.width());
        let start = match kind {
            WindowKind::Fixed(windows) => {
                zone.map_or(Ok(()), |zone| check_zone(windows, zone))?;
                Builtin::WindowStart(windows).call(vec![end.clone()], BOUNDARY)
            }
            WindowKind::Session { .. } => column(input.width() + 1),
        };
        let last =
            Builtin::Shift(-1).call(vec![end.clone()], DataType::Timestamp(TimeUnit::Millisecond, zone_name.clone()));
        let local = |instant| match zone_name.as_ref().filter(|_| zone.is_some()) {
            Some(zone) => Builtin::Local(zone.clone()).call(vec![instant], BOUNDARY),
            None => instant,
        };
        let assigned = self.assign_windows(&input, Window { time: time[0], kind, at })?;
        self.project(&assigned, [columns(0..width), vec![local(start), local(end), last]].concat())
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
        if let WindowKind::Fixed(windows) = self.kind {
            start.role = Role::Window(size(windows));
            start.time = end.time.map(|time| Time { lead: time.lead - size(windows), ..time });
        }
        [start, end]
    }
}

impl WindowKind {
    pub fn name(&self) -> &'static str {
        match self {
            _ if self.is_tumbling() => "TUMBLE",
            Self::Fixed(Windows::Hop { .. }) => "HOP",
            Self::Fixed(Windows::Cumulate { .. }) => "CUMULATE",
            Self::Session { .. } => "SESSION",
        }
    }

    /// Its spans of time, as a script would list them.
    pub fn spans(&self) -> String {
        let spans = match *self {
            Self::Fixed(Windows::Hop { size, offset, .. }) if self.is_tumbling() => vec![size, offset],
            Self::Fixed(Windows::Hop { size, slide: step, offset } | Windows::Cumulate { size, step, offset }) => {
                vec![step, size, offset]
            }
            Self::Session { gap, .. } => vec![gap],
        };
        spans.into_iter().filter(|&span| span != 0).map(span_text).collect::<Vec<_>>().join(", ")
    }
}

/// Milliseconds in the largest unit that is exact, such as `90 s`.
pub(crate) fn span_text(millis: i64) -> String {
    let units = [(DAY, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let (length, unit) = units.into_iter().find(|(length, _)| millis != 0 && millis % length == 0).unwrap_or((1, "ms"));
    format!("{} {unit}", millis / length)
}

pub(super) fn size(windows: Windows) -> i64 {
    let (Windows::Hop { size, .. } | Windows::Cumulate { size, .. }) = windows;
    size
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
pub(super) fn zone_of(time_type: &DataType) -> Result<Option<Tz>> {
    let DataType::Timestamp(_, Some(name)) = time_type else { return Ok(None) };
    let zone = Tz::from_str(name)?;
    Ok(offsets(zone).any(|offset| offset != 0).then_some(zone))
}

/// The zone's offsets from UTC, a month apart from 1980 to 2040.
fn offsets(zone: Tz) -> impl Iterator<Item = i64> {
    (120..852).filter_map(move |month| utc_offset(zone, month * 30 * DAY))
}

/// Windows are cut in UTC, which is right only if their boundaries fall on those of the zone.
fn check_zone(windows: Windows, zone: Tz) -> Result<()> {
    let (Windows::Hop { slide: period, .. } | Windows::Cumulate { size: period, .. }) = windows;
    if offsets(zone).all(|offset| offset % period == 0) {
        return Ok(());
    }
    Err(invalid(format!(
        "windows that start every {} on a TIMESTAMP_LTZ are not supported in the time zone {zone}; \
         use a TIMESTAMP column, or set 'table.local-time-zone' to 'UTC' and give the window an offset",
        span_text(period)
    )))
}
