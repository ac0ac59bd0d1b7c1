//! Errors that point into the script.
//!
//! Planning uses DataFusion's error type throughout, with the place as its diagnostic.

use datafusion_common::{DataFusionError, Diagnostic, Result, SchemaError};
use leat_core::text::printable;
use leat_core::{Error, nearest};
use sqlparser::tokenizer::Span;

/// The most characters of a line that are shown on either side of the caret.
const EXCERPT_REACH: usize = 100;

pub(crate) const NOT_A_CONDITION: &str = "a condition must be BOOLEAN";

/// An error whose place is not known yet.
pub(crate) fn invalid(cause: impl ToString) -> DataFusionError {
    DataFusionError::Plan(cause.to_string())
}

/// An error at a place in the script.
pub(crate) fn refuse(span: Span, cause: impl ToString) -> DataFusionError {
    locate(invalid(cause), span)
}

/// Gives an error a place, unless it has one.
pub(crate) trait Locate<T> {
    fn at(self, span: Span) -> Result<T>;
}

impl<T> Locate<T> for Result<T> {
    fn at(self, span: Span) -> Result<T> {
        self.map_err(|error| locate(error, span))
    }
}

impl<T> Locate<T> for leat_core::Result<T> {
    fn at(self, span: Span) -> Result<T> {
        self.map_err(|error| refuse(span, error))
    }
}

fn locate(error: DataFusionError, span: Span) -> DataFusionError {
    match place(&error) {
        Some(_) => error,
        None => {
            error.with_diagnostic(Diagnostic::new_error("", datafusion_common::Span::try_from_sqlparser_span(span)))
        }
    }
}

/// The line and column of an error, from 1.
pub(crate) fn place(error: &DataFusionError) -> Option<(u64, u64)> {
    match error {
        DataFusionError::Diagnostic(diagnostic, inner) => {
            place(inner).or(diagnostic.span.map(|span| (span.start.line, span.start.column)))
        }
        DataFusionError::Context(_, inner) => place(inner),
        DataFusionError::Collection(errors) => errors.first().and_then(place),
        _ => None,
    }
}

/// What went wrong, without DataFusion's layers around it.
pub(crate) fn cause(error: &DataFusionError) -> String {
    match error {
        // For this one fault, DataFusion's summary is clearer than its message.
        DataFusionError::Diagnostic(summary, _) if summary.message.contains("must appear in GROUP BY") => {
            summary.message.replacen('\'', "`", 2)
        }
        DataFusionError::Diagnostic(_, inner) | DataFusionError::Context(_, inner) => cause(inner),
        DataFusionError::Plan(message) if message.contains("non-boolean predicate") => NOT_A_CONDITION.to_owned(),
        DataFusionError::Plan(message) if message.starts_with("HAVING clause references") => {
            "HAVING needs a GROUP BY or an aggregate function".to_owned()
        }
        DataFusionError::Collection(errors) if !errors.is_empty() => cause(&errors[0]),
        DataFusionError::SchemaError(fault, _) => match fault.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let names: Vec<String> = match field.relation {
                    Some(_) => valid_fields.iter().map(|column| column.flat_name()).collect(),
                    None => valid_fields.iter().map(|column| column.name.clone()).collect(),
                };
                unknown("column", &field.flat_name(), names.iter().map(String::as_str))
            }
            SchemaError::AmbiguousReference { field } => {
                format!("column `{}` is ambiguous; name its table", field.flat_name())
            }
            SchemaError::DuplicateQualifiedField { qualifier, name } => {
                format!("`{qualifier}.{name}` names two columns; give a table or a column another name with AS")
            }
            SchemaError::DuplicateUnqualifiedField { name } => {
                format!("`{name}` names two columns; give one another name with AS")
            }
        },
        DataFusionError::Plan(message) | DataFusionError::NotImplemented(message) => message.clone(),
        other => other.message().into_owned(),
    }
}

/// Says that there is no such thing, and which one may be meant.
pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(name, known) {
        Some(meant) => format!("unknown {kind} `{name}`; did you mean `{meant}`?"),
        None => format!("unknown {kind} `{name}`"),
    }
}

/// The message for the user: place and cause, then the script's line with a caret under it.
pub(crate) fn render(error: &DataFusionError, origin: &str, script: &str) -> Error {
    let (line, column) = place(error).unwrap_or((1, 1));
    let text = script.lines().nth(line as usize - 1).unwrap_or_default();
    let skipped = (column as usize - 1).saturating_sub(EXCERPT_REACH);
    let excerpt = text.chars().skip(skipped).take(2 * EXCERPT_REACH);
    let excerpt: String = excerpt.map(|character| if character.is_control() { ' ' } else { character }).collect();
    let (margin, indent) = (" ".repeat(line.to_string().len()), " ".repeat(column as usize - 1 - skipped));
    let cause = printable(&cause(error).replace('\n', " ")).into_owned();
    Error::invalid(format!(
        "{origin}, line {line}, column {column}: {cause}\n {line} | {excerpt}\n {margin} | {indent}^"
    ))
}

/// The line, the column and the bare cause in an error about the script that was planned as `origin`.
pub fn split_error(error: &Error, origin: &str) -> Option<(u64, u64, String)> {
    let message = error.to_string();
    let (line, rest) =
        message.lines().next()?.strip_prefix(origin)?.strip_prefix(", line ")?.split_once(", column ")?;
    let (column, cause) = rest.split_once(": ")?;
    Some((line.parse().ok()?, column.parse().ok()?, cause.to_owned()))
}
