//! Functions that a Rust job brings.

use leat_core::{Error, Result};

use super::super::function::{Bound, Call};
use super::super::implicit::is_assignable;
use super::super::type_name;
use crate::RustFunction;

pub(super) fn check_name(name: &str, is_taken: bool) -> Result<()> {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    match (is_word, is_taken || crate::bind::Callee::named(name).is_some()) {
        (false, _) => Err(Error::invalid(format!("{name:?} cannot be the name of a function"))),
        (_, true) => Err(Error::invalid(format!("there is already a function called {name}"))),
        _ => Ok(()),
    }
}

pub(super) fn bind(function: &RustFunction, call: &Call<'_>) -> Result<Bound> {
    let RustFunction { parameters, returns, kernel, .. } = function.clone();
    let fits = call.types.iter().zip(&parameters).all(|(given, wanted)| is_assignable(given, wanted));
    if !fits || call.types.len() != parameters.len() {
        return Err(call.mismatch(&format!("({})", parameters.iter().map(type_name).collect::<Vec<_>>().join(", "))));
    }
    Ok(Bound::columns(parameters, returns, move |arguments, rows| {
        kernel(&arguments.iter().map(|argument| argument.to_column(rows)).collect::<Result<Vec<_>>>()?, rows)
    }))
}
