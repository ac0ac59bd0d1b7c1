//! Reads a table's options, and finds those that nothing asked for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use leat_core::text::{parse_duration, quoted};
use leat_core::{Error, nearest};

use crate::OptionError;

pub type Checked<T> = Result<T, OptionError>;

pub struct Options<'a> {
    values: &'a BTreeMap<String, String>,
    asked: Vec<String>,
}

impl OptionError {
    pub(crate) fn at(key: &str, cause: impl Display) -> Self {
        Self { key: Some(key.to_owned()), message: format!("option {}: {cause}", quoted(key)) }
    }
}

impl<'a> Options<'a> {
    pub fn new(values: &'a BTreeMap<String, String>) -> Self {
        Self { values, asked: Vec::new() }
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        self.asked.push(key.to_owned());
        self.values.get(key).map(String::as_str)
    }

    pub fn parsed<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Checked<Option<T>> {
        self.text(key).map(parse).transpose().map_err(|cause| OptionError::at(key, cause))
    }

    /// The value paired with the choice that the option names, in any case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Checked<Option<T>> {
        self.parsed(key, |text| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, value)| *value).ok_or_else(|| not_among(text, choices.iter().map(|(name, _)| *name)))
        })
    }

    /// False unless it is set.
    pub fn flag(&mut self, key: &str) -> Checked<bool> {
        self.flag_or(key, false)
    }

    pub fn flag_or(&mut self, key: &str, default: bool) -> Checked<bool> {
        Ok(self.choice(key, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub fn duration(&mut self, key: &str) -> Checked<Option<Duration>> {
        self.parsed(key, parse_duration)
    }

    /// Checks an option that changes nothing here, whichever of `choices` it has.
    pub fn allow(&mut self, key: &str, choices: &[&str]) -> Checked<()> {
        self.choice(key, &choices.iter().map(|&name| (name, ())).collect::<Vec<_>>()).map(drop)
    }

    /// Checks a count that only tunes Flink's own workings.
    pub fn allow_count(&mut self, key: &str) -> Checked<()> {
        self.parsed(key, parse_count::<u32>).map(drop)
    }

    /// Refuses the options that start with `prefix`.
    pub fn refuse(&self, prefix: &str, reason: &str) -> Checked<()> {
        let found = self.values.keys().find(|key| key.starts_with(prefix));
        found.map_or(Ok(()), |key| Err(OptionError::at(key, format_args!("not supported; {reason}"))))
    }

    /// The error for a required option that is absent, which points at a misspelling if there is one.
    pub fn missing(&self, key: &str) -> OptionError {
        let unasked = self.values.keys().filter(|given| !self.asked.contains(given));
        match nearest(key, unasked.map(String::as_str)) {
            Some(given) => unknown(given, Some(key)),
            None => OptionError { key: None, message: format!("the option '{key}' is required") },
        }
    }

    /// Fails if an option was not asked for.
    pub fn finish(self) -> Checked<()> {
        let Some(key) = self.values.keys().find(|key| !self.asked.contains(key)) else { return Ok(()) };
        let asked = || self.asked.iter().map(String::as_str);
        let with_prefix = asked().find(|known| known.split_once('.').is_some_and(|(_, rest)| rest == key));
        Err(unknown(key, with_prefix.or_else(|| nearest(key, asked()))))
    }
}

#[cfg(feature = "kafka")]
impl<'a> Options<'a> {
    /// Each option that starts with `prefix`, by the rest of its name.
    pub fn with_prefix(&mut self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.asked.extend(self.values.keys().filter(|key| key.starts_with(prefix)).cloned());
        self.values.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// Has `parse` read the options that start with `prefix`, as if they did not.
    pub fn within<T>(&mut self, prefix: &str, parse: impl FnOnce(&mut Options<'_>) -> Checked<T>) -> Checked<T> {
        let inner =
            self.values.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.into(), value.clone())));
        let values = inner.collect();
        let mut options = Options::new(&values);
        let parsed = parse(&mut options);
        self.asked.extend(options.asked.iter().map(|key| format!("{prefix}{key}")));
        parsed.map_err(|OptionError { key, message }| {
            let named: std::collections::BTreeSet<_> = options.asked.iter().chain(&key).collect();
            let prefixed = |text: String, name| text.replace(&format!("'{name}'"), &format!("'{prefix}{name}'"));
            let message = named.into_iter().fold(message, prefixed);
            OptionError { key: key.map(|key| format!("{prefix}{key}")), message }
        })
    }
}

/// A whole number that is not negative.
pub fn parse_count<T: FromStr + Default + PartialOrd>(text: &str) -> Result<T, String> {
    let count = text.parse::<T>().ok().filter(|count| *count >= T::default());
    count.ok_or_else(|| format!("{} is not a whole number", quoted(text)))
}

/// The one of a connector's metadata columns that has this key.
pub fn find_metadata<T: Copy>(key: &str, offered: &[(&str, T)]) -> Result<T, Error> {
    let found = offered.iter().find(|(known, _)| *known == key).map(|(_, metadata)| *metadata);
    found.ok_or_else(|| Error::invalid(format!("the metadata {}", not_among(key, offered.iter().map(|(key, _)| *key)))))
}

/// Says that `text` is none of `choices`, and which is nearest.
pub fn not_among<'a>(text: &str, choices: impl Iterator<Item = &'a str> + Clone) -> String {
    let listed: Vec<String> = choices.clone().map(quoted).collect();
    format!("{} is not one of {}{}", quoted(text), listed.join(", "), suggestion(nearest(text, choices)))
}

fn unknown(key: &str, meant: Option<&str>) -> OptionError {
    OptionError { key: Some(key.to_owned()), message: format!("unknown option {}{}", quoted(key), suggestion(meant)) }
}

fn suggestion(meant: Option<&str>) -> String {
    meant.map_or_else(String::new, |meant| format!("; did you mean '{meant}'?"))
}
