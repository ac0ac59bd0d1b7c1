//! Tokens, with files and the table arguments of window functions respelled so that sqlparser reads them.

use datafusion_common::Result;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::error::refuse;
use crate::scalar::{FlinkDialect, rewrite_tokens};
use crate::words::is_word;

/// The name of the argument that `PARTITION BY` after a table argument becomes.
pub(crate) const PARTITION_ARGUMENT: &str = "PARTITION BY";

/// A syntax tree is at most half as deep as this, which bounds the stack that dropping it takes.
const MAX_TOKENS: usize = 1_000_000;

/// Hints that choose among joins with the same result.
const IGNORED_HINTS: [&str; 4] = ["BROADCAST", "NEST_LOOP", "SHUFFLE_HASH", "SHUFFLE_MERGE"];

/// The tokens as they are written, with spaces and comments.
pub(super) fn lex(script: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&FlinkDialect, script)
        .tokenize_with_location()
        .map_err(|error| refuse(error.location.span_to(error.location), error.message.to_lowercase()))
}

pub(super) fn tokenize(script: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = lex(script)?;
    tokens.iter().try_for_each(check_hint)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if let Some(excess) = tokens.get(MAX_TOKENS) {
        return Err(refuse(excess.span, format!("a script can have at most {MAX_TOKENS} words and signs")));
    }
    rewrite_tokens(&mut tokens);
    respell_files(&mut tokens);
    Ok(respell_table_arguments(&tokens))
}

fn check_hint(token: &TokenWithSpan) -> Result<()> {
    let Token::Whitespace(Whitespace::MultiLineComment(comment)) = &token.token else { return Ok(()) };
    let hints = comment.strip_prefix('+').unwrap_or_default().split(')');
    let mut names =
        hints.filter_map(|hint| hint.split('(').next()).map(|name| name.trim().trim_start_matches(',').trim());
    match names.find(|name| !name.is_empty() && !IGNORED_HINTS.contains(&name.to_uppercase().as_str())) {
        Some(name) => Err(refuse(token.span, format!("the hint {name} is not supported"))),
        None => Ok(()),
    }
}

/// The text in `FROM 'orders.csv'` becomes a name, quotes and all. sqlparser would take it for one too, but forget its place.
fn respell_files(tokens: &mut [TokenWithSpan]) {
    // For each open bracket, whether it holds a query. Only there is `FROM` followed by a table.
    let mut in_query = vec![false];
    for at in 0..tokens.len() {
        let follows = |back: usize, word: &str| at.checked_sub(back).is_some_and(|at| is_word(&tokens[at].token, word));
        let is_from = follows(1, "FROM") && !follows(2, "DISTINCT") && in_query.last() == Some(&true);
        let is_argument =
            follows(1, "TABLE") && at > 1 && matches!(tokens[at - 2].token, Token::LParen | Token::RArrow);
        match &tokens[at].token {
            Token::SingleQuotedString(path) if is_from || is_argument || follows(1, "JOIN") => {
                tokens[at].token = Token::make_word(&format!("'{path}'"), Some('`'));
            }
            Token::LParen => in_query.push(false),
            Token::RParen => _ = in_query.pop(),
            word if is_word(word, "SELECT") => in_query.last_mut().into_iter().for_each(|is_query| *is_query = true),
            _ => {}
        }
    }
}

/// `TABLE t PARTITION BY k` becomes `(SELECT * FROM t), "PARTITION BY" => k`.
fn respell_table_arguments(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let token = |at: usize| tokens.get(at).map_or(&Token::EOF, |token| &token.token);
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut at = 0;
    while at < tokens.len() {
        let before = respelled.last().map_or(&Token::EOF, |token| &token.token);
        let is_table = matches!(before, Token::LParen | Token::RArrow) && is_word(token(at), "TABLE");
        let placed = |token| TokenWithSpan::new(token, tokens[at].span);
        if is_table && matches!(token(at + 1), Token::Word(_)) {
            let select = [Token::LParen, Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
            respelled.extend(select.map(placed).into_iter().chain([tokens[at + 1].clone(), placed(Token::RParen)]));
            at += 1;
        } else if is_table && ["SELECT", "WITH"].iter().any(|word| is_word(token(at + 2), word)) {
            // A subquery is an argument as it is.
        } else if before == &Token::RParen && is_word(token(at), "PARTITION") && is_word(token(at + 1), "BY") {
            respelled
                .extend([Token::Comma, Token::make_word(PARTITION_ARGUMENT, Some('`')), Token::RArrow].map(placed));
            at += 1;
        } else {
            respelled.push(tokens[at].clone());
        }
        at += 1;
    }
    respelled
}
