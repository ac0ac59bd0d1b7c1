//! Paths into JSON text, such as `lax $.items[0].name`. Only the parts on the path are decoded.

use std::collections::BTreeMap;
use std::fmt;

use leat_core::text::quoted;
use leat_core::{Error, Result};
use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Clone, PartialEq)]
enum Step {
    Member(String),
    /// A negative index counts from the end.
    Element(i64),
    All,
}

#[derive(Clone)]
pub(super) struct JsonPath {
    /// Whether a path that leads nowhere finds nothing, rather than being an error.
    pub is_lax: bool,
    steps: Vec<Step>,
}

/// What a path leads to, as JSON text.
pub(super) enum Found<'a> {
    One(&'a str),
    /// The matches of a path with `*`.
    Many(Vec<&'a str>),
}

impl JsonPath {
    pub fn new(path: &str) -> Result<Self> {
        let (mode, rest) = path.split_once('$').unwrap_or(("none", ""));
        let mode = mode.trim().to_lowercase();
        let steps = parse_steps(rest.trim_end()).filter(|_| ["", "lax", "strict"].contains(&mode.as_str()));
        let steps = steps.ok_or_else(|| {
            Error::invalid(format!(
                "cannot use the JSON path {}: after $ it may have .name, ['name'], [0] and [*]",
                quoted(path)
            ))
        })?;
        Ok(Self { is_lax: mode == "lax", steps })
    }

    /// `None` if `json` is not JSON, or has nothing or `null` at the path.
    pub fn find<'a>(&self, json: &'a str) -> Option<Found<'a>> {
        // Any step checks the whole of the value that it enters.
        let root = if matches!(self.steps.first(), None | Some(Step::All)) { parse(json)? } else { json };
        let definite = self.steps.iter().take_while(|step| **step != Step::All).count();
        let start = self.steps[..definite].iter().try_fold(root, |json, step| step.follow(json))?;
        if definite == self.steps.len() {
            return (start != "null").then_some(Found::One(start));
        }
        Some(Found::Many(self.steps[definite..].iter().fold(vec![start], |found, step| match step {
            Step::All => found.into_iter().flat_map(children).collect(),
            _ => found.into_iter().filter_map(|json| step.follow(json)).collect(),
        })))
    }
}

fn parse_steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        if let Some(inside) = rest.strip_prefix('[').or_else(|| rest.strip_prefix(".[")) {
            if let Some(quote) = inside.chars().next().filter(|ch| matches!(ch, '\'' | '"')) {
                let (name, after) = inside[1..].split_once(quote).filter(|(name, _)| !name.contains('\\'))?;
                (step, rest) = (Step::Member(name.to_owned()), after.strip_prefix(']')?);
            } else {
                let (index, after) = inside.split_once(']')?;
                (step, rest) =
                    (if index == "*" { Step::All } else { Step::Element(index.trim().parse().ok()?) }, after);
            }
        } else {
            let after_dot = rest.strip_prefix('.')?;
            let (name, after) = after_dot.split_at(after_dot.find(['.', '[']).unwrap_or(after_dot.len()));
            if name.is_empty() || name.contains([' ', '(', '"']) {
                return None;
            }
            (step, rest) = (if name == "*" { Step::All } else { Step::Member(name.to_owned()) }, after);
        }
        steps.push(step);
    }
    Some(steps)
}

impl Step {
    fn follow<'a>(&self, json: &'a str) -> Option<&'a str> {
        match self {
            Self::Member(name) => {
                let mut reader = serde_json::Deserializer::from_str(json);
                let value = reader.deserialize_map(Member(name)).ok()?;
                reader.end().ok().and(value)
            }
            Self::Element(index) => {
                let elements = elements(json)?;
                let index = if *index < 0 { elements.len() as i64 + index } else { *index };
                elements.get(usize::try_from(index).ok()?).map(|element| element.get())
            }
            Self::All => None,
        }
    }
}

/// `json` without the space around it, if it is valid.
pub(super) fn parse(json: &str) -> Option<&str> {
    serde_json::from_str::<&RawValue>(json).ok().map(RawValue::get)
}

pub(super) fn elements(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

pub(super) fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn children(json: &str) -> Vec<&str> {
    let values = elements(json).or_else(|| members(json).map(|members| members.into_values().collect()));
    values.unwrap_or_default().into_iter().map(RawValue::get).collect()
}

/// Reads an object, and keeps the last member of this name.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(is_wanted) = object.next_key_seed(NameIs(self.0))? {
            let value: &RawValue = object.next_value()?;
            found = if is_wanted { Some(value.get()) } else { found };
        }
        Ok(found)
    }
}

/// Reads a member's name without keeping it.
struct NameIs<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for NameIs<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<bool, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for NameIs<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<bool, E> {
        Ok(name == self.0)
    }
}
