//! Dates and times to and from text and Unix time. Text that does not fit its pattern gives NULL.

use arrow::datatypes::{DataType, TimeUnit};
use leat_core::types::{fraction_digits, time_unit};
use leat_core::{Error, Result};

use super::Table;
use super::date_pattern::{DatePattern, LocalTime};
use crate::scalar::clock::{Clock, DAY_SECONDS, TIMESTAMP};
use crate::scalar::decimal::{Rounding, from_float, rescale};
use crate::scalar::function::{Bound, Call, Parsed};
use crate::scalar::parameter::{As, Double, Int, Optional, Text};
use crate::scalar::types::{decimal_type, exact_digits};

pub(super) const FUNCTIONS: Table = &[
    ("date_format", date_format),
    ("from_unixtime", |call| {
        let mut writer =
            Writer::new(call, Clock::of(&DataType::Timestamp(TimeUnit::Second, Some(call.zone.clone())))?)?;
        call.text((Int, Optional(Text)), move |(seconds, pattern), out| {
            writer.write(writer.clock.checked(Some(seconds))?, pattern.unwrap_or(DEFAULT_PATTERN), out)
        })
    }),
    ("to_timestamp", |call| {
        let mut reader = Reader::new(call)?;
        call.map_as(&TIMESTAMP, (Text, Optional(Text)), move |(text, pattern)| {
            Ok(reader.read(text, pattern)?.map(millis))
        })
    }),
    ("to_date", |call| {
        let mut reader = Reader::new(call)?;
        call.map_as(&DataType::Date32, (Text, Optional(Text)), move |(text, pattern)| {
            Ok(reader.read(text, pattern)?.map(|time| time.seconds.div_euclid(DAY_SECONDS) as i32))
        })
    }),
    ("unix_timestamp", |call| {
        let (mut reader, session) = (Reader::new(call)?, Clock::in_zone(call.zone)?);
        call.map((Text, Optional(Text)), move |(text, pattern)| {
            Ok(reader.instant(text, pattern, &session)?.map(|millis| millis.div_euclid(1000)))
        })
    }),
    ("to_timestamp_ltz", |call| match call.types.first() {
        Some(given) if given.is_numeric() => from_epoch(call, given),
        _ => {
            let (mut reader, utc) = (Reader::new(call)?, Clock::in_zone("UTC")?);
            let mut zones = call.parsed(2, Clock::in_zone)?;
            let returns = DataType::Timestamp(TimeUnit::Millisecond, Some(call.zone.clone()));
            call.map_as(&returns, (Text, Optional(Text), Optional(Text)), move |(text, pattern, zone)| {
                reader.instant(text, pattern, &zone.map_or(Ok(utc), |zone| zones.get(zone).copied())?)
            })
        }
    }),
    ("convert_tz", |call| {
        let (mut sources, mut targets) = (call.parsed(1, Clock::in_zone)?, call.parsed(2, Clock::in_zone)?);
        call.write((Text, Text, Text), move |(text, source, target), out| {
            let (source, target) = (sources.get(source)?, targets.get(target)?);
            Ok(source.text.parse(text).ok().map(|millis| target.text.write(out, millis, Some(0))))
        })
    }),
];

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

fn date_format(call: &Call<'_>) -> Result<Bound> {
    let usage = "a timestamp and a pattern";
    let [given, _] = call.arguments(usage)?;
    let ticking = match given {
        DataType::Timestamp(..) => given.clone(),
        DataType::Date32 | DataType::Null => TIMESTAMP,
        _ if given.is_string() => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => return Err(call.mismatch(usage)),
    };
    let mut writer = Writer::new(call, Clock::of(&ticking)?)?;
    writer.knows_offset = matches!(given, DataType::Timestamp(_, Some(_)));
    if !writer.knows_offset && writer.patterns.constant().is_some_and(|(pattern, _)| pattern.has_offset) {
        return Err(no_offset());
    }
    if given.is_string() {
        return call.text((Text, Text), move |(text, pattern), out| match writer.clock.text.parse(text) {
            Ok(ticks) => writer.write(ticks, pattern, out),
            Err(_) => Ok(None),
        });
    }
    call.text((As::<i64>::of(&ticking), Text), move |(ticks, pattern), out| writer.write(ticks, pattern, out))
}

fn no_offset() -> Error {
    Error::data("the letters X and Z of a date pattern need a TIMESTAMP_LTZ")
}

/// The local ticks, and the offset, for which the buffer already holds the text.
type Written = (std::ops::Range<i64>, i64);

/// Formats timestamps by the second argument.
#[derive(Clone)]
struct Writer {
    clock: Clock,
    knows_offset: bool,
    patterns: Parsed<(DatePattern, Written)>,
}

