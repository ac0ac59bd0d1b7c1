//! The parts of a script in which words and signs lose their meaning.

use std::ops::Range;

use datafusion_common::Result;
use sqlparser::tokenizer::{Location, Token, Whitespace};

use super::tokens::lex;

/// A part of a script that is not read word by word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quotation {
    /// A string in single quotes, in which only a quote needs escaping, by doubling it.
    String,
    /// A comment or a hint.
    Comment,
    /// A quoted name, or a string with rules of its own, such as `U&'…'`.
    Other,
}

pub(crate) fn quotations(script: &str) -> Result<Vec<(Range<usize>, Quotation)>> {
    let (mut offset, mut here) = (0, Location::new(1, 1));
    let mut offset_of = |place: Location| {
        for letter in script[offset..].chars() {
            if here >= place {
                break;
            }
            offset += letter.len_utf8();
            here = if letter == '\n' {
                Location::new(here.line + 1, 1)
            } else {
                Location::new(here.line, here.column + 1)
            };
        }
        offset
    };
    let mut found = Vec::new();
    for token in lex(script)? {
        let range = offset_of(token.span.start)..offset_of(token.span.end);
        let text = &script[range.clone()];
        let kind = match token.token {
            Token::SingleQuotedString(_) => Quotation::String,
            Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) => {
                Quotation::Comment
            }
            _ if text.ends_with(['\'', '"', '`']) || text.starts_with('$') => Quotation::Other,
            _ => continue,
        };
        found.push((range, kind));
    }
    Ok(found)
}
