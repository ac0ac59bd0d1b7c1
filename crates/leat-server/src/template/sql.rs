//! Parameters in SQL. One that stands alone becomes a literal, and one in a string becomes part of that string.

use std::ops::Range;

use leat_core::{Error, Result};
use leat_sql::Quotation;

use super::parameter::Type;
use super::{Values, placeholders};

/// In an option's value, this reads the environment.
const VARIABLE: &str = "${";

struct Hole<'a> {
    range: Range<usize>,
    name: &'a str,
    in_string: bool,
}

fn holes(script: &str) -> Result<Vec<Hole<'_>>> {
    let quotations = leat_sql::quotations(script, "the template")?;
    let variables = variables(script, &quotations);
    let mut holes = Vec::new();
    for (range, name) in placeholders(script) {
        let refuse = |place: &str| {
            let line = script[..range.start].matches('\n').count() + 1;
            Err(Error::invalid(format!("line {line}: {{{{{name}}}}} is in {place}, where it would not be a value")))
        };
        let around = quotations.get(quotations.partition_point(|(quoted, _)| quoted.end <= range.start));
        let in_string = match around.filter(|(quoted, _)| quoted.start < range.end) {
            None => false,
            Some((quoted, _)) if quoted.start > range.start || quoted.end < range.end => return refuse("a comment"),
            Some((_, Quotation::Comment)) => continue,
            Some((_, Quotation::String)) => true,
            Some((_, Quotation::Other)) => return refuse("a quoted name or a special string"),
        };
        let variable = variables.get(variables.partition_point(|variable| variable.end <= range.start));
        if variable.is_some_and(|variable| variable.start + VARIABLE.len() <= range.start) {
            return refuse("the name of an environment variable");
        }
        holes.push(Hole { range, name, in_string });
    }
    Ok(holes)
}

/// Where the script's strings have a `${NAME}`, in order.
fn variables(script: &str, quotations: &[(Range<usize>, Quotation)]) -> Vec<Range<usize>> {
    let mut variables = Vec::new();
    for (string, _) in quotations.iter().filter(|(_, kind)| *kind == Quotation::String) {
        let mut at = string.start;
        while let Some(start) = script[at..string.end].find(VARIABLE).map(|start| at + start) {
            at = script[start..string.end].find('}').map_or(string.end, |end| start + end + 1);
            variables.push(start..at);
        }
    }
    variables
}

/// The names of the parameters that the script uses.
pub fn check(script: &str) -> Result<Vec<&str>> {
    Ok(holes(script)?.into_iter().map(|hole| hole.name).collect())
}

pub fn fill(script: &str, values: &mut Values) -> Result<String> {
    let (mut filled, mut copied) = (String::new(), 0);
    for Hole { range, name, in_string } in holes(script)? {
        filled += &script[copied..range.start];
        copied = range.end;
        let value = values.take(name)?;
        let escaped = value.text.replace('\'', "''");
        // Spaces keep a literal from running into its neighbours, as in `1-{{n}}`, where -5 would start a comment.
        let literal = match value.kind {
            _ if in_string => escaped,
            Type::String => format!(" '{escaped}' "),
            _ if escaped.starts_with(['-', '+']) => format!(" ({escaped}) "),
            _ => format!(" {escaped} "),
        };
        let (before, after) = (filled.chars().next_back(), script[copied..].chars().next());
        // If another parameter comes next, its own value is checked against this one.
        let after = after.filter(|_| placeholders(&script[copied..]).next().is_none_or(|(next, _)| next.start > 0));
        if before.into_iter().chain(literal.chars()).chain(after).collect::<String>().contains(VARIABLE) {
            return Err(Error::invalid(format!("the parameter `{name}`: a value cannot make `{VARIABLE}`")));
        }
        filled += &literal;
    }
    Ok(filled + &script[copied..])
}