impl Writer {
    fn new(call: &Call<'_>, clock: Clock) -> Result<Self> {
        let patterns = call.parsed(1, |pattern| Ok((DatePattern::new(pattern)?, Written::default())))?;
        Ok(Self { clock, knows_offset: true, patterns })
    }

    #[inline]
    fn write<'a>(&mut self, ticks: i64, pattern: &str, out: &'a mut String) -> Result<Option<&'a str>> {
        let (pattern, written) = self.patterns.get(pattern)?;
        let offset = self.clock.offset(ticks);
        let local = ticks.saturating_add(offset * self.clock.per_second);
        if !written.0.contains(&local) || written.1 != offset {
            if pattern.has_offset && !self.knows_offset {
                return Err(no_offset());
            }
            let (seconds, nanos) = self.clock.split(local);
            out.clear();
            let outcome = pattern.write(out, LocalTime { seconds, nanos, offset: Some(offset) });
            self.clock.checked(outcome.and(Some(ticks)))?;
            let steady = pattern.steady_seconds.map_or(1, |seconds| seconds * self.clock.per_second);
            let excess = local.rem_euclid(steady);
            *written = (local.saturating_sub(excess)..local.saturating_add(steady - excess), offset);
        }
        Ok(Some(out))
    }
}

/// Parses timestamps by the second argument, or in SQL's own form if there is none.
#[derive(Clone)]
struct Reader {
    plain: Clock,
    patterns: Parsed<DatePattern>,
    /// Whether more text may follow what the pattern describes.
    reads_start: bool,
}

impl Reader {
    fn new(call: &Call<'_>) -> Result<Self> {
        let reads_start = matches!(call.name, "to_date" | "unix_timestamp");
        Ok(Self { plain: Clock::of(&TIMESTAMP)?, patterns: call.parsed(1, DatePattern::new)?, reads_start })
    }

    fn read(&mut self, text: &str, pattern: Option<&str>) -> Result<Option<LocalTime>> {
        let by_pattern = pattern.map(|pattern| self.patterns.get(pattern)).transpose()?.and_then(|p| p.read(text));
        let may_follow = |rest: &str| rest.is_empty() || self.reads_start && !rest.starts_with(char::is_numeric);
        let by_pattern = by_pattern.filter(|(_, rest)| may_follow(rest)).map(|(time, _)| time);
        // As in Flink, a pattern in SQL's own order takes that form with or without a time and a fraction.
        let fits_plain = pattern.is_none_or(|pattern| pattern.starts_with("yyyy-MM-dd"));
        Ok(by_pattern.or_else(|| {
            let (seconds, nanos) = self.plain.split(fits_plain.then(|| self.plain.text.parse(text).ok())??);
            let has_offset = text.trim_ascii().get(10..).is_some_and(|clock| clock.contains(['Z', 'z', '+', '-']));
            Some(LocalTime { seconds, nanos, offset: has_offset.then_some(0) })
        }))
    }

    /// Milliseconds since 1970. A text with no offset is on the clocks of `zone`.
    fn instant(&mut self, text: &str, pattern: Option<&str>, zone: &Clock) -> Result<Option<i64>> {
        let in_utc = |time: LocalTime| match time.offset {
            Some(offset) => millis(time) - offset * 1000,
            None => zone.instant(millis(time)),
        };
        Ok(self.read(text, pattern)?.map(in_utc))
    }
}

fn millis(time: LocalTime) -> i64 {
    time.seconds * 1000 + time.nanos / 1_000_000
}

/// `TO_TIMESTAMP_LTZ` of a count of seconds, with precision 0, or of a finer unit.
fn from_epoch(call: &Call<'_>, given: &DataType) -> Result<Bound> {
    let precision = call.literal_integer(1)?.unwrap_or(3);
    if !(0..=9).contains(&precision) {
        return Err(Error::invalid(format!("the precision of TO_TIMESTAMP_LTZ must be 0 to 9, not {precision}")));
    }
    let unit = time_unit(precision as usize);
    let returns = DataType::Timestamp(unit, Some(call.zone.clone()));
    let (clock, places) = (Clock::of(&returns)?, fraction_digits(unit) as i32 - precision as i32);
    let ticks = move |number: Option<(i128, i32)>| {
        let ticks = number.and_then(|(units, scale)| rescale(units, places - scale, Rounding::Floor));
        clock.checked(ticks.and_then(|ticks| ticks.try_into().ok()))
    };
    match exact_digits(given) {
        _ if given.is_integer() => {
            call.map_as(&returns, (Int, Optional(Int)), move |(count, _)| ticks(Some((count.into(), 0))))
        }
        Some((digits, scale)) => {
            let number = As::<i128>::of(&decimal_type(digits, scale));
            call.map_as(&returns, (number, Optional(Int)), move |(units, _)| ticks(Some((units, scale))))
        }
        None => call.map_as(&returns, (Double, Optional(Int)), move |(number, _)| ticks(from_float(number))),
    }
}
