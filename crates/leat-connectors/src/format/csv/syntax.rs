//! Finds the fields and records of CSV text.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

use crate::format::scan::find_special;

/// The marks are all ASCII.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub has_comments: bool,
}

pub struct RawField {
    /// Without its quotes.
    pub text: Range<usize>,
    pub is_quoted: bool,
    has_escapes: bool,
    /// The index of the delimiter or the newline after it, or the length of the bytes.
    pub end: usize,
    pub flaw: Option<&'static str>,
}

pub struct RawFields<'a> {
    dialect: Dialect,
    bytes: &'a [u8],
    next: Option<usize>,
}

impl Iterator for RawFields<'_> {
    type Item = RawField;

    #[inline(always)]
    fn next(&mut self) -> Option<RawField> {
        let field = self.dialect.field(self.bytes, self.next?);
        self.next = (self.bytes.get(field.end) == Some(&self.dialect.delimiter)).then_some(field.end + 1);
        Some(field)
    }
}

impl Dialect {
    /// The field that starts at `start`. A quote has a meaning only as its first character.
    #[inline(always)]
    pub fn field(&self, bytes: &[u8], start: usize) -> RawField {
        match self.quote {
            Some(quote) if bytes.get(start) == Some(&quote) => self.quoted_field(bytes, start + 1, quote),
            _ => self.bare_field(bytes, start),
        }
    }

    #[inline(always)]
    fn bare_field(&self, bytes: &[u8], start: usize) -> RawField {
        let (mut at, mut has_escapes, mut flaw) = (start, false, None);
        let (text_end, end) = loop {
            at = find_special(bytes, at, [self.delimiter, self.escape.unwrap_or(self.delimiter)]);
            match bytes[at..] {
                [byte, ..] if byte == self.delimiter => break (at, at),
                [] | [b'\n', ..] => break (at, at),
                [b'\r'] | [b'\r', b'\n', ..] => break (at, at + 1),
                [b'\r', ..] => flaw = Some("a carriage return needs quotes, or a newline after it"),
                [byte, _, ..] if Some(byte) == self.escape => (at, has_escapes) = (at + 1, true),
                _ => {}
            }
            at += 1;
        };
        RawField { text: start..text_end, is_quoted: false, has_escapes, end, flaw }
    }

    #[inline(always)]
    fn quoted_field(&self, bytes: &[u8], start: usize, quote: u8) -> RawField {
        let (mut at, mut has_escapes) = (start, false);
        let (end, flaw) = loop {
            at = find_special(bytes, at, [quote, self.escape.unwrap_or(quote)]);
            match bytes[at..] {
                [] => break (at, Some("its quote is never closed")),
                [byte, next, ..] if Some(byte) == self.escape || [byte, next] == [quote; 2] => {
                    (at, has_escapes) = (at + 2, true);
                }
                [byte, ..] if byte == quote => {
                    let rest = self.bare_field(bytes, at + 1);
                    break (rest.end, (!rest.text.is_empty()).then_some("there is text after its closing quote"));
                }
                _ => at += 1,
            }
        };
        RawField { text: start..at, is_quoted: true, has_escapes, end, flaw }
    }

    /// The fields of the record that starts at `start`.
    pub fn fields<'a>(&self, bytes: &'a [u8], start: usize) -> RawFields<'a> {
        RawFields { dialect: *self, bytes, next: Some(start) }
    }

    /// The values of the first record in `text`; `None` if it is malformed.
    pub fn values<'a>(&self, text: &'a str) -> Option<Vec<Cow<'a, str>>> {
        let value = |field: RawField| field.flaw.is_none().then(|| self.value(&text[field.text.clone()], &field));
        self.fields(text.as_bytes(), 0).map(value).collect()
    }

    /// The value of a field whose text is `raw`.
    #[inline(always)]
    pub fn value<'a>(&self, raw: &'a str, field: &RawField) -> Cow<'a, str> {
        if field.has_escapes { self.unescaped(raw, field.is_quoted).into() } else { raw.into() }
    }

    fn unescaped(&self, raw: &str, is_quoted: bool) -> String {
        let (quote, escape) = (self.quote.filter(|_| is_quoted).map(char::from), self.escape.map(char::from));
        let (mut value, mut characters) = (String::with_capacity(raw.len()), raw.chars());
        while let Some(first) = characters.next() {
            let is_escape = Some(first) == escape;
            value.push(match (is_escape || Some(first) == quote).then(|| characters.next()).flatten() {
                Some('n') if is_escape => '\n',
                Some('r') if is_escape => '\r',
                Some('t') if is_escape => '\t',
                Some('0') if is_escape => '\0',
                second => second.unwrap_or(first),
            });
        }
        value
    }

    #[inline]
    pub fn is_comment(&self, record: &[u8]) -> bool {
        self.has_comments && record.starts_with(b"#")
    }

    /// The length of the first record with its newline, if it has one.
    pub fn first_record_len(&self, bytes: &[u8]) -> Option<usize> {
        let end = if self.is_comment(bytes) { memchr(b'\n', bytes)? } else { self.fields(bytes, 0).last()?.end };
        (end < bytes.len()).then_some(end + 1)
    }

    /// The length of all the records that have their newline. Only those with a quote or an escape are parsed.
    pub fn whole_records_len(&self, bytes: &[u8]) -> usize {
        let marks = self.quote.or(self.escape).zip(self.escape.or(self.quote));
        let mut len = 0;
        loop {
            let rest = &bytes[len..];
            let mark = marks.and_then(|(first, second)| memchr2(first, second, rest));
            len += memrchr(b'\n', &rest[..mark.unwrap_or(rest.len())]).map_or(0, |newline| newline + 1);
            match mark.and_then(|_| self.first_record_len(&bytes[len..])) {
                Some(record) => len += record,
                None => return len,
            }
        }
    }
}
