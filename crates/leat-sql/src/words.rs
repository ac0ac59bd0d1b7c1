//! Reads keywords by their spelling, since sqlparser does not know all of Flink's.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

pub(crate) type Parsed<T> = Result<T, ParserError>;

pub(crate) fn is_word(token: &Token, expected: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

/// Consumes `words`, if they are all next.
pub(crate) fn eat(parser: &mut Parser, words: &str) -> bool {
    let found = words.split(' ').enumerate().all(|(at, word)| is_word(&parser.peek_nth_token_ref(at).token, word));
    if found {
        words.split(' ').for_each(|_| parser.advance_token());
    }
    found
}

pub(crate) fn expect(parser: &mut Parser, words: &str) -> Parsed<()> {
    if eat(parser, words) { Ok(()) } else { parser.expected(words, parser.peek_token()) }
}
