//! Respells the type syntax that sqlparser lacks. Every token keeps its place in the script.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::words::is_word;

/// The first words of types, which tell the type `ROW(a INT)` from the value `ROW(a AND b)`.
const TYPE_WORDS: &str = "ARRAY BIGINT BINARY BOOLEAN BYTES CHAR DATE DEC DECIMAL DOUBLE FLOAT INT INTEGER MAP \
    NUMERIC ROW SMALLINT STRING TIME TIMESTAMP TIMESTAMP_LTZ TINYINT VARBINARY VARCHAR";

/// Rewrites Flink's types into forms that sqlparser reads.
pub(crate) fn rewrite_tokens(tokens: &mut Vec<TokenWithSpan>) {
    let places = (0..tokens.len()).filter(|&at| !matches!(tokens[at].token, Token::Whitespace(_))).collect();
    let mut script = Script { tokens, places };
    // What closes each bracket that is open inside a nested type.
    let mut open = Vec::new();
    let mut at = 0;
    while at < script.places.len() {
        let opens_angle = script.token(at + 1) == &Token::Lt;
        if script.is_word(at, "ROW") && (opens_angle || script.opens_row_type(at + 1)) {
            script.set(at, Token::make_keyword("STRUCT"));
            script.set(at + 1, Token::Lt);
            open.push(if opens_angle { Bracket::Angle } else { Bracket::RowParenthesis });
            at += 1;
        } else if opens_angle && (script.is_word(at, "ARRAY") || script.is_word(at, "MAP")) {
            open.push(Bracket::Angle);
            at += 1;
        } else if script.is_word(at, "TIMESTAMP") {
            script.respell_local_zone(at);
        } else if !open.is_empty() {
            script.follow_nested_type(at, &mut open);
        }
        at += 1;
    }
    tokens.retain(|token| token.token != DROPPED);
}

/// Marks a token for removal. The tokenizer never produces it.
const DROPPED: Token = Token::Char('\0');

enum Bracket {
    Angle,
    Parenthesis,
    RowParenthesis,
}

/// Tokens, indexed without the white space between them.
struct Script<'a> {
    tokens: &'a mut [TokenWithSpan],
    places: Vec<usize>,
}

impl Script<'_> {
    fn token(&self, at: usize) -> &Token {
        self.places.get(at).map_or(&Token::EOF, |&place| &self.tokens[place].token)
    }

    fn set(&mut self, at: usize, token: Token) {
        self.tokens[self.places[at]].token = token;
    }

    fn is_word(&self, at: usize, expected: &str) -> bool {
        is_word(self.token(at), expected)
    }

    fn opens_row_type(&self, at: usize) -> bool {
        self.token(at) == &Token::LParen
            && matches!(self.token(at + 1), Token::Word(_))
            && !["NOT", "CASE"].iter().any(|word| self.is_word(at + 1, word))
            && TYPE_WORDS.split(' ').any(|word| self.is_word(at + 2, word))
    }

    /// `TIMESTAMP(3) WITH LOCAL TIME ZONE` becomes `TIMESTAMP_LTZ(3)`.
    fn respell_local_zone(&mut self, at: usize) {
        let suffix = at + if self.token(at + 1) == &Token::LParen { 4 } else { 1 };
        if (suffix..).zip(["WITH", "LOCAL", "TIME", "ZONE"]).all(|(at, word)| self.is_word(at, word)) {
            self.set(at, Token::make_word("TIMESTAMP_LTZ", None));
            (suffix..suffix + 4).for_each(|at| self.set(at, DROPPED));
        }
    }

    /// Tracks brackets, and drops the comments and nullability of nested fields.
    fn follow_nested_type(&mut self, at: usize, open: &mut Vec<Bracket>) {
        match self.token(at) {
            Token::LParen => open.push(Bracket::Parenthesis),
            Token::RParen => {
                if let Some(Bracket::RowParenthesis) = open.pop() {
                    self.set(at, Token::Gt);
                }
            }
            Token::Gt => open.truncate(open.len() - 1),
            Token::ShiftRight => open.truncate(open.len().saturating_sub(2)),
            Token::SemiColon => open.clear(),
            Token::SingleQuotedString(_) => self.set(at, DROPPED),
            _ if self.is_word(at, "NOT") || self.is_word(at, "NULL") => self.set(at, DROPPED),
            _ => {}
        }
    }
}
