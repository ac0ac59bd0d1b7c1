use std::time::Duration;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::DateTime;

use super::*;

fn written(write: impl FnOnce(&mut String)) -> String {
    let mut out = String::new();
    write(&mut out);
    out
}

fn timestamps(unit: TimeUnit, zone: Option<&str>) -> TimestampText {
    TimestampText::new(&DataType::Timestamp(unit, zone.map(Into::into))).unwrap()
}

#[test]
fn timestamps_agree_with_chrono_over_ten_thousand_years() {
    let form = timestamps(TimeUnit::Millisecond, None);
    for millis in (-62_167_219_200_000..253_402_300_800_000i64).step_by(7_777_777_777) {
        let text = DateTime::from_timestamp_millis(millis).unwrap().format("%Y-%m-%d %H:%M:%S%.3f").to_string();
        assert_eq!(written(|out| form.write(out, millis, Some(3))), text);
        assert_eq!(form.parse(&text), Ok(millis));
        assert_eq!(form.parse(&format!(" {text}")), Ok(millis));
    }
}

#[test]
fn timestamps_come_in_sql_and_iso_forms() {
    let form = timestamps(TimeUnit::Microsecond, None);
    for (text, plain) in [
        ("2024-02-29", "2024-02-29 00:00:00"),
        ("2026-3-1 2:03", "2026-03-01 02:03:00"),
        ("2026-03-01T23:00:05.25Z", "2026-03-01 23:00:05.25"),
        ("2026-03-01 23:00:05.123456789 UTC", "2026-03-01 23:00:05.123456"),
        ("2026-03-01T23:00:05-01:30", "2026-03-02 00:30:05"),
        ("2026-03-01 23:00:05 +0100", "2026-03-01 22:00:05"),
        ("1969-12-31 23:59:59.5+00", "1969-12-31 23:59:59.5"),
    ] {
        assert_eq!(written(|out| form.write(out, form.parse(text).unwrap(), None)), plain);
    }
    for text in [
        "",
        "2026-02-29 00:00:00",
        "2026-13-01 00:00:00",
        "2026-03-00 00:00:00",
        "2026-03-01 24:00:00",
        "2026-03-01 23:00:60",
        "2026-03-01 23:00:05.",
        "2026-03-01 23:00:05 x",
        "2026/03/01 23:00:05",
        "2026-03-01+01",
        "2026-03-01 23:0é:05",
    ] {
        assert!(form.parse(text).is_err(), "{text}");
    }
    assert!(timestamps(TimeUnit::Nanosecond, None).parse("2300-01-01 00:00:00").is_err());
}

#[test]
fn local_times_follow_daylight_saving() {
    let berlin = timestamps(TimeUnit::Millisecond, Some("Europe/Berlin"));
    for (local, utc) in [
        ("2026-01-01 12:00:00", "2026-01-01 11:00:00"),
        ("2026-03-29 02:30:00", "2026-03-29 01:30:00"),
        ("2026-03-29 03:30:00", "2026-03-29 01:30:00"),
        ("2026-10-25 02:30:00", "2026-10-25 00:30:00"),
        ("2026-10-25 03:30:00", "2026-10-25 02:30:00"),
        ("2026-07-01 12:00:00Z", "2026-07-01 12:00:00"),
    ] {
        assert_eq!(written(|out| berlin.in_utc().write(out, berlin.parse(local).unwrap(), None)), utc);
    }
    assert_eq!(written(|out| berlin.write(out, 0, Some(0))), "1970-01-01 01:00:00");
}

#[test]
fn dates_and_times_read_back() {
    assert_eq!(parse_date("1969-12-31"), Ok(-1));
    assert!(parse_date("1900-02-29").is_err());
    assert_eq!(written(|out| write_date(out, 3_000_000)), "+10183-09-21");
    assert_eq!(written(|out| write_time(out, parse_time("9:05:01.50").unwrap(), None)), "09:05:01.5");
    assert!(parse_time("12").is_err());
}

