//! The grammar of JSON within one line. Functions take an index into the text and return a later one.

use std::borrow::Cow;
use std::fmt::Display;

use leat_core::text::quoted;

use super::shortcuts::{plain_string, plain_text_end, short_integer};

/// How deep a value that is skipped, or read as a string, may nest.
const MAX_DEPTH: usize = 128;

/// What is wrong with a line. It is boxed to keep results in registers.
pub struct Flaw {
    pub at: usize,
    pub cause: String,
    /// The fields and indices that lead to the value at fault, such as `.tags[2]`.
    pub path: String,
}

pub type Parsed<T> = Result<T, Box<Flaw>>;

impl Flaw {
    #[cold]
    pub fn new(at: usize, cause: impl Display) -> Box<Self> {
        Box::new(Self { at, cause: cause.to_string(), path: String::new() })
    }

    #[cold]
    pub fn expected(what: &str, text: &str, at: usize) -> Box<Self> {
        let rest = text.get(at..).unwrap_or_default();
        match rest.chars().next() {
            Some(found) if found != '\n' && !rest.starts_with("\r\n") => {
                Self::new(at, format_args!("expected {what}, found {}", quoted(&rest[..found.len_utf8()])))
            }
            _ => Self::new(at, format_args!("expected {what}, but the line ends")),
        }
    }

    #[cold]
    pub fn within(mut self: Box<Self>, step: impl Display) -> Box<Self> {
        self.path = format!("{step}{}", self.path);
        self
    }
}

#[inline(always)]
pub fn peek(text: &str, at: usize) -> u8 {
    text.as_bytes().get(at).copied().unwrap_or(b'\n')
}

#[inline(always)]
pub fn skip_space(text: &str, mut at: usize) -> usize {
    while matches!(peek(text, at), b' ' | b'\t' | b'\r') {
        at += 1;
    }
    at
}

/// What follows the opening bracket or a value, in an object or an array.
pub enum Step<T> {
    /// Another value, which starts at this index.
    Value(T, usize),
    /// The index after the closing bracket.
    Close(usize),
}

/// Steps to the next item of an array: from its `[` if `is_first`, else from the end of an item.
#[inline]
pub fn next_item(text: &str, at: usize, is_first: bool) -> Parsed<Step<()>> {
    step(text, at, is_first, b']', "',' or ']'")
}

/// Steps to the next value of an object, and gives its key.
#[inline]
pub fn next_member(text: &str, at: usize, is_first: bool) -> Parsed<Step<Cow<'_, str>>> {
    let at = match step(text, at, is_first, b'}', "',' or '}'")? {
        Step::Close(end) => return Ok(Step::Close(end)),
        Step::Value((), at) if peek(text, at) == b'"' => at,
        Step::Value((), at) => return Err(Flaw::expected("a key in double quotes", text, at)),
    };
    let (key, end) = string(text, at)?;
    match skip_space(text, end) {
        colon if peek(text, colon) == b':' => Ok(Step::Value(key, skip_space(text, colon + 1))),
        other => Err(Flaw::expected("':'", text, other)),
    }
}

#[inline(always)]
fn step(text: &str, at: usize, is_first: bool, close: u8, expected: &str) -> Parsed<Step<()>> {
    let at = skip_space(text, at + usize::from(is_first));
    match peek(text, at) {
        byte if byte == close => Ok(Step::Close(at + 1)),
        _ if is_first => Ok(Step::Value((), at)),
        b',' => Ok(Step::Value((), skip_space(text, at + 1))),
        _ => Err(Flaw::expected(expected, text, at)),
    }
}

/// Checks the value that starts at `at`, and returns its end.
#[inline(always)]
pub fn skip_value(text: &str, at: usize) -> Parsed<usize> {
    skip_nested(text, at, 0)
}

#[inline(always)]
fn skip_nested(text: &str, at: usize, depth: usize) -> Parsed<usize> {
    let bytes = text.as_bytes();
    match plain_string(bytes, at).map(|quote| quote + 1).or_else(|| Some(short_integer(bytes, at)?.1)) {
        Some(end) => Ok(end),
        None => skip_any(text, at, depth),
    }
}

