//! Functions that read and make JSON text. `syntax` turns their clauses into arguments.

use std::collections::BTreeMap;

use leat_core::text::quoted;
use leat_core::{Error, Result};

use super::Table;
use super::json_path::{Found, JsonPath, elements, members, parse};
use super::strings::join;
use crate::scalar::cast::{json_text, write_json_string};
use crate::scalar::function::{Bound, Call};
use crate::scalar::parameter::{Text, Texts};
use crate::scalar::rowwise::Shareable;

pub(super) const FUNCTIONS: Table = &[
    ("json_value", json_value),
    ("json_query", json_query),
    ("json_exists", |call| {
        let (mut paths, on_error) = (call.parsed(1, JsonPath::new)?, Fallback::bind(call, "ON ERROR")?);
        let on_error = on_error.unwrap_or(Fallback::Default("false".into()));
        call.map((Text, Text, Texts), move |(json, path_text, _)| {
            let path = paths.get(path_text)?;
            match path.find(json) {
                None if !path.is_lax => Ok(on_error.apply(json, path_text)?.map(|truth| truth == "true")),
                found => Ok(Some(found.is_some())),
            }
        })
    }),
    ("$is_json", |call| {
        call.map((Text, Texts), |(kind, mut json)| {
            json.next().flatten().and_then(parse).is_some_and(|json| match kind {
                "OBJECT" => json.starts_with('{'),
                "ARRAY" => json.starts_with('['),
                "SCALAR" => is_scalar(json),
                _ => true,
            })
        })
    }),
    ("json_string", json_text),
    ("json", |call| {
        call.write(Text, |text, out| {
            write_compact(out, parse(text).ok_or_else(|| Error::data(format!("{} is not JSON", quoted(text))))?, 0)
        })
    }),
    ("json_array", |call| {
        call.write((Text, Texts), |(on_null, values), out| {
            out.push('[');
            join(out, values.filter_map(|value| or_null(value, on_null)), ",").map(|()| out.push(']'))
        })
    }),
    ("json_object", |call| {
        call.write((Text, Texts), |(on_null, mut arguments), out| {
            let mut members = BTreeMap::new();
            while let (Some(name), Some(value)) = (arguments.next(), arguments.next()) {
                let name = name.ok_or_else(|| Error::data("a key of JSON_OBJECT is NULL"))?;
                members.extend(or_null(value, on_null).map(|value| (name, value)));
            }
            write_members(out, members, |out, value| {
                out.push_str(value);
                Ok(())
            })
        })
    }),
    ("json_quote", |call| call.write(Text, |text, out| write_json_string(out, text))),
    ("json_unquote", |call| call.text(Text, |text, out| Ok(Some(unquote(text, out).unwrap_or(text))))),
];

const MAX_DEPTH: usize = 128;

fn or_null<'a>(value: Option<&'a str>, on_null: &str) -> Option<&'a str> {
    value.or((on_null == "NULL ON NULL").then_some("null"))
}

fn is_scalar(json: &str) -> bool {
    !json.starts_with(['{', '['])
}

/// The text of a JSON string.
fn unquote<'a>(json: &'a str, out: &'a mut String) -> Option<&'a str> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.contains(['\\', '"']) {
        return Some(inside);
    }
    *out = serde_json::from_str(json).ok()?;
    Some(out)
}

/// The arguments after the JSON and the path.
fn clauses<'a>(call: &'a Call<'_>) -> Result<Vec<&'a str>> {
    (2..call.types.len()).map(|index| call.literal_text(index)).collect()
}

/// What a call gives `ON EMPTY` or `ON ERROR`.
#[derive(Clone)]
enum Fallback {
    Null,
    Error,
    Default(String),
}

impl Fallback {
    /// From the clause that ends in `event`, such as `DEFAULT 0 ON EMPTY`, if there is one.
    fn bind(call: &Call<'_>, event: &str) -> Result<Option<Self>> {
        let clause = clauses(call)?.into_iter().find_map(|clause| clause.strip_suffix(event)?.strip_suffix(' '));
        Ok(clause.map(|clause| match clause.strip_prefix("DEFAULT ") {
            Some(value) => Self::Default(value.to_owned()),
            None if clause == "ERROR" => Self::Error,
            None => Self::Null,
        }))
    }

