//! The functions that a script may call. Operators and special syntax are functions too, named by
//! their symbol or with a leading `$`.

mod arithmetic;
mod collections;
mod comparison;
mod conditional;
mod date_pattern;
mod encoding;
mod java_regex;
mod json;
mod json_path;
mod math;
mod patterns;
mod rounding;
mod rust;
mod strings;
mod time;
mod time_text;
mod volatile;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion_expr::{Expr, ScalarUDF, Volatility};
use leat_core::Result;

use super::function::{Bound, Call, Function, SessionZone};
use crate::RustFunction;

type Binder = fn(&Call<'_>) -> Result<Bound>;

/// Functions by name. Other names for the same function follow after spaces.
pub(super) type Table = &'static [(&'static str, Binder)];

const IMMUTABLE: [Table; 13] = [
    arithmetic::FUNCTIONS,
    collections::FUNCTIONS,
    comparison::FUNCTIONS,
    conditional::FUNCTIONS,
    encoding::FUNCTIONS,
    json::FUNCTIONS,
    math::FUNCTIONS,
    patterns::FUNCTIONS,
    rounding::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    time_text::FUNCTIONS,
    super::cast::FUNCTIONS,
];

/// Every function, for one session.
#[derive(Debug)]
pub(super) struct Library {
    pub zone: SessionZone,
    functions: BTreeMap<String, Arc<ScalarUDF>>,
}

impl Library {
    pub fn new(zone: SessionZone) -> Self {
        let tables = IMMUTABLE.map(|table| (table, Volatility::Immutable));
        let mut functions = BTreeMap::new();
        for (table, volatility) in tables.into_iter().chain([(volatile::FUNCTIONS, Volatility::Volatile)]) {
            for (names, binder) in table {
                functions.extend(
                    names.split(' ').map(|name| (name.to_owned(), Function::udf(name, &zone, volatility, binder))),
                );
            }
        }
        Self { zone, functions }
    }

    /// With a Rust job's functions too.
    pub fn extended(zone: SessionZone, added: &[RustFunction]) -> Result<Self> {
        let mut library = Self::new(zone);
        for function in added.iter().cloned() {
            let name = function.name.to_lowercase();
            rust::check_name(&name, library.functions.contains_key(&name))?;
            let udf =
                Function::udf(&name, &library.zone, Volatility::Immutable, move |call| rust::bind(&function, call));
            library.functions.insert(name, udf);
        }
        Ok(library)
    }

    /// `name` is in lower case.
    pub fn get(&self, name: &str) -> Option<&Arc<ScalarUDF>> {
        self.functions.get(name)
    }

    /// A call of a function that is known to exist.
    pub fn call(&self, name: &str, arguments: Vec<Expr>) -> Expr {
        self.functions[name].call(arguments)
    }

    /// The names that a script would write.
    pub fn public_names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str).filter(|name| name.starts_with(char::is_alphabetic))
    }
}