fn skip_any(text: &str, start: usize, depth: usize) -> Parsed<usize> {
    let start = skip_space(text, start);
    let word = |word: &str| text.as_bytes()[start..].starts_with(word.as_bytes());
    let mut at = start;
    match peek(text, start) {
        b'"' => unescape(text, start, |_| {}),
        b'-' | b'0'..=b'9' => skip_number(text, start),
        b'{' | b'[' if depth == MAX_DEPTH => Err(Flaw::new(start, format_args!("it nests over {MAX_DEPTH} deep"))),
        b'{' => loop {
            match next_member(text, at, at == start)? {
                Step::Value(_, value) => at = skip_nested(text, value, depth + 1)?,
                Step::Close(end) => return Ok(end),
            }
        },
        b'[' => loop {
            match next_item(text, at, at == start)? {
                Step::Value((), item) => at = skip_nested(text, item, depth + 1)?,
                Step::Close(end) => return Ok(end),
            }
        },
        _ if word("null") || word("true") => Ok(start + 4),
        _ if word("false") => Ok(start + 5),
        _ => Err(Flaw::expected("a value", text, start)),
    }
}

fn skip_number(text: &str, start: usize) -> Parsed<usize> {
    let digits = |at: usize| match text.as_bytes()[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(Flaw::expected("a digit", text, at)),
        count => Ok(at + count),
    };
    let first = start + usize::from(peek(text, start) == b'-');
    let mut at = digits(first)?;
    if peek(text, first) == b'0' && at > first + 1 {
        let number = quoted(&text[start..at]);
        return Err(Flaw::new(
            start,
            format_args!("the number {number} has a leading zero, which JSON does not allow"),
        ));
    }
    if peek(text, at) == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(peek(text, at), b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(peek(text, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

/// The contents and the end of the string whose opening quote is at `at`.
#[inline]
pub fn string(text: &str, at: usize) -> Parsed<(Cow<'_, str>, usize)> {
    if let Some(quote) = plain_string(text.as_bytes(), at) {
        return Ok((text[at + 1..quote].into(), quote + 1));
    }
    let mut contents = String::with_capacity(128);
    let end = unescape(text, at, |part| contents.push_str(part))?;
    Ok((contents.into(), end))
}

/// Gives the contents of a string to `take`, part by part.
fn unescape(text: &str, quote: usize, mut take: impl FnMut(&str)) -> Parsed<usize> {
    let mut at = quote + 1;
    loop {
        let end = plain_text_end(text.as_bytes(), at);
        take(&text[at..end]);
        match peek(text, end) {
            b'"' => return Ok(end + 1),
            b'\\' => {
                let (character, next) = escape(text, end)?;
                take(character.encode_utf8(&mut [0; 4]));
                at = next;
            }
            _ => return Err(Flaw::expected("the rest of a string", text, end)),
        }
    }
}

fn escape(text: &str, at: usize) -> Parsed<(char, usize)> {
    let character = match peek(text, at + 1) {
        literal @ (b'"' | b'\\' | b'/') => literal.into(),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => return unicode_escape(text, at),
        _ => return Err(Flaw::expected("an escape such as \\n or \\\\", text, at + 1)),
    };
    Ok((character, at + 2))
}

fn unicode_escape(text: &str, at: usize) -> Parsed<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
    };
    match char::decode_utf16([at, at + 6].into_iter().map_while(unit)).next() {
        Some(Ok(character)) => Ok((character, at + 6 * character.len_utf16())),
        Some(Err(_)) => Err(Flaw::new(at, "a \\u escape is half of a surrogate pair")),
        None => Err(Flaw::new(at, "a \\u escape needs four hexadecimal digits")),
    }
}

/// A valid value without the spaces between its parts.
pub fn compact(value: &str) -> Parsed<Cow<'_, str>> {
    let (mut kept, mut start, mut at) = (String::new(), 0, 0);
    while at < value.len() {
        match peek(value, at) {
            b'"' => at = skip_value(value, at)?,
            b' ' | b'\t' | b'\r' => {
                kept.push_str(&value[start..at]);
                at += 1;
                start = at;
            }
            _ => at += 1,
        }
    }
    Ok(if start == 0 { value.into() } else { (kept + &value[start..]).into() })
}
