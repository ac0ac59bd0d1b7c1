//! String functions. Positions count characters from 1.

use std::iter::repeat_n;

use arrow::datatypes::DataType;
use leat_core::Result;
use memchr::memmem::Finder;

use super::Table;
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::{Bytes, Int, Optional, Text, Texts};
use crate::scalar::rowwise::check_length;

pub(super) const FUNCTIONS: Table = &[
    ("|| concat", |call| {
        call.write((Text, Texts), |(first, mut rest), out| {
            out.push_str(first);
            rest.try_for_each(|text| text.map(|text| out.push_str(text)))
        })
    }),
    ("concat_ws", |call| call.write((Text, Texts), |(separator, texts), out| join(out, texts.flatten(), separator))),
    ("upper", |call| change_case(call, str::make_ascii_uppercase, str::to_uppercase)),
    ("lower", |call| change_case(call, str::make_ascii_lowercase, str::to_lowercase)),
    ("initcap", |call| call.write(Text, initcap)),
    ("char_length character_length", |call| call.map(Text, |text| char_count(text) as i32)),
    ("btrim", |call| trim(call, true, true)),
    ("ltrim", |call| trim(call, true, false)),
    ("rtrim", |call| trim(call, false, true)),
    ("substring", |call| {
        call.text((Text, Int, Optional(Int)), |(text, start, length), _| Ok(substring(text, start, length)))
    }),
    ("left", |call| call.text((Text, Int), |(text, count), _| Ok(Some(split_at_char(text, count).0)))),
    ("right", |call| {
        call.text((Text, Int), |(text, count), _| Ok(Some(split_at_char(text, char_count(text) - count.max(0)).1)))
    }),
    ("locate", |call| {
        call.map((Text, Text, Optional(Int)), |(part, text, start)| position(text, part, start.unwrap_or(1)))
    }),
    ("instr", |call| call.map((Text, Text), |(text, part)| position(text, part, 1))),
    ("replace", replace),
    ("overlay", |call| {
        call.write((Text, Text, Int, Optional(Int)), |(text, patch, start, length), out| {
            if !(1..=char_count(text)).contains(&start) {
                return out.push_str(text);
            }
            let (before, rest) = split_at_char(text, start - 1);
            out.extend([before, patch, split_at_char(rest, length.unwrap_or(char_count(patch))).1]);
        })
    }),
    ("lpad", |call| call.write((Text, Int, Text), |(text, width, fill), out| pad(out, text, width, fill, true))),
    ("rpad", |call| call.write((Text, Int, Text), |(text, width, fill), out| pad(out, text, width, fill, false))),
    ("repeat", |call| {
        call.write((Text, Int), |(text, count), out| {
            let count = if text.is_empty() { 0 } else { count.max(0) as usize };
            check_length(text.len().saturating_mul(count)).map(|()| out.extend(repeat_n(text, count)))
        })
    }),
    ("reverse", |call| call.write(Text, |text, out| out.extend(text.chars().rev()))),
    ("translate", |call| {
        call.write((Text, Text, Text), |(text, from, to), out| {
            let replacement = |old| from.chars().position(|ch| ch == old).map_or(Some(old), |at| to.chars().nth(at));
            out.extend(text.chars().filter_map(replacement));
        })
    }),
    ("ascii", |call| call.map(Text, |text| text.chars().next().map_or(0, |first| first as i32))),
    ("chr", |call| call.write(Int, |code, out| out.extend((code >= 0).then_some(char::from(code as u8))))),
    ("split", |call| {
        call.texts((Text, Text), |(text, separator), parts| match separator {
            "" => text.split_inclusive(|_| true).for_each(|part| parts.append_value(part)),
            _ => text.split(separator).for_each(|part| parts.append_value(part)),
        })
    }),
    ("split_index", |call| {
        call.text((Text, Text, Int), |(text, separator, index), _| Ok(split_index(text, separator, index)))
    }),
    ("startswith", |call| call.map((Text, Text), |(text, start)| text.starts_with(start))),
    ("endswith", |call| call.map((Text, Text), |(text, end)| text.ends_with(end))),
    ("$at_most", |call| fit_length(call, false)),
    ("$exactly", |call| fit_length(call, true)),
];

pub(super) fn join<'a>(out: &mut String, parts: impl Iterator<Item = &'a str>, separator: &str) -> Result<()> {
    let mut added_bytes = 0;
    for (index, part) in parts.enumerate() {
        if index > 0 {
            added_bytes += separator.len();
            check_length(added_bytes)?;
            out.push_str(separator);
        }
        out.push_str(part);
    }
    Ok(())
}

#[inline]
pub(super) fn char_count(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i64
}

