//! Templates: SQL or a command with `{{parameters}}`, which stay values when they are filled in.

mod command;
mod parameter;
mod sql;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use leat_core::{Context, Error, Result, nearest, text::quoted};
use serde::{Deserialize, Serialize};

use crate::job::Definition;
use parameter::{Parameter, Value};

const MAX_NAME_BYTES: usize = 64;
const MAX_PARAMETERS: usize = 100;
/// A value may be used many times, so the size of the request does not bound the result's.
const MAX_FILLED_BYTES: usize = 1 << 20;

/// The values that a job gives for a template's parameters.
pub type Arguments = BTreeMap<String, serde_json::Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    #[serde(default)]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    #[serde(default)]
    pub parameters: Vec<Parameter>,
}

/// Whether `text` can name a template or a parameter.
pub fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn check_name(name: &str) -> Result<()> {
    if is_name(name) {
        return Ok(());
    }
    let rule = format!("up to {MAX_NAME_BYTES} letters, digits and `_`, with `-` and `.` after the first");
    Err(Error::invalid(format!("{} is not a name, which is {rule}", quoted(name))))
}

impl Template {
    /// Checks that every parameter is declared, is used, and stands where it can only be a value.
    pub fn check(&self) -> Result<()> {
        check_name(&self.name)?;
        if self.parameters.len() > MAX_PARAMETERS {
            return Err(Error::invalid(format!("a template can have at most {MAX_PARAMETERS} parameters")));
        }
        let used = match (&self.sql, &self.command) {
            (Some(script), None) => sql::check(script)?,
            (None, Some(words)) => command::check(words)?,
            _ => return Err(Error::invalid("a template must have either `sql` or `command`")),
        };
        used.iter().try_for_each(|name| self.declares(name))?;
        for (index, parameter) in self.parameters.iter().enumerate() {
            let name = parameter.name.as_str();
            check_name(name)?;
            if self.parameters[..index].iter().any(|earlier| earlier.name == name) {
                return Err(Error::invalid(format!("the parameter `{name}` is declared twice")));
            }
            if !used.contains(&name) {
                return Err(Error::invalid(format!("the parameter `{name}` is declared, and never used")));
            }
            parameter.check().context(|| format!("the parameter `{name}`"))?;
        }
        Ok(())
    }

    pub fn fill(&self, arguments: &Arguments) -> Result<Definition> {
        arguments.keys().try_for_each(|name| self.declares(name))?;
        let mut values = Values { by_name: BTreeMap::new(), room: MAX_FILLED_BYTES };
        for parameter in &self.parameters {
            let name = parameter.name.as_str();
            let value = parameter.value(arguments.get(name)).context(|| format!("the parameter `{name}`"))?;
            values.by_name.insert(name, value);
        }
        match &self.sql {
            Some(script) => sql::fill(script, &mut values).map(Definition::Sql),
            None => command::fill(self.command.as_deref().unwrap_or_default(), &mut values).map(Definition::Command),
        }
    }

    fn declares(&self, name: &str) -> Result<()> {
        let declared = || self.parameters.iter().map(|parameter| parameter.name.as_str());
        if declared().any(|declared| declared == name) {
            return Ok(());
        }
        let hint = nearest(name, declared()).map_or(String::new(), |meant| format!("; did you mean `{meant}`?"));
        Err(Error::invalid(format!("the template declares no parameter {}{hint}", quoted(name))))
    }
}

/// The checked values of a template's parameters.
struct Values<'a> {
    by_name: BTreeMap<&'a str, Value>,
    /// How many more bytes may be filled in.
    room: usize,
}

impl Values<'_> {
    fn take(&mut self, name: &str) -> Result<&Value> {
        let value = self.by_name.get(name).ok_or_else(|| Error::corrupt(format!("`{name}` is not declared")))?;
        let too_much = || Error::invalid(format!("the parameters fill in more than {MAX_FILLED_BYTES} bytes"));
        self.room = self.room.checked_sub(value.text.len()).ok_or_else(too_much)?;
        Ok(value)
    }
}

/// Each `{{name}}` in `text`: where it stands, and the name.
fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices("}}")
        .scan(0, |searched, (close, _)| {
            let from = std::mem::replace(searched, close + 2);
            let open = text[from..close].rfind("{{").map(|open| from + open);
            Some(open.map(|open| (open..close + 2, text[open + 2..close].trim())))
        })
        .flatten()
        .filter(|(_, name)| is_name(name))
}
