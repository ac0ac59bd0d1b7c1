//! Decodes CSV straight into columns.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use hashbrown::HashMap;
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::datatypes::Fields;
use leat_core::text::quoted;
use leat_core::{Context, Error, Result};

use super::Csv;
use super::syntax::RawField;
use crate::format::builder::Values;
use crate::format::{Builder, Decoder, Fault, Opening, Rows};

#[derive(Clone)]
pub struct CsvDecoder {
    pub(super) csv: Csv,
    pub(super) stored: Fields,
    wanted: Fields,
    /// For each field of a record, its index among the wanted.
    slots: Vec<Option<usize>>,
    pub(super) noticed: Arc<Noticed>,
}

/// What a decoder and its copies have read in one way, where another may have been meant.
#[derive(Default)]
pub struct Noticed {
    empty_rows: AtomicU64,
    pub has_odd_header: AtomicBool,
}

impl Decoder for CsvDecoder {
    fn decode(&self, block: &Buffer) -> Result<Rows> {
        let mut columns = Builder::in_notation(&self.wanted, block, self.csv.notation)?;
        let mut rows =
            Rows::from_text(block, self, |rows, text, offset| self.read_all(&mut columns, rows, text, offset));
        rows.columns = Builder::finish_each(columns)?;
        Ok(rows)
    }

    fn ends_at_every_newline(&self) -> bool {
        self.csv.dialect.quote.or(self.csv.dialect.escape).is_none()
    }

    fn first_record_len(&self, bytes: &[u8]) -> Option<usize> {
        self.csv.dialect.first_record_len(bytes)
    }

    fn whole_records_len(&self, bytes: &[u8]) -> Option<usize> {
        Some(self.csv.dialect.whole_records_len(bytes)).filter(|&len| len > 0)
    }

    fn opening(&self, bytes: &[u8], is_all: bool) -> Result<Option<Opening>> {
        self.find_opening(bytes, is_all)
    }

    fn remarks(&self) -> Vec<String> {
        let rows = self.noticed.empty_rows.load(Relaxed);
        let empty =
            format!("{rows} of its rows are only delimiters, and were read as NULLs; 'csv.skip-empty-rows' skips them");
        let header = "a file starts with words that do not name all the columns, and they were taken for a row; \
                      if they are a header, set 'csv.header' to 'ignore'";
        [(self.noticed.has_odd_header.load(Relaxed), header.to_owned()), (rows > 0, empty)]
            .into_iter()
            .filter_map(|(applies, remark)| applies.then_some(remark))
            .collect()
    }
}

impl CsvDecoder {
    pub fn new(csv: Csv, stored: Fields, wanted: Fields) -> Self {
        let in_order = (0..stored.len()).map(Some).collect();
        Self { csv, stored, wanted, slots: Vec::new(), noticed: Arc::default() }.with_columns(in_order)
    }

    /// `columns` has the stored column, if any, for each field of a record.
    pub(super) fn with_columns(self, columns: Vec<Option<usize>>) -> Self {
        let slots = {
            let wanted: HashMap<_, _> = self.wanted.iter().map(|field| field.name()).zip(0..).collect();
            columns.into_iter().map(|column| wanted.get(self.stored[column?].name()).copied()).collect()
        };
        Self { slots, ..self }
    }

    /// Where records have one field, an empty line is a row.
    #[inline]
    pub(super) fn is_blank(&self, record: &[u8]) -> bool {
        let dialect = &self.csv.dialect;
        let spaces = record.iter().take_while(|&&byte| byte == b' ' && byte != dialect.delimiter).count();
        let is_blank = matches!(record[spaces..], [b'\n', ..] | [b'\r', b'\n', ..]);
        (is_blank && self.slots.len() > 1) || dialect.is_comment(record)
    }

    /// A record of bare delimiters is how a spreadsheet writes an empty row, and how a sink writes NULLs.
    fn is_skipped(&self, record: &[u8]) -> bool {
        let delimiters = record.iter().take_while(|&&byte| byte == self.csv.dialect.delimiter).count();
        if delimiters == 0 || !matches!(record[delimiters..], [] | [b'\n', ..] | [b'\r', b'\n', ..]) {
            return self.is_blank(record);
        }
        if !self.csv.leniency.skips_empty_rows && delimiters + 1 == self.slots.len() {
            self.noticed.empty_rows.fetch_add(1, Relaxed);
        }
        self.csv.leniency.skips_empty_rows
    }

