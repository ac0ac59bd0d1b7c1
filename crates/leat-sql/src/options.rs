//! A table's `WITH` options, and keeping what they read from the environment out of sight.

use std::collections::BTreeMap;

use datafusion_common::{DataFusionError, Result};
use leat_connectors::Table;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use crate::algebra::expr::digest;
use crate::error::refuse;
use crate::mask::PathMask;
use crate::script::Property;

/// An option whose key has one of these is a credential. It is never shown, and changing it does not change the job.
const SECRET_WORDS: [&str; 9] =
    ["access-key", "credential", "jaas", "key.pem", "keystore.key", "password", "secret", "token", "user-info"];

pub(crate) type Environment<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

pub(crate) struct Options {
    /// With `${NAME}` replaced.
    pub values: BTreeMap<String, String>,
    /// The options on one line, free of secrets. It differs if a value does.
    pub description: String,
    /// The options as the script spells them.
    written: Vec<Property>,
    /// Each value that was read from the environment, and how the script spelled it.
    hidden: Vec<(String, String)>,
    /// The same for `path`, whose parts may be ordinary words.
    pub path_mask: PathMask,
    table: Span,
}

impl Options {
    pub fn resolve(table: &Ident, properties: &[Property], environment: Environment) -> Result<Self> {
        let (mut values, mut hidden) = (BTreeMap::new(), Vec::new());
        let (mut shown, mut path_mask) = (Vec::new(), PathMask::default());
        for Property { key, value } in properties {
            let known = hidden.len();
            let resolved = expand(value, environment, &mut hidden)?;
            if key.value == "path" {
                path_mask.extend(hidden.drain(known..).chain([(resolved.clone(), value.value.clone())]));
            }
            if values.contains_key(&key.value) {
                return Err(refuse(key.span, format!("the option `{}` is given twice", key.value)));
            }
            shown.push(match (&key.value, &value.value) {
                (key, _) if SECRET_WORDS.iter().any(|word| key.contains(word)) => format!("{key}=***"),
                (key, written) if *written == resolved => format!("{key}='{written}'"),
                (key, written) => format!("{key}='{written}' {}", digest(&resolved)),
            });
            values.insert(key.value.clone(), resolved);
        }
        shown.sort();
        hidden.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Ok(Self {
            values,
            description: shown.join(", "),
            written: properties.to_vec(),
            hidden,
            path_mask,
            table: table.span,
        })
    }

    /// Has the connector check the options. A value from the environment is judged, but not quoted.
    pub fn validate(&self, table: &Table) -> Result<()> {
        let Err(error) = table.validate() else { return Ok(()) };
        let Some(Property { key, value }) =
            self.written.iter().find(|option| Some(&option.key.value) == error.key.as_ref())
        else {
            return Err(self.fault(error.message));
        };
        let mut as_written = table.clone();
        as_written.options.insert(key.value.clone(), value.value.clone());
        Err(match as_written.validate() {
            Err(same) if same.key == error.key => refuse(key.span, same.message),
            _ => refuse(key.span, format!("the value of `{}` is not valid", key.value)),
        })
    }

    /// A connector's error, placed at the table.
    pub fn fault(&self, cause: impl ToString) -> DataFusionError {
        refuse(
            self.table,
            self.hidden
                .iter()
                .fold(self.path_mask.apply(&cause.to_string()), |cause, (value, name)| cause.replace(value, name)),
        )
    }
}

fn expand(written: &Ident, environment: Environment, hidden: &mut Vec<(String, String)>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), written.value.as_str());
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').ok_or_else(|| refuse(written.span, "`${` has no closing `}`"))?;
        let unset = || refuse(written.span, format!("the environment variable {name} is not set"));
        let value = environment(name).ok_or_else(unset)?;
        expanded.extend([before, &value]);
        if !value.is_empty() {
            hidden.push((value, format!("${{{name}}}")));
        }
        rest = after;
    }
    Ok(expanded + rest)
}
