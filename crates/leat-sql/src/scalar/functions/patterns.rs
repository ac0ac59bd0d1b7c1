//! `LIKE` and regular expressions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::compute::like;
use arrow::datatypes::DataType;
use leat_core::text::quoted;
use leat_core::{Error, Result};
use regex::{CaptureLocations, Regex};

use super::strings::{char_count, splice};
use super::{Table, java_regex};
use crate::scalar::evaluate::Value;
use crate::scalar::function::{Bound, Call, Parsed};
use crate::scalar::parameter::{Int, Optional, Text};

pub(super) const FUNCTIONS: Table = &[
    ("$like", bind_like),
    ("regexp", |call| {
        let mut matcher = Matcher::bind(call, None)?;
        call.map((Text, Text), move |(text, pattern)| Ok(matcher.get(pattern)?.regex.is_match(text)))
    }),
    ("regexp_extract", |call| {
        let mut matcher = Matcher::bind(call, Some(0))?;
        call.text((Text, Text, Optional(Int)), move |(text, pattern, group), _| {
            let matcher = matcher.get(pattern)?;
            let group = matcher.check_group(group.unwrap_or(0)).map_err(Error::data)?;
            Ok(matcher.find(text, 0, group).and_then(|(_, part)| part))
        })
    }),
    ("regexp_extract_all", |call| {
        let mut matcher = Matcher::bind(call, Some(1))?;
        call.texts((Text, Text, Optional(Int)), move |(text, pattern, group), parts| {
            let matcher = matcher.get(pattern)?;
            let group = matcher.check_group(group.unwrap_or(1)).map_err(Error::data)?;
            matcher.find_all(text, group).for_each(|(_, part)| parts.append_option(part));
            Ok(())
        })
    }),
    ("regexp_substr", |call| {
        let mut matcher = Matcher::bind(call, None)?;
        call.text((Text, Text), move |(text, pattern), _| {
            Ok(matcher.get(pattern)?.regex.find(text).map(|m| m.as_str()))
        })
    }),
    ("regexp_instr", |call| {
        let mut matcher = Matcher::bind(call, None)?;
        call.map((Text, Text), move |(text, pattern)| {
            Ok(matcher.get(pattern)?.regex.find(text).map_or(0, |found| char_count(&text[..found.start()]) as i32 + 1))
        })
    }),
    ("regexp_count", |call| {
        let mut matcher = Matcher::bind(call, None)?;
        call.map((Text, Text), move |(text, pattern)| Ok(matcher.get(pattern)?.find_all(text, 0).count() as i32))
    }),
    ("regexp_replace", |call| {
        let mut matcher = Matcher::bind(call, None)?;
        call.text((Text, Text, Text), move |(text, pattern, new), out| {
            out.clear();
            splice(text, matcher.get(pattern)?.find_all(text, 0).map(|(place, _)| place), new, out)
        })
    }),
];

#[derive(Clone)]
struct Matcher {
    regex: Regex,
    groups: CaptureLocations,
}

impl Matcher {
    /// For the second argument. If the third names a group, `default_group` is its default.
    fn bind(call: &Call<'_>, default_group: Option<i64>) -> Result<Parsed<Self>> {
        let matcher = call.parsed(1, |pattern| {
            java_regex::compile(pattern).map(|regex| Self { groups: regex.capture_locations(), regex })
        })?;
        if let (Some(constant), Some(default), Ok(group)) = (matcher.constant(), default_group, call.literal_integer(2))
        {
            constant.check_group(group.unwrap_or(default))?;
        }
        Ok(matcher)
    }

    #[inline]
    fn check_group(&self, group: i64) -> Result<usize> {
        let known = usize::try_from(group).ok().filter(|group| *group < self.regex.captures_len());
        known.ok_or_else(|| Error::invalid(format!("the regular expression has no group {group}")))
    }

    /// The place of the first match from `start` on, and the text of its `group`.
    #[inline]
    fn find<'a>(&mut self, text: &'a str, start: usize, group: usize) -> Option<(Range<usize>, Option<&'a str>)> {
        if group == 0 {
            return self.regex.find_at(text, start).map(|found| (found.range(), Some(found.as_str())));
        }
        let found = self.regex.captures_read_at(&mut self.groups, text, start)?;
        Some((found.range(), self.groups.get(group).map(|(start, end)| &text[start..end])))
    }

    /// As in Java, an empty match may directly follow another match.
    fn find_all<'a>(&mut self, text: &'a str, group: usize) -> impl Iterator<Item = (Range<usize>, Option<&'a str>)> {
        let mut start = Some(0);
        std::iter::from_fn(move || {
            let (place, part) = self.find(text, start?, group)?;
            start = match place.is_empty() {
                true => text[place.end..].chars().next().map(|next| place.end + next.len_utf8()),
                false => Some(place.end),
            };
            Some((place, part))
        })
    }
}

fn bind_like(call: &Call<'_>) -> Result<Bound> {
    if !(2..=3).contains(&call.types.len()) || !call.types.iter().all(|given| given.is_string() || given.is_null()) {
        return Err(call.mismatch("strings"));
    }
    let escape = match call.types.get(2).map(|_| call.literal_text(2)).transpose()?.map(str::parse::<char>) {
        Some(Err(_)) => return Err(Error::invalid("the ESCAPE of LIKE must be one character")),
        escape => escape.and_then(Result::ok),
    };
    call.constant_text(1).map(|pattern| with_backslashes(pattern, escape)).transpose()?;
    Ok(Bound::columns(vec![DataType::Utf8View; call.types.len()], DataType::Boolean, move |values, _| {
        let patterns = values[1].array.as_string_view().iter();
        let patterns = patterns.map(|pattern| pattern.map(|pattern| with_backslashes(pattern, escape)).transpose());
        let patterns = Arc::new(patterns.collect::<Result<StringViewArray>>()?);
        Ok(Arc::new(like(&values[0], &Value { array: patterns, is_scalar: values[1].is_scalar })?))
    }))
}

/// The pattern for Arrow, where a backslash is always the escape.
fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<String> {
    let (mut out, mut rest) = (String::new(), pattern.chars());
    while let Some(mut ch) = rest.next() {
        let is_escaped = Some(ch) == escape;
        if is_escaped {
            ch = rest.next().filter(|next| matches!(next, '%' | '_') || Some(*next) == escape).ok_or_else(|| {
                Error::data(format!(
                    "in the LIKE pattern {}, the escape must come before %, _ or itself",
                    quoted(pattern)
                ))
            })?;
        }
        if ch == '\\' || is_escaped && matches!(ch, '%' | '_') {
            out.push('\\');
        }
        out.push(ch);
    }
    Ok(out)
}