    fn apply(&self, json: &str, path: &str) -> Result<Option<&str>> {
        match self {
            Self::Null => Ok(None),
            Self::Default(value) => Ok(Some(value)),
            Self::Error if parse(json).is_none() => Err(Error::data(format!("{} is not JSON", quoted(json)))),
            Self::Error => Err(Error::data(format!("{} has no fitting value at {}", quoted(json), quoted(path)))),
        }
    }
}

/// A function of what a path finds. Where `get` gives nothing, the call's fallback applies.
fn at_path(
    call: &Call<'_>,
    get: impl for<'a> Fn(Found<'a>, &mut String) -> Result<Option<Written<'a>>> + Shareable,
) -> Result<Bound> {
    let mut paths = call.parsed(1, JsonPath::new)?;
    let on_empty = Fallback::bind(call, "ON EMPTY")?.unwrap_or(Fallback::Null);
    let on_error = Fallback::bind(call, "ON ERROR")?.unwrap_or(Fallback::Null);
    call.text((Text, Text, Texts), move |(json, path_text, _), out| {
        out.clear();
        let path = paths.get(path_text)?;
        match path.find(json).map_or(Ok(None), |found| get(found, out))? {
            Some(Written::InInput(text)) => Ok(Some(text)),
            Some(Written::InBuffer) => Ok(Some(out)),
            None => Ok(if path.is_lax { &on_empty } else { &on_error }.apply(json, path_text)?.map(|default| {
                default.clone_into(out);
                out.as_str()
            })),
        }
    })
}

enum Written<'a> {
    InInput(&'a str),
    InBuffer,
}

fn json_value(call: &Call<'_>) -> Result<Bound> {
    at_path(call, |found, out| {
        Ok(match found {
            Found::One(json) if json.starts_with('"') && json.contains('\\') => {
                serde_json::from_str(json).ok().map(|text| *out = text).map(|()| Written::InBuffer)
            }
            Found::One(json) if is_scalar(json) => Some(Written::InInput(json.trim_matches('"'))),
            _ => None,
        })
    })
}

fn json_query(call: &Call<'_>) -> Result<Bound> {
    let always_wraps = clauses(call)?.contains(&"WITH UNCONDITIONAL WRAPPER");
    let wraps_others = clauses(call)?.contains(&"WITH CONDITIONAL WRAPPER");
    at_path(call, move |found, out| {
        let is_array = !matches!(found, Found::One(json) if !json.starts_with('['));
        let wraps = always_wraps || wraps_others && !is_array;
        out.extend(wraps.then_some('['));
        match found {
            Found::One(json) if is_scalar(json) && !wraps => return Ok(None),
            Found::One(json) => write_compact(out, json, 0)?,
            Found::Many(matches) => write_elements(out, matches, 0)?,
        }
        out.extend(wraps.then_some(']'));
        Ok(Some(Written::InBuffer))
    })
}

/// Writes valid JSON with no spaces, and with each object's members in order of name.
fn write_compact(out: &mut String, json: &str, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::data(format!("the JSON is nested more than {MAX_DEPTH} deep")));
    }
    if is_scalar(json) {
        out.push_str(json);
        return Ok(());
    }
    match (elements(json), members(json)) {
        (Some(elements), _) => write_elements(out, elements.into_iter().map(|element| element.get()), depth),
        (_, Some(members)) => write_members(out, members, |out, value| write_compact(out, value.get(), depth + 1)),
        _ => Err(Error::data(format!("{} is not JSON", quoted(json)))),
    }
}

fn write_elements<'a>(out: &mut String, elements: impl IntoIterator<Item = &'a str>, depth: usize) -> Result<()> {
    out.push('[');
    for (index, element) in elements.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write_compact(out, element, depth + 1)?;
    }
    out.push(']');
    Ok(())
}

fn write_members<V>(
    out: &mut String,
    members: BTreeMap<impl AsRef<str>, V>,
    write_value: impl Fn(&mut String, V) -> Result<()>,
) -> Result<()> {
    out.push('{');
    for (index, (name, value)) in members.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write_json_string(out, name.as_ref());
        out.push(':');
        write_value(out, value)?;
    }
    out.push('}');
    Ok(())
}