    /// Reads all of `text`, which is at `offset` in its block.
    fn read_all(&self, columns: &mut [Builder], rows: &mut Rows, text: &str, offset: usize) {
        let mut start = 0;
        while let Some(rest @ [first, ..]) = text.as_bytes().get(start..) {
            // Letters and digits start most records, and none that is skipped.
            if (*first > b'#' && *first != self.csv.dialect.delimiter) || !self.is_skipped(rest) {
                match self.read(columns, text, start) {
                    Ok(newline) => {
                        rows.offsets.push((offset + start) as u32);
                        start = newline + 1;
                        continue;
                    }
                    Err((at, error)) => {
                        columns.iter_mut().for_each(|column| column.resize(rows.offsets.len()));
                        rows.faults.push(Fault {
                            record: offset + start,
                            at: Some(offset + at),
                            reason: error.to_string(),
                        });
                    }
                }
            }
            start += self.record_len_in_block(rest);
        }
    }

    /// Adds one record and gives its end, or says where it is wrong.
    #[inline(always)]
    fn read(&self, columns: &mut [Builder], text: &str, start: usize) -> Result<usize, (usize, Error)> {
        let (mut count, mut end) = (0, start);
        for field in self.csv.dialect.fields(text.as_bytes(), start) {
            let read = match (field.flaw, self.slots.get(count)) {
                (Some(flaw), _) => Err(Error::data(flaw)),
                (None, Some(Some(slot))) => self.read_field(&mut columns[*slot], text, &field),
                (None, _) => Ok(()),
            };
            read.map_err(|error| self.explain(text, start, count, &field, error))?;
            (count, end) = (count + 1, field.end);
        }
        if count != self.slots.len() {
            self.check_width(text, start).map_err(|error| (end, error))?;
            for &slot in self.slots.iter().skip(count).flatten() {
                columns[slot]
                    .push_null()
                    .context(|| format!("field {}", self.wanted[slot].name()))
                    .map_err(|error| (end, error))?;
            }
        }
        Ok(end)
    }

    #[inline(always)]
    fn read_field(&self, column: &mut Builder, text: &str, field: &RawField) -> Result<()> {
        let leniency = self.csv.leniency;
        let mut raw = &text[field.text.clone()];
        if leniency.trims_spaces == Some(true) && !field.is_quoted {
            raw = raw.trim_ascii();
        }
        if self.csv.is_null(raw, field.is_quoted, column.field.data_type())
            || (raw.is_empty() && leniency.empty_is_null)
        {
            return column.push_null();
        }
        let value = self.csv.dialect.value(raw, field);
        match &mut column.values {
            Values::List(..) | Values::Row(_) => self.read_items(column, &value),
            _ => column.push_written(&value),
        }
    }

    fn read_items(&self, column: &mut Builder, value: &str) -> Result<()> {
        let items = value.split(&self.csv.item_delimiter);
        let push = |column: &mut Builder, item: &str| {
            if self.csv.is_null(item, false, column.field.data_type()) {
                column.push_null()
            } else {
                column.push_written(item)
            }
        };
        match &mut column.values {
            Values::List(offsets, column) => {
                items.filter(|_| !value.is_empty()).try_for_each(|item| push(column, item))?;
                offsets.push(column.len as i32);
            }
            Values::Row(fields) if items.clone().count() == fields.len() => {
                for (field, item) in fields.iter_mut().zip(items) {
                    push(field, item).context(|| field.field.name())?;
                }
            }
            _ => return Err(column.mismatch(value)),
        }
        column.len += 1;
        Ok(())
    }

    /// In a record with the wrong number of fields, that is the fault, and not the value that it shifted.
    #[cold]
    fn explain(&self, text: &str, start: usize, position: usize, field: &RawField, error: Error) -> (usize, Error) {
        let slot = self.slots.get(position).copied().flatten();
        let name = slot.map_or((position + 1).to_string(), |slot| self.wanted[slot].name().clone());
        let later_flaw =
            || self.csv.dialect.fields(text.as_bytes(), start).find_map(|field| field.flaw).map(Error::data);
        let error = match self.check_width(text, start) {
            Err(wrong_width) if field.flaw.is_none() => later_flaw().unwrap_or(wrong_width),
            _ => Error::data(format!("field {name}: {error}")),
        };
        (field.text.start - usize::from(field.is_quoted), error)
    }

    pub(super) fn check_width(&self, text: &str, start: usize) -> Result<()> {
        let Csv { dialect, leniency, .. } = &self.csv;
        let fields = dialect.fields(text.as_bytes(), start);
        let (found, ends_empty) = fields.fold((0, false), |(count, _), field| (count + 1, field.text.is_empty()));
        let expected = self.slots.len();
        let fits = match found.cmp(&expected) {
            Ordering::Less => leniency.allows_fewer,
            Ordering::Equal => true,
            Ordering::Greater => {
                leniency.allows_more || (leniency.allows_trailing_comma && found == expected + 1 && ends_empty)
            }
        };
        if fits {
            return Ok(());
        }
        let mut cause = format!("expected {expected} fields, found {found}");
        if found == 1 {
            cause += &format!("; 'csv.field-delimiter' is {}", quoted(&char::from(dialect.delimiter).to_string()));
        }
        Err(Error::data(cause))
    }
}
