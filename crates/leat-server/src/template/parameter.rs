//! A template's parameter, and the values that it takes.

use leat_core::{Context, Error, Result, text::quoted};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const MAX_PATTERN_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type", default)]
    pub kind: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Json>,
    /// A regular expression that the whole value must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
}

/// Text that is known to be a value of its type.
pub struct Value {
    pub kind: Type,
    pub text: String,
}

impl Parameter {
    pub fn check(&self) -> Result<()> {
        self.pattern()?;
        self.default.as_ref().map_or(Ok(()), |default| self.value(Some(default)).map(drop).context(|| "its default"))
    }

    /// Any type may be given as a string, as it is on a command line.
    pub fn value(&self, given: Option<&Json>) -> Result<Value> {
        let text = match given.or(self.default.as_ref()) {
            None => return Err(Error::invalid("it needs a value")),
            Some(Json::String(text)) => text.clone(),
            Some(scalar @ (Json::Number(_) | Json::Bool(_))) => scalar.to_string(),
            Some(_) => return Err(Error::invalid("a value must be a string, a number or a boolean")),
        };
        let (fits, expected) = match self.kind {
            Type::String => (!text.contains('\0'), "text without NUL"),
            Type::Integer => (text.parse::<i64>().is_ok(), "an integer"),
            Type::Number => (text.parse::<f64>().is_ok_and(f64::is_finite), "a number"),
            Type::Boolean => (text.parse::<bool>().is_ok(), "true or false"),
        };
        if !fits {
            return Err(Error::invalid(format!("{} is not {expected}", quoted(&text))));
        }
        if self.pattern()?.is_some_and(|pattern| !pattern.is_match(&text)) {
            let pattern = self.pattern.as_deref().unwrap_or_default();
            return Err(Error::invalid(format!("{} does not match {pattern}", quoted(&text))));
        }
        Ok(Value { kind: self.kind, text })
    }

    fn pattern(&self) -> Result<Option<Regex>> {
        let compile = |pattern: &str| {
            let compiled = RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
            compiled.map_err(|cause| Error::invalid(format!("its pattern: {cause}")))
        };
        // Compiling it alone first shows that its brackets cannot close the group around it.
        let whole = |pattern: &String| compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
        self.pattern.as_ref().map(whole).transpose()
    }
}