#[test]
fn decimals_are_exact() {
    for (text, shown) in [
        ("1", "1.00"),
        ("-.05", "-0.05"),
        ("+1.005", "1.01"),
        ("-1.005", "-1.01"),
        ("0.00499", "0.00"),
        ("5e-3", "0.01"),
        ("5e-4", "0.00"),
        ("1.2E+2", "120.00"),
        ("0e99999999999999999999", "0.00"),
        ("000000000000000000000000000000000000000000999.99", "999.99"),
    ] {
        assert_eq!(written(|out| write_decimal(out, parse_decimal(text, 5, 2).unwrap(), 2)), shown);
    }
    for text in ["", ".", "-", "1e", "1,5", "1.2.3", "NaN", "1000", "999.995", "1e999999999999"] {
        assert!(parse_decimal(text, 5, 2).is_err(), "{text}");
    }
    assert_eq!(parse_decimal(&"9".repeat(38), 38, 0), Ok(10i128.pow(38) - 1));
    assert!(parse_decimal(&"9".repeat(39), 38, 0).is_err());
    assert_eq!(parse_decimal_exactly("1.500", 5, 2), Ok(150));
    assert!(parse_decimal_exactly("1.501", 5, 2).is_err());
}

#[test]
fn floats_look_as_in_java() {
    for (value, text) in [
        (1.0, "1.0"),
        (-0.0, "-0.0"),
        (0.001, "0.001"),
        (0.0001, "1.0E-4"),
        (9_999_999.5, "9999999.5"),
        (-1e7, "-1.0E7"),
        (1.25e300, "1.25E300"),
        (f64::NAN, "NaN"),
        (f64::NEG_INFINITY, "-Infinity"),
    ] {
        assert_eq!(written(|out| write_float(out, value)), text);
    }
    assert_eq!(written(|out| write_float(out, 0.1f32)), "0.1");
}

#[test]
fn durations_take_flinks_units() {
    for (text, millis) in [("10 s", 10_000), ("500ms", 500), (" 1 MIN ", 60_000), ("7", 7), ("2 days", 172_800_000)] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
    }
    for text in ["", "s", "-1 s", "1.5 s", "1 week", "9999999999999999 s"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn quoted_text_is_short_and_printable() {
    assert_eq!(quoted("a\x1b[0m\n"), r"'a\u001b[0m\n'");
    assert_eq!(printable_lines("a\tb\r\n\u{9b}\x7f"), "a\\tb\\r\n\\u009b\\u007f");
    assert_eq!(quoted(&"é".repeat(61)), format!("'{}…'", "é".repeat(60)));
}

#[test]
fn damaged_text_is_refused_or_reads_back() {
    let words =
        ["9999999999999999999999", "-", "+", ".", "e", "E-400", "T", "Z", "+14:00", ":", " ", "é", "0000", "24"];
    let texts = ["2026-03-29 02:30:05.25", "0001-01-01T00:00+01:00", "2024-02-29", "23:59:59.5", "-12.50e3", "90 min"];
    let forms = [(TimeUnit::Millisecond, Some("Europe/Paris")), (TimeUnit::Nanosecond, None)];
    let forms = forms.map(|(unit, zone)| timestamps(unit, zone));
    leat_testbed::fuzz::fuzz(5000, |random| {
        for text in texts {
            let damaged = leat_testbed::fuzz::mutate(random, text.as_bytes(), &words.map(str::as_bytes));
            let text = &*String::from_utf8_lossy(&damaged);
            for (form, value) in forms.iter().filter_map(|form| Some((form.in_utc(), form.parse(text).ok()?))) {
                let shown = written(|out| form.write(out, value, None));
                // An offset can carry a time out of the years that are read.
                assert!(
                    form.parse(&shown) == Ok(value) || shown.as_bytes()[4] != b'-' || shown.starts_with('-'),
                    "{text}"
                );
            }
            if let Ok(days) = parse_date(text) {
                assert_eq!(parse_date(&written(|out| write_date(out, days))), Ok(days), "{text}");
            }
            if let Ok(micros) = parse_time(text) {
                assert_eq!(parse_time(&written(|out| write_time(out, micros, None))), Ok(micros), "{text}");
            }
            for (precision, scale) in [(38, 0), (38, 38), (5, 2)] {
                let rounded = parse_decimal(text, precision, scale);
                assert!(
                    parse_decimal_exactly(text, precision, scale).map_or(true, |exact| rounded == Ok(exact)),
                    "{text}"
                );
                if let Ok(value) = rounded {
                    let shown = written(|out| write_decimal(out, value, scale));
                    assert_eq!(parse_decimal_exactly(&shown, precision, scale), Ok(value), "{text}");
                }
            }
            _ = parse_duration(text);
        }
    });
}