/// The first `count` characters, or as many as there are, and the rest.
#[inline]
fn split_at_char(text: &str, count: i64) -> (&str, &str) {
    let count = (count.max(0) as usize).min(text.len());
    if text.as_bytes()[..count].is_ascii() {
        return text.split_at(count);
    }
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

fn change_case(call: &Call<'_>, in_place: fn(&mut str), of_unicode: fn(&str) -> String) -> Result<Bound> {
    call.write(Text, move |text, out| {
        if text.is_ascii() {
            out.push_str(text);
            in_place(out);
        } else {
            *out = of_unicode(text);
        }
    })
}

/// A word is a run of ASCII letters and digits.
fn initcap(text: &str, out: &mut String) {
    let mut is_in_word = false;
    for ch in text.chars() {
        out.push(if is_in_word { ch.to_ascii_lowercase() } else { ch.to_ascii_uppercase() });
        is_in_word = ch.is_ascii_alphanumeric();
    }
}

fn trim(call: &Call<'_>, at_start: bool, at_end: bool) -> Result<Bound> {
    call.text((Text, Optional(Text)), move |(text, unwanted), _| {
        let is_unwanted = |ch| unwanted.map_or(ch == ' ', |unwanted| unwanted.contains(ch));
        let text = if at_start { text.trim_start_matches(is_unwanted) } else { text };
        Ok(Some(if at_end { text.trim_end_matches(is_unwanted) } else { text }))
    })
}

/// A start of 0 is read as 1, and a negative one counts from the end.
fn substring(text: &str, start: i64, length: Option<i64>) -> Option<&str> {
    let length = Some(length.unwrap_or(i64::MAX)).filter(|length| *length >= 0)?;
    let skipped = if start < 0 { char_count(text) + start } else { (start - 1).max(0) };
    Some(if skipped < 0 { "" } else { split_at_char(split_at_char(text, skipped).1, length).0 })
}

fn position(text: &str, part: &str, start: i64) -> i32 {
    if part.is_empty() {
        return 1;
    }
    let (skipped, rest) = split_at_char(text, start.saturating_sub(1));
    rest.find(part).map_or(0, |at| char_count(&text[..skipped.len() + at]) as i32 + 1)
}

fn replace(call: &Call<'_>) -> Result<Bound> {
    let mut finder = call.parsed(1, |old| Ok(Finder::new(old).into_owned()))?;
    call.text((Text, Text, Text), move |(text, old, new), out| {
        out.clear();
        match old.as_bytes() {
            [] => splice(text, text.match_indices("").map(|(at, _)| at..at), new, out),
            &[byte] => splice(text, memchr::memchr_iter(byte, text.as_bytes()).map(|at| at..at + 1), new, out),
            _ => splice(text, finder.get(old)?.find_iter(text.as_bytes()).map(|at| at..at + old.len()), new, out),
        }
    })
}

/// `text` with `new` in each of `places`. `out` is empty.
#[inline]
pub(super) fn splice<'a>(
    text: &'a str,
    places: impl Iterator<Item = std::ops::Range<usize>>,
    new: &str,
    out: &'a mut String,
) -> Result<Option<&'a str>> {
    let mut copied_up_to = None;
    for place in places {
        out.push_str(&text[copied_up_to.unwrap_or(0)..place.start]);
        if !new.is_empty() {
            check_length((out.len() + new.len()).saturating_sub(place.end))?;
            out.push_str(new);
        }
        copied_up_to = Some(place.end);
    }
    let Some(copied_up_to) = copied_up_to else { return Ok(Some(text)) };
    out.push_str(&text[copied_up_to..]);
    Ok(Some(out))
}

fn pad(out: &mut String, text: &str, width: i64, fill: &str, on_left: bool) -> Option<Result<()>> {
    (width >= 0 && !fill.is_empty()).then(|| {
        check_length(width as usize)?;
        let kept = split_at_char(text, width).0;
        out.extend((!on_left).then_some(kept));
        out.extend(fill.chars().cycle().take((width - char_count(kept)) as usize));
        out.extend(on_left.then_some(kept));
        Ok(())
    })
}

/// Parts count from 0. An empty separator stands for white space.
#[inline]
fn split_index<'a>(text: &'a str, separator: &str, index: i64) -> Option<&'a str> {
    let index = usize::try_from(index).ok().filter(|_| !text.is_empty())?;
    match *separator.as_bytes() {
        [] => text.split(char::is_whitespace).nth(index),
        // Parts are mostly short, so a plain scan beats setting up a vector search for each.
        [byte] => {
            let mut ends = text.bytes().enumerate().filter(|(_, found)| *found == byte).map(|(at, _)| at);
            let start = if index == 0 { 0 } else { ends.nth(index - 1)? + 1 };
            Some(&text[start..ends.next().unwrap_or(text.len())])
        }
        _ => text.split(separator).nth(index),
    }
}

/// What a cast to `VARCHAR(n)` or `VARBINARY(n)`, or with padding to `CHAR(n)` or `BINARY(n)`, does to the length.
fn fit_length(call: &Call<'_>, pads: bool) -> Result<Bound> {
    if pads {
        check_length(call.literal_integer(1)?.unwrap_or(0) as usize)?;
    }
    if call.types.first() == Some(&DataType::BinaryView) {
        return call.bytes((Bytes, Int), move |(bytes, length)| {
            let length = if pads { length as usize } else { bytes.len().min(length as usize) };
            bytes.iter().copied().chain(std::iter::repeat(0)).take(length).collect::<Vec<_>>()
        });
    }
    if pads {
        return call.write((Text, Int), |(text, length), out| pad(out, text, length, " ", false));
    }
    call.text((Text, Int), |(text, length), _| Ok(Some(split_at_char(text, length).0)))
}
