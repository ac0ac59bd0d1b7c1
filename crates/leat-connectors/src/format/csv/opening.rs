//! Finds where a file's rows start: after any title rows and header.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashSet;
use leat_core::arrow::buffer::Buffer;
use leat_core::{Error, Result};

use super::decode::CsvDecoder;
use super::header::{Match, loosely, match_header};
use super::syntax::Dialect;
use super::{Csv, DELIMITERS, Header};
use crate::format::infer::is_typed;
use crate::format::{Decoder, Opening};

/// How many records are searched for the header.
pub const MAX_TITLES: usize = 50;

/// What the records before a header, or in place of one, have shown.
#[derive(Default)]
struct Above {
    /// One of them has the width of a row, so the search does not wait for more.
    has_record: bool,
    /// One of them is a good row.
    has_row: bool,
    /// The first that is nearly a header, or else the first of all, with what it lacks.
    nearest: Option<Error>,
    is_doubtful: bool,
    /// The first with the width of a row is all words, and is no good row or names a column.
    has_odd_header: bool,
}

impl CsvDecoder {
    /// See [`Decoder::opening`].
    pub(super) fn find_opening(&self, bytes: &[u8], is_all: bool) -> Result<Option<Opening>> {
        let Some(top) = self.csv.skipped_len(bytes).or(is_all.then_some(bytes.len())) else { return Ok(None) };
        let in_order = |len| Ok(Some(Opening::Header { len, decoder: Arc::new(self.clone()) }));
        let (mut start, mut above) = (top, Above::default());
        for _ in (0..MAX_TITLES).take_while(|_| self.csv.header != Header::Absent) {
            while start < bytes.len() && self.is_blank(&bytes[start..]) {
                start += self.record_len_in_block(&bytes[start..]);
            }
            let rest = &bytes[start..];
            let Some(len) = self.first_record_len(rest).or((is_all && !rest.is_empty()).then_some(rest.len())) else {
                if is_all || (above.has_record && self.csv.header == Header::Auto) {
                    break;
                }
                return Ok(None);
            };
            if self.csv.header == Header::Ignored {
                return in_order(start + len);
            }
            let line = || memchr::memchr_iter(b'\n', &bytes[..start]).count() + 1;
            if let Some((len, decoder)) = self.as_header(rest, is_all, &mut above, line) {
                if above.has_row {
                    let line = line();
                    return Err(Error::data(format!(
                        "line {line} is a header, but a line above it could be a row; \
                         set 'csv.header' to 'true' if all above it is a title, or else to 'false'"
                    )));
                }
                return Ok(Some(Opening::Header { len: start + len, decoder: Arc::new(decoder) }));
            }
            if self.csv.header == Header::Auto && self.is_surely_data(&rest[..len], &mut above)? {
                break;
            }
            start += len;
        }
        match above.nearest {
            Some(error) if above.is_doubtful || self.csv.header == Header::Present => Err(error),
            _ => {
                self.noticed.has_odd_header.fetch_or(above.has_odd_header, Relaxed);
                in_order(top)
            }
        }
    }

    /// If the first record names every column, its length and the decoder for the records under it.
    fn as_header(
        &self,
        bytes: &[u8],
        is_all: bool,
        above: &mut Above,
        line: impl Fn() -> usize,
    ) -> Option<(usize, Self)> {
        self.csv.dialects().find_map(|dialect| {
            let record = &bytes[..dialect.first_record_len(bytes).or(is_all.then_some(bytes.len()))?];
            let is_other = dialect.delimiter != self.csv.dialect.delimiter;
            if is_other && !record.contains(&dialect.delimiter) {
                return None;
            }
            let text = String::from_utf8_lossy(record);
            let remedy = match text.contains(char::REPLACEMENT_CHARACTER) {
                true => "it is not UTF-8, so set 'csv.encoding'",
                false => "set 'csv.header' to 'ignore' to skip it and take the fields in order, or to 'false' for data",
            };
            let cause = match match_header(&dialect, &text, &self.stored) {
                Match::Header(columns) => {
                    let mut decoder = self.clone().with_columns(columns);
                    decoder.csv.follow_header(dialect, record);
                    return Some((record.len(), decoder));
                }
                Match::Doubtful(cause) if !std::mem::replace(&mut above.is_doubtful, true) => {
                    format!("looks like a header, but {cause}")
                }
                Match::Lacks(names) if above.nearest.is_none() => {
                    format!("should be a header, but does not name {names}")
                }
                Match::Doubtful(_) | Match::Lacks(_) => return None,
            };
            above.nearest = Some(Error::data(format!("line {} {cause}; {remedy}", line())));
            None
        })
    }

    /// Spreadsheets pad a title with delimiters, so a good row that is mostly empty settles nothing.
    fn is_surely_data(&self, record: &[u8], above: &mut Above) -> Result<bool> {
        let text = String::from_utf8_lossy(record);
        if self.check_width(&text, 0).is_err() {
            return Ok(false);
        }
        let filled = self.csv.dialect.fields(record, 0).filter(|field| !field.text.is_empty()).count();
        let whole = Self::new(self.csv.clone(), self.stored.clone(), self.stored.clone());
        let is_row = !whole.decode(&Buffer::from(record))?.offsets.is_empty();
        if !std::mem::replace(&mut above.has_record, true) {
            let cells = self.csv.dialect.values(&text).unwrap_or_default();
            let names_a_column = || {
                let names: HashSet<_> = self.stored.iter().map(|field| loosely(field.name())).collect();
                cells.iter().any(|cell| names.contains(&loosely(cell)))
            };
            above.has_odd_header = !cells.iter().any(|cell| is_typed(cell)) && (!is_row || names_a_column());
        }
        above.has_row |= is_row && filled > 0;
        Ok(is_row && (2 * filled > self.stored.len() || self.stored.len() == 1))
    }
}

impl Csv {
    /// Reads on in the way that this header is written.
    fn follow_header(&mut self, dialect: Dialect, header: &[u8]) {
        // Where fields are parted by semicolons, a point often parts thousands.
        self.notation.doubts_points |= dialect.delimiter == b';' && self.dialect.delimiter != b';';
        self.dialect = dialect;
        let mut later = dialect.fields(header, 0).skip(1).peekable();
        let is_spaced =
            later.peek().is_some() && later.all(|field| !field.is_quoted && header[field.text].starts_with(b" "));
        self.leniency.trims_spaces.get_or_insert(is_spaced);
    }

    /// The length of the lines of `csv.skip-lines`, if `bytes` has them all.
    pub(super) fn skipped_len(&self, bytes: &[u8]) -> Option<usize> {
        let Some(last) = self.skipped_lines.checked_sub(1) else { return Some(0) };
        memchr::memchr_iter(b'\n', bytes).nth(last).map(|newline| newline + 1)
    }

    /// The table's dialect and then, unless it names its delimiter, the same with the other usual ones.
    pub(super) fn dialects(&self) -> impl Iterator<Item = Dialect> {
        let own = self.dialect;
        let is_free = move |delimiter: &u8| ![Some(own.delimiter), own.quote, own.escape].contains(&Some(*delimiter));
        let others = DELIMITERS.into_iter().filter(is_free).filter(|_| !self.names_delimiter);
        std::iter::once(own).chain(others.map(move |delimiter| Dialect { delimiter, ..own }))
    }
}
